//! Recognises the durations that Go reads, such as `1h30m`.

const NANOSECONDS: [(&str, f64); 8] = [
    ("ns", 1.0),
    ("us", 1e3),
    ("\u{b5}s", 1e3),
    ("\u{3bc}s", 1e3),
    ("ms", 1e6),
    ("s", 1e9),
    ("m", 60e9),
    ("h", 3600e9),
];

/// Whether `text` is numbers with units, and fits in 64 bits of nanoseconds.
pub fn is_duration(text: &str) -> bool {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    unsigned == "0"
        || (!unsigned.is_empty() && nanoseconds(unsigned).is_some_and(|sum| sum <= i64::MAX as f64))
}

fn nanoseconds(mut rest: &str) -> Option<f64> {
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    let mut sum = 0.0;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|character| !is_numeric(character))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let (_, scale) = NANOSECONDS.iter().find(|(name, _)| *name == unit)?;
        sum += number.parse::<f64>().ok()? * scale;
        rest = tail;
    }
    Some(sum)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_numbers_with_units() {
        for text in ["0", "-0", "10m", "1h30m5s", "+1.5h", ".5s", "5.s", "3\u{b5}s", "2562047h"] {
            assert!(is_duration(text), "{text}");
        }
        for text in ["", "-", "10", "m", "1d", "1h30", ".s", "1 m", "1.2.3s", "1e3s", "10M", "2562048h"] {
            assert!(!is_duration(text), "{text}");
        }
    }
}
