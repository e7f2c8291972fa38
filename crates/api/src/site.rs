//! The kinds of a bare-metal site, which come from several upstream projects.
//!
//! Each declares the fields that drover reads or generates, and keeps the rest in `others`. Defaults are filled in
//! by the API server, so an object that is read from a file lacks them.

mod agent;
mod deployment;
mod fixed;
mod host;
mod host_rules;
mod hosted;
mod install;
mod instance;
mod managed;

pub use self::agent::*;
pub use self::deployment::*;
pub use self::fixed::*;
pub use self::host::*;
pub(crate) use self::host_rules::with_host_rules;
pub use self::hosted::*;
pub use self::install::*;
pub use self::instance::*;
pub use self::managed::*;
