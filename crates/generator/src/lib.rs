//! What every generator is given: files inside a fence, the reference folders, and kustomize.
//!
//! A generator is a function from its manifest and a [`Context`] to objects. It reports every fault that it can
//! find, and its objects are used only if none is an error. It touches the disk only through [`Files`].

mod files;

use std::fmt;
use std::path::{Path, PathBuf};

use drover_manifest::{Diagnostics, FieldPath, Finding};
use serde_json::Value;

pub use crate::files::{Entry, FileKind, Files, Parsed, ReadError, shown};

/// The surroundings of one generator.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// Where its relative paths start: the directory of the kustomization that names it.
    pub directory: &'a Path,
    /// The repository.
    pub files: &'a Files,
    /// What only the renderer can do.
    pub services: &'a dyn Services,
}

/// What a generator may ask of the renderer, from any thread.
pub trait Services: Sync {
    /// The directory of a reference folder, which [`Files`] may read. `None` if the user has named none.
    fn folder(&self, folder: Folder) -> Result<Option<PathBuf>, Diagnostics>;

    /// Whether the user has named extra manifests that the repository's `own` folder will displace.
    fn names_other_extra_manifests(&self, _own: &Path) -> bool {
        false
    }

    /// The objects of the kustomization in `directory`, in the order read, under the rules of the one being rendered.
    fn build(&self, directory: &Path) -> Result<Vec<Value>, Diagnostics>;

    /// Runs the real kustomize on these files, one of which is `kustomization.yaml`. The error is its own text.
    ///
    /// The names are relative paths of the generator's own choosing, and never a user's.
    fn kustomize(&self, files: &[(&str, &[u8])]) -> Result<Vec<Value>, String>;
}

/// A folder of Red Hat's ztp-site-generate image, which drover does not ship.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Folder {
    /// The objects that PolicyGenTemplates start from.
    SourceCrs,
    /// The manifests that every SiteConfig installs by default.
    ExtraManifests,
}

impl Folder {
    /// The error for a field that needs this folder when the user has named none. `need` says what is missing.
    pub fn missing(self, field: FieldPath, need: &str) -> Finding {
        let (flag, key) = match self {
            Self::SourceCrs => ("--source-crs", "sourceCrs"),
            Self::ExtraManifests => ("--extra-manifests", "extraManifests"),
        };
        Finding::error(field, format!("{need}, and no {self} folder has been named")).help(format!(
            "give {flag} a directory or the ztp-site-generate image, or set `{key}` in .drover.yaml"
        ))
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SourceCrs => "source-crs",
            Self::ExtraManifests => "extra-manifest",
        })
    }
}
