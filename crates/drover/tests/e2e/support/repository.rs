//! A real git repository, served over HTTP on loopback.

use std::fs;
use std::process::Command;

use serde_json::Value;

use super::server::Served;
use super::{Scratch, run};

pub struct Repository {
    server: Served,
    scratch: Scratch,
}

impl Repository {
    /// With a user and password, it serves nobody else.
    pub fn new(login: Option<(&str, &str)>) -> Self {
        let scratch = Scratch::new();
        scratch.write("repository/README.md", "Not a manifest.");
        let repository = Self { server: Served::start(&scratch.path(""), login), scratch };
        repository.git("init --initial-branch main");
        repository
    }

    pub fn url(&self) -> String {
        self.server.url("repository")
    }

    pub fn path(&self, inside: &str) -> std::path::PathBuf {
        self.scratch.path("repository").join(inside)
    }

    pub fn git(&self, words: &str) -> String {
        let mut git = Command::new("git");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example",
        ]);
        run(git.current_dir(self.scratch.path("repository")).args(words.split_whitespace()))
            .exited(0)
            .stdout
            .trim()
            .to_owned()
    }

    pub fn write(&self, file: &str, text: &str) {
        self.scratch.write(&format!("repository/{file}"), text);
    }

    /// Writes objects as YAML documents.
    pub fn save(&self, file: &str, objects: &[Value]) {
        self.write(file, &objects.iter().map(|object| format!("---\n{object}\n")).collect::<String>());
    }

    pub fn remove(&self, file: &str) {
        fs::remove_file(self.scratch.path(&format!("repository/{file}"))).unwrap();
    }

    /// Commits all that has changed, and gives the commit's id.
    pub fn commit(&self) -> String {
        self.git("add --all");
        self.git("commit --allow-empty --message change");
        self.git("rev-parse HEAD")
    }
}
