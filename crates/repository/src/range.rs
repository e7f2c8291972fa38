//! Ranges of versions, in the dialect of Argo CD, helm and OLM, and in the stricter one of a `skipRange`.

use semver::{Prerelease, Version};

const OPERATOR_MARKS: [char; 6] = ['=', '!', '<', '>', '~', '^'];
const OPERATORS: [&str; 12] = ["", "=", "!=", ">", "<", ">=", "=>", "<=", "=<", "~", "~>", "^"];

/// Alternatives, each of conditions that must all hold.
pub struct Range {
    alternatives: Vec<Vec<Condition>>,
    /// Whether a pre-release can be inside it although none of its bounds is one.
    takes_prereleases: bool,
}

struct Condition {
    operator: &'static str,
    bound: Version,
    /// How many of its numbers were written, before any wildcard.
    fixed: usize,
}

/// A version that may be cut short or end in a wildcard, and how many numbers it has.
fn partial(text: &str) -> Option<(Version, usize)> {
    let text = text.strip_prefix('v').unwrap_or(text).split('+').next()?;
    let (text, prerelease) = text.split_once('-').unwrap_or((text, ""));
    let (mut numbers, mut fixed) = ([0; 3], 0);
    for (index, part) in text.split('.').enumerate() {
        let number = numbers.get_mut(index)?;
        if !["x", "X", "*"].contains(&part) && fixed == index {
            (*number, fixed) = (part.parse().ok()?, index + 1);
        }
    }
    let [major, minor, patch] = numbers;
    Some((Version { pre: Prerelease::new(prerelease).ok()?, ..Version::new(major, minor, patch) }, fixed))
}

/// A version such as `v1.2` or `1.2.3-rc.1`.
pub(crate) fn version(text: &str) -> Option<Version> {
    let has_wildcard = text.split(['-', '+']).next()?.contains(['x', 'X', '*']);
    partial(text).filter(|_| !has_wildcard).map(|(version, _)| version)
}

/// Whether it is a version with all three numbers.
pub(crate) fn is_exact(text: &str) -> bool {
    partial(text).is_some_and(|(_, fixed)| fixed == 3)
}

impl Range {
    /// In the dialect of Masterminds' library: `~1.2`, `>=1.2, <2`, `1.x || 3`.
    pub fn parse(text: &str) -> Option<Self> {
        let alternatives = text.split("||").map(conditions).collect::<Option<_>>()?;
        Some(Self { alternatives, takes_prereleases: false })
    }

    /// In the dialect of blang's library, which has only comparisons with whole versions or ones that end in `.x`.
    pub fn parse_strict(text: &str) -> Option<Self> {
        let mut bounds = text.split([' ', '|']).map(|word| word.trim_start_matches(['=', '!', '<', '>']));
        let is_whole = |bound: &str| {
            let is_open = bound.ends_with(".x") && bound.starts_with(|first: char| first.is_ascii_digit());
            bound.is_empty() || is_open || Version::parse(bound).is_ok()
        };
        let usual = text.replace("==", "=").replace("!=", "!").replace('!', "!=");
        let range = Self::parse(&usual).filter(|_| bounds.all(is_whole))?;
        Some(Self { takes_prereleases: true, ..range })
    }

    /// Whether `version` is inside it. Build metadata does not count.
    pub fn allows(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|conditions| {
            let names_prerelease = conditions.iter().any(|condition| !condition.bound.pre.is_empty());
            (version.pre.is_empty() || self.takes_prereleases || names_prerelease)
                && conditions.iter().all(|condition| condition.holds(version))
        })
    }
}

