//! Git repositories: a bare mirror of each, and trees that are checked out of it.
//!
//! ```text
//! CACHE/HASH/mirror        the objects and refs, written under mirror.lock
//! CACHE/HASH/tree-N/files  a checkout, with no .git in it, used under tree-N.lock
//! CACHE/HASH/tree-N/index  what is in that checkout
//! ```
//!
//! The locks are the kernel's, so they end with their holder. Each git that writes is given its lock as its
//! standard input, so one that outlives this process still holds it.

mod checkout;
mod command;
mod mirror;
mod refs;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use drover_api::application::Source;
use parking_lot::Mutex;

use self::mirror::Mirror;
use self::refs::Refs;
use crate::access::Remote;
use crate::address::Address;
use crate::{Access, Error};

/// How long a server's answer lets the same credentials read its mirror. A revoked one stops working after this.
const ADMISSION: Duration = Duration::from_secs(600);

pub(crate) struct Cache {
    directory: PathBuf,
    /// When each server last answered to each set of credentials.
    admitted: Mutex<HashMap<Remote, Instant>>,
}

impl Cache {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, admitted: Mutex::default() }
    }

    pub fn resolve(&self, source: &Source, access: &Access) -> Result<String, Error> {
        let remote = access.remote(Address::of_git(&source.repo_url)?)?;
        let revision = source.target_revision.trim();
        if refs::is_full_id(revision) {
            return Ok(revision.to_lowercase());
        }
        let prefix = source.others.get("tagPrefix").and_then(|prefix| prefix.as_str()).unwrap_or_default();
        match self.list(&remote)?.find(revision, prefix) {
            Some(id) => Ok(id.to_owned()),
            None if refs::is_short_id(revision) => self.mirror(remote)?.ensure(revision),
            None => Err(refs::unknown(&remote, revision)),
        }
    }

    fn list(&self, remote: &Remote) -> Result<Refs, Error> {
        let listed = Refs::of(remote);
        let mut admitted = self.admitted.lock();
        admitted.retain(|each, since| each != remote && since.elapsed() < ADMISSION);
        admitted.extend(listed.is_ok().then(|| (remote.clone(), Instant::now())));
        listed
    }

    /// The only way to a mirror, since another project's credentials may have filled it.
    fn mirror(&self, remote: Remote) -> Result<Mirror, Error> {
        let is_admitted = self.admitted.lock().get(&remote).is_some_and(|since| since.elapsed() < ADMISSION);
        if !is_admitted {
            self.list(&remote)?;
        }
        Mirror::new(&self.directory, remote)
    }
}

fn lock_file(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).open(path.with_extension("lock"))
}

fn remove_directory(directory: &Path) -> io::Result<()> {
    fs::remove_dir_all(directory)
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
