//! Reads a repository without leaving it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use drover_manifest::{Diagnostics, Dialect, Manifest, limits, printable, read_documents};
use parking_lot::RwLock;

type Shared<T> = Arc<RwLock<T>>;

/// The files that a render may read. Links are resolved before the fence is checked.
#[derive(Debug, Default)]
pub struct Files {
    /// `None` if there is no fence.
    root: Option<PathBuf>,
    /// Directories outside the root that the user has named.
    allowed: Shared<Vec<PathBuf>>,
    parsed: Shared<HashMap<(PathBuf, Dialect), Arc<Parsed>>>,
    read: Shared<BTreeMap<PathBuf, PathBuf>>,
    /// See [`Files::watched`].
    asked: Option<RwLock<HashSet<PathBuf>>>,
}

/// One file's documents, and what was wrong with its text.
#[derive(Debug, Default)]
pub struct Parsed {
    /// Its documents, less the empty ones.
    pub documents: Vec<Manifest>,
    /// Its faults.
    pub diagnostics: Diagnostics,
}

/// What a path leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
}

/// Something in a directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its name.
    pub name: String,
    /// Whether it is a directory, or a link to one.
    pub is_directory: bool,
}

/// Why a path cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// Nothing is there.
    #[error("{} does not exist", shown(.0))]
    Missing(PathBuf),
    /// It is beyond the fence.
    #[error("{} is outside the repository, whose root is {}", shown(path), shown(root))]
    Outside {
        /// The path, as given.
        path: PathBuf,
        /// The fence.
        root: PathBuf,
    },
    /// It is a directory, a device or a pipe.
    #[error("{} is not a regular file", shown(.0))]
    NotAFile(PathBuf),
    /// It is over the limit.
    #[error("{} is larger than the limit of {} MiB", shown(.0), limits::FILE_BYTES >> 20)]
    TooLarge(PathBuf),
    /// The system refused.
    #[error("cannot read {}: {cause}", shown(path))]
    Io {
        /// The path, as given.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
}

/// A path as messages show it.
pub fn shown(path: &Path) -> String {
    let parts: PathBuf = path.components().filter(|part| *part != Component::CurDir).collect();
    if parts.as_os_str().is_empty() { ".".to_owned() } else { printable(&parts.to_string_lossy()) }
}

fn failed(path: &Path) -> impl Fn(io::Error) -> ReadError {
    move |cause| match cause.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => ReadError::Missing(path.to_owned()),
        _ => ReadError::Io { path: path.to_owned(), cause },
    }
}

impl Files {
    /// Files inside `root` only. The default has no fence.
    pub fn inside(root: &Path) -> Result<Self, ReadError> {
        Ok(Self { root: Some(root.canonicalize().map_err(failed(root))?), ..Self::default() })
    }

    /// The same files, through a view that notes every path that it is asked about.
    #[must_use]
    pub fn watched(&self) -> Self {
        let (allowed, parsed, read) = (self.allowed.clone(), self.parsed.clone(), self.read.clone());
        Self { root: self.root.clone(), allowed, parsed, read, asked: Some(RwLock::default()) }
    }

    /// The paths that a watched view has been asked about, as they were given, whether or not anything is there.
    pub fn asked_so_far(&self) -> Vec<PathBuf> {
        self.asked.iter().flat_map(|asked| asked.read().clone()).collect()
    }

    fn note(&self, path: &Path) {
        if let Some(asked) = self.asked.as_ref().filter(|asked| !asked.read().contains(path)) {
            asked.write().insert(path.to_owned());
        }
    }

    /// The fence, if there is one.
    pub fn root(&self) -> Option<&Path> {
        self.root.as_deref()
    }

    /// Lets a directory outside the fence be read too.
    pub fn allow(&self, directory: &Path) -> Result<(), ReadError> {
        self.allowed.write().push(directory.canonicalize().map_err(failed(directory))?);
        Ok(())
    }

