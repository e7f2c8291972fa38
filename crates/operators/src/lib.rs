//! Operators: ClusterCatalogs, ClusterExtensions and BundleDeployments.
//!
//! Each installing kind turns its spec into a request for one bundle. One installer does all the rest: it
//! stores the rendered objects in the cluster, keeps them applied, upgrades, rolls back and removes them.

mod access;
mod catalog;
mod conditions;
pub mod consequences;
mod controller;
mod deployment;
mod extension;
pub mod fips;
pub mod health;
mod installer;
mod job;
mod obstacle;
mod owner;
mod place;
#[cfg(test)]
mod testing;

use std::path::PathBuf;
use std::sync::Arc;

use drover_kubernetes::Health;
use serde_json::Value;

pub use crate::controller::run;
pub use crate::owner::{INSTALLED_BY, KEEP_CRDS, RETRY};

/// What the controllers are given.
#[derive(Clone)]
pub struct Settings {
    /// Where downloads are kept. No other process may use it.
    pub cache: PathBuf,
    /// Whether nothing beyond loopback is dialled.
    pub is_confined: bool,
    /// How far a workload's rollout is.
    pub rollout: fn(&Value) -> Option<(Health, String)>,
    /// Judges images on a FIPS cluster.
    pub scanner: Arc<dyn fips::Scanner>,
}
