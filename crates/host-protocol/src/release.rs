//! A host image, as an OCI artifact: a [`Release`] is its configuration, and the ISO and the disk are its layers.

use serde::{Deserialize, Serialize};

/// The media type of a host image's configuration, and its `artifactType`.
pub const RELEASE_TYPE: &str = "application/vnd.drover.host-image.config.v1+json";

/// The start of a disk image, which has its partition table and no partition. It is erased first and written last, so
/// a disk that is half written never boots.
pub const HEAD_BYTES: u64 = 1 << 20;

/// Where in that start a disk says which installation wrote it: [`MARK_PREFIX`], the installation, and a newline.
pub const MARK_OFFSET: u64 = 512 << 10;

/// See [`MARK_OFFSET`].
pub const MARK_PREFIX: &str = "drover installation ";

/// What a host image holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Release {
    /// See [`crate::VERSION`].
    pub version: u32,
    /// Such as `v1.34.3`.
    pub kubernetes_version: String,
    /// As `uname -m` spells it.
    pub architecture: String,
    /// The values of a BareMetalHost's `bootMode` in which it boots.
    pub boot_modes: Vec<String>,
    /// The least that a host needs.
    pub needs: Needs,
    /// The discovery system, not compressed.
    pub iso: Medium,
    /// The installed system: a raw disk, compressed with zstd.
    pub disk: Medium,
}

/// The least that a host needs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Needs {
    /// Processors, for the control plane.
    pub control_plane_cpus: u32,
    /// Processors, for a worker.
    pub worker_cpus: u32,
    /// Memory, for the control plane.
    pub control_plane_memory_bytes: u64,
    /// Memory, for a worker.
    pub worker_memory_bytes: u64,
    /// The disk to install on.
    pub disk_bytes: u64,
}

/// One layer of a host image.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Medium {
    /// `sha256:` and the digest of the layer, as it is stored.
    pub digest: String,
    /// Its size, as it is stored.
    pub stored_bytes: u64,
    /// Its size once unpacked.
    pub bytes: u64,
    /// Where, once unpacked, its boot finds its Ignition config.
    pub config_area: Area,
}

/// A stretch of a medium that holds zeros, or an Ignition config of spec 3.3 as JSON with zeros after it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Area {
    /// Where it starts.
    pub offset: u64,
    /// How long it is.
    pub bytes: u64,
}
