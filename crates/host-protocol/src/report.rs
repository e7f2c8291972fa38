//! What a host tells the hub.

use serde::{Deserialize, Serialize};

use crate::Inventory;

/// An inventory with a thousand disks fits.
pub const LONGEST_REPORT_BYTES: usize = 512 << 10;

/// What a host tells the hub, every few seconds and also while it works.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Report {
    /// See [`crate::VERSION`].
    pub version: u32,
    /// A UUID in lower case that is the same at every boot. It is the name of its Agent.
    pub host: String,
    /// The kernel's boot ID.
    pub boot: String,
    /// Its clock, in seconds since 1970.
    pub time: i64,
    /// The installation that it has booted, or empty in the discovery system.
    pub installation: String,
    /// Only the discovery system sends this. It is not read afresh while a disk is being written.
    pub inventory: Option<Inventory>,
    /// The last task that this process has taken up.
    pub progress: Option<Progress>,
}

/// How far a task has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// The order's `id`.
    pub order: String,
    /// Whether it has ended, and how.
    pub outcome: Outcome,
    /// What it is doing, or why it failed. It has no secret, and changes at most every tenth of the work.
    pub message: String,
}

/// Whether a task has ended, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    /// It has not.
    Running,
    /// It is done.
    Done,
    /// It has failed, and is tried again only under another `id`.
    Failed,
}
