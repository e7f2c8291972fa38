//! What drover remembers in a root, under `/var/lib/drover`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{File, TryLockError};
use std::io::{self, Read};

use drover_api::machine_config::MachineConfigSpec;
use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};

use super::item::{Item, Owner, ancestors};
use super::root::{Root, is_missing};
use super::{Error, failed};
use crate::disruption::ServiceAction;

/// The format that this drover writes, and the newest that it reads. It covers the journal too.
const VERSION: u32 = 1;

pub(super) const DIRECTORY: &str = "/var/lib/drover";
pub(super) const FILE: &str = "/var/lib/drover/state.json";
pub(super) const JOURNAL: &str = "/var/lib/drover/journal";
const LOCK: &str = "/var/lib/drover/lock";

/// Held for a whole step of an update, of which a write under [`LOCK`] is only a part.
pub(super) const TURN: &str = "/var/lib/drover/turn";

/// Copies of replaced files, each named by its SHA-256.
const COPIES: &str = "/var/lib/drover/copies";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct State {
    version: u32,
    /// Counts updates, so that a journal can tell whether its own was completed.
    pub serial: u64,
    pub installed: Option<Installed>,
    /// What was at each managed path before any config had it.
    pub originals: BTreeMap<String, Item>,
    /// Directories that were made only to hold managed paths.
    pub created_directories: BTreeSet<String>,
    #[serde(default)]
    pub unfinished: Option<Unfinished>,
}

/// A write that has begun and has not been committed, with a boot's ID.
///
/// Undoing it is not enough if the host has booted in between, for its services have then read half an update.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Unfinished {
    BegunIn(String),
    UndoneIn(String),
}

impl Default for State {
    fn default() -> Self {
        let (originals, created_directories) = Default::default();
        Self {
            version: VERSION,
            serial: 0,
            installed: None,
            originals,
            created_directories,
            unfinished: None,
        }
    }
}

/// The config that is on a root. With this copy, a node does not depend on the cluster's.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Installed {
    /// The rendered config's name.
    pub name: String,
    /// Its spec.
    pub spec: MachineConfigSpec,
    /// What is left to do before it is in effect.
    pub activation: Option<Activation>,
    #[serde(default)]
    pub(crate) progress: Progress,
    pub(super) items: BTreeMap<String, Item>,
}

/// How the installed config is faring.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Progress {
    /// The paths that its update changed.
    pub changed: Vec<String>,
    /// Ignition wrote its files, and nothing has yet seen to the rest.
    pub is_from_first_boot: bool,
    /// Until the host has proved healthy on it.
    pub trial: Option<Trial>,
    /// If the host came back to it from another.
    pub rejected: Option<Rejection>,
}

/// All that a rollback needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Trial {
    /// Empty if the host had no config before.
    pub good_name: String,
    pub good_spec: MachineConfigSpec,
    /// Whether the update takes a reboot, or else these actions.
    pub reboots: bool,
    pub actions: Vec<ServiceAction>,
    /// The boots that it has seen, from the one in which it was written.
    pub boots: Vec<String>,
    /// Why it has failed.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Rejection {
    pub name: String,
    pub cause: String,
}

impl Installed {
    /// `None` if the host has come back from its first config to none.
    pub(crate) fn config_name(&self) -> Option<&str> {
        Some(self.name.as_str()).filter(|name| !name.is_empty())
    }

    /// The paths of its regular files.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.items.iter().filter(|(_, item)| item.sha256().is_some()).map(|(path, _)| path.as_str())
    }
}

/// What puts a written config into effect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "by", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Activation {
    /// These actions.
    Services {
        /// In order.
        actions: Vec<ServiceAction>,
        /// Whether the node must be drained for them.
        drain: bool,
    },
    /// A reboot.
    Reboot {
        /// The boot that must end.
        boot_id: String,
        /// How many earlier reboots came up without the config's kernel settings.
        failures: u32,
    },
}

pub(super) struct Store<'a>(pub &'a Root);

/// Held by the one process that may change a root.
pub(crate) struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child of another thread is between `fork` and `exec`.
        drop(self.0.unlock());
    }
}

