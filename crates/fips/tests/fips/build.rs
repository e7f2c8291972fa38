//! Makes root directories and images.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use drover_fips::{Exceptions, Kind, Root, Target};
use drover_image::{Access, Digest};
use serde_json::{Value, json};
use tar::{EntryType, Header};

use crate::synthetic::libcrypto_3;

#[derive(Clone)]
pub enum Entry {
    Executable(&'static str, Vec<u8>),
    Plain(&'static str, Vec<u8>),
    Link(&'static str, &'static str),
}

/// OpenSSL 3 with its provider.
pub fn openssl_3() -> Vec<Entry> {
    vec![
        Entry::Plain("usr/lib64/libcrypto.so.3.0.7", libcrypto_3()),
        Entry::Link("usr/lib64/libcrypto.so.3", "libcrypto.so.3.0.7"),
        Entry::Plain("usr/lib64/ossl-modules/fips.so", Vec::new()),
    ]
}

pub fn write(root: &Path, entries: &[Entry]) {
    for entry in entries {
        let (Entry::Executable(name, _) | Entry::Plain(name, _) | Entry::Link(name, _)) = entry;
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match entry {
            Entry::Executable(_, bytes) | Entry::Plain(_, bytes) => fs::write(&path, bytes).unwrap(),
            Entry::Link(_, target) => symlink(target, &path).unwrap(),
        }
        if let Entry::Executable(..) = entry {
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }
}

pub fn directory(entries: &[Entry]) -> Root {
    let root = tempfile::tempdir().unwrap();
    write(root.path(), entries);
    Root::of_directory(root.path()).unwrap()
}

/// `config` is the part of an image's configuration that has `Entrypoint` and `Env`.
pub fn image(layers: &[Vec<Entry>], config: Value) -> Root {
    let layout = tempfile::tempdir().unwrap();
    fs::create_dir_all(layout.path().join("blobs/sha256")).unwrap();
    let blob = |bytes: &[u8]| {
        let digest = Digest::of(bytes);
        fs::write(layout.path().join("blobs/sha256").join(digest.hex()), bytes).unwrap();
        json!({"digest": digest.to_string()})
    };
    let layers: Vec<_> = layers.iter().map(|entries| blob(&tar(entries))).collect();
    let config = blob(
        json!({"architecture": "amd64", "config": config, "rootfs": {"diff_ids": []}}).to_string().as_bytes(),
    );
    let manifest = blob(json!({"config": config, "layers": layers}).to_string().as_bytes());
    fs::write(layout.path().join("index.json"), json!({"manifests": [manifest]}).to_string()).unwrap();
    Root::pull(&format!("oci:{}", layout.path().display()).parse().unwrap(), &Access::default()).unwrap()
}

fn tar(entries: &[Entry]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for entry in entries {
        let mut header = Header::new_gnu();
        header.set_mode(if matches!(entry, Entry::Executable(..)) { 0o755 } else { 0o644 });
        match entry {
            Entry::Executable(name, bytes) | Entry::Plain(name, bytes) => {
                header.set_size(bytes.len() as u64);
                builder.append_data(&mut header, name, bytes.as_slice()).unwrap();
            }
            Entry::Link(name, target) => {
                header.set_entry_type(EntryType::Symlink);
                header.set_size(0);
                builder.append_link(&mut header, name, target).unwrap();
            }
        }
    }
    builder.into_inner().unwrap()
}

pub fn scan(root: &Root) -> Target {
    root.scan("root", Kind::Directory, &Exceptions::default())
}

/// The verdict, and then the rule of each finding.
pub fn outcome(target: &Target) -> String {
    let findings = target.all_findings().map(|(_, finding)| finding);
    let findings = findings.chain(target.containers.iter().flat_map(|container| &container.findings));
    let rules = findings.map(|finding| format!(" {:?}", finding.rule));
    format!("{:?}{}", target.verdict, rules.collect::<String>())
}

pub fn first_message(target: &Target) -> &str {
    &target.all_findings().next().unwrap().1.message
}
