//! Brings a tree to a commit, with its submodules.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, TryLockError};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use drover_generator::shown;

use super::mirror::Mirror;
use super::{Cache, lock_file, refs, remove_directory};
use crate::address::Address;
use crate::tree::Tree;
use crate::{Access, Error};

/// Submodules of one commit, at any depth. A few commits could otherwise name millions.
const MOST_SUBMODULES: usize = 200;

/// How `ls-tree` starts the line of a submodule.
const GITLINK: &[u8] = b"160000 commit ";

/// One repository's share of a tree.
struct Part {
    /// Where it goes. Empty for the outermost.
    path: PathBuf,
    mirror: Mirror,
    commit: String,
    /// Where it has submodules, from the tree's root.
    links: Vec<PathBuf>,
}

impl Cache {
    /// Exactly the files of the commit, in a tree that nothing else uses until it is dropped.
    pub fn checkout(&self, url: &str, commit: &str, access: &Access) -> Result<Tree, Error> {
        let remote = access.remote(Address::of_git(url)?)?;
        if !refs::is_full_id(commit) {
            return Err(refs::unknown(&remote, commit));
        }
        let mirror = self.mirror(remote)?;
        let ((slot, lock), cache) = (free_slot(&mirror.home)?, mirror.cache.clone());
        let parts = self
            .parts(Part { path: PathBuf::new(), mirror, commit: commit.into(), links: Vec::new() }, access)?;
        // What a killed process left may be in the tree, or else in a mirror.
        let rebuild =
            |_| remove_directory(&slot).map_err(Error::from).and_then(|()| fill(&slot, &lock, &parts));
        fill(&slot, &lock, &parts).or_else(rebuild).or_else(|error| {
            parts.iter().try_for_each(|part| part.mirror.discard())?;
            parts.iter().try_for_each(|part| part.mirror.ensure(&part.commit).map(drop))?;
            rebuild(error)
        })?;
        Tree::new(&slot.join("files"), &cache, Some(lock))
    }

    /// Fetches a commit and its submodules, each with the credentials for its own URL.
    fn parts(&self, outermost: Part, access: &Access) -> Result<Vec<Part>, Error> {
        let (mut parts, mut pending) = (Vec::new(), vec![outermost]);
        while let Some(mut part) = pending.pop() {
            let links = part.gitlinks()?;
            let modules = if links.is_empty() { None } else { part.modules()? };
            for (inner, commit) in links {
                let path = part.path.join(&inner);
                part.links.push(path.clone());
                // One that is not to be fetched is left out, since an empty directory would render as nothing.
                let Some(modules) = &modules else { continue };
                let refuse = |cause: &dyn std::fmt::Display| {
                    Error::Source(format!("the submodule {}: {cause}", shown(&path)))
                };
                let Some(url) =
                    modules.get(&inner).ok_or_else(|| refuse(&".gitmodules has no URL for it"))?
                else {
                    continue;
                };
                if parts.len() + pending.len() >= MOST_SUBMODULES {
                    return Err(refuse(&format_args!("a commit may have {MOST_SUBMODULES} submodules")));
                }
                let remote =
                    part.mirror.remote.address.submodule(url).and_then(|address| access.remote(address));
                let mirror = remote.and_then(|remote| self.mirror(remote)).map_err(|error| refuse(&error))?;
                pending.push(Part { path, mirror, commit, links: Vec::new() });
            }
            parts.push(part);
        }
        Ok(parts)
    }
}

impl Part {
    /// Fetches the commit, and gives the path and commit of each of its submodules.
    fn gitlinks(&self) -> Result<Vec<(PathBuf, String)>, Error> {
        let list = || self.mirror.run(self.mirror.git().args(["ls-tree", "-r", "-z", &self.commit]));
        self.mirror.ensure(&self.commit)?;
        let listed = list().or_else(|_| {
            self.mirror.discard()?;
            self.mirror.ensure(&self.commit)?;
            list()
        })?;
        let link = |line: &[u8]| {
            let mut fields = line.strip_prefix(GITLINK)?.splitn(2, |byte| *byte == b'\t');
            let commit = String::from_utf8_lossy(fields.next()?).into_owned();
            Some((OsStr::from_bytes(fields.next()?).into(), commit))
        };
        Ok(listed.split(|byte| *byte == 0).filter_map(link).collect())
    }

