//! The bare mirror of one URL. Neither the URL nor any credential is stored in it.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use aws_lc_rs::digest::{SHA256, digest};

use super::command::{Online, offline};
use super::refs::{self, Refs};
use super::{lock_file, remove_directory};
use crate::access::Remote;
use crate::{Error, process};

const BRANCHES_AND_TAGS: [&str; 2] = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];

pub(super) struct Mirror {
    pub remote: Remote,
    pub cache: PathBuf,
    /// Holds the mirror and its trees.
    pub home: PathBuf,
    pub directory: PathBuf,
}

impl Mirror {
    pub fn new(cache: &Path, remote: Remote) -> Result<Self, Error> {
        let name = hex::encode(&digest(&SHA256, remote.address.url().as_bytes()).as_ref()[..16]);
        DirBuilder::new().recursive(true).mode(0o700).create(cache.join(&name))?;
        let cache = cache.canonicalize()?;
        let home = cache.join(name);
        Ok(Self { remote, cache, directory: home.join("mirror"), home })
    }

    /// The full id of a commit, which is fetched if it is not here.
    pub fn ensure(&self, id: &str) -> Result<String, Error> {
        if let Some(commit) = self.find(id) {
            return Ok(commit);
        }
        let lock = self.lock()?;
        // Another may have fetched it in the meantime.
        if let Some(commit) = self.find(id) {
            return Ok(commit);
        }
        if !self.directory.exists() {
            self.start_afresh(&lock)?;
        }
        match self.fetch(&BRANCHES_AND_TAGS, &lock) {
            // If the server is well, the fault is here: a stale lock, or a damaged object.
            Err(Error::Program { .. }) => {
                Refs::of(&self.remote)?;
                self.start_afresh(&lock)?;
                self.fetch(&BRANCHES_AND_TAGS, &lock)?;
            }
            fetched => fetched?,
        }
        // It may be on a pull request. Not every server lets a commit be asked for by its id.
        if self.find(id).is_none() && (!refs::is_full_id(id) || self.fetch(&[id], &lock).is_err()) {
            self.fetch(&["+refs/*:refs/others/*"], &lock).or_else(|_| {
                self.start_afresh(&lock)?;
                self.fetch(&["+refs/*:refs/others/*"], &lock)
            })?;
        }
        self.find(id).ok_or_else(|| refs::unknown(&self.remote, id))
    }

    /// Forgets all that was fetched.
    pub fn discard(&self) -> Result<(), Error> {
        self.start_afresh(&self.lock()?)
    }

    fn find(&self, id: &str) -> Option<String> {
        let found = self.run(self.git().args(["rev-parse", "--verify", &format!("{id}^{{commit}}")])).ok()?;
        Some(String::from_utf8_lossy(&found).trim().to_owned())
    }

    fn lock(&self) -> Result<File, Error> {
        let lock = lock_file(&self.directory)?;
        lock.lock()?;
        Ok(lock)
    }

    fn start_afresh(&self, lock: &File) -> Result<(), Error> {
        remove_directory(&self.directory)?;
        fs::create_dir(&self.directory)?;
        self.run(self.git().args(["init", "--quiet", "--bare", "--template="]).stdin(lock.try_clone()?))
            .map(drop)
    }

    fn fetch(&self, refspecs: &[&str], lock: &File) -> Result<(), Error> {
        let mut git = Online::new(&self.remote)?;
        git.command.env("GIT_DIR", &self.directory).stdin(lock.try_clone()?);
        git.command.args([
            "fetch",
            "--quiet",
            "--prune",
            "--no-tags",
            "--no-recurse-submodules",
            "--update-shallow",
        ]);
        git.command.args(["--", &self.remote.address.url()]).args(refspecs);
        git.run("fetch", process::LONG, |text| self.tidy(text)).map(drop)
    }

    pub fn git(&self) -> Command {
        let mut command = offline();
        command.env("GIT_DIR", &self.directory);
        command
    }

    pub fn run(&self, command: &mut Command) -> Result<Vec<u8>, Error> {
        let step = format!("check out {}", self.remote.address.shown());
        process::run(command, &step, process::BRIEF, |text| self.tidy(text))
    }

    fn tidy(&self, text: &str) -> String {
        text.replace(&format!("{}/", self.home.display()), "").replace(&*self.cache.to_string_lossy(), "...")
    }
}
