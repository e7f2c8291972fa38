//! YAML and JSON as kubectl reads them, with source positions and diagnostics.
//!
//! Validators know nothing of files: they return [`Finding`]s that name a field. A [`Manifest`] turns a
//! finding into a [`Diagnostic`] that points into the user's file, and a controller prints the same
//! finding into a status.

mod diagnostic;
mod duration;
mod edit;
pub mod emit;
mod files;
mod finding;
mod json;
pub mod limits;
mod manifest;
mod scalar;
pub mod schema;
mod source;
mod spans;
mod text;
mod yaml;

pub use diagnostic::{Diagnostic, Diagnostics};
pub use duration::is_duration;
pub use edit::Editor;
pub use files::{has_manifest_extension, list_files, read_paths};
pub use finding::{FieldPath, Finding, Severity};
pub use manifest::{Manifest, decode, read_bytes, read_documents};
pub use scalar::Dialect;
pub use text::{counted, is_subdomain, listed, nearest, printable, some_of};
pub use yaml::to_yaml;
