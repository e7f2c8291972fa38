//! The parts of a config that can be applied to a running host.

use serde::Deserialize;
use serde::de::IgnoredAny;

/// Files, units and users.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Model {
    /// Files, directories and links.
    pub storage: Storage,
    /// Units.
    pub systemd: Systemd,
    /// Users.
    pub passwd: Passwd,
}

/// What goes on the file system.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Storage {
    /// Regular files.
    pub files: Vec<Node>,
    /// Directories.
    pub directories: Vec<Node>,
    /// Symbolic and hard links.
    pub links: Vec<Node>,
}

/// A file, directory or link.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    /// Absolute, with no `.`, `..` or empty part.
    pub path: String,
    /// Whether it may replace something of another type.
    pub overwrite: bool,
    /// Permission bits.
    pub mode: Option<u32>,
    /// The owning user.
    pub user: Account,
    /// The owning group.
    pub group: Account,
    /// A file's contents.
    pub contents: Resource,
    /// What follows those contents.
    pub append: Vec<Resource>,
    /// What a link points at.
    pub target: String,
    /// Whether a link is hard.
    pub hard: bool,
}

/// A user or group, by number or by name. Neither means root.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Account {
    /// Its number.
    pub id: Option<u32>,
    /// Its name, or empty.
    pub name: String,
}

/// Where contents come from.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Resource {
    pub(crate) source: Option<String>,
    pub(crate) compression: String,
    pub(crate) verification: Verification,
    pub(crate) http_headers: Vec<IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Verification {
    pub hash: Option<String>,
}

/// The service manager's configuration.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Systemd {
    /// Units to write, extend, enable or mask.
    pub units: Vec<Unit>,
}

/// One systemd unit.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Unit {
    /// Its file name.
    pub name: String,
    /// Its text, or empty to keep the operating system's.
    pub contents: String,
    /// Whether it starts at boot; `None` leaves that as it is.
    pub enabled: Option<bool>,
    /// Whether it is barred from starting; `None` leaves that as it is.
    pub mask: Option<bool>,
    /// Additions to it.
    pub dropins: Vec<DropIn>,
}

/// An addition to a unit.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct DropIn {
    /// Its file name.
    pub name: String,
    /// Its text; `None` keeps whatever is there.
    pub contents: Option<String>,
}

/// The host's accounts.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Passwd {
    /// Users.
    pub users: Vec<User>,
}

/// How one user logs in.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct User {
    /// The login name.
    pub name: String,
    /// Lines of `authorized_keys`.
    pub ssh_authorized_keys: Vec<String>,
    /// The hash as `/etc/shadow` has it.
    pub password_hash: Option<String>,
}
