//! A small Redfish client: power, virtual media and inventory.
//!
//! It follows a BMC's own links, and never beyond that BMC. No error holds a password or a session's token.

mod address;
mod error;
mod http;
mod inventory;
mod media;
mod session;
mod system;

pub use address::{AMBIGUOUS, Address, AddressError};
pub use error::Error;
pub use http::Connector;
pub use inventory::{Drive, Interface, Inventory};
pub use session::{Bmc, Login};
pub use system::{BootMode, Power, Reset, System};
