//! MachineSets, and the life cycle of the Machines that they keep in being.

pub mod consequences;
pub mod contract;
pub mod machine;
mod provider;
pub mod set;

pub use provider::{Capacity, Instance, Marked, Provider, ProviderError, Providers};
