//! Whether what a host image says of itself can be true.

use drover_host_protocol::{HEAD_BYTES, Medium, Release};
use drover_image::limits::LAYER_BYTES;

/// Hubs and hosts hold a config area in memory.
const LARGEST_AREA_BYTES: u64 = 64 << 20;

/// A disk image is grown at its first boot, so it has no need to be large.
const LARGEST_MEDIUM_BYTES: u64 = 1 << 40;

/// These words are shown in objects' status.
const LONGEST_WORD: usize = 64;

fn is_word(text: &str) -> bool {
    (1..=LONGEST_WORD).contains(&text.len())
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "._+-".contains(character))
}

/// `layers` are the manifest's digests and sizes.
pub(crate) fn faults(release: &Release, layers: &[(String, Option<u64>)]) -> Vec<String> {
    let Release { version, kubernetes_version, architecture, boot_modes, needs, iso, disk } = release;
    let has_modes = !boot_modes.is_empty() && boot_modes.iter().all(|mode| is_word(mode));
    let checks = [
        (*version > 0, "version is 0"),
        (is_word(kubernetes_version), "kubernetesVersion is not a version"),
        (is_word(architecture), "architecture is not the name of one"),
        (has_modes, "bootModes is not a list of modes"),
        (iso.digest != disk.digest, "iso and disk are the same layer"),
        (
            iso.bytes == iso.stored_bytes,
            "iso.bytes differs from iso.storedBytes, though it is not compressed",
        ),
        (disk.config_area.offset >= HEAD_BYTES, "disk.configArea is in the disk's first MiB"),
        (needs.disk_bytes >= disk.bytes, "needs.diskBytes is less than disk.bytes"),
    ];
    let own = checks.into_iter().filter(|(holds, _)| !holds).map(|(_, fault)| fault.to_owned());
    own.chain(medium_faults("iso", iso, layers)).chain(medium_faults("disk", disk, layers)).collect()
}

fn medium_faults(name: &str, medium: &Medium, layers: &[(String, Option<u64>)]) -> Vec<String> {
    let layer = layers.iter().find(|(digest, _)| *digest == medium.digest);
    let area = medium.config_area;
    let checks = [
        (
            layer.is_some() && medium.digest.starts_with("sha256:"),
            "digest is not the SHA-256 of one of its layers",
        ),
        (
            layer.and_then(|(_, bytes)| *bytes).is_none_or(|bytes| bytes == medium.stored_bytes),
            "storedBytes is not the size of its layer",
        ),
        ((1..=LAYER_BYTES).contains(&medium.stored_bytes), "storedBytes is 0, or over 64 GiB"),
        ((1..=LARGEST_MEDIUM_BYTES).contains(&medium.bytes), "bytes is 0, or over 1 TiB"),
        ((1..=LARGEST_AREA_BYTES).contains(&area.bytes), "configArea is empty, or over 64 MiB"),
        (area.offset.saturating_add(area.bytes) <= medium.bytes, "configArea ends outside it"),
    ];
    checks.into_iter().filter(|(holds, _)| !holds).map(|(_, fault)| format!("{name}.{fault}")).collect()
}
