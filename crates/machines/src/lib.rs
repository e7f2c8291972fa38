//! MachineSets, and the life cycle of the Machines that they keep in being.

mod amount;
pub mod autoscaler;
pub mod certificates;
pub mod consequences;
pub mod contract;
mod facts;
pub mod health;
pub mod machine;
pub mod orphan;
mod provider;
pub mod set;

pub use provider::{CLUSTER_LABEL, Capacity, Instance, Marked, Provider, ProviderError, Providers};
