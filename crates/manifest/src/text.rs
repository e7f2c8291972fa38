//! Helpers for messages that mention users' text.

use std::fmt::Write;

/// Kubernetes' limit on a name.
const LONGEST_NAME: usize = 253;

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

/// "a, b and 3 more": the first few names.
pub fn some_of<T: ToString>(names: impl IntoIterator<Item = T>, most: usize) -> String {
    abridged(names, most, ", ", " ")
}

/// "a; b; and 3 more": the first few of several phrases.
pub fn listed<T: ToString>(phrases: impl IntoIterator<Item = T>, most: usize) -> String {
    abridged(phrases, most, "; ", "; ")
}

fn abridged<T: ToString>(
    items: impl IntoIterator<Item = T>,
    most: usize,
    between: &str,
    last: &str,
) -> String {
    let mut items = items.into_iter();
    let shown = Vec::from_iter(items.by_ref().take(most).map(|item| item.to_string())).join(between);
    match items.count() {
        0 => shown,
        more => format!("{shown}{last}and {more} more"),
    }
}

/// Whether `name` is a DNS subdomain, as the names of most kinds must be.
pub fn is_subdomain(name: &str) -> bool {
    let is_plain = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
    let is_label = |part: &str| {
        part.starts_with(is_plain)
            && part.ends_with(is_plain)
            && part.chars().all(|each| is_plain(each) || each == '-')
    };
    name.len() <= LONGEST_NAME && name.split('.').all(is_label)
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
    fn a_long_list_is_cut_and_says_how_much_is_missing() {
        assert_eq!(some_of(1..=5, 2), "1, 2 and 3 more");
        assert_eq!(listed(1..=3, 2), "1; 2; and 1 more");
        assert_eq!(some_of(1..=2, 2), "1, 2");
    }

    #[test]
    fn names_are_dns_subdomains() {
        for good in ["a", "0", "a-b.c-4.20", &"a".repeat(LONGEST_NAME)] {
            assert!(is_subdomain(good), "{good}");
        }
        for bad in ["", "A", "a_b", "-a", "a-", "a..b", "a.-b", "é", &"a".repeat(LONGEST_NAME + 1)] {
            assert!(!is_subdomain(bad), "{bad}");
        }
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
