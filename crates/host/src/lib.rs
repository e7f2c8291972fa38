//! Discovering a host, writing its disk, and making it a node.
//!
//! This is the host's side of [`drover_host_protocol`]. Everything here may be cut off at any point and run again.

mod error;
mod hub;
mod identity;
mod inventory;
mod machine;
mod member;
mod network;
mod prepare;
mod programs;
mod reporting;
#[cfg(test)]
mod testing;
mod write;

pub use self::error::Error;
pub use self::machine::Machine;
pub use self::network::keep_network;
pub use self::prepare::prepare;
pub use self::reporting::run;
