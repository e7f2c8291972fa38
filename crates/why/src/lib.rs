//! Follows a symptom to its cause, in a cluster or in saved objects.
//!
//! Explaining does no I/O. It reads a [`Snapshot`], which notes each list and log that it was asked for and lacks.
//! [`live`] and [`saved`] fetch those and explain again until nothing is lacking, so only what leads somewhere is read.

mod explain;
mod json;
mod kinds;
pub mod live;
mod question;
mod readings;
mod report;
pub mod saved;
mod snapshot;

use drover_kubernetes::Health;
use serde_json::Value;

pub use self::explain::explain;
pub use self::question::{Error, Question};
pub use self::report::{Cause, Class, Finding, Report, Subject, Symptom};
pub use self::snapshot::Snapshot;

/// What the subsystems know of their kinds. Their verdicts are shown as they give them.
pub trait Subsystems {
    /// An object's health and the reason for it, or `None` if it cannot be read.
    fn assess(&self, object: &Value, snapshot: &Snapshot) -> Option<(Health, String)>;

    /// The name of the pool that updates a node.
    fn pool_of(&self, node: &Value, snapshot: &Snapshot) -> Option<String>;
}
