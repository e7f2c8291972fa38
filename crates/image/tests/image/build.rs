//! Builds small images, and reads back what was extracted.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use drover_image::{Digest, Error, Store};
use serde_json::{Value, json};
use tar::{EntryType, Header};
use tempfile::TempDir;

/// A tar file. Entries are `dir/`, `file=contents`, `link -> target` and `hard => target`.
pub fn tar(entries: &[&str]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for entry in entries {
        let (kind, name, rest) =
            [(EntryType::Symlink, " -> "), (EntryType::Link, " => "), (EntryType::Regular, "=")]
                .into_iter()
                .find_map(|(kind, sign)| entry.split_once(sign).map(|(name, rest)| (kind, name, rest)))
                .unwrap_or((EntryType::Directory, entry, ""));
        let (contents, target) = if kind.is_file() { (rest, "") } else { ("", rest) };
        let mut header = Header::new_gnu();
        // The builder's own setters refuse the names that some tests need.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(kind);
        header.set_size(contents.len() as u64);
        header.set_cksum();
        builder.append(&header, contents.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Content by digest, and tags.
#[derive(Default)]
pub struct Content {
    pub blobs: BTreeMap<String, Vec<u8>>,
    pub tags: BTreeMap<String, String>,
}

impl Content {
    /// One image, tagged `v1`, in which `/app/version` holds `version`.
    pub fn versioned(version: &str) -> Self {
        let mut content = Self::default();
        content.publish("v1", version);
        content
    }

    /// Tags an image in which `/app/version` holds `version`.
    pub fn publish(&mut self, tag: &str, version: &str) {
        let digest = self.image(&[gzip(&tar(&[&format!("app/version={version}")]))]);
        self.tags.insert(tag.to_owned(), digest);
    }

    pub fn blob(&mut self, bytes: impl Into<Vec<u8>>) -> String {
        let bytes = bytes.into();
        let digest = Digest::of(&bytes).to_string();
        self.blobs.insert(digest.clone(), bytes);
        digest
    }

    pub fn image(&mut self, layers: &[Vec<u8>]) -> String {
        let layers: Value = layers.iter().map(|layer| json!({"digest": self.blob(layer.clone())})).collect();
        self.blob(json!({"schemaVersion": 2, "layers": layers}).to_string())
    }

    /// The files of an OCI layout.
    pub fn layout(&self) -> Vec<(String, Vec<u8>)> {
        let named = |(tag, digest)| json!({"digest": digest, "annotations": {"org.opencontainers.image.ref.name": tag}});
        let index = json!({"manifests": self.tags.iter().map(named).collect::<Value>()});
        let blobs = self
            .blobs
            .iter()
            .map(|(digest, bytes)| (format!("blobs/{}", digest.replace(':', "/")), bytes.clone()));
        blobs.chain([("index.json".to_owned(), index.to_string().into_bytes())]).collect()
    }
}

/// A directory with a cache and a credentials file of its own.
pub struct Home(TempDir);

impl Home {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path.display().to_string()
    }

    /// Writes a layout, and returns its reference.
    pub fn layout(&self, content: &Content) -> String {
        content.layout().iter().for_each(|(name, bytes)| drop(self.write(&format!("layout/{name}"), bytes)));
        format!("oci:{}", self.path("layout").display())
    }

    pub fn directory(&self, reference: &str) -> Result<PathBuf, Error> {
        let store = Store {
            cache: self.path("cache"),
            auth_files: vec![self.path("absent"), self.path("auth.json")],
        };
        store.directory(&reference.parse().unwrap(), "/app")
    }

    /// What `/app` holds.
    pub fn extract(&self, reference: &str) -> Vec<String> {
        files(&self.directory(reference).unwrap())
    }

    pub fn refusal(&self, reference: &str) -> String {
        self.directory(reference).unwrap_err().to_string()
    }
}

/// `name=contents` for each file below `directory`, none of which may be a link.
pub fn files(directory: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        let (name, kind) = (entry.file_name().into_string().unwrap(), entry.file_type().unwrap());
        assert!(!kind.is_symlink(), "{name}");
        if kind.is_dir() {
            found.extend(files(&entry.path()).iter().map(|file| format!("{name}/{file}")));
        } else {
            found.push(format!("{name}={}", fs::read_to_string(entry.path()).unwrap()));
        }
    }
    found.sort();
    found
}
