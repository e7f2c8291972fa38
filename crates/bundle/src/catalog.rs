//! File-based catalogs. Their files are streamed, and only what resolution needs is kept.

mod documents;
mod entries;
mod ignore;
mod resolve;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use drover_image::Pull;
use drover_manifest::{Diagnostic, Diagnostics};

use self::entries::{Bundle, Deprecated, Edge, Entry, brief};
use self::ignore::Ignored;
pub use self::resolve::{Deprecations, Installed, Offer, Query, Resolved, resolve};
use crate::files::shown;
use crate::{Error, limits};

/// Names the directory of an image that holds its catalog.
const DIRECTORY_LABEL: &str = "operators.operatorframework.io.index.configs.v1";

const IGNORE_FILE: &str = ".indexignore";

/// The index of a catalog.
#[derive(Debug, Default)]
pub struct Catalog {
    packages: BTreeMap<String, Package>,
}

#[derive(Debug, Default)]
struct Package {
    channels: BTreeMap<String, Vec<Edge>>,
    bundles: BTreeMap<String, Bundle>,
    deprecations: BTreeMap<Deprecated, String>,
}

/// What is kept of one file. Its fault counts only if no later layer hides it, and no rule ignores it.
#[derive(Clone)]
enum Part {
    Entries(Vec<(String, Entry)>),
    Rules(String),
    Fault(String),
}

impl Catalog {
    /// The catalog in a directory. Links to directories are not followed.
    pub fn read(directory: &Path) -> Result<Self, Error> {
        let (mut parts, mut pending, mut room) =
            (BTreeMap::new(), vec![directory.to_owned()], limits::INDEX_BYTES);
        while let Some(path) = pending.pop() {
            let mut visit = || {
                if path.is_file() {
                    parts.insert(path.clone(), Part::read(&path, &mut File::open(&path)?, &mut room)?);
                } else if path == directory || !path.is_symlink() {
                    pending.extend(
                        fs::read_dir(&path)?
                            .map(|entry| Ok(entry?.path()))
                            .collect::<io::Result<Vec<_>>>()?,
                    );
                }
                io::Result::Ok(())
            };
            visit().map_err(|error| Error::invalid(format!("cannot read {}: {error}", shown(&path))))?;
        }
        Self::assemble(parts)
    }

    pub(crate) fn pull(pull: &mut Pull) -> Result<Self, Error> {
        let Some(directory) = pull.config()?.labels.remove(DIRECTORY_LABEL) else {
            let image = pull.pinned();
            return Err(Error::invalid(format!(
                "{image} is not a file-based catalog: it has no label {DIRECTORY_LABEL}"
            )));
        };
        let (directory, mut room) =
            (Path::new(directory.trim_start_matches("./").trim_start_matches('/')), limits::INDEX_BYTES);
        Self::assemble(
            pull.files(|path| path.starts_with(directory), |path, file| Part::read(path, file, &mut room))?,
        )
    }

    /// How many packages it has.
    pub fn packages(&self) -> usize {
        self.packages.len()
    }

    /// How many bundles it has.
    pub fn bundles(&self) -> usize {
        self.packages.values().map(|package| package.bundles.len()).sum()
    }

    fn assemble(parts: BTreeMap<PathBuf, Rc<Part>>) -> Result<Self, Error> {
        // A directory that is missing must not look like a catalog that has withdrawn everything.
        if parts.is_empty() {
            return Err(Error::invalid("the catalog's directory is missing or empty"));
        }
        let ignored = Ignored::new(parts.iter().filter_map(|(path, part)| match &**part {
            Part::Rules(rules) => Some((path.parent()?, rules.as_str())),
            _ => None,
        }))?;
        let (mut catalog, mut faults) = (Self::default(), Diagnostics::default());
        for (path, part) in parts.into_iter().filter(|(path, _)| !ignored.covers(path)) {
            let fault = match Rc::unwrap_or_clone(part) {
                Part::Entries(entries) => entries
                    .into_iter()
                    .try_for_each(|(package, entry)| catalog.add(package, entry))
                    .map_err(|fault| format!("{}: {fault}", shown(&path))),
                Part::Rules(_) => Ok(()),
                Part::Fault(fault) => Err(fault),
            };
            faults.extend(fault.err().map(Diagnostic::error));
        }
        Error::unless_sound(faults).map(|_| catalog)
    }

    fn add(&mut self, name: String, entry: Entry) -> Result<(), String> {
        let twice = |what: &str, own: &str| {
            format!("the package {} has the {what} {} twice", brief(&name), brief(own))
        };
        let package = self.packages.entry(name.clone()).or_default();
        match entry {
            Entry::Package => Ok(()),
            Entry::Channel(own, edges) => {
                package.channels.insert(own.clone(), edges).map_or(Ok(()), |_| Err(twice("channel", &own)))
            }
            Entry::Bundle(own, bundle) => {
                package.bundles.insert(own.clone(), bundle).map_or(Ok(()), |_| Err(twice("bundle", &own)))
            }
            Entry::Deprecations(notices) => {
                package.deprecations.extend(notices);
                Ok(())
            }
        }
    }
}

impl Part {
    /// `room` is the memory that the index may still take.
    fn read(path: &Path, file: &mut dyn Read, room: &mut usize) -> io::Result<Rc<Self>> {
        let full = || format!("the catalog's index is over the limit of {} MiB", limits::INDEX_BYTES >> 20);
        let (mut entries, mut size) = (Vec::new(), 0);
        let part = if path.file_name() == Some(OsStr::new(IGNORE_FILE)) {
            let mut rules = Vec::new();
            // One byte too many is enough to have it refused, unless a later layer hides it.
            size = file.take(limits::IGNORE_BYTES as u64 + 1).read_to_end(&mut rules)?;
            Self::Rules(String::from_utf8_lossy(&rules).into_owned())
        } else {
            let outcome = documents::each(&shown(path), file, &mut |document| {
                if let Some((package, entry)) = Entry::of(&document)? {
                    size += package.len() + entry.size();
                    entries.push((package, entry));
                }
                if size > *room { Err(full()) } else { Ok(()) }
            })?;
            size += outcome.as_ref().err().map_or(0, String::len);
            outcome.map_or_else(Self::Fault, |()| Self::Entries(entries))
        };
        *room = room.checked_sub(size).ok_or_else(|| io::Error::other(full()))?;
        Ok(Rc::new(part))
    }
}
