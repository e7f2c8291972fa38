//! Sprig's functions on text. Lengths and positions count bytes, as in Go.

use std::collections::BTreeSet;

use super::arguments::cut;
use super::{Arguments, Entry, MANY, Outcome};
use crate::limits::{self, fits};
use crate::{Map, Value, format};

const ELLIPSIS: &str = "...";

pub(super) const FUNCTIONS: &[Entry] = &[
    ("hello", 0..=0, |_| Ok("Hello!".into())),
    ("toString", 1..=1, |args| Ok(args.any(0).to_string().into())),
    ("toStrings", 1..=1, |args| Ok(Value::strings(texts(args.any(0))))),
    ("trim", 1..=1, |args| Ok(args.text(0)?.trim().into())),
    ("trimAll trimall", 2..=2, |args| {
        let mut marks = BTreeSet::new();
        marks.extend(args.text(0)?.chars());
        Ok(args.text(1)?.trim_matches(|mark| marks.contains(&mark)).into())
    }),
    ("trimPrefix", 2..=2, |args| with_two(args, |part, text| text.strip_prefix(part).unwrap_or(text).into())),
    ("trimSuffix", 2..=2, |args| with_two(args, |part, text| text.strip_suffix(part).unwrap_or(text).into())),
    ("contains", 2..=2, |args| with_two(args, |part, text| text.contains(part).into())),
    ("hasPrefix", 2..=2, |args| with_two(args, |part, text| text.starts_with(part).into())),
    ("hasSuffix", 2..=2, |args| with_two(args, |part, text| text.ends_with(part).into())),
    ("nospace", 1..=1, |args| Ok(args.text(0)?.replace(char::is_whitespace, "").into())),
    ("quote", 0..=MANY, |args| spaced(args, |text| format::quote(&text, '"', false))),
    ("squote", 0..=MANY, |args| spaced(args, |text| format!("'{text}'"))),
    ("cat", 0..=MANY, |args| spaced(args, |text| text)),
    ("indent", 2..=2, |args| indent(args).map(Value::from)),
    ("nindent", 2..=2, |args| Ok(format!("\n{}", indent(args)?).into())),
    ("replace", 3..=3, |args| replace(args.text(2)?, args.text(0)?, args.text(1)?).map(Value::from)),
    ("plural", 3..=3, |args| args.text(usize::from(args.int(2)? != 1)).map(Value::from)),
    ("repeat", 2..=2, |args| repeat(args.text(1)?, args.count(0)?).map(Value::from)),
    ("join", 2..=2, |args| join(&texts(args.any(1)), args.text(0)?)),
    ("splitList", 2..=2, |args| Ok(Value::strings(split(args.text(1)?, args.text(0)?, usize::MAX)?))),
    ("split", 2..=2, |args| split(args.text(1)?, args.text(0)?, usize::MAX).map(numbered)),
    ("splitn", 3..=3, |args| split(args.text(2)?, args.text(0)?, args.most(1)?).map(numbered)),
    ("trunc", 2..=2, |args| {
        let (count, text) = (args.int(0)?, args.text(1)?);
        let kept = text.len().min(count.unsigned_abs() as usize);
        if count < 0 { cut(text, text.len() - kept, text.len()) } else { cut(text, 0, kept) }.map(Value::from)
    }),
    ("substr", 3..=3, |args| {
        let (start, text) = (args.int(0)?, args.text(2)?);
        if start < 0 {
            cut(text, 0, args.count(1)?)
        } else {
            cut(text, args.count(0)?, args.most(1)?.min(text.len()))
        }
        .map(Value::from)
    }),
    ("abbrev", 2..=2, |args| abbreviate(args.text(1)?, 0, args.most(0)?).map(Value::from)),
    ("abbrevboth", 3..=3, |args| {
        abbreviate(args.text(2)?, args.count(0).unwrap_or_default(), args.most(1)?).map(Value::from)
    }),
    ("wrap", 2..=2, |args| join(&wrap(args.text(1)?, args.int(0)?, false)?, "\n")),
    ("wrapWith", 3..=3, |args| {
        let between = Some(args.text(1)?).filter(|between| !between.is_empty());
        join(&wrap(args.text(2)?, args.int(0)?, true)?, between.unwrap_or("\n"))
    }),
];

