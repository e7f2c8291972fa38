//! Argo CD's three kinds of wildcard pattern. Matching allocates only for `{a,b}`.

/// Each pair of braces multiplies the patterns to try. One with more than this matches nothing.
const MOST_ALTERNATIVES: usize = 1024;

/// All have `*`, `?`, `[a-c]` and `\`. A malformed pattern matches nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Syntax {
    /// With `{a,b}` and `[!a]`, and `/` is like any character.
    Name,
    /// The same, but only `**` passes a `/`.
    Url,
    /// Go's `filepath.Match`: with `[^a]`, no braces, and no wildcard that passes a `/`.
    Path,
}

impl Syntax {
    pub(crate) fn matches(self, pattern: &str, text: &str) -> bool {
        if self == Self::Path || !pattern.contains('{') {
            return self.matches_flat(pattern, text);
        }
        let mut pending = vec![pattern.to_owned()];
        let (mut tried, mut is_match) = (0, false);
        while let Some(pattern) = pending.pop() {
            match alternatives(&pattern) {
                Some(all) => pending.extend(all),
                None => {
                    tried += 1;
                    is_match |= self.matches_flat(&pattern, text);
                }
            }
            if tried + pending.len() > MOST_ALTERNATIVES {
                return false;
            }
        }
        is_match
    }

    /// Only the last star of each sort is ever retried, so no pattern takes exponential time.
    fn matches_flat(self, mut pattern: &str, mut text: &str) -> bool {
        let (mut narrow, mut wide) = (None, None);
        loop {
            let rest = pattern.trim_start_matches('*');
            let stars = pattern.len() - rest.len();
            if stars > 0 {
                pattern = rest;
                if self == Self::Name || (self == Self::Url && stars > 1) {
                    (narrow, wide) = (None, Some((pattern, text)));
                } else {
                    narrow = Some((pattern, text));
                }
            }
            let mut chars = text.chars();
            match chars.next().map(|c| self.after_one(pattern, c)) {
                None if pattern.is_empty() => return true,
                Some(Some(rest)) => (pattern, text) = (rest, chars.as_str()),
                _ => {
                    narrow = narrow.and_then(|(rest, from)| Some((rest, from.strip_prefix(|c| c != '/')?)));
                    if narrow.is_none() {
                        wide = wide.and_then(|(rest, from)| Some((rest, from.strip_prefix(|_| true)?)));
                    }
                    let Some(retry) = narrow.or(wide) else { return false };
                    (pattern, text) = retry;
                }
            }
        }
    }

    /// The rest of the pattern, if its first element matches the character.
    fn after_one(self, pattern: &str, c: char) -> Option<&str> {
        if let Some(rest) = pattern.strip_prefix('?') {
            return (c != '/' || self == Self::Name).then_some(rest);
        }
        let Some(class) = pattern.strip_prefix('[') else {
            return literal(pattern).and_then(|(expected, rest)| (expected == c).then_some(rest));
        };
        let negated = class.strip_prefix(if self == Self::Path { '^' } else { '!' });
        let (mut rest, mut is_member) = (negated.unwrap_or(class), false);
        loop {
            let (low, after) = literal(rest)?;
            let (high, after) = after.strip_prefix('-').map_or(Some((low, after)), literal)?;
            is_member |= (low..=high).contains(&c);
            match after.strip_prefix(']') {
                Some(after) => return (is_member != negated.is_some()).then_some(after),
                None => rest = after,
            }
        }
    }
}

fn literal(pattern: &str) -> Option<(char, &str)> {
    let mut chars = pattern.strip_prefix('\\').unwrap_or(pattern).chars();
    Some((chars.next()?, chars.as_str()))
}

/// The pattern with each choice of its first braces, or `None` if it has no braces.
fn alternatives(pattern: &str) -> Option<Vec<String>> {
    let (mut depth, mut cuts) = (0, Vec::new());
    let mut chars = pattern.char_indices();
    while let Some((at, c)) = chars.next() {
        match (c, depth) {
            ('\\', _) => drop(chars.next()),
            ('[', _) => drop(chars.find(|(_, c)| *c == ']')),
            ('{', 0) | (',', 1) => {
                cuts.push(at);
                depth = 1;
            }
            ('{', _) => depth += 1,
            ('}', 1) => {
                let (before, after) = (&pattern[..*cuts.first()?], &pattern[at + 1..]);
                cuts.push(at);
                let choices =
                    cuts.windows(2).take(MOST_ALTERNATIVES + 1).map(|cut| &pattern[cut[0] + 1..cut[1]]);
                return Some(choices.map(|choice| format!("{before}{choice}{after}")).collect());
            }
            ('}', 2..) => depth -= 1,
            _ => {}
        }
    }
    (depth > 0).then(Vec::new)
}

#[cfg(test)]
mod tests {
    use super::Syntax::{Name, Path, Url};

    #[test]
    fn each_syntax_has_its_own_wildcards() {
        for (pattern, text, expected) in [
            ("", "", [true; 3]),
            ("*", "", [true; 3]),
            ("", "a", [false; 3]),
            ("a*c", "abcbc", [true; 3]),
            ("a*", "a/b", [true, false, false]),
            ("a**", "a/b", [true, true, false]),
            ("**/x*z", "a/xy/xyz", [true, true, false]),
            ("a?b", "a/b", [true, false, false]),
            ("?[a-c]", "\u{e9}b", [true; 3]),
            ("[!a]", "b", [true, true, false]),
            ("[^a]", "b", [false, false, true]),
            ("{a,b{c,d}}-*", "bd-1", [true, true, false]),
            ("\\*", "a", [false; 3]),
            ("\\{a", "{a", [true; 3]),
            ("{a", "{a", [false, false, true]),
            ("[a", "a", [false; 3]),
        ] {
            assert_eq!(
                [Name, Url, Path].map(|syntax| syntax.matches(pattern, text)),
                expected,
                "{pattern} {text}"
            );
        }
    }

    #[test]
    fn a_pattern_with_very_many_ways_to_match_still_gets_an_answer() {
        assert!(!Url.matches(&format!("{}b", "*a**a".repeat(30)), &"a".repeat(200)));
        assert!(!Name.matches(&"{a,b}".repeat(60), &"a".repeat(60)));
    }
}
