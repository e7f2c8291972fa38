//! Tells a host image from any other.

use drover_host_protocol::{RELEASE_TYPE, Release, VERSION};
use drover_image::{Access, Pull, Reference};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, release};

/// How the repositories of release payloads end, at their origins and where the mirroring tools and guides put them.
const PAYLOAD_REPOSITORIES: [&str; 12] = [
    "ocp-release",
    "ocp-release-nightly",
    "release-images",
    "okd",
    "okd-release",
    "scos-release",
    "release-scos",
    "origin-release",
    "ocp/release",
    "origin/release",
    "openshift/release",
    "ocp4/openshift4",
];

const PAYLOAD_LABEL: &str = "io.openshift.release";

/// A host image that has been inspected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostImage {
    /// Its reference, by digest if it is in a registry.
    pub pinned: String,
    /// What it holds.
    pub release: Release,
}

/// Refuses what its name alone shows to be no host image. It uses no network.
pub fn refuse_by_name(image: &str) -> Result<(), Error> {
    let reference = image.parse()?;
    let Reference::Remote(remote) = &reference else { return Ok(()) };
    let path = format!("/{}", remote.repository());
    match PAYLOAD_REPOSITORIES.iter().any(|name| path.ends_with(&format!("/{name}"))) {
        true => Err(Error::Payload(reference.to_string())),
        false => Ok(()),
    }
}

/// Reads the manifest and the configuration. It blocks.
pub(crate) fn inspect(reference: &Reference, access: &Access) -> Result<HostImage, Error> {
    let image = reference.to_string().escape_debug().to_string();
    let mut pull = Pull::open(reference, access)?;
    let config: Value = serde_json::from_slice(&pull.raw_config()?.unwrap_or_default()).unwrap_or_default();
    if config["config"]["Labels"].get(PAYLOAD_LABEL).is_some() {
        return Err(Error::Payload(image));
    }
    if pull.config_type() != Some(RELEASE_TYPE) {
        return Err(Error::Foreign(image));
    }
    // A later version may have another shape.
    if let Some(version) = config["version"].as_u64().filter(|version| *version > VERSION.into()) {
        return Err(Error::Newer { image, version });
    }
    let layers = Vec::from_iter(pull.layers().map(|(digest, bytes)| (digest.to_string(), bytes)));
    let faults = match Release::deserialize(&config) {
        Ok(release) => match release::faults(&release, &layers) {
            faults if faults.is_empty() => {
                return Ok(HostImage { pinned: pull.pinned().to_string(), release });
            }
            faults => faults,
        },
        Err(error) => {
            vec![format!("its configuration is not valid: {error:.200}", error = error.to_string())]
        }
    };
    Err(Error::Unsound { image, faults })
}
