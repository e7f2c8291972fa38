//! Operator bundles and catalogs: fetching them, choosing a version, and rendering it to objects.
//!
//! Nothing here talks to a cluster. What [`Fetcher`] does blocks, and all else is a function of its arguments.

mod catalog;
mod certificate;
mod chart;
mod containers;
mod crd_safety;
mod error;
mod files;
mod http;
mod json;
pub mod limits;
mod plain;
mod registry;
mod render;
mod source;

pub use drover_repository::{Login, shown_url};

pub use crate::catalog::{Catalog, Deprecations, Installed, Offer, Query, Resolved, resolve};
pub use crate::certificate::{Issued, Serving};
pub use crate::containers::{Container, containers, related_images};
pub use crate::crd_safety::unsafe_changes;
pub use crate::error::{Error, fit};
pub use crate::files::{Files, read_path};
pub use crate::render::{Format, Rendered, Target};
pub use crate::source::{Access, Fetched, Fetcher, Source};
