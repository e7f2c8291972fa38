//! A mock of a registry, on loopback, and images to put in it. It serves pulls, to anyone.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use drover_image::Digest;
use serde_json::{Value, json};
use tar::{EntryType, Header};

use crate::support::server::{Request, Served, respond};

pub const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

/// An image of one layer.
#[derive(Clone, Default)]
pub struct Image {
    /// The type, the mode, and the contents or the target.
    entries: BTreeMap<String, (EntryType, u32, Vec<u8>)>,
    config: Value,
}

/// An image as a registry holds it.
pub struct Packed {
    pub manifest: Vec<u8>,
    pub blobs: [Vec<u8>; 2],
}

impl Image {
    fn with(mut self, path: &str, kind: EntryType, mode: u32, bytes: &[u8]) -> Self {
        self.entries.insert(path.trim_start_matches('/').to_owned(), (kind, mode, bytes.to_vec()));
        self
    }

    pub fn file(self, path: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.with(path, EntryType::Regular, 0o644, bytes.as_ref())
    }

    pub fn program(self, path: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.with(path, EntryType::Regular, 0o755, bytes.as_ref())
    }

    pub fn link(self, path: &str, target: &str) -> Self {
        self.with(path, EntryType::Symlink, 0o777, target.as_bytes())
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.config["Labels"][key] = value.into();
        self
    }

    pub fn entrypoint(mut self, words: &[&str]) -> Self {
        self.config["Entrypoint"] = json!(words);
        self
    }

    /// Its files, as a tar archive.
    pub fn layer(&self) -> Vec<u8> {
        let mut layer = tar::Builder::new(Vec::new());
        for (path, (kind, mode, bytes)) in &self.entries {
            let mut header = Header::new_gnu();
            header.set_entry_type(*kind);
            header.set_mode(*mode);
            header.set_size(if kind.is_symlink() { 0 } else { bytes.len() as u64 });
            match kind.is_symlink() {
                true => layer.append_link(&mut header, path, str::from_utf8(bytes).unwrap()).unwrap(),
                false => layer.append_data(&mut header, path, &bytes[..]).unwrap(),
            }
        }
        layer.into_inner().unwrap()
    }

    pub fn pack(&self) -> Packed {
        let layer = self.layer();
        let rootfs = json!({"type": "layers", "diff_ids": [Digest::of(&layer).to_string()]});
        let config = json!({"os": "linux", "architecture": "amd64", "config": self.config, "rootfs": rootfs});
        let config = config.to_string().into_bytes();
        let described = |kind: &str, bytes: &[u8]| {
            let media_type = format!("application/vnd.oci.image.{kind}");
            json!({"mediaType": media_type, "digest": Digest::of(bytes).to_string(), "size": bytes.len()})
        };
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": described("config.v1+json", &config),
            "layers": [described("layer.v1.tar", &layer)],
        });
        Packed { manifest: manifest.to_string().into_bytes(), blobs: [config, layer] }
    }
}

pub struct MockRegistry {
    server: Served,
    /// By the path of a request.
    content: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
}

impl MockRegistry {
    pub fn start() -> Self {
        let content = Arc::new(Mutex::new(BTreeMap::from([("/v2/".to_owned(), Vec::new())])));
        let served = content.clone();
        let server = Served::with(move |stream| {
            let target = Request::read(&stream)?.target;
            let found = served.lock().unwrap().get(&target).cloned();
            respond(
                &stream,
                if found.is_some() { "200 OK" } else { "404 Not Found" },
                "",
                &found.unwrap_or_default(),
            )
        });
        Self { server, content }
    }

    /// `127.0.0.1:PORT/NAME:TAG`, given `NAME:TAG`.
    pub fn reference(&self, tagged: &str) -> String {
        self.server.url(tagged).replace("http://", "")
    }

    /// Puts an image under `NAME:TAG`, and gives its whole reference by digest.
    pub fn push(&self, tagged: &str, image: &Image) -> String {
        let Packed { manifest, blobs } = image.pack();
        self.put(tagged, &manifest, blobs)
    }

    /// The same for any artifact.
    pub fn put<const N: usize>(&self, tagged: &str, manifest: &[u8], blobs: [Vec<u8>; N]) -> String {
        let (name, tag) = tagged.split_once(':').unwrap();
        let (digest, mut content) = (Digest::of(manifest).to_string(), self.content.lock().unwrap());
        content.extend(blobs.map(|blob| (format!("/v2/{name}/blobs/{}", Digest::of(&blob)), blob)));
        content.extend(
            [tag, &digest].map(|version| (format!("/v2/{name}/manifests/{version}"), manifest.to_vec())),
        );
        self.reference(&format!("{name}@{digest}"))
    }
}
