//! For tests: a tiny host image that is valid, and boots nothing.

use std::path::Path;
use std::{fs, io};

use drover_host_protocol::{Area, HEAD_BYTES, Medium, Needs, RELEASE_TYPE, Release, VERSION};
use drover_image::Digest;
use serde_json::{Value, json};

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const SECTOR_BYTES: u64 = 512;

/// The same in both media.
pub const AREA: Area = Area { offset: 2 * HEAD_BYTES, bytes: 1 << 20 };

/// Each sector outside the config area begins with the medium's name and its own offset.
fn medium(name: &str, bytes: u64) -> Vec<u8> {
    let mut content = vec![0; bytes as usize];
    for offset in (0..bytes).step_by(SECTOR_BYTES as usize) {
        if !(AREA.offset..AREA.offset + AREA.bytes).contains(&offset) {
            let text = format!("sample {name} at {offset}\n");
            content[offset as usize..][..text.len()].copy_from_slice(text.as_bytes());
        }
    }
    content
}

/// The "ISO".
pub fn iso() -> Vec<u8> {
    medium("iso", 4 << 20)
}

/// The disk, not compressed.
pub fn disk() -> Vec<u8> {
    medium("disk", 5 << 20)
}

/// Writes the image as an OCI layout, for `oci:DIRECTORY`.
pub fn write(directory: &Path) -> io::Result<Release> {
    write_with(directory, RELEASE_TYPE, |_| {})
}

/// The same with another configuration. It returns the release as it was before `change`.
pub fn write_with(
    directory: &Path,
    config_type: &str,
    change: impl FnOnce(&mut Value),
) -> io::Result<Release> {
    let blobs = directory.join("blobs/sha256");
    fs::create_dir_all(&blobs)?;
    let store = |media_type: &str, content: &[u8]| {
        let digest = Digest::of(content);
        fs::write(blobs.join(digest.hex()), content)?;
        io::Result::Ok(json!({"mediaType": media_type, "digest": digest.to_string(), "size": content.len()}))
    };
    let (iso, disk) = (iso(), disk());
    let packed = zstd::encode_all(&disk[..], 1)?;
    let layers = [store("application/x-iso9660-image", &iso)?, store("application/zstd", &packed)?];
    let describe = |stored: &[u8], plain: &[u8]| Medium {
        digest: Digest::of(stored).to_string(),
        stored_bytes: stored.len() as u64,
        bytes: plain.len() as u64,
        config_area: AREA,
    };
    let release = Release {
        version: VERSION,
        kubernetes_version: "v1.34.3".to_owned(),
        architecture: std::env::consts::ARCH.to_owned(),
        boot_modes: vec!["UEFI".to_owned(), "legacy".to_owned()],
        needs: Needs {
            control_plane_cpus: 2,
            worker_cpus: 1,
            control_plane_memory_bytes: 2 << 30,
            worker_memory_bytes: 1 << 30,
            disk_bytes: 8 << 20,
        },
        iso: describe(&iso, &iso),
        disk: describe(&packed, &disk),
    };
    let mut config = json!(release);
    change(&mut config);
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "artifactType": config_type,
        "config": store(config_type, config.to_string().as_bytes())?,
        "layers": layers,
    });
    let manifests = [store(MANIFEST_TYPE, manifest.to_string().as_bytes())?];
    fs::write(directory.join("index.json"), json!({"schemaVersion": 2, "manifests": manifests}).to_string())?;
    fs::write(directory.join("oci-layout"), r#"{"imageLayoutVersion":"1.0.0"}"#)?;
    Ok(release)
}
