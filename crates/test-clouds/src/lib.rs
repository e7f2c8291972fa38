//! Clouds on loopback for tests, with faults to inject.
//!
//! Azure and GCP are mocks, written from their API descriptions. AWS is moto, and libvirt a real libvirtd, each
//! behind a proxy.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::missing_panics_doc)]

pub mod aws;
pub mod azure;
pub mod gcp;
pub mod libvirt;
pub mod server;
mod weather;

use std::collections::BTreeMap;

use serde_json::Value;

pub use crate::weather::{Fault, Forecast, Moment, Weather};

/// What machines have in their label `machine.openshift.io/cluster-api-cluster`.
pub const CLUSTER_NAME: &str = "lab";

/// A cloud that serves until it is dropped.
pub trait TestCloud: Send + Sync {
    /// Each as `SERVICE=URL`.
    fn endpoints(&self) -> Vec<String>;

    /// Whether a process that is confined to loopback may use it.
    fn is_reached_when_confined(&self) -> bool {
        true
    }

    /// The data of the Secrets that the specs name, by the Secret's name.
    fn secrets(&self) -> BTreeMap<String, BTreeMap<String, String>>;

    /// A `providerSpec.value` that makes every kind of thing that the provider can make.
    fn provider_spec(&self) -> Value;

    /// One that the cloud refuses for good, as late as it can, and some words of its refusal.
    fn refused_spec(&self) -> (Value, &'static str);

    /// All that machines have made and that still exists, whatever listings show. Each is its kind, such as
    /// `instance`, `disk`, `nic` or `address`, a space, and for an instance its machine's name.
    fn inventory(&self) -> Vec<String>;

    /// Its faults.
    fn weather(&self) -> &Weather;
}