    /// Each submodule's URL by its path, or `None` for one with `update = none`. `None` without a `.gitmodules`.
    fn modules(&self) -> Result<Option<HashMap<PathBuf, Option<String>>>, Error> {
        let (mirror, blob) = (&self.mirror, format!("{}:.gitmodules", self.commit));
        if mirror.run(mirror.git().args(["ls-tree", &self.commit, ".gitmodules"]))?.is_empty() {
            return Ok(None);
        }
        let listed =
            mirror.run(mirror.git().args(["config", "--no-includes", "-z", "--list", "--blob", &blob]))?;
        let listed = String::from_utf8_lossy(&listed);
        let settings: HashMap<_, _> =
            listed.split('\0').filter_map(|setting| setting.split_once('\n')).collect();
        let module = |(key, path): (&&str, &&str)| {
            let section = key.strip_suffix(".path").filter(|section| section.starts_with("submodule."))?;
            let get = |name| settings.get(&*format!("{section}.{name}")).copied();
            let url = if get("update") == Some("none") { None } else { Some(get("url")?.to_owned()) };
            Some((PathBuf::from(path), url))
        };
        Ok(Some(settings.iter().filter_map(module).collect()))
    }
}

/// The first tree that is not in use. Waiting for one could deadlock, since a render may need two.
fn free_slot(home: &Path) -> Result<(PathBuf, File), Error> {
    let mut number = 0;
    loop {
        let slot = home.join(format!("tree-{number}"));
        let lock = lock_file(&slot)?;
        match lock.try_lock() {
            Ok(()) => return Ok((slot, lock)),
            Err(TryLockError::WouldBlock) => number += 1,
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
}

/// Nothing that is in the tree is trusted: git compares each file with the index, writes those that differ or that
/// the commit changes, and removes the rest. So it needs no record of how the last use ended.
fn fill(slot: &Path, lock: &File, parts: &[Part]) -> Result<(), Error> {
    let [outermost, submodules @ ..] = parts else { return Ok(()) };
    let (files, joined) = (slot.join("files"), slot.join("joined"));
    remove_directory(&joined)?;
    fs::create_dir_all(&files)?;
    fs::create_dir(&joined)?;
    let stores = parts.iter().map(|part| quoted(&part.mirror.directory.join("objects")));
    let stores = stores.collect::<Vec<_>>().join(OsStr::new(":"));
    let git = |index: &Path, arguments: &[&str], path: Option<&Path>| {
        let mut command = outermost.mirror.git();
        command.current_dir(&files).env("GIT_WORK_TREE", &files).env("GIT_INDEX_FILE", index.join("index"));
        // Trees that join repositories belong in none of their mirrors.
        command.env("GIT_OBJECT_DIRECTORY", &joined).env("GIT_ALTERNATE_OBJECT_DIRECTORIES", &stores);
        outermost.mirror.run(command.args(arguments).args(path).stdin(lock.try_clone()?))
    };
    let mut tree = outermost.commit.clone();
    if !outermost.links.is_empty() {
        let unlink = |part: &Part| {
            let remove = |link: &PathBuf| {
                git(&joined, &["update-index", "--force-remove", "--"], Some(link)).map(drop)
            };
            part.links.iter().try_for_each(remove)
        };
        git(&joined, &["read-tree", &tree], None)?;
        unlink(outermost)?;
        for part in submodules {
            git(&joined, &["read-tree", "-i", &part.commit, "--prefix"], Some(&part.path))?;
            unlink(part)?;
        }
        tree = String::from_utf8_lossy(&git(&joined, &["write-tree"], None)?).trim().to_owned();
    }
    git(slot, &["read-tree", "--reset", "-u", &tree], None)?;
    git(slot, &["clean", "-ffdxq"], None).map(drop)
}

/// A path as git reads it in a list that colons divide.
fn quoted(path: &Path) -> OsString {
    let bytes = path.as_os_str().as_bytes().iter();
    let escaped = bytes.flat_map(|byte| b"\"\\".contains(byte).then_some(b'\\').into_iter().chain([*byte]));
    OsStr::from_bytes(&[vec![b'"'], escaped.collect(), vec![b'"']].concat()).into()
}
