//! Fetches and renders an Application's sources.
//!
//! Everything here blocks, and may be called from many threads at once. Paths in places, messages and errors are
//! relative to the repository.

mod access;
mod address;
mod directory;
mod error;
mod git;
mod glob;
mod helm;
mod kustomize;
mod process;
mod range;
mod rendering;
mod scratch;
mod source;
mod tree;
mod variables;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use drover_api::application::{self, Source};
use drover_render::Options;
use serde_json::Value;

pub use crate::access::{Access, Login};
pub use crate::address::{is_local, shown_url};
pub use crate::error::Error;
use crate::git::Cache;
use crate::helm::Helm;
pub use crate::range::Range;
use crate::rendering::Rendering;

/// The repositories that Applications name, and what has been fetched from them.
pub struct Repositories {
    git: Cache,
    helm: Helm,
    options: Options,
}

/// One Application's sources, and what they may know of it.
pub struct Request<'a> {
    /// What to render.
    pub sources: &'a [Source],
    /// What [`Repositories::resolve`] gave for each source.
    pub revisions: &'a [String],
    /// The credentials that its project may use.
    pub access: &'a Access,
    /// Its name.
    pub application: &'a str,
    /// The destination's namespace.
    pub namespace: &'a str,
    /// The destination's version, such as `v1.34.3`.
    pub kube_version: &'a str,
    /// What the destination serves, as `GROUP/VERSION` and `GROUP/VERSION/KIND`.
    pub api_versions: &'a [String],
}

/// Where an object comes from.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    /// Relative to the repository's root. For an object that kustomize has changed, the kustomization's directory.
    pub file: &'a str,
    /// The line of its name, if it or its generator is written out in the file.
    pub line: Option<usize>,
}

/// What the sources gave.
#[derive(Debug)]
pub struct Output<T> {
    /// What was kept of each object, in the order of the sources.
    pub objects: Vec<T>,
    /// The site files that were left out.
    pub broken: Vec<String>,
    /// The errors of those files, as `file:line:column: message`.
    pub errors: Vec<String>,
    /// What did not stop the render.
    pub warnings: Vec<String>,
    /// For each source: `Directory`, `Kustomize`, `Helm` or `Plugin`.
    pub types: Vec<&'static str>,
}

/// Takes each object as it is made, from any thread.
type Keep<'a, T> = &'a (dyn Fn(Value, &Place<'_>) -> T + Sync);

impl Repositories {
    /// Reads and writes nothing yet. `cache` is a directory of its own.
    pub fn new(cache: PathBuf, options: Options) -> Self {
        Self { git: Cache::new(cache), helm: Helm::default(), options }
    }

    /// A commit's full id, or a chart's exact version. If the source already has that, no server is asked.
    pub fn resolve(&self, source: &Source, access: &Access) -> Result<String, Error> {
        match source.chart.is_empty() {
            true => self.git.resolve(source, access),
            false => self.helm.resolve(source, access),
        }
    }

    /// Hands `read` the directory that a git source names, as it is in `commit`.
    pub fn visit<T>(
        &self,
        source: &Source,
        commit: &str,
        access: &Access,
        read: impl FnOnce(&Path) -> T,
    ) -> Result<T, Error> {
        let tree = self.git.checkout(&source.repo_url, commit, access)?;
        Ok(read(&tree.directory(&source.path, commit)?))
    }

    /// Renders the chart that these files are. It must bring its dependencies, since nothing is fetched.
    pub fn render_chart(
        &self,
        files: &BTreeMap<&str, &[u8]>,
        settings: &application::Helm,
    ) -> Result<Vec<Value>, Error> {
        let request = Request {
            sources: &[],
            revisions: &[],
            access: &Access::default(),
            application: "",
            namespace: "",
            kube_version: "",
            api_versions: &[],
        };
        let mut output = Output::empty();
        let rendering = Rendering { repositories: self, request: &request, keep: &|object, _| object };
        rendering.add_packaged_chart(files, settings, &mut output)?;
        Ok(output.objects)
    }

    /// Renders every source. An error that is confined to site files leaves those out, and is no failure.
    pub fn render<T: Send>(&self, request: &Request<'_>, keep: Keep<'_, T>) -> Result<Output<T>, Error> {
        if request.sources.is_empty() || request.sources.len() != request.revisions.len() {
            return Err(Error::Source("an Application needs a source, and a revision for each".into()));
        }
        let mut output = Output::empty();
        for (source, revision) in request.sources.iter().zip(request.revisions) {
            Rendering { repositories: self, request, keep }.add(source, revision, &mut output)?;
        }
        Ok(output)
    }
}
