//! Kubernetes' quantities, which a server stores in a spelling of its own.

use serde_json::Value;

/// Mappings whose values are quantities.
const MAPPINGS: [&str; 10] = [
    "requests",
    "limits",
    "hard",
    "capacity",
    "overhead",
    "podFixed",
    "default",
    "defaultRequest",
    "max",
    "min",
];

const FIELDS: [&str; 4] = ["sizeLimit", "divisor", "averageValue", "maximumVolumeSize"];

/// Each with its powers of ten and of two.
const SUFFIXES: [(&str, i32, u32); 16] = [
    ("", 0, 0),
    ("n", -9, 0),
    ("u", -6, 0),
    ("m", -3, 0),
    ("k", 3, 0),
    ("M", 6, 0),
    ("G", 9, 0),
    ("T", 12, 0),
    ("P", 15, 0),
    ("E", 18, 0),
    ("Ki", 0, 10),
    ("Mi", 0, 20),
    ("Gi", 0, 30),
    ("Ti", 0, 40),
    ("Pi", 0, 50),
    ("Ei", 0, 60),
];

pub(super) fn is_field([parent, key]: [&str; 2]) -> bool {
    MAPPINGS.contains(&parent) || FIELDS.contains(&key) || [parent, key] == ["target", "value"]
}

pub(super) fn are_equal(left: &Value, right: &Value) -> bool {
    billionths(left).is_some_and(|left| Some(left) == billionths(right))
}

/// A quantity's value, in billionths. `None` if it is no quantity.
pub fn billionths(value: &Value) -> Option<i128> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let (number, suffix) =
        text.split_at(text.find(|each: char| each.is_ascii_alphabetic()).unwrap_or(text.len()));
    let (tens, twos) = match SUFFIXES.iter().find(|(name, ..)| *name == suffix) {
        Some((_, tens, twos)) => (*tens, *twos),
        None => (suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?.into(), 0),
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(1 << twos)?;
    let tens = tens + 9 - i32::from(u8::try_from(fraction.len()).ok()?);
    let scale = 10_i128.checked_pow(tens.unsigned_abs())?;
    if tens < 0 { Some(digits / scale) } else { digits.checked_mul(scale) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_are_equal_by_their_value() {
        for (left, right) in [
            (json!("2000m"), json!(2)),
            (json!(0.5), json!("500m")),
            (json!("1.5Gi"), json!("1536Mi")),
            (json!("1e3"), json!("1k")),
        ] {
            assert!(are_equal(&left, &right), "{left}");
        }
        for (left, right) in [("1G", "1Gi"), ("1m", "1M"), ("a", "b"), ("1e99", "2e99")] {
            assert!(!are_equal(&left.into(), &right.into()), "{left}");
        }
    }
}
