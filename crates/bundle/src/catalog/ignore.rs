//! The rules of `.indexignore` files, which are written as git's are.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

/// From the weakest to the strongest.
pub(super) struct Ignored(Vec<Rule>);

struct Rule {
    directory: PathBuf,
    pattern: Pattern,
    is_exception: bool,
    is_for_directories: bool,
}

impl Ignored {
    /// Takes each file's directory and text.
    pub fn new<'a>(files: impl Iterator<Item = (&'a Path, &'a str)>) -> Self {
        let rules =
            files.flat_map(|(directory, text)| text.lines().filter_map(|line| Rule::parse(directory, line)));
        let mut rules = Vec::from_iter(rules);
        rules.sort_by_key(|rule| rule.directory.components().count());
        Self(rules)
    }

    pub fn covers(&self, file: &Path) -> bool {
        self.0.iter().rfind(|rule| rule.matches(file)).is_some_and(|rule| !rule.is_exception)
    }
}

impl Rule {
    fn parse(directory: &Path, line: &str) -> Option<Self> {
        let line = Some(line.trim_end()).filter(|line| !line.is_empty() && !line.starts_with('#'))?;
        let body = line.strip_prefix('!').unwrap_or(line).trim_end_matches('/');
        let pattern =
            if body.contains('/') { body.trim_start_matches('/').to_owned() } else { format!("**/{body}") };
        Some(Self {
            directory: directory.to_owned(),
            pattern: Pattern::new(&pattern).ok()?,
            is_exception: line.starts_with('!'),
            is_for_directories: line.ends_with('/'),
        })
    }

    fn matches(&self, file: &Path) -> bool {
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        file.strip_prefix(&self.directory).is_ok_and(|inside| {
            let paths = inside.ancestors().skip(self.is_for_directories.into());
            paths
                .take_while(|path| !path.as_os_str().is_empty())
                .any(|path| self.pattern.matches_path_with(path, options))
        })
    }
}
