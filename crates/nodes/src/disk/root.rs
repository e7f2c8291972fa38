//! File operations that cannot leave one directory.
//!
//! Paths are walked one part at a time from open descriptors, and the kernel is never left to follow a link.
//! So an absolute link means the root's own `/`, as it would after `chroot`, and swapping a directory for a
//! link in mid-operation gains nothing.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Dir, FileType, Gid, Mode, OFlags, Stat, Uid};
use rustix::io::Errno;

use super::item::{Item, Owner};
use crate::digest;

/// What is about to be renamed into place. One name will do, since one process writes at a time.
pub(super) const TEMPORARY: &str = ".drover-new";

/// The kernel's own limit.
const MOST_LINKS: usize = 40;

const WALK: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

pub(super) struct Root {
    directory: OwnedFd,
    path: PathBuf,
}

/// A name in an open directory. Nothing need be there.
pub(super) struct Place {
    directory: OwnedFd,
    name: OsString,
}

/// Whether this error says that a directory above the path is missing.
pub(super) fn is_missing(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

pub(super) fn type_of(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub(super) fn mode_of(stat: &Stat) -> u32 {
    stat.st_mode & 0o7777
}

impl Root {
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize()?;
        Ok(Self { directory: fs::open(&path, WALK, Mode::empty())?, path })
    }

    pub fn owner(&self) -> io::Result<Owner> {
        Ok(Owner::of(&fs::fstat(&self.directory)?))
    }

    /// Follows links above the last part of the path, but not in it.
    pub fn locate(&self, path: &str) -> io::Result<Place> {
        self.walk(path, false, &mut |_, _| {})
    }

    /// Follows every link.
    pub fn resolve(&self, path: &str) -> io::Result<Place> {
        self.walk(path, true, &mut |_, _| {})
    }

    /// Each entry that the walk to a path looks at, as a path on this machine.
    pub fn trail(&self, path: &str) -> Vec<PathBuf> {
        let mut trail = Vec::new();
        drop(self.walk(path, false, &mut |entry, _| trail.push(self.path.join(entry))));
        trail
    }

    /// Where a path is, or would be, once the links above it are followed. It is relative to the root.
    pub fn real_path(&self, path: &str) -> PathBuf {
        let mut real = PathBuf::new();
        drop(self.walk(path, false, &mut |entry, rest| {
            real = entry.iter().chain(rest.iter().rev().map(OsString::as_os_str)).collect();
        }));
        real
    }

    /// `visit` gets each entry, and the parts still to come in reverse.
    fn walk(
        &self,
        path: &str,
        follow_last: bool,
        visit: &mut dyn FnMut(&Path, &[OsString]),
    ) -> io::Result<Place> {
        let parts = |path: &[u8]| -> Vec<OsString> {
            let parts = path.rsplit(|byte| *byte == b'/').filter(|part| !matches!(*part, b"" | b"."));
            parts.map(|part| OsStr::from_bytes(part).to_owned()).collect()
        };
        let (mut rest, mut here, mut opened) =
            (parts(path.as_bytes()), PathBuf::new(), Vec::<OwnedFd>::new());
        let mut links = 0;
        let name = loop {
            let Some(name) = rest.pop() else { break ".".into() };
            if name == ".." {
                here.pop();
                opened.pop();
                continue;
            }
            visit(&here.join(&name), &rest);
            if rest.is_empty() && !follow_last {
                break name;
            }
            let directory = opened.last().unwrap_or(&self.directory);
            match fs::readlinkat(directory, &name, Vec::new()) {
                Ok(_) if links == MOST_LINKS => return Err(Errno::LOOP.into()),
                Ok(target) => {
                    links += 1;
                    if target.as_bytes().starts_with(b"/") {
                        here.clear();
                        opened.clear();
                    }
                    rest.extend(parts(target.as_bytes()));
                }
                Err(Errno::INVAL | Errno::NOENT) if rest.is_empty() => break name,
                Err(Errno::INVAL) => {
                    opened.push(fs::openat(directory, &name, WALK, Mode::empty())?);
                    here.push(name);
                }
                Err(error) => return Err(error.into()),
            }
        };
        Ok(Place { directory: opened.pop().map_or_else(|| self.directory.try_clone(), Ok)?, name })
    }

    /// What is at a path now. A device, pipe or socket is an error, since it could not be put back.
    pub fn inspect(&self, path: &str) -> io::Result<Item> {
        let place = match self.locate(path) {
            Err(error) if is_missing(&error) => return Ok(Item::Absent),
            place => place?,
        };
        let Some(stat) = place.stat()? else { return Ok(Item::Absent) };
        let (mode, owner) = (mode_of(&stat), Owner::of(&stat));
        Ok(match type_of(&stat) {
            FileType::Directory => Item::Directory { mode, owner },
            FileType::Symlink => {
                let target = place.link_target()?.into_string();
                Item::Symlink {
                    target: target.map_err(|_| io::Error::other("its target is not UTF-8"))?,
                    owner,
                }
            }
            FileType::RegularFile => {
                let size = stat.st_size.try_into().unwrap_or_default();
                Item::File { sha256: digest::of_stream(place.open()?)?, size, mode, owner }
            }
            _ => return Err(io::Error::other("it is a device, pipe or socket")),
        })
    }

    /// The contents of a file, through links, or `None` if there is none.
    pub fn read(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        match self.resolve(path).and_then(|place| place.open()?.read_to_end(&mut bytes)) {
            Err(error) if is_missing(&error) => Ok(None),
            outcome => outcome.map(|_| Some(bytes)),
        }
    }

    /// Whether a path leads to a directory.
    pub fn leads_to_directory(&self, path: &str) -> bool {
        let found = self.resolve(path).and_then(|place| place.stat());
        found.is_ok_and(|found| found.is_some_and(|stat| type_of(&stat) == FileType::Directory))
    }

    /// The names in a directory, or none if it is missing.
    pub fn list(&self, path: &str) -> io::Result<Vec<String>> {
        let directory = match self.resolve(path).and_then(|place| place.open_directory()) {
            Err(error) if is_missing(&error) => return Ok(Vec::new()),
            directory => directory?,
        };
        let names = Dir::new(directory)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        names.filter(|name| !matches!(name.as_deref(), Ok("." | ".."))).collect()
    }

    /// Makes a path hold `item`, durably, with `contents` if it is a file. Its directory must exist.
    ///
    /// A reader sees the old file or link or the new one, never a part. A directory goes only if it is empty.
    pub fn put(&self, path: &str, item: &Item, contents: &mut dyn Read) -> io::Result<()> {
        let place = match self.locate(path) {
            Err(error) if is_missing(&error) && *item == Item::Absent => return Ok(()),
            place => place?,
        };
        #[cfg(test)]
        crate::agent::kill_test::step();
        let new = Place { directory: place.directory.try_clone()?, name: TEMPORARY.into() };
        new.remove()?;
        let outcome = self.replace(&place, &new, item, contents);
        new.remove()?;
        outcome?;
        Place { directory: place.directory, name: ".".into() }.open_directory()?.sync_all()
    }

    fn replace(&self, place: &Place, new: &Place, item: &Item, contents: &mut dyn Read) -> io::Result<()> {
        let directory = &place.directory;
        let was_directory = place.stat()?.is_some_and(|stat| type_of(&stat) == FileType::Directory);
        match item {
            Item::Absent => return place.remove(),
            Item::Directory { mode, owner } => {
                if !was_directory {
                    place.remove()?;
                    fs::mkdirat(directory, &place.name, Mode::RWXU)?;
                }
                return finish(&place.open_directory()?, *mode, *owner);
            }
            Item::File { mode, owner, .. } => {
                let mut file = new.create(OFlags::EXCL)?;
                io::copy(contents, &mut file)?;
                finish(&file, *mode, *owner)?;
            }
            Item::Symlink { target, owner } => {
                fs::symlinkat(target, directory, &new.name)?;
                let (uid, gid) = (Uid::from_raw(owner.uid), Gid::from_raw(owner.gid));
                fs::chownat(directory, &new.name, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW)?;
            }
            Item::HardLink { target } => {
                let target = self.locate(target)?;
                fs::linkat(&target.directory, &target.name, directory, &new.name, AtFlags::empty())?;
            }
        }
        if was_directory {
            place.remove()?;
        }
        #[cfg(test)]
        crate::agent::kill_test::step();
        Ok(fs::renameat(directory, &new.name, directory, &place.name)?)
    }
}

/// In this order, because a change of owner clears the setuid bit.
fn finish(file: &File, mode: u32, owner: Owner) -> io::Result<()> {
    if Owner::of(&fs::fstat(file)?) != owner {
        fs::fchown(file, Some(Uid::from_raw(owner.uid)), Some(Gid::from_raw(owner.gid)))?;
    }
    fs::fchmod(file, Mode::from_raw_mode(mode))?;
    file.sync_all()
}

impl Place {
    pub fn stat(&self) -> io::Result<Option<Stat>> {
        match fs::statat(&self.directory, &self.name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            outcome => Ok(Some(outcome?)),
        }
    }

    pub fn link_target(&self) -> io::Result<OsString> {
        Ok(OsString::from_vec(fs::readlinkat(&self.directory, &self.name, Vec::new())?.into_bytes()))
    }

    /// Opens a regular file for reading. Anything else could block, or never end.
    pub fn open(&self) -> io::Result<File> {
        if self.stat()?.is_some_and(|stat| type_of(&stat) != FileType::RegularFile) {
            return Err(io::Error::other("it is not a regular file"));
        }
        self.open_with(OFlags::RDONLY | OFlags::NONBLOCK)
    }

    /// Opens a private file for writing, creating it if need be.
    pub fn create(&self, flags: OFlags) -> io::Result<File> {
        self.open_with(OFlags::WRONLY | OFlags::CREATE | flags)
    }

    fn open_directory(&self) -> io::Result<File> {
        self.open_with(OFlags::RDONLY | OFlags::DIRECTORY)
    }

    fn open_with(&self, flags: OFlags) -> io::Result<File> {
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        Ok(fs::openat(&self.directory, &self.name, flags, Mode::RUSR | Mode::WUSR)?.into())
    }

    fn remove(&self) -> io::Result<()> {
        let Some(stat) = self.stat()? else { return Ok(()) };
        let flags = if type_of(&stat) == FileType::Directory { AtFlags::REMOVEDIR } else { AtFlags::empty() };
        Ok(fs::unlinkat(&self.directory, &self.name, flags)?)
    }
}
