//! The documents that describe an image, and the choices among several images.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::shown;
use crate::{Digest, Fault};

/// The annotations by which a layout names its images.
const NAME_ANNOTATIONS: [&str; 2] = ["org.opencontainers.image.ref.name", "io.containerd.image.name"];

/// One image, for one platform.
pub(crate) struct Image {
    /// That of its manifest, or for a docker-archive that of its configuration.
    pub digest: Digest,
    /// From the bottom up.
    pub layers: Vec<Layer>,
    /// Its configuration's digest, and that one's name in a layout or an archive.
    pub config: Option<(Digest, String)>,
    /// The media type of that configuration.
    pub config_type: Option<String>,
    /// Those that were passed over in choosing it.
    pub other_platforms: Vec<String>,
}

pub(crate) struct Layer {
    pub digest: Digest,
    /// Its size, if the manifest gives one.
    pub bytes: Option<u64>,
    /// Whether the digest is that of the uncompressed bytes.
    pub is_digest_of_plain: bool,
    /// Its name in a layout or an archive.
    pub file: String,
}

/// An index, which has `manifests`, or an image's manifest, which has `layers`. OCI's and Docker's read alike.
#[derive(Deserialize)]
pub(crate) struct Document {
    pub manifests: Option<Vec<Descriptor>>,
    pub layers: Option<Vec<Descriptor>>,
    pub config: Option<ConfigDescriptor>,
}

#[derive(Deserialize)]
pub(crate) struct ConfigDescriptor {
    pub digest: Option<Digest>,
    #[serde(rename = "mediaType")]
    pub media_type: Option<String>,
}

#[derive(Deserialize)]
pub(crate) struct Descriptor {
    pub digest: Digest,
    pub size: Option<i64>,
    platform: Option<Platform>,
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Platform {
    os: String,
    architecture: String,
}

/// An item of a docker-archive's `manifest.json`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct SavedImage {
    pub config: String,
    pub layers: Vec<String>,
    pub repo_tags: Option<Vec<String>>,
}

/// An image's configuration.
#[derive(Deserialize)]
pub(crate) struct Configuration {
    pub rootfs: RootFileSystem,
}

#[derive(Deserialize)]
pub(crate) struct RootFileSystem {
    pub diff_ids: Vec<Digest>,
}

/// How an image is meant to be run. What it does not set is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config {
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// What a container's `command` replaces.
    pub entrypoint: Vec<String>,
    /// What a container's `args` replace.
    pub cmd: Vec<String>,
    /// Each is `NAME=VALUE`.
    pub env: Vec<String>,
    /// Where its program starts.
    pub working_dir: String,
    /// As images spell it, such as `amd64`.
    pub architecture: String,
    /// What else its index offers, such as `linux/arm64`. Those images were not read.
    pub other_platforms: Vec<String>,
}

impl Config {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, Fault> {
        #[derive(Deserialize)]
        struct Whole {
            architecture: Option<String>,
            config: Option<Settings>,
        }
        // Docker writes null for what is not set.
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Settings {
            labels: Option<BTreeMap<String, String>>,
            entrypoint: Option<Vec<String>>,
            cmd: Option<Vec<String>>,
            env: Option<Vec<String>>,
            working_dir: Option<String>,
        }
        let Whole { architecture, config } = parse("its configuration", bytes)?;
        let settings = config.unwrap_or_default();
        Ok(Self {
            labels: settings.labels.unwrap_or_default(),
            entrypoint: settings.entrypoint.unwrap_or_default(),
            cmd: settings.cmd.unwrap_or_default(),
            env: settings.env.unwrap_or_default(),
            working_dir: settings.working_dir.unwrap_or_default(),
            architecture: architecture.unwrap_or_default(),
            other_platforms: Vec::new(),
        })
    }
}

pub(crate) fn parse<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T, Fault> {
    serde_json::from_slice(bytes).map_err(|error| Fault::json(what, &error))
}

/// Where a layout keeps some content.
pub(crate) fn blob_file(digest: &Digest) -> String {
    format!("blobs/{}/{}", digest.algorithm(), digest.hex())
}

/// This machine's architecture, as images spell it.
pub(crate) fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "x86" => "386",
        "aarch64" => "arm64",
        "powerpc64" if cfg!(target_endian = "little") => "ppc64le",
        "powerpc64" => "ppc64",
        "loongarch64" => "loong64",
        same => same,
    }
}

