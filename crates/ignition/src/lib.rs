//! Ignition configs: parsing, validation and merging.
//!
//! Specs 2.2 and 3.0 to 3.5 are read into one [`Config`], which is always valid and always spec 3.5. One
//! table of fields drives both reading and merging, so a field that drover does not act on still survives.

mod config;
mod data_url;
mod layout;
mod merge;
mod mode;
pub mod model;
mod normalise;
mod older;
mod resource;
mod schema;
mod spec2;
pub mod unit;
mod validate;

pub use config::{Config, LATEST_VERSION};
pub use merge::{Merged, merge};
pub use mode::symbolic_mode;
pub use older::{Inexpressible, Spec};
pub use resource::ContentError;
