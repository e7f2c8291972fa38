//! Pools and volumes.

use drover_machines::ProviderError;
use drover_manifest::printable;
use quick_xml::escape::escape;
use serde::Deserialize;

use super::virsh::{Command, INPUT, unreadable};

/// What virsh lists, with no error, when it fails to get a volume's path.
const UNKNOWN_PATH: &str = "unknown";

/// The kinds of pool whose volumes are files, as a qcow2 overlay must be.
const FILE_POOLS: [&str; 3] = ["dir", "fs", "netfs"];

#[derive(Debug, Deserialize)]
pub(super) struct Pool {
    #[serde(rename = "@type")]
    kind: String,
    name: String,
    #[serde(default)]
    target: Target,
}

#[derive(Debug, Deserialize)]
pub(super) struct Volume {
    capacity: Capacity,
    target: Target,
}

#[derive(Debug, Deserialize)]
struct Capacity {
    #[serde(rename = "$text")]
    bytes: u64,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Target {
    path: String,
    format: Option<Format>,
}

#[derive(Debug, Deserialize)]
struct Format {
    #[serde(rename = "@type")]
    kind: String,
}

impl Pool {
    /// Where a volume of this name will be.
    pub fn path_of(&self, volume: &str) -> Result<String, ProviderError> {
        if !FILE_POOLS.contains(&self.kind.as_str()) {
            let (name, kind, kinds) = (printable(&self.name), printable(&self.kind), FILE_POOLS.join(", "));
            let message = format!("the pool {name} is of type {kind}, and must be one of {kinds}");
            return Err(ProviderError::Invalid(message));
        }
        Ok(format!("{}/{volume}", self.target.path.trim_end_matches('/')))
    }
}

impl Volume {
    pub fn path(&self) -> &str {
        &self.target.path
    }

    pub fn bytes(&self) -> u64 {
        self.capacity.bytes
    }

    /// The XML of a volume on top of this one, and no smaller.
    pub fn overlay(&self, name: &str, bytes: u64) -> String {
        let format = escape(self.target.format.as_ref().map_or("raw", |format| &format.kind));
        let path = escape(self.path());
        let backing = format!("<backingStore><path>{path}</path><format type='{format}'/></backingStore>");
        xml(name, bytes.max(self.bytes()), "<format type='qcow2'/><compat>1.1</compat>", &backing)
    }
}

/// The XML of a volume that is to hold a file.
pub(super) fn raw(name: &str, bytes: u64) -> String {
    xml(name, bytes, "<format type='raw'/>", "")
}

/// Both kinds hold credentials. libvirt gives qemu the use of them while the domain runs.
fn xml(name: &str, bytes: u64, format: &str, backing: &str) -> String {
    format!(
        "<volume><name>{}</name><capacity unit='bytes'>{bytes}</capacity>\
         <target>{format}<permissions><mode>0600</mode></permissions></target>{backing}</volume>",
        escape(name)
    )
}

/// A path may be in any pool, and a name is in this one.
pub(super) fn describe(pool: &str, volume: &str) -> Command {
    let command = Command::new("vol-dumpxml").with("vol", volume);
    if volume.starts_with('/') { command } else { command.with("pool", pool) }
}

pub(super) fn create(pool: &str) -> Command {
    Command::new("vol-create").with("pool", pool).with("file", INPUT)
}

pub(super) fn upload(pool: &str, volume: &str) -> Command {
    Command::new("vol-upload").with("pool", pool).with("vol", volume).with("file", INPUT)
}

pub(super) fn delete(pool: &str, volume: &str) -> Command {
    Command::new("vol-delete").with("pool", pool).with("vol", volume)
}

pub(super) fn list(pool: &str) -> Command {
    Command::new("vol-list").with("pool", pool)
}

/// The path of a volume, if the answer to [`list`] has it.
pub(super) fn listed<'a>(table: &'a str, name: &str) -> Result<Option<&'a str>, ProviderError> {
    let rows = table.lines().filter_map(|line| line.trim().split_once(' '));
    let mut paths = rows.filter(|(first, _)| *first == name).map(|(_, rest)| rest.trim());
    // In any other row, the name is only the first word of another's.
    match paths.find(|path| path.starts_with('/') || *path == UNKNOWN_PATH) {
        Some(UNKNOWN_PATH) => Err(unreadable(&format!("it has no path for the volume {name}"))),
        path => Ok(path),
    }
}
