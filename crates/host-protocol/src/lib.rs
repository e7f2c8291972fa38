//! What a hub and a host that it installs say to each other.
//!
//! A host boots with a [`Seed`], which Ignition has written. It then sends a [`Report`] every few seconds, and the
//! answer is its [`Order`]. The hub decides everything, and the host keeps nothing that a restart may not lose.
//!
//! Images outlive hubs' releases, so a field that is added later must have a default.

mod inventory;
mod order;
mod release;
mod report;
mod seed;

pub use self::inventory::*;
pub use self::order::*;
pub use self::release::*;
pub use self::report::*;
pub use self::seed::*;

/// The version of seeds, releases and the exchange.
pub const VERSION: u32 = 1;
