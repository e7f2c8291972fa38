//! The BareMetalHost controller.
//!
//! `decide` takes one step for one host, and says when it needs a look at the BMC, so even that is its decision.
//! `controller` carries steps out. [`protection`] says which hosts must be left as they are.

mod assess;
mod controller;
mod decide;
mod hardware;
pub mod hold;
mod link;
mod power;
pub mod protection;
mod provision;
mod report;
mod secrets;
mod state;
mod step;
#[cfg(test)]
mod tests;
mod twin;

pub use self::assess::assess;
pub use self::controller::run;
pub(crate) use self::power::REBOOT;

/// Keeps a host until it has been deprovisioned, or may be forgotten.
const FINALIZER: &str = "baremetalhost.metal3.io";
