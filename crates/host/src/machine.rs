//! The host's files, which are all under one root.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use drover_host_protocol::{SEED_FILE, Seed, VERSION};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, failed, parse};

/// In every file that may be written afresh. A file without it is somebody else's.
pub(crate) const SIGNATURE: &str = "Written by drover host.";

pub(crate) const PUBLIC: u32 = 0o644;
pub(crate) const PRIVATE: u32 = 0o600;

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

/// A host, or a directory that stands for one.
#[derive(Clone)]
pub struct Machine {
    pub(crate) root: PathBuf,
    /// Whether its devices, services and power may be touched.
    pub(crate) is_managed: bool,
    /// Where programs are found.
    pub(crate) search_path: OsString,
}

impl Machine {
    /// Changes nothing. To be managed, `root` must be both process 1's and this process's.
    pub fn open(root: &Path, is_managed: bool) -> Result<Self, Error> {
        let root = root.canonicalize().map_err(failed("open", &root.to_string_lossy()))?;
        let search_path = std::env::var_os("PATH").unwrap_or_default();
        let machine = Self { root, is_managed, search_path };
        if is_managed && !(machine.has_root("/") && machine.has_root("/proc/1/root")) {
            return Err(Error::NotRunning(machine.root));
        }
        Ok(machine)
    }

    pub(crate) fn has_root(&self, other: &str) -> bool {
        let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
        identity(&self.root).is_some_and(|own| Some(own) == identity(Path::new(other)))
    }

    /// Where a path leads, with links followed as they would be after `chroot`. Nothing need be there.
    pub(crate) fn locate(&self, path: &str) -> io::Result<PathBuf> {
        let parts = |path: &Path| Vec::from_iter(path.iter().rev().map(OsString::from));
        let (mut rest, mut here, mut links) = (parts(Path::new(path)), PathBuf::new(), 0);
        while let Some(part) = rest.pop() {
            match part.as_encoded_bytes() {
                b"/" => here.clear(),
                b"." => {}
                b".." => drop(here.pop()),
                _ => match self.root.join(&here).join(&part).read_link() {
                    Ok(_) if links == MOST_LINKS => return Err(rustix::io::Errno::LOOP.into()),
                    Ok(target) => {
                        links += 1;
                        rest.extend(parts(&target));
                    }
                    Err(_) => here.push(part),
                },
            }
        }
        Ok(self.root.join(here))
    }

    /// The same, to give to a program.
    pub(crate) fn argument(&self, path: &str) -> Result<String, Error> {
        Ok(self.locate(path).map_err(failed("find", path))?.to_string_lossy().into_owned())
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.locate(path).is_ok_and(|place| place.exists())
    }

    /// `None` if there is no such file.
    pub(crate) fn read(&self, path: &str) -> Result<Option<String>, Error> {
        match self.locate(path).and_then(fs::read) {
            Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(failed("read", path)(error)),
        }
    }

    /// One of the kernel's values, or nothing where it cannot be read.
    pub(crate) fn value(&self, path: &str) -> String {
        self.read(path).ok().flatten().unwrap_or_default().trim().to_owned()
    }

    /// The names in a directory, in order, or none where it cannot be read.
    pub(crate) fn names_in(&self, path: &str) -> Vec<String> {
        let entries = self.locate(path).and_then(fs::read_dir).into_iter().flatten().flatten();
        let mut names = Vec::from_iter(entries.map(|entry| entry.file_name().to_string_lossy().into_owned()));
        names.sort();
        names
    }

