//! One verdict for every kind of object.

use serde::{Deserialize, Serialize};

/// How an object is doing, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Health {
    /// It is as its spec asks.
    Healthy,
    /// It is behind, because someone asked it to wait.
    Paused,
    /// It is on its way.
    Progressing,
    /// It will not get there without help.
    Degraded,
}
