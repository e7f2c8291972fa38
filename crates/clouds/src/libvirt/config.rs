//! `LibvirtMachineProviderConfig`, and its faults.

use drover_manifest::{FieldPath, Finding, is_subdomain};
use drover_plan::predict::quantity::billionths;
use ipnet::Ipv4Net;
use serde::Deserialize;
use serde_json::Value;

use super::uri::Uri;
use crate::spec;

/// Upstream's size for a root volume.
const DEFAULT_BYTES: u64 = 17_706_254_336;

/// Reservations start at the 51st address, which no smaller range has.
const LONGEST_PREFIX: u8 = 26;

const FIELDS: [&str; 15] = [
    "apiVersion",
    "kind",
    "metadata",
    "domainMemory",
    "domainVcpu",
    "ignKey",
    "ignition",
    "cloudInit",
    "volume",
    "networkInterfaceName",
    "networkInterfaceHostname",
    "networkInterfaceAddress",
    "networkUUID",
    "autostart",
    "uri",
];

const VOLUME_FIELDS: [&str; 4] = ["poolName", "baseVolumeID", "volumeName", "volumeSize"];

const REFUSED: [(&[&str], &str); 4] = [
    (&["cloudInit"], "use ignition.userDataSecret"),
    (&["networkInterfaceHostname"], "the host's name is the Machine's"),
    (&["networkUUID"], "name the network in networkInterfaceName"),
    (&["volume", "volumeName"], "volumes are named after the Machine"),
];

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Config {
    /// In MiB.
    pub domain_memory: u32,
    pub domain_vcpu: u16,
    pub ign_key: String,
    pub ignition: Option<Ignition>,
    pub volume: Volume,
    pub network_interface_name: String,
    network_interface_address: String,
    pub autostart: bool,
    uri: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Ignition {
    pub user_data_secret: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Volume {
    pub pool_name: String,
    #[serde(rename = "baseVolumeID")]
    pub base_volume_id: String,
    volume_size: Option<Value>,
}

impl Config {
    /// Where an address is reserved, if one is.
    pub fn range(&self) -> Option<Ipv4Net> {
        let range = self.network_interface_address.parse::<Ipv4Net>().ok();
        range.filter(|range| range.prefix_len() <= LONGEST_PREFIX).map(|range| range.trunc())
    }
}

impl Volume {
    /// `None` if the size is no quantity, or is negative or too large.
    pub fn bytes(&self) -> Option<u64> {
        let Some(size) = &self.volume_size else { return Some(DEFAULT_BYTES) };
        i64::try_from(billionths(size)? / 1_000_000_000).ok()?.try_into().ok()
    }
}

pub(crate) fn validate(value: &Value, at: &FieldPath) -> Vec<Finding> {
    let mut findings = unknown_fields(value, at);
    for (keys, help) in REFUSED {
        let field = FieldPath::of(keys);
        let set = field.find(value);
        if !set.is_null() && set != "" {
            findings.push(Finding::error(at.join(&field), "this field is not supported").help(help));
        }
    }
    match spec::parse::<Config>(value, at) {
        Ok(config) => findings.extend(faults(&config, at)),
        Err(finding) => findings.push(finding),
    }
    findings
}

fn unknown_fields(value: &Value, at: &FieldPath) -> Vec<Finding> {
    let mappings: [(&[&str], &[&str]); 3] =
        [(&[], &FIELDS), (&["volume"], &VOLUME_FIELDS), (&["ignition"], &["userDataSecret"])];
    let mut findings = Vec::new();
    for (keys, known) in mappings {
        let parent = FieldPath::of(keys);
        let present = parent.find(value).as_object().into_iter().flat_map(|fields| fields.keys());
        let unknown = present.filter(|key| !known.contains(&key.as_str()));
        findings
            .extend(unknown.map(|key| Finding::unknown_field(&at.join(&parent), key, known.iter().copied())));
    }
    findings
}

fn faults(config: &Config, at: &FieldPath) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut require = |holds: bool, keys: &[&str], message: &str| {
        if !holds {
            findings.push(Finding::error(at.join(&FieldPath::of(keys)), message));
        }
    };
    require(config.domain_memory > 0, &["domainMemory"], "expected the memory in MiB, above 0");
    require(config.domain_vcpu > 0, &["domainVcpu"], "expected a number of CPUs, above 0");
    if let Err(fault) = config.uri.parse::<Uri>() {
        require(false, &["uri"], &fault.to_string());
    }
    let volume = &config.volume;
    require(is_name(&volume.pool_name), &["volume", "poolName"], "expected a storage pool's name");
    require(is_name(&volume.base_volume_id), &["volume", "baseVolumeID"], "expected a volume's name or path");
    require(volume.bytes().is_some(), &["volume", "volumeSize"], "expected a size such as 120Gi");
    require(is_name(&config.network_interface_name), &["networkInterfaceName"], "expected a network's name");
    require(
        config.network_interface_address.is_empty() || config.range().is_some(),
        &["networkInterfaceAddress"],
        &format!("expected an IPv4 range such as 192.168.126.0/24, no smaller than a /{LONGEST_PREFIX}"),
    );
    match &config.ignition {
        Some(Ignition { user_data_secret }) => {
            require(
                is_subdomain(user_data_secret),
                &["ignition", "userDataSecret"],
                "expected a Secret's name",
            );
            if !config.ign_key.is_empty() {
                findings.push(Finding::warning(at.key("ignKey"), "this is ignored, since ignition is set"));
            }
        }
        None if config.ign_key.is_empty() => {
            require(false, &["ignition"], "either ignition.userDataSecret or ignKey is required");
        }
        None => require(is_name(&config.ign_key), &["ignKey"], "expected a volume's name or path"),
    }
    findings
}

/// Whether it can be told apart in virsh's listings, which pad names and give each a line.
fn is_name(text: &str) -> bool {
    !text.is_empty() && text.trim() == text && !text.chars().any(char::is_control)
}
