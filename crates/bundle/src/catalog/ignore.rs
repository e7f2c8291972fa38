//! The rules of `.indexignore` files, which are written as git's are.

use std::path::Path;
use std::rc::Rc;

use glob::{MatchOptions, Pattern};

use super::IGNORE_FILE;
use crate::Error;
use crate::files::shown;
use crate::limits::IGNORE_BYTES;

/// From the weakest to the strongest.
pub(super) struct Ignored(Vec<Rule>);

struct Rule {
    directory: Rc<Path>,
    pattern: Pattern,
    is_exception: bool,
    is_for_directories: bool,
}

impl Ignored {
    /// Takes each file's directory and text.
    pub fn new<'a>(files: impl Iterator<Item = (&'a Path, &'a str)>) -> Result<Self, Error> {
        let (mut files, mut rules, mut bytes) = (Vec::from_iter(files), Vec::new(), 0);
        files.sort_by_key(|(directory, _)| directory.components().count());
        for (directory, text) in files {
            bytes += text.len();
            if bytes > IGNORE_BYTES {
                return Err(Error::invalid(format!(
                    "{}: the catalog's {IGNORE_FILE} files are over the limit of {} MiB in all",
                    shown(&directory.join(IGNORE_FILE)),
                    IGNORE_BYTES >> 20
                )));
            }
            let directory = Rc::from(directory);
            rules.extend(text.lines().filter_map(|line| Rule::parse(&directory, line)));
        }
        Ok(Self(rules))
    }

    pub fn covers(&self, file: &Path) -> bool {
        self.0.iter().rfind(|rule| rule.matches(file)).is_some_and(|rule| !rule.is_exception)
    }
}

impl Rule {
    fn parse(directory: &Rc<Path>, line: &str) -> Option<Self> {
        let line = Some(line.trim_end()).filter(|line| !line.is_empty() && !line.starts_with('#'))?;
        let body = line.strip_prefix('!').unwrap_or(line).trim_end_matches('/');
        let pattern =
            if body.contains('/') { body.trim_start_matches('/').to_owned() } else { format!("**/{body}") };
        Some(Self {
            directory: Rc::clone(directory),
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
