//! Patterns of paths, with `*`, `?`, `[a-z]` and `{a,b}`.

use drover_manifest::printable;
use regex::Regex;

use crate::Error;

/// Argo CD has one dialect for a directory's files and another for a chart's values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Star {
    CrossesSlashes,
    /// Only `**/` crosses them.
    StopsAtSlashes,
}

pub(crate) fn compile(pattern: &str, star: Star) -> Result<Regex, Error> {
    let any = if star == Star::CrossesSlashes { "." } else { "[^/]" };
    let (mut expression, mut depth, mut is_in_class) = (String::new(), 0, false);
    let mut rest = pattern.chars();
    while let Some(character) = rest.next() {
        let literal = |character: char| regex::escape(&character.to_string());
        expression += &match character {
            '\\' => literal(rest.next().unwrap_or('\\')),
            '!' | '^' if is_in_class && expression.ends_with('[') => "^".into(),
            '-' if is_in_class => "-".into(),
            '[' | ']' if is_in_class == (character == ']') => {
                is_in_class = !is_in_class;
                character.into()
            }
            _ if is_in_class => literal(character),
            '*' if star == Star::StopsAtSlashes && rest.as_str().starts_with("*/") => {
                rest.nth(1);
                "(?:.*/)?".into()
            }
            '*' => format!("{any}*"),
            '?' => any.into(),
            '{' => {
                depth += 1;
                "(?:".into()
            }
            ',' if depth > 0 => "|".into(),
            '}' if depth > 0 => {
                depth -= 1;
                ")".into()
            }
            _ => literal(character),
        };
    }
    Regex::new(&format!("(?s)^{expression}$"))
        .map_err(|_| Error::Source(format!("`{}` is not a valid pattern", printable(pattern))))
}

#[cfg(test)]
mod tests {
    use super::Star::*;
    use super::*;

    #[test]
    fn a_pattern_matches_whole_paths() {
        for (pattern, star, inside, outside) in [
            ("*.yaml", CrossesSlashes, "a.yaml d/a.yaml", "a.yml ayaml a.yaml.bak"),
            ("{a.yaml,env-?/*}", CrossesSlashes, "a.yaml env-1/d/b", "b.yaml env-12/b"),
            ("[a-c][!0-9],(x)", CrossesSlashes, "bb,(x)", "b1,(x) db,(x)"),
            ("v/*.yaml", StopsAtSlashes, "v/a.yaml", "v/d/a.yaml"),
            ("v/**/*.yaml", StopsAtSlashes, "v/a.yaml v/d/e/a.yaml", "a.yaml"),
        ] {
            let matches = |path| compile(pattern, star).unwrap().is_match(path);
            assert!(inside.split(' ').all(matches) && !outside.split(' ').any(matches), "{pattern}");
        }
        assert!(compile("{a", CrossesSlashes).is_err() && compile("[a", CrossesSlashes).is_err());
    }
}