fn conditions(text: &str) -> Option<Vec<Condition>> {
    let mut found: Vec<Condition> = Vec::new();
    let mut words = text.split([' ', ',']).filter(|word| !word.is_empty());
    while let Some(word) = words.next() {
        let (mut operator, mut bound) =
            word.split_at(word.len() - word.trim_start_matches(OPERATOR_MARKS).len());
        if word == "-" {
            found.last_mut()?.operator = ">=";
            (operator, bound) = ("<=", "");
        }
        let (bound, fixed) = partial(if bound.is_empty() { words.next()? } else { bound })?;
        found.push(Condition {
            operator: OPERATORS.into_iter().find(|each| *each == operator)?,
            bound,
            fixed,
        });
    }
    (!found.is_empty()).then_some(found)
}

impl Condition {
    fn holds(&self, version: &Version) -> bool {
        let [ours, theirs] = [version, &self.bound].map(|each| [each.major, each.minor, each.patch]);
        let exact = version.cmp_precedence(&self.bound);
        let order = if self.fixed == 3 { exact } else { ours[..self.fixed].cmp(&theirs[..self.fixed]) };
        let is_within = |places: usize| {
            let places = places.min(self.fixed);
            exact.is_ge() && ours[..places] == theirs[..places]
        };
        match self.operator {
            "!=" => order.is_ne(),
            ">" => order.is_gt(),
            "<" => exact.is_lt(),
            ">=" | "=>" => exact.is_ge(),
            "<=" | "=<" => order.is_le(),
            "~" | "~>" => is_within(2),
            "^" => is_within(theirs.iter().position(|number| *number > 0).map_or(3, |index| index + 1)),
            _ => order.is_eq() && exact.is_ge(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_allows_the_versions_inside_it_and_no_others() {
        for (range, inside, outside) in [
            ("*", "0.0.1 v9", "1.0.0-rc.1"),
            ("1.2.*", "1.2.0 v1.2.9", "1.3.0 1.1.9"),
            ("v1.x", "1.9.0", "2.0.0"),
            (">= 1.2, <2", "1.2.0 1.9.9", "1.1.0 2.0.0"),
            (">1.2 !=1.4.x", "1.3.0 1.5.0", "1.2.9 1.4.2"),
            ("<=1.2", "1.2.9", "1.3.0"),
            ("~1.2.3", "1.2.4", "1.2.2 1.3.0"),
            ("~1", "1.9.0", "2.0.0"),
            ("^1.2", "1.9.0", "1.1.0 2.0.0"),
            ("^0.2.3", "0.2.9", "0.3.0"),
            ("^0.0.3", "0.0.3", "0.0.4"),
            ("1.2 - 1.4.5 || 3.0.0", "1.2.0 1.4.5 3.0.0+a", "1.4.6 3.0.1"),
            (">=1.0.0-0", "1.0.0-rc.1 2.0.0", "0.9.0"),
        ] {
            let allows = |text| Range::parse(range).unwrap().allows(&version(text).unwrap());
            assert!(inside.split(' ').all(allows) && !outside.split(' ').any(allows), "{range}");
        }
    }

    #[test]
    fn a_strict_range_takes_prereleases_and_no_shorthand() {
        for (range, inside, outside) in [
            (">=4.1.0 <4.2.0", "4.1.0 4.1.5-202401 4.2.0-rc.1", "4.1.0-rc.1 4.2.0+1"),
            (">= 1.2.x !1.3.0 || ==0.1.0", "1.2.0 1.3.1 0.1.0+7", "1.3.0 1.1.9"),
        ] {
            let allows = |text| Range::parse_strict(range).unwrap().allows(&Version::parse(text).unwrap());
            assert!(inside.split(' ').all(allows) && !outside.split(' ').any(allows), "{range}");
        }
        for text in ["", "<4.2", "~1.2.3", "<v1.0.0", "*", ">1.0.0, <2.0.0", "1.0.0 - 2.0.0"] {
            assert!(Range::parse_strict(text).is_none(), "{text}");
        }
    }

    #[test]
    fn a_branchs_name_is_no_range() {
        for name in ["main", "", "release-1.2", "1.2.3.4", ">=", "<>1", "- 1", "abc1234"] {
            assert!(Range::parse(name).is_none(), "{name}");
        }
    }
}
