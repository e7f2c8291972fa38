//! Host images: telling them from other images, and keeping their layers on disk for BMCs and hosts.

mod error;
mod inspect;
mod library;
mod release;
#[doc(hidden)]
pub mod sample;

pub use self::error::Error;
pub use self::inspect::{HostImage, refuse_by_name};
pub use self::library::Library;