    /// The absolute path with every link resolved, if that exists and is inside the fence.
    pub fn resolve(&self, path: &Path) -> Result<PathBuf, ReadError> {
        self.note(path);
        let real = if path.as_os_str().is_empty() { Path::new(".") } else { path };
        let real = real.canonicalize().map_err(failed(path))?;
        match &self.root {
            Some(root)
                if !real.starts_with(root)
                    && !self.allowed.read().iter().any(|each| real.starts_with(each)) =>
            {
                Err(ReadError::Outside { path: path.to_owned(), root: root.clone() })
            }
            _ => Ok(real),
        }
    }

    /// `None` only if nothing is there.
    pub fn kind(&self, path: &Path) -> Result<Option<FileKind>, ReadError> {
        match self.resolve(path) {
            Ok(real) if real.is_dir() => Ok(Some(FileKind::Directory)),
            Ok(real) if real.is_file() => Ok(Some(FileKind::File)),
            Ok(_) => Err(ReadError::NotAFile(path.to_owned())),
            Err(ReadError::Missing(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// A regular file's contents.
    pub fn read(&self, path: &Path) -> Result<Vec<u8>, ReadError> {
        let real = self.resolve(path)?;
        let bytes = Self::contents(&real, path)?;
        self.read.write().entry(real).or_insert_with(|| path.to_owned());
        Ok(bytes)
    }

    /// Like [`Files::read`], without counting as a use of the file.
    pub fn peek(&self, path: &Path) -> Result<Vec<u8>, ReadError> {
        Self::contents(&self.resolve(path)?, path)
    }

    fn contents(real: &Path, path: &Path) -> Result<Vec<u8>, ReadError> {
        // Opening a pipe would wait for ever.
        let found = real.metadata().map_err(failed(path))?;
        if !found.is_file() {
            return Err(ReadError::NotAFile(path.to_owned()));
        }
        let mut bytes = Vec::with_capacity(found.len().min(limits::FILE_BYTES) as usize + 1);
        File::open(real)
            .and_then(|file| file.take(limits::FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(failed(path))?;
        if bytes.len() as u64 > limits::FILE_BYTES {
            return Err(ReadError::TooLarge(path.to_owned()));
        }
        Ok(bytes)
    }

    /// The files that have been read: each one's resolved path, with the path that it was first asked for by.
    pub fn read_so_far(&self) -> BTreeMap<PathBuf, PathBuf> {
        self.read.read().clone()
    }

    /// A file's documents, read afresh.
    pub fn parse(&self, path: &Path, dialect: Dialect) -> Result<Parsed, ReadError> {
        let mut diagnostics = Diagnostics::default();
        let documents = read_documents(&shown(path), &self.read(path)?, dialect, &mut diagnostics);
        Ok(Parsed { documents, diagnostics })
    }

    /// A file's documents, kept for the whole render. For files that many generators share.
    pub fn parse_shared(&self, path: &Path, dialect: Dialect) -> Result<Arc<Parsed>, ReadError> {
        self.note(path);
        let key = (path.to_owned(), dialect);
        if let Some(known) = self.parsed.read().get(&key) {
            return Ok(known.clone());
        }
        let parsed = Arc::new(self.parse(path, dialect)?);
        Ok(self.parsed.write().entry(key).or_insert(parsed).clone())
    }

    /// A directory's entries, hidden ones too, in the order of their names' bytes.
    pub fn list(&self, directory: &Path) -> Result<Vec<Entry>, ReadError> {
        let entry = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            let kind = entry.file_type()?;
            let is_directory = kind.is_dir() || (kind.is_symlink() && entry.path().is_dir());
            Ok(Entry { name: entry.file_name().to_string_lossy().into_owned(), is_directory })
        };
        let entries = fs::read_dir(self.resolve(directory)?).and_then(|entries| entries.map(entry).collect());
        let mut entries: Vec<Entry> = entries.map_err(failed(directory))?;
        entries.sort_by(|left, right| left.name.cmp(&right.name));
        Ok(entries)
    }
}
