//! Keeps directories of images on disk, for all of a user's processes.
//!
//! `directories/IMAGE/PATH` is an extracted directory, where both names are hashes. `resolved/REFERENCE` holds the
//! digest of the image that a registry's reference last led to. Each appears whole, by a rename.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::error::shown;
use crate::export::export;
use crate::source::{self, Opened};
use crate::tree::confined;
use crate::{Access, Digest, Error, Fault, Reference, auth_files, manifest};

/// A cache of images' directories, and the logins to fill it with.
#[derive(Clone, Debug)]
pub struct Store {
    /// Where it is. It is made when first needed, and may be deleted whenever it is not in use.
    pub cache: PathBuf,
    /// The files in which logins are looked for, in order.
    pub auth_files: Vec<PathBuf>,
}

impl Store {
    /// The store in `cache`, with the user's own [`auth_files`].
    pub fn new(cache: &Path) -> Self {
        Self { cache: cache.to_owned(), auth_files: auth_files() }
    }

    /// A copy of the image's directory `inside`, which is extracted once. Links that stay inside it become
    /// copies, and others are left out.
    ///
    /// A digest that is cached needs no network. A tag is resolved each time, and if its registry is unreachable
    /// the last answer is used. This blocks: in a task, call [`cached_directory`](crate::cached_directory).
    pub fn directory(&self, reference: &Reference, inside: &str) -> Result<PathBuf, Error> {
        let found = confined(Path::new(inside)).and_then(|inside| self.find(reference, &inside));
        found.map_err(|fault| Error::new(reference, fault))
    }

    fn find(&self, reference: &Reference, inside: &Path) -> Result<PathBuf, Fault> {
        let (pinned, tagged) = match reference {
            Reference::Remote(remote) if remote.digest.is_some() => (Some(remote.version()), None),
            Reference::Remote(_) => (None, Some(reference.to_string())),
            Reference::Local(_) => (None, None),
        };
        if let Some(directory) = pinned.and_then(|digest| self.recall(&digest, inside)) {
            return Ok(directory);
        }
        let access = Access { auth_files: self.auth_files.clone(), ..Access::default() };
        let mut opened = match source::open(reference, &access) {
            Err(fault @ Fault::Unreachable { .. }) => {
                let Some(directory) = tagged.and_then(|tag| self.recall(&tag, inside)) else {
                    return Err(fault);
                };
                tracing::warn!("using {reference} as it was last pulled, because {fault}");
                return Ok(directory);
            }
            opened => opened?,
        };
        let directory = self.place(&opened.image.digest, inside);
        if !directory.is_dir() {
            extract(reference, &mut opened, inside, &directory)?;
        }
        for name in tagged.into_iter().chain(opened.published.as_ref().map(Digest::to_string)) {
            if let Err(error) = self.remember(&name, &opened.image.digest) {
                tracing::warn!("cannot record {name} for use without the registry: {error}");
            }
        }
        Ok(directory)
    }

    fn place(&self, image: &Digest, inside: &Path) -> PathBuf {
        let path = Digest::of(inside.as_os_str().as_encoded_bytes());
        // Short, because messages about the files show this path.
        self.cache.join("directories").join(image.hex()).join(&path.hex()[..16])
    }

    /// Machines of several architectures may share a home directory.
    fn record(&self, name: &str) -> PathBuf {
        let key = Digest::of(format!("{name} {}", manifest::architecture()).as_bytes());
        self.cache.join("resolved").join(key.hex())
    }

    fn recall(&self, name: &str, inside: &Path) -> Option<PathBuf> {
        let image = fs::read_to_string(self.record(name)).ok()?.parse().ok()?;
        Some(self.place(&image, inside)).filter(|directory| directory.is_dir())
    }

    fn remember(&self, name: &str, image: &Digest) -> io::Result<()> {
        let (record, text) = (self.record(name), image.to_string());
        if fs::read_to_string(&record).is_ok_and(|known| known == text) {
            return Ok(());
        }
        let directory = record.parent().unwrap_or(&self.cache);
        fs::create_dir_all(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(text.as_bytes())?;
        file.persist(&record)?;
        Ok(())
    }
}

fn extract(reference: &Reference, opened: &mut Opened, inside: &Path, directory: &Path) -> Result<(), Fault> {
    let (lock, partial) = (directory.with_extension("lock"), directory.with_extension("partial"));
    let held = directory.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(&lock));
    let _held = held.and_then(|file| file.lock().map(|()| file)).map_err(Fault::file(&lock))?;
    // Whoever had the lock may have done the work, or died in the middle of it.
    if directory.is_dir() {
        return Ok(());
    }
    if partial.exists() {
        fs::remove_dir_all(&partial).map_err(Fault::file(&partial))?;
    }
    tracing::info!("extracting /{} from {}", inside.display(), shown(&reference.to_string()));
    fs::create_dir(&partial).map_err(Fault::file(&partial))?;
    let result = partial.join("result");
    let outcome = export(opened, inside, &partial, &result)
        .and_then(|()| fs::rename(&result, directory).map_err(Fault::file(directory)));
    outcome.and(fs::remove_dir_all(&partial).map_err(Fault::file(&partial)))
}
