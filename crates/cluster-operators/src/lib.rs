//! Reports each subsystem's health as a ClusterOperator, and drover's version as the ClusterVersion.
//!
//! It knows no subsystem: the binary says which kinds each has, and how they are assessed.

mod controller;
mod decide;
mod ledger;

pub use controller::{Operator, run};
pub use ledger::Assessor;

const VERSION: &str = env!("CARGO_PKG_VERSION");
