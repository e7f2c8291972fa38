//! What the agent has changed on a host besides files, and what was there before.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::arguments::{self, Ledger};
use super::boot::{Origin, packages};
use super::{Error, System};
use crate::disruption::BootSettings;

/// The format that this drover writes, and the newest that it reads.
const VERSION: u32 = 1;

pub(super) const FILE: &str = "/var/lib/drover/host.json";

/// It is saved before each change that it describes, so a change that was cut off can be made again or undone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Record {
    version: u32,
    /// What the next boot should have.
    pub staged: BootSettings,
    /// The boot in which that was staged, or `None` if the staging did not finish.
    pub staged_in: Option<String>,
    pub arguments: Ledger,
    /// The operating system that the host had before a config named one.
    pub own_origin: Option<Origin>,
    /// Packages that the host has only because a config asked.
    pub packages: BTreeSet<String>,
    /// By user, the password hashes that configs replaced.
    pub own_passwords: BTreeMap<String, String>,
}

impl Record {
    /// Whether the boot is all the host's own.
    pub fn is_untouched(&self) -> bool {
        self.staged == BootSettings::default()
            && self.arguments == Ledger::default()
            && self.own_origin.is_none()
            && self.packages.is_empty()
    }

    /// Without what no config has any more, which an administrator may now add by hand.
    pub fn concluded(mut self) -> Self {
        self.arguments.keep_only(&arguments::words(&self.staged.kernel_arguments));
        self.own_origin.take_if(|_| self.staged.os_image.is_empty());
        let wanted = packages(&self.staged);
        self.packages.retain(|package| wanted.contains(package));
        self
    }
}

impl System {
    pub(super) fn record(&self) -> Result<Record, Error> {
        let Some(text) = self.disk.text(FILE)? else { return self.first_record() };
        // A parser's message may quote the text, which holds password hashes.
        let damaged =
            |fault: serde_json::Error| Error::BadRecord(format!("it is damaged at line {}", fault.line()));
        let value: serde_json::Value = serde_json::from_str(&text).map_err(damaged)?;
        match value["version"].as_u64().filter(|version| *version > VERSION.into()) {
            Some(newer) => {
                Err(Error::BadRecord(format!("it has version {newer}, and this drover reads only {VERSION}")))
            }
            None => serde_json::from_str(&text).map_err(damaged),
        }
    }

    pub(super) fn save(&self, record: &Record) -> Result<(), Error> {
        let text = format!("{:#}\n", serde_json::json!(Record { version: VERSION, ..record.clone() }));
        Ok(self.disk.keep(FILE, 0o600, &mut text.as_bytes())?)
    }
}
