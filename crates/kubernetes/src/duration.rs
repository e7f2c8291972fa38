//! Lengths of time, as Applications, projects and pools write them.

use std::time::Duration;

/// Each unit in nanoseconds. Go takes both the micro sign and the Greek letter.
const UNITS: [(&str, u64); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("\u{b5}s", 1_000),
    ("\u{3bc}s", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

/// Reads plain seconds, or Go's form, as in `1h30m`. It is never negative, and at most 584 years.
pub fn parse(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.parse::<u32>() {
        return Some(Duration::from_secs(seconds.into()));
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = text.strip_prefix('+').unwrap_or(text);
    let mut total = 0_u64;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit)?;
        let nanoseconds = (number.parse::<f64>().ok()? * *scale as f64).round();
        total = total.checked_add(u64::try_from(nanoseconds as u128).ok()?)?;
        if after.is_empty() {
            return Some(Duration::from_nanos(total));
        }
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seconds_and_gos_form_are_read() {
        for (text, milliseconds) in
            [("0", 0), ("5", 5_000), ("500ms", 500), ("1h30m", 5_400_000), ("1.5m", 90_000), ("1s1m", 61_000)]
        {
            assert_eq!(parse(text), Some(Duration::from_millis(milliseconds)), "{text}");
        }
    }

    #[test]
    fn anything_else_is_refused() {
        for text in ["", "h", "1.5", "-1s", "1d", "1h30", "1h 30m", "1..2s", "PT1H", "99999999999999h"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