impl Descriptor {
    /// What a layout calls it.
    pub fn names(&self) -> Vec<&str> {
        let annotations = self.annotations.iter();
        annotations
            .flat_map(|all| NAME_ANNOTATIONS.map(|key| all.get(key)))
            .flatten()
            .map(String::as_str)
            .collect()
    }
}

/// The image for Linux on `architecture`, else on amd64, else one that names no platform.
pub(crate) fn for_platform(manifests: &[Descriptor], architecture: &str) -> Result<Digest, Fault> {
    let rank = |manifest: &Descriptor| match &manifest.platform {
        Some(platform) if platform.os != "linux" => None,
        Some(platform) => [architecture, "amd64"].iter().position(|wanted| platform.architecture == *wanted),
        None => Some(usize::MAX),
    };
    let best =
        manifests.iter().filter(|manifest| rank(manifest).is_some()).min_by_key(|manifest| rank(manifest));
    best.map(|manifest| manifest.digest.clone()).ok_or_else(|| {
        let platforms = manifests.iter().filter_map(|manifest| manifest.platform.as_ref());
        let offered = listed(platforms.map(|platform| format!("{}/{}", platform.os, platform.architecture)));
        Fault::Missing(format!("it is not built for linux/{architecture} (its platforms: {offered})"))
    })
}

/// The platforms of all but the chosen image. An index gives attestations the platform `unknown`.
pub(crate) fn other_platforms(manifests: &[Descriptor], chosen: &Digest) -> Vec<String> {
    let others = manifests.iter().filter(|manifest| manifest.digest != *chosen);
    let platforms = others.filter_map(|manifest| manifest.platform.as_ref()).filter(|it| it.os != "unknown");
    let names = platforms.map(|platform| format!("{}/{}", platform.os, platform.architecture));
    Vec::from_iter(BTreeSet::from_iter(names))
}

/// The images that `tag` names. Without a tag, all must go by one name.
pub(crate) fn by_tag<T>(
    images: Vec<T>,
    tag: Option<&str>,
    names: impl Fn(&T) -> Vec<&str>,
) -> Result<Vec<T>, Fault> {
    let offered = listed(images.iter().flat_map(&names).map(str::to_owned));
    let Some(tag) = tag else {
        let is_one = images.windows(2).all(|pair| names(&pair[0]) == names(&pair[1]));
        let several = || Fault::Invalid(format!("it holds several images; add `:TAG` (its tags: {offered})"));
        return is_one.then_some(images).ok_or_else(several);
    };
    // A name may be the tag alone, or a whole reference.
    let is_exact = images.iter().any(|image| names(image).contains(&tag));
    let is_meant = |name: &&str| match name.strip_suffix(tag) {
        Some(start) => start.is_empty() || (!is_exact && start.ends_with([':', '/'])),
        None => false,
    };
    let meant: Vec<_> = images.into_iter().filter(|image| names(image).iter().any(is_meant)).collect();
    let missing = || Fault::Missing(format!("it has no tag `{}` (its tags: {offered})", shown(tag)));
    (!meant.is_empty()).then_some(meant).ok_or_else(missing)
}

fn listed(names: impl Iterator<Item = String>) -> String {
    let names: Vec<_> = names.map(|name| shown(&name)).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(platforms: &[&str], architecture: &str) -> Result<Digest, String> {
        let manifests = platforms.iter().map(|name| {
            let (os, architecture) = name.split_once('/').unwrap();
            let platform = Some(Platform { os: os.to_owned(), architecture: architecture.to_owned() });
            Descriptor { digest: Digest::of(name.as_bytes()), size: None, platform, annotations: None }
        });
        for_platform(&Vec::from_iter(manifests), architecture).map_err(|fault| fault.to_string())
    }

    #[test]
    fn the_machines_own_architecture_is_preferred_and_amd64_is_next() {
        let platforms = ["windows/arm64", "linux/amd64", "linux/arm64", "unknown/unknown"];
        assert_eq!(choose(&platforms, "arm64"), Ok(Digest::of(b"linux/arm64")));
        assert_eq!(choose(&platforms, "s390x"), Ok(Digest::of(b"linux/amd64")));
        assert_eq!(
            choose(&["windows/amd64", "linux/s390x"], "arm64").unwrap_err(),
            "it is not built for linux/arm64 (its platforms: windows/amd64, linux/s390x)"
        );
    }
}
