//! A made-up host in a temporary directory.

use std::fs::{self, File};
use std::ops::Deref;
use std::os::unix::fs::{FileExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::Machine;

pub const MIB: u64 = 1 << 20;

pub struct Scratch {
    machine: Machine,
    _directory: TempDir,
}

impl Deref for Scratch {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.machine
    }
}

impl Scratch {
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let mut machine = Machine::open(directory.path(), false).unwrap();
        machine.search_path = format!("{}/bin:/usr/sbin:/usr/bin:/sbin:/bin", machine.root.display()).into();
        Self { machine, _directory: directory }
    }

    fn place(&self, path: &str) -> PathBuf {
        let place = self.root.join(path.trim_start_matches('/'));
        fs::create_dir_all(place.parent().unwrap()).unwrap();
        place
    }

    pub fn file(&self, path: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.place(path), contents).unwrap();
    }

    pub fn link(&self, path: &str, target: &str) {
        symlink(target, self.place(path)).unwrap();
    }

    /// A stand-in for a program: a shell script that runs in the root, and notes each call in `/calls`.
    pub fn stand_in(&self, name: &str, script: &str) {
        let text = format!("#!/bin/sh\ncd {}\necho {name} \"$@\" >>calls\n{script}\n", self.root.display());
        self.file("/script", text);
        // A file that this process wrote could still be open in another test's fork, and would then not run.
        let mut install = Command::new("install");
        assert!(
            install
                .arg(self.place("/script"))
                .arg(self.place(&format!("/bin/{name}")))
                .status()
                .unwrap()
                .success()
        );
    }

    /// The calls since the last time that this was asked.
    pub fn calls(&self) -> Vec<String> {
        let calls = self.value("/calls").replace(&*self.root.to_string_lossy(), "ROOT");
        self.remove("/calls").unwrap();
        calls.lines().map(str::to_owned).collect()
    }

    pub fn disk(&self, name: &str, bytes: u64) {
        self.file(&format!("/sys/block/{name}/size"), (bytes / 512).to_string());
        File::create(self.place(&format!("/dev/{name}"))).unwrap().set_len(bytes).unwrap();
    }

    pub fn poke(&self, name: &str, offset: u64, bytes: &[u8]) {
        let file = File::options().write(true).open(self.place(&format!("/dev/{name}"))).unwrap();
        file.write_all_at(bytes, offset).unwrap();
    }
}
