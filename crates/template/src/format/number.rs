//! Go's verbs for numbers.

use super::{Verb, is_printable, quote};

/// Digits that `%e` and `%f` give after the point, and before which `%g` does without an exponent.
const USUAL_PRECISION: usize = 6;

/// No `float64` has more digits after its point.
const GREATEST_PRECISION: usize = 1100;

impl Verb {
    pub(super) fn integer(self, number: i64) -> Option<String> {
        let character =
            u32::try_from(number).ok().and_then(char::from_u32).unwrap_or(char::REPLACEMENT_CHARACTER);
        let (size, spaced) = (number.unsigned_abs(), Self { zero: false, ..self });
        let (prefix, digits) = match self.letter {
            'c' => return Some(self.pad(&character.to_string())),
            'q' => return Some(self.pad(&quote(&character.to_string(), '\'', self.plus))),
            'U' if self.sharp && is_printable(character) => {
                return Some(spaced.pad(&format!("U+{number:04X} '{character}'")));
            }
            'U' => return Some(spaced.pad(&format!("U+{number:04X}"))),
            'v' | 'd' => ("", size.to_string()),
            'b' => ("0b", format!("{size:b}")),
            'o' => ("0", format!("{size:o}")),
            'O' => ("0o", format!("{size:o}")),
            'x' => ("0x", format!("{size:x}")),
            'X' => ("0X", format!("{size:X}")),
            _ => return None,
        };
        let sign = self.sign(number < 0);
        let fewest = match self.precision {
            Some(0) if number == 0 => return Some(spaced.pad("")),
            Some(precision) => precision,
            None if self.zero && !self.minus => self.width.saturating_sub(sign.len()),
            None => 0,
        };
        let digits = "0".repeat(fewest.saturating_sub(digits.len())) + &digits;
        let has_prefix = self.letter == 'O' || (self.sharp && !(prefix == "0" && digits.starts_with('0')));
        Some(spaced.pad(&format!("{sign}{}{digits}", if has_prefix { prefix } else { "" })))
    }

    pub(super) fn float(self, number: f64) -> Option<String> {
        let precision = self.precision.map(|precision| precision.min(GREATEST_PRECISION));
        let (size, places) = (number.abs(), precision.unwrap_or(USUAL_PRECISION));
        let spaced = Self { zero: false, ..self };
        let digits = match self.letter {
            letter if !"veEfFgG".contains(letter) => return None,
            _ if number.is_nan() => return Some(spaced.pad("NaN")),
            _ if number.is_infinite() => return Some(spaced.pad(if number < 0.0 { "-Inf" } else { "+Inf" })),
            'f' | 'F' => format!("{size:.places$}"),
            'e' | 'E' => {
                let (mantissa, exponent) = scientific(size, Some(places));
                format!("{mantissa}e{exponent:+03}")
            }
            _ => general(size, precision),
        };
        let (sign, digits) = (self.sign(number.is_sign_negative()), self.in_case(digits));
        if self.zero && !self.minus {
            return Some(
                sign.to_owned() + &Self { width: self.width.saturating_sub(sign.len()), ..self }.pad(&digits),
            );
        }
        Some(self.pad(&format!("{sign}{digits}")))
    }

    fn sign(self, is_negative: bool) -> &'static str {
        match self {
            _ if is_negative => "-",
            Self { plus: true, .. } => "+",
            Self { space: true, .. } => " ",
            _ => "",
        }
    }
}

fn scientific(size: f64, places: Option<usize>) -> (String, i64) {
    let text = places.map_or_else(|| format!("{size:e}"), |places| format!("{size:.places$e}"));
    let (mantissa, exponent) = text.split_once('e').unwrap_or_default();
    (mantissa.to_owned(), exponent.parse().unwrap_or_default())
}

/// `%g`: an exponent only where it is large, and no zeros at the end.
fn general(size: f64, precision: Option<usize>) -> String {
    let (mantissa, exponent) = scientific(size, precision.map(|digits| digits.saturating_sub(1)));
    let mantissa =
        if mantissa.contains('.') { mantissa.trim_end_matches('0').trim_end_matches('.') } else { &mantissa };
    if !(-4..precision.unwrap_or(USUAL_PRECISION).max(1) as i64).contains(&exponent) {
        return format!("{mantissa}e{exponent:+03}");
    }
    let digits = mantissa.bytes().filter(u8::is_ascii_digit).count() as i64;
    let places = usize::try_from(digits - 1 - exponent).unwrap_or_default();
    format!("{size:.places$}")
}
