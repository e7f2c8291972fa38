//! A source's files on this machine, and their names in the repository.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use drover_generator::{Files, ReadError, shown};
use drover_manifest::{Diagnostics, Dialect, printable};
use serde_json::Value;

use crate::Error;

/// A directory that one render has to itself, and may write in.
pub(crate) struct Tree {
    /// With every link resolved.
    pub root: PathBuf,
    files: Files,
    /// How messages may spell the root, longest first.
    spellings: Vec<String>,
    /// The same for the cache that it is in.
    cache: Vec<String>,
    _lock: Option<File>,
}

fn spellings(path: &Path) -> Vec<String> {
    let near = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok().map(shown));
    [shown(path), path.display().to_string()].into_iter().chain(near).collect()
}

impl Tree {
    pub fn new(root: &Path, cache: &Path, lock: Option<File>) -> Result<Self, Error> {
        let root = root.canonicalize()?;
        let files = Files::inside(&root).map_err(|_| Error::Disk("it has been removed".into()))?;
        let cache = vec![shown(cache), cache.display().to_string()];
        Ok(Self { spellings: spellings(&root), cache, root, files, _lock: lock })
    }

    /// A path as the renderer shows it, from the repository's root.
    pub fn relative<'a>(&self, file: &'a str) -> &'a str {
        match self.spellings.iter().find_map(|root| file.strip_prefix(root)) {
            Some("") => ".",
            Some(rest) => rest.strip_prefix('/').unwrap_or(rest),
            None => file,
        }
    }

    pub fn name(&self, path: &Path) -> String {
        self.relative(&shown(path)).to_owned()
    }

    /// A message with its paths starting at the repository's root.
    pub fn tidy(&self, text: &str) -> String {
        let inside = |text: String, root: &String| {
            let text = text.replace(&format!(", whose root is {root}"), "");
            text.replace(&format!("{root}/"), "").replace(root, ".")
        };
        let text = self.spellings.iter().fold(text.to_owned(), inside);
        self.cache.iter().fold(text, |text, cache| text.replace(cache, "..."))
    }

    pub fn failure(&self, diagnostics: &Diagnostics) -> Error {
        Error::of(diagnostics, |text| self.tidy(text))
    }

    fn unreadable(&self, error: &ReadError) -> Error {
        Error::Path(self.tidy(&error.to_string()))
    }

    /// Where a path leads, or `None` if nothing is there. Outside the repository is an error.
    pub fn find(&self, path: &Path) -> Result<Option<PathBuf>, Error> {
        match self.files.resolve(path) {
            Ok(real) => Ok(Some(real)),
            Err(ReadError::Missing(_)) => Ok(None),
            Err(error) => Err(self.unreadable(&error)),
        }
    }

    /// The directory that a source names.
    pub fn directory(&self, path: &str, revision: &str) -> Result<PathBuf, Error> {
        let refuse = |cause: &str| Error::Path(format!("the path `{}` {cause}", printable(path)));
        if path.starts_with('/') {
            return Err(refuse("must be relative to the repository's root"));
        }
        match self.find(&self.root.join(path))? {
            Some(real) if real.is_dir() => Ok(real),
            Some(_) => Err(refuse("is not a directory")),
            None => Err(refuse(&format!("does not exist in commit {revision}"))),
        }
    }

    pub fn read(&self, path: &Path) -> Result<Vec<u8>, Error> {
        self.files.peek(path).map_err(|error| self.unreadable(&error))
    }

    /// The first document of a YAML file. It is null if the file is missing or empty.
    pub fn document(&self, path: &Path) -> Result<Value, Error> {
        match self.files.parse(path, Dialect::Kubectl) {
            Ok(parsed) if parsed.diagnostics.error_count() > 0 => Err(self.failure(&parsed.diagnostics)),
            Ok(parsed) => {
                Ok(parsed.documents.into_iter().next().map(|first| first.into_value()).unwrap_or_default())
            }
            Err(ReadError::Missing(_)) => Ok(Value::Null),
            Err(error) => Err(self.unreadable(&error)),
        }
    }
}

/// The files and links in a directory, in order. No link is followed.
pub(crate) fn files_in(directory: &Path, recurses: bool) -> Result<Vec<PathBuf>, Error> {
    let (mut found, mut pending) = (Vec::new(), vec![directory.to_owned()]);
    while let Some(directory) = pending.pop() {
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            match entry.file_type()?.is_dir() {
                true => pending.extend(recurses.then(|| entry.path())),
                false => found.push(entry.path()),
            }
        }
    }
    found.sort();
    Ok(found)
}
