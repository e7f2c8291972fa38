//! Helpers for messages that mention users' text.

use std::fmt::Write;

/// The candidate that `word` most likely misspells, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_PLAUSIBLE_WORD: usize = 128;
    if word.len() > LONGEST_PLAUSIBLE_WORD {
        return None;
    }
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|(distance, candidate)| *distance <= (candidate.len() / 3).max(1))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// `text` with backslashes, and all that is invisible, escaped. Different texts never come out alike.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let inner = text.len() - text.trim_start_matches(' ').len()..text.trim_end_matches(' ').len();
    for (offset, character) in text.char_indices() {
        match character {
            ' ' if !inner.contains(&offset) => shown.push_str("\\u{20}"),
            '"' | '\'' => shown.push(character),
            _ => drop(write!(shown, "{}", character.escape_debug())),
        }
    }
    shown
}

/// "1 node", "2 nodes".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_miss_is_suggested_and_a_stranger_is_not() {
        let fields = ["kernelArguments", "kernelType", "fips"];
        assert_eq!(nearest("kernelArgument", fields), Some("kernelArguments"));
        assert_eq!(nearest("FIPS", fields), Some("fips"));
        assert_eq!(nearest("replicas", fields), None);
    }

    #[test]
    fn texts_that_look_alike_print_differently() {
        let texts = ["a b", "a\u{a0}b", "a\u{200b} b", "a b ", "a\nb", "a\\nb", "\u{e9}", "e\u{301}"];
        let shown: std::collections::BTreeSet<_> = texts.iter().map(|text| printable(text)).collect();
        assert_eq!(shown.len(), texts.len());
        assert_eq!(printable("/etc/größe it's"), "/etc/größe it's");
        assert_eq!(printable("a\u{1b}[31m "), "a\\u{1b}[31m\\u{20}");
    }
}