impl Store<'_> {
    pub fn load(&self) -> Result<State, Error> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let Some(bytes) = self.0.read(FILE).map_err(failed("read", FILE))? else {
            return Ok(State::default());
        };
        // A parser's message may quote the text, which holds managed files' contents.
        let damaged =
            |fault: serde_json::Error| Error::BadState(format!("it is damaged at line {}", fault.line()));
        match serde_json::from_slice::<Header>(&bytes).map_err(damaged)?.version {
            ..=VERSION => serde_json::from_slice(&bytes).map_err(damaged),
            newer => {
                Err(Error::BadState(format!("it has version {newer}, and this drover reads only {VERSION}")))
            }
        }
    }

    pub fn save(&self, state: &State) -> Result<(), Error> {
        let bytes = serde_json::to_vec_pretty(state).map_err(|fault| failed("encode", FILE)(fault.into()))?;
        self.write(FILE, &mut bytes.as_slice())
    }

    pub fn write(&self, path: &str, contents: &mut dyn Read) -> Result<(), Error> {
        let private = Item::File { sha256: String::new(), size: 0, mode: 0o600, owner: Owner::caller() };
        self.0.put(path, &private, contents).map_err(failed("write", path))
    }

    pub fn lock(&self) -> Result<Lock, Error> {
        self.hold(LOCK)
    }

    /// Also creates the directories.
    pub fn hold(&self, lock: &str) -> Result<Lock, Error> {
        for path in ancestors(COPIES).chain([COPIES]).filter(|path| !self.0.leads_to_directory(path)) {
            let mode = if path.starts_with(DIRECTORY) { 0o700 } else { 0o755 };
            let create = || match self.0.inspect(path)? {
                Item::Absent => {
                    self.0.put(path, &Item::Directory { mode, owner: Owner::caller() }, &mut io::empty())
                }
                _ => Err(io::ErrorKind::NotADirectory.into()),
            };
            create().map_err(failed("create", path))?;
        }
        let file = self
            .0
            .locate(lock)
            .and_then(|place| place.create(OFlags::empty()))
            .map_err(failed("open", lock))?;
        match file.try_lock() {
            Ok(()) => Ok(Lock(file)),
            Err(TryLockError::WouldBlock) => Err(Error::Busy),
            Err(TryLockError::Error(cause)) => Err(failed("lock", lock)(cause)),
        }
    }

    pub fn has_journal(&self) -> Result<bool, Error> {
        match self.0.locate(JOURNAL).and_then(|place| place.stat()) {
            Err(error) if is_missing(&error) => Ok(false),
            found => Ok(found.map_err(failed("examine", JOURNAL))?.is_some()),
        }
    }

    /// What is at a path, with a copy kept if it is a file.
    pub fn snapshot(&self, path: &str) -> Result<Item, Error> {
        let item = self.0.inspect(path).map_err(failed("keep a copy of", path))?;
        if let Some(sha256) = item.sha256().filter(|sha256| self.open_copy(sha256).is_err()) {
            let mut file =
                self.0.locate(path).and_then(|place| place.open()).map_err(failed("read", path))?;
            self.write(&format!("{COPIES}/{sha256}"), &mut file)?;
        }
        Ok(item)
    }

    pub fn open_copy(&self, sha256: &str) -> Result<File, Error> {
        let path = format!("{COPIES}/{sha256}");
        self.0.locate(&path).and_then(|place| place.open()).map_err(failed("read", &path))
    }

    /// Removes the journal, and the copies that only it needed.
    pub fn tidy(&self, state: &State) -> Result<(), Error> {
        let remove =
            |path: &str| self.0.put(path, &Item::Absent, &mut io::empty()).map_err(failed("remove", path));
        remove(JOURNAL)?;
        let needed: HashSet<_> = state.originals.values().filter_map(Item::sha256).collect();
        let copies = self.0.list(COPIES).map_err(failed("list", COPIES))?;
        let mut spare = copies.iter().filter(|name| !needed.contains(name.as_str()));
        spare.try_for_each(|name| remove(&format!("{COPIES}/{name}")))
    }
}
