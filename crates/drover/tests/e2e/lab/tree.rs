//! Root directories, for comparing what two programs leave in them.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{Finished, drover, run};

/// A scratch directory whose `root/` has these files.
pub fn root_with(files: &[(&str, &str)]) -> TempDir {
    let scratch = TempDir::new().unwrap();
    for (path, text) in files {
        let path = scratch.path().join("root").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    scratch
}

/// Runs `config apply` or `config verify` on the root.
pub fn config_command(scratch: &TempDir, verb: &str, config: &Value) -> Finished {
    fs::write(scratch.path().join("config.json"), config.to_string()).unwrap();
    run(&mut drover(scratch.path(), &format!("config {verb} --root root config.json")))
}

/// The type, mode, owner and contents of everything in the root, except the programs' own records.
pub fn snapshot(scratch: &TempDir) -> BTreeMap<String, String> {
    let (root, mut found) = (scratch.path().join("root"), BTreeMap::new());
    let mut pending = vec![root.clone()];
    while let Some(path) = pending.pop() {
        let inside = path.strip_prefix(&root).unwrap();
        if [Path::new("var"), Path::new("etc/.ignition-result.json")].contains(&inside) {
            continue;
        }
        let metadata = path.symlink_metadata().unwrap();
        let body = if metadata.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            String::new()
        } else if metadata.is_symlink() {
            path.read_link().unwrap().display().to_string()
        } else {
            format!("{:?}, {} links", fs::read_to_string(&path).unwrap(), metadata.nlink())
        };
        let description = format!("{:o} {}:{} {body}", metadata.mode(), metadata.uid(), metadata.gid());
        found.insert(inside.display().to_string(), description);
    }
    found
}