    /// A JSON file with a `version`, which is read first because a later one may have any shape.
    pub(crate) fn load<T: DeserializeOwned>(
        &self,
        path: &'static str,
        known: u32,
    ) -> Result<Option<T>, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let Some(text) = self.read(path)? else { return Ok(None) };
        match parse(path, text.as_bytes())? {
            Versioned { version } if version > known => Err(Error::Newer { path, found: version, known }),
            _ => parse(path, text.as_bytes()).map(Some),
        }
    }

    pub(crate) fn seed(&self) -> Result<Option<Seed>, Error> {
        self.load(SEED_FILE, VERSION)
    }

    /// Replaces a file durably, and in one step.
    pub(crate) fn put(&self, path: &str, mode: u32, contents: &str) -> Result<(), Error> {
        let replace = |place: PathBuf| {
            let directory = place.parent().ok_or(ErrorKind::InvalidInput)?;
            fs::create_dir_all(directory)?;
            // `run` and `network` write at the same time, but never in the same directory.
            let new = directory.join(".drover-host-new");
            remove_file(&new)?;
            let mut file = OpenOptions::new().write(true).create_new(true).mode(PRIVATE).open(&new)?;
            file.write_all(contents.as_bytes())?;
            file.set_permissions(Permissions::from_mode(mode))?;
            file.sync_all()?;
            fs::rename(new, &place)?;
            File::open(directory)?.sync_all()
        };
        self.locate(path).and_then(replace).map_err(failed("write", path))
    }

    /// Writes a file unless it is somebody else's, such as a MachineConfig's, and says whether it changed.
    pub(crate) fn offer(&self, path: &str, mode: u32, contents: &str) -> Result<bool, Error> {
        let is_due = self.read(path)?.is_none_or(|found| found.contains(SIGNATURE) && found != contents);
        if is_due {
            self.put(path, mode, contents)?;
        }
        Ok(is_due)
    }

    /// Removes a file or a link durably, if it is there.
    pub(crate) fn remove(&self, path: &str) -> Result<(), Error> {
        let (directory, name) = path.rsplit_once('/').unwrap_or_default();
        let remove = |directory: PathBuf| match remove_file(&directory.join(name))? {
            true => File::open(directory)?.sync_all(),
            false => Ok(()),
        };
        self.locate(directory).and_then(remove).map_err(failed("remove", path))
    }
}

/// containerd makes an empty directory in place of a missing file that a pod mounts, so that goes too.
fn remove_file(place: &Path) -> io::Result<bool> {
    match fs::remove_file(place) {
        Err(error) if error.kind() == ErrorKind::IsADirectory => fs::remove_dir(place).map(|()| true),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Scratch;

    #[test]
    fn no_link_or_dots_lead_out_of_the_root() {
        let host = Scratch::new();
        host.link("/etc/absolute", "/var/a");
        host.link("/etc/climbing", "../../../../var/b");
        host.link("/etc/loop", "loop");
        for (path, place) in [("/etc/absolute/x", "var/a/x"), ("/etc/climbing", "var/b"), ("/../../c", "c")] {
            assert_eq!(host.locate(path).unwrap(), host.root.join(place));
        }
        assert!(host.locate("/etc/loop").is_err());
    }

    #[test]
    fn only_a_missing_or_signed_file_is_offered_again() {
        let (host, signed) = (Scratch::new(), |text: &str| format!("# {SIGNATURE}\n{text}"));
        let changes = ["a", "a", "b"].map(|text| host.offer("/etc/x", PUBLIC, &signed(text)).unwrap());
        assert_eq!(changes, [true, false, true]);
        host.file("/etc/x", "theirs");
        assert!(!host.offer("/etc/x", PUBLIC, &signed("c")).unwrap());
        assert_eq!(host.value("/etc/x"), "theirs");
    }

    #[test]
    fn a_newer_seed_is_refused_and_a_bad_one_is_not_quoted() {
        let host = Scratch::new();
        host.file(SEED_FILE, r#"{"version": 2, "url": {}}"#);
        assert!(matches!(host.seed(), Err(Error::Newer { found: 2, .. })));
        host.file(SEED_FILE, r#"{"version": 1, "sshKeys": "hunter2"}"#);
        let message = host.seed().err().unwrap().to_string();
        assert_eq!(message, "/etc/drover/host.json cannot be understood at line 1, column 35");
    }

    #[test]
    fn a_directory_that_is_not_the_running_root_cannot_be_managed() {
        assert!(matches!(Machine::open(&Scratch::new().root, true), Err(Error::NotRunning(_))));
    }
}
