//! A directory of one test's files.

use std::fs;
use std::path::PathBuf;

use drover_manifest::emit::{self, Layout};
use serde_json::Value;
use tempfile::TempDir;

use super::objects::file_config;
use super::{Finished, drover, run};

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::with_prefix("drover's, $test é ").unwrap())
    }

    /// A checkout whose settings name `reference/`, which has one default extra manifest.
    pub fn repository() -> Self {
        let scratch = Self::new();
        scratch.write(".git/HEAD", "");
        scratch.write(".drover.yaml", "sourceCrs: reference\n");
        scratch.save("reference/extra-manifest/motd.yaml", &file_config("motd", "/etc/motd", "hello"));
        scratch
    }

    pub fn path(&self, inside: &str) -> PathBuf {
        self.0.path().join(inside)
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), bytes).unwrap();
    }

    /// Writes a value as YAML.
    pub fn save(&self, path: &str, value: &Value) {
        self.write(path, emit::to_string(value, Layout::Kubernetes));
    }

    pub fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.path(path)).ok()
    }

    pub fn drover(&self, words: &str) -> Finished {
        run(&mut drover(self.0.path(), words))
    }

    /// The objects of a render that has nothing to say about its input.
    #[track_caller]
    pub fn objects(&self, words: &str) -> Vec<Value> {
        let rendered = self.drover(&format!("render -o json {words}")).exited(0);
        assert!(!rendered.stderr.contains("warning"), "{}", rendered.stderr);
        rendered.json()["items"].as_array().unwrap().clone()
    }
}

/// The only object of a kind.
#[track_caller]
pub fn only<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    let found: Vec<_> = objects.iter().filter(|object| object["kind"] == kind).collect();
    assert_eq!(found.len(), 1, "{kind} in {objects:#?}");
    found[0]
}