fn with_two(args: Arguments, function: fn(&str, &str) -> Value) -> Outcome {
    Ok(function(args.text(0)?, args.text(1)?))
}

fn shown(values: &[Value]) -> impl Iterator<Item = String> {
    values.iter().filter(|value| !matches!(value, Value::Nil)).map(Value::to_string)
}

/// A list's items, or else the one value, as text.
pub(super) fn texts(value: &Value) -> Vec<String> {
    shown(if let Value::List(list) = value { list } else { std::slice::from_ref(value) }).collect()
}

fn spaced(args: Arguments, dress: fn(String) -> String) -> Outcome {
    join(&shown(args.0).map(dress).collect::<Vec<_>>(), " ")
}

fn join<T: std::borrow::Borrow<str>>(parts: &[T], between: &str) -> Outcome {
    fits(parts.len().saturating_mul(between.len())).map(|()| parts.join(between).into())
}

fn repeat(text: &str, count: usize) -> Outcome<String> {
    fits(text.len().saturating_mul(count)).map(|()| text.repeat(count))
}

fn replace(text: &str, old: &str, new: &str) -> Outcome<String> {
    fits(text.matches(old).count().saturating_mul(new.len())).map(|()| text.replace(old, new))
}

fn indent(args: Arguments) -> Outcome<String> {
    let margin = repeat(" ", args.count(0)?)?;
    let lines = replace(args.text(1)?, "\n", &format!("\n{margin}"))?;
    Ok(margin + &lines)
}

fn split<'a>(text: &'a str, between: &str, most: usize) -> Outcome<Vec<&'a str>> {
    let most = most.min(limits::MOST_ITEMS + 1);
    if !between.is_empty() {
        return Ok(text.splitn(most, between).collect());
    }
    let starts: Vec<_> = text.char_indices().map(|(start, _)| start).take(most).collect();
    let ends = starts.iter().copied().skip(1).chain([text.len()]);
    starts.iter().zip(ends).map(|(start, end)| cut(text, *start, end)).collect()
}

fn numbered(parts: Vec<&str>) -> Value {
    let entries = parts.into_iter().enumerate().map(|(index, part)| (format!("_{index}"), part.into()));
    Value::Map(Map::new(entries).with_zero("".into()))
}

/// At most `width` bytes that include the one at `keep`, with dots for what is left out.
fn abbreviate(text: &str, keep: usize, width: usize) -> Outcome<String> {
    let dots = ELLIPSIS.len();
    if text.len() <= width || width <= if keep > 0 { 2 * dots } else { dots } {
        return Ok(text.to_owned());
    }
    let last_start = text.len() - (width - dots);
    Ok(match keep.min(last_start) {
        start if start <= dots + 1 => format!("{}{ELLIPSIS}", cut(text, 0, width - dots)?),
        start if start == last_start => format!("{ELLIPSIS}{}", cut(text, start, text.len())?),
        start => format!("{ELLIPSIS}{}{ELLIPSIS}", cut(text, start, start + width - 2 * dots)?),
    })
}

fn wrap(mut text: &str, width: i64, breaks_words: bool) -> Outcome<Vec<&str>> {
    let (width, mut lines) = (width.max(1) as usize, Vec::new());
    while text.len() > width && lines.len() <= limits::MOST_ITEMS {
        if let Some(rest) = text.strip_prefix(' ') {
            text = rest;
            continue;
        }
        let space = text.bytes().take(width + 1).rposition(|byte| byte == b' ');
        let (end, next) = match space.or_else(|| if breaks_words { None } else { text.find(' ') }) {
            Some(space) => (space, space + 1),
            None if breaks_words => (width, width),
            None => break,
        };
        lines.push(cut(text, 0, end)?);
        text = cut(text, next, text.len())?;
    }
    if lines.len() > limits::MOST_ITEMS {
        return Err(limits::too_large());
    }
    lines.push(text);
    Ok(lines)
}
