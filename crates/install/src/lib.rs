//! Puts drover in a cluster, and takes it out again.
//!
//! [`manifests`] says what an installation is made of, without I/O. [`install`] and [`uninstall`] make a cluster
//! agree with it, and either can be interrupted and run again.

mod component;
mod error;
mod finalizers;
mod installed;
mod manifests;
mod steps;
pub mod webhook;

pub use component::Component;
pub use error::Error;
pub use finalizers::restore_cascades;
pub use manifests::{NAMESPACE, Settings, for_git, manifests};
pub use steps::{Removal, install, uninstall};
