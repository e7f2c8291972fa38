//! Reads files out of OCI images, from a registry or from disk.
//!
//! Every manifest and layer is checked against its digest. Layers are streamed into a tree in memory, so no path
//! or link that an image holds is ever given to the operating system.

mod access;
mod archive;
mod artifact;
mod challenge;
mod credentials;
mod digest;
mod error;
mod export;
mod files;
mod layer;
pub mod limits;
mod manifest;
mod mirror;
mod pull;
mod reference;
mod registry;
mod source;
mod store;
mod stream;
mod tree;

use std::path::{Path, PathBuf};

pub use crate::access::{Access, PullSecret, is_loopback};
pub use crate::archive::archive_paths;
pub use crate::credentials::auth_files;
pub use crate::digest::Digest;
pub use crate::error::{Error, Fault};
pub use crate::files::Files;
pub use crate::layer::Keep;
pub use crate::manifest::Config;
pub use crate::mirror::Mirror;
pub use crate::pull::{Inspected, Pull, inspect, resolve};
pub use crate::reference::{Format, InvalidReference, Local, Reference, Remote};
pub use crate::store::Store;

/// [`Store::directory`] with the user's own credentials, on a thread that may block.
pub async fn cached_directory(reference: &Reference, inside: &str, cache: &Path) -> Result<PathBuf, Error> {
    let (store, image, inside) = (Store::new(cache), reference.clone(), inside.to_owned());
    let task = tokio::task::spawn_blocking(move || store.directory(&image, &inside));
    task.await.map_err(|_| Error::new(reference, Fault::Interrupted))?
}
