//! A host image that boots nothing, but has all that the hub and `drover host` look at.

use drover_host_protocol::{Area, HEAD_BYTES, Medium, Needs, RELEASE_TYPE, Release, VERSION};
use drover_image::Digest;
use serde_json::json;

use crate::mock_registry::{MANIFEST_TYPE, MockRegistry};

/// The same in both media.
pub const AREA: Area = Area { offset: HEAD_BYTES, bytes: 1 << 20 };

/// What stands for the system. It is random, so that a download is long enough to be cut in the middle.
pub const SYSTEM: Area = Area { offset: 2 * HEAD_BYTES, bytes: 4 << 20 };

pub const DISK_BYTES: u64 = 32 << 20;

pub struct HostImage {
    pub reference: String,
    pub system: Vec<u8>,
    pub disk: Medium,
    _registry: MockRegistry,
}

impl HostImage {
    pub fn publish() -> Self {
        let mut iso = vec![0; SYSTEM.offset as usize];
        iso[510..512].copy_from_slice(b"\x55\xaa");
        let mut system = vec![0; SYSTEM.bytes as usize];
        fastrand::Rng::with_seed(1).fill(&mut system);
        let raw = [&iso[..], &system].concat();
        let packed = zstd::encode_all(&raw[..], 1).unwrap();
        let medium = |stored: &[u8], plain: &[u8]| Medium {
            digest: Digest::of(stored).to_string(),
            stored_bytes: stored.len() as u64,
            bytes: plain.len() as u64,
            config_area: AREA,
        };
        let release = Release {
            version: VERSION,
            kubernetes_version: "v1.34.3".to_owned(),
            architecture: std::env::consts::ARCH.to_owned(),
            boot_modes: vec!["UEFI".to_owned()],
            needs: Needs {
                control_plane_cpus: 2,
                worker_cpus: 1,
                control_plane_memory_bytes: 2 << 30,
                worker_memory_bytes: 1 << 30,
                disk_bytes: DISK_BYTES,
            },
            iso: medium(&iso, &iso),
            disk: medium(&packed, &raw),
        };
        let config = json!(release).to_string().into_bytes();
        let described = |kind: &str, bytes: &[u8]| json!({"mediaType": kind, "digest": Digest::of(bytes).to_string(), "size": bytes.len()});
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST_TYPE,
            "config": described(RELEASE_TYPE, &config),
            "layers": [described("application/x-iso9660-image", &iso), described("application/zstd", &packed)],
        });
        let registry = MockRegistry::start();
        let reference = registry.put("host:1", manifest.to_string().as_bytes(), [config, iso, packed]);
        Self { reference, system, disk: release.disk, _registry: registry }
    }
}
