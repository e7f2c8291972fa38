//! What a YAML scalar means to kubectl, which follows YAML 1.1 as Go's reader does.

use base64::Engine;
use serde_json::Value;

/// Whose rules a file is read by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dialect {
    /// kubectl's, which are YAML 1.1's.
    Kubectl,
    /// Those of kustomize and the generators, which use version 3 of Go's reader: `yes`, `on` and their like
    /// are text, a date is a time, and a mapping's own keys beat merged ones wherever the `<<` is.
    Kustomize,
}

/// The value of a scalar. `tag` is the name of a standard tag, such as `str`.
pub(crate) fn resolve(text: &str, plain: bool, tag: Option<&str>, dialect: Dialect) -> Result<Value, String> {
    let fits: fn(&Value) -> bool = match tag {
        None if dialect == Dialect::Kustomize && old_boolean(text).is_some() => return Ok(text.into()),
        None if plain && dialect == Dialect::Kustomize && is_date(text) => {
            return Ok(format!("{text}{MIDNIGHT}").into());
        }
        None if plain => return resolve_plain(text),
        Some("binary") => return binary(text),
        Some("null") => Value::is_null,
        Some("bool") => Value::is_boolean,
        Some("int") => |value| value.is_i64() || value.is_u64(),
        Some("float") => Value::is_number,
        _ => return Ok(text.into()),
    };
    Some(resolve_plain(text)?)
        .filter(fits)
        .ok_or_else(|| format!("this is not a `!!{}`", tag.unwrap_or_default()))
}

/// What Go adds to a date that it has read as a time.
pub(crate) const MIDNIGHT: &str = "T00:00:00Z";

fn is_date(text: &str) -> bool {
    let fits = |(index, byte): (usize, u8)| {
        if index == 4 || index == 7 { byte == b'-' } else { byte.is_ascii_digit() }
    };
    text.len() == 10
        && text.bytes().enumerate().all(fits)
        && ("01"..="12").contains(&&text[5..7])
        && ("01"..="31").contains(&&text[8..])
}

/// The booleans that YAML 1.2 dropped.
pub(crate) fn old_boolean(text: &str) -> Option<bool> {
    match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}

pub(crate) fn resolve_plain(text: &str) -> Result<Value, String> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        ".nan" | ".NaN" | ".NAN" | ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" | "-.inf"
        | "-.Inf" | "-.INF" => return Err(format!("JSON has no number `{text}`; quote it if it is text")),
        _ => old_boolean(text).map(Value::from).or_else(|| number(text)).unwrap_or_else(|| text.into()),
    })
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return None;
    }
    let digits = text.replace('_', "");
    integer(&digits).or_else(|| float(&digits))
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, &unsigned[1..]),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    if text.starts_with('-') {
        0i64.checked_sub_unsigned(magnitude).map(Value::from)
    } else {
        Some(magnitude.into())
    }
}

fn float(text: &str) -> Option<Value> {
    let number = text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    // kubectl passes every manifest through JSON, where 1.0 is written as 1.
    let is_whole = number.fract() == 0.0 && number.abs() < i64::MAX as f64;
    Some(if is_whole { (number as i64).into() } else { number.into() })
}

fn binary(text: &str) -> Result<Value, String> {
    let packed: String = text.split_whitespace().collect();
    let bytes =
        base64::prelude::BASE64_STANDARD.decode(packed).map_err(|_| "this `!!binary` is not base64")?;
    String::from_utf8(bytes)
        .map(Value::from)
        .map_err(|_| "this `!!binary` is not text, so JSON cannot hold it".into())
}
