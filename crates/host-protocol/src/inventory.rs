//! A host's hardware. An Agent's status has it as it is, so the names are upstream's where upstream has one.

use serde::{Deserialize, Serialize};

/// A host's hardware. What cannot be read is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Inventory {
    /// Its name, which may come from DHCP.
    pub hostname: String,
    /// Its processors.
    pub cpu: Cpu,
    /// Its memory.
    pub memory: Memory,
    /// Its disks, without optical, loop and memory devices, in the order of their names.
    pub disks: Vec<Disk>,
    /// Its interfaces, with bonds and VLANs and without loopback, in the order of their names.
    pub interfaces: Vec<Interface>,
    /// How it has booted.
    pub boot: Boot,
    /// Its maker.
    pub system_vendor: Vendor,
}

/// A host's processors.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Cpu {
    /// How many threads they run.
    pub count: u32,
    /// As `uname -m` spells it.
    pub architecture: String,
    /// Their model.
    pub model_name: String,
}

/// A host's memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Memory {
    /// What the kernel can use.
    pub usable_bytes: u64,
}

/// A disk.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Disk {
    /// Its most lasting path: one by its identity, or else by its place, or else `path`.
    pub id: String,
    /// The kernel's name for it in this boot, such as `sda`.
    pub name: String,
    /// `/dev/` and that name.
    pub path: String,
    /// Every link to it under `/dev/disk`, by identity or by place.
    pub links: Vec<String>,
    /// `HDD` if it spins, and otherwise `SSD`.
    pub drive_type: String,
    /// Its size.
    pub size_bytes: u64,
    /// Its maker.
    pub vendor: String,
    /// Its model.
    pub model: String,
    /// Its serial number.
    pub serial: String,
    /// Its world wide name, such as `0x5000c500a1b2c3d4` or `eui.0025388b91b2c3d4`.
    pub wwn: String,
    /// Its SCSI address.
    pub hctl: String,
    /// Why nothing can be installed on it, such as that it is removable, read-only, in use or cannot be read.
    pub obstacles: Vec<String>,
    /// What writing it would destroy, such as `partition 2: ext4 "root" (UUID)`. It is empty only if the disk is blank.
    pub contents: Vec<String>,
    /// The installation that its mark names.
    pub installation: String,
}

/// A network interface.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Interface {
    /// Its name.
    pub name: String,
    /// Its own hardware address, even in a bond, in lower case with colons.
    pub mac_address: String,
    /// Whether it has a link.
    pub has_carrier: bool,
    /// Each is `ADDRESS/PREFIX`.
    #[serde(rename = "ipV4Addresses")]
    pub ipv4_addresses: Vec<String>,
    /// The same, without link-local and temporary ones.
    #[serde(rename = "ipV6Addresses")]
    pub ipv6_addresses: Vec<String>,
}

/// How a host has booted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Boot {
    /// `uefi` or `bios`.
    pub current_boot_mode: String,
}

/// A host's maker.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Vendor {
    /// Its name.
    pub manufacturer: String,
    /// The host's model.
    pub product_name: String,
    /// The host's serial number.
    pub serial_number: String,
}
