//! What a host is told before it can ask.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

/// Where Ignition puts the seed, for root alone.
pub const SEED_FILE: &str = "/etc/drover/host.json";

/// What a host is told before it can ask. It is not `Debug`, to keep its credentials out of logs.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Seed {
    /// See [`crate::VERSION`].
    pub version: u32,
    /// Its InfraEnv on the hub. Reports are posted to `URL/report`, and the disk image is `URL/disk/DIGEST`.
    pub url: String,
    /// The only authority to trust there, in PEM.
    pub authority: String,
    /// The bearer token of both.
    pub token: String,
    /// Absent in the discovery system.
    pub installed: Option<Installed>,
    /// Lines for the user `core`'s `authorized_keys`.
    pub ssh_keys: Vec<String>,
    /// Time servers.
    pub time_servers: Vec<String>,
    /// The proxy, for the hub and for pulling images.
    pub proxy: Proxy,
    /// More authorities for the whole system to trust, in PEM.
    pub trust_bundle: String,
    /// The host takes the first that names one of its interfaces, and with none uses DHCP.
    pub networks: Vec<Network>,
}

/// What only an installed system is told.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Installed {
    /// The identity that the discovery system reported.
    pub host: String,
    /// The installation that wrote this disk.
    pub installation: String,
    /// The host's name, and its node's.
    pub hostname: String,
    /// The kubelet's credentials for registries, as Docker's `config.json`, or empty.
    pub pull_secret: String,
}

/// An outbound proxy. What is not set is empty.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Proxy {
    /// Its URL for HTTP.
    pub http: String,
    /// Its URL for HTTPS.
    pub https: String,
    /// What is reached directly, with commas between.
    pub bypass: String,
}

/// One host's network settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Network {
    /// The hardware addresses of its interfaces, in lower case with colons.
    pub mac_addresses: Vec<String>,
    /// Its static addresses.
    pub addresses: Vec<IpAddr>,
    /// What goes in `/etc/systemd/network`, by file name.
    pub files: BTreeMap<String, String>,
}
