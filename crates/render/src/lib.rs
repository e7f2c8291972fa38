//! Turns files, directories and kustomizations into objects.
//!
//! A kustomization's `resources` and `generators` are done in this process, on every core. Anything else in one
//! is checked for what it would read or run, and then left to the real kustomize. Each object is handed to a
//! [`Consumer`] as it is made, so a render holds only what that keeps.

mod check;
mod expand;
mod folders;
mod generators;
mod isolation;
mod kustomization;
mod kustomize;
mod loose;
mod object;
mod pair;
pub mod plugin;
mod sites;
pub mod text;
mod walk;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub use drover_generator::shown;
use drover_generator::{FileKind, Files};
use drover_manifest::{Diagnostic, Diagnostics};

pub use crate::check::{Report, Validator};
use crate::folders::Folders;
pub use crate::isolation::Partial;
use crate::kustomize::Kustomize;
pub use crate::object::{Consumer, Identity, Origin};
pub use crate::pair::{Earlier, Reusable};
use crate::walk::{Built, Walk};

/// What the user has chosen. Nothing in a repository can change the last three.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The source-crs folder: a directory or an image.
    pub source_crs: Option<String>,
    /// The extra-manifest folder: a directory or an image.
    pub extra_manifests: Option<String>,
    /// Whether each ClusterInstance is replaced by what it generates.
    pub expand: bool,
    /// Nothing outside this is read. The default is the git checkout, and outside git there is no fence.
    pub repo_root: Option<PathBuf>,
    /// Whether kustomize may fetch bases and files.
    pub allow_remote: bool,
    /// Whether kustomize may run helm.
    pub enable_helm: bool,
}

/// One render of one repository. It keeps what it has read, so a later commit needs a new one.
pub struct Renderer {
    options: Options,
    files: Files,
    /// The view of `files` that SiteConfigs get, which so knows all that they depend on.
    site_files: Files,
    folders: Folders,
    site_configs: drover_site_config::Generator,
    kustomize: OnceLock<Result<Kustomize, Diagnostic>>,
}

/// The outcome of a render.
pub struct Rendered<T> {
    /// What the consumer kept of each object. The list is whole only if `diagnostics` has no error.
    pub objects: Vec<T>,
    /// Every fault.
    pub diagnostics: Diagnostics,
}

impl Renderer {
    /// A renderer for the repository that `path` is in.
    pub fn new(path: &Path, options: Options) -> Result<Self, Diagnostics> {
        let root = options.repo_root.clone().or_else(|| checkout_of(path));
        let files = root.map_or_else(|| Ok(Files::default()), |root| Files::inside(&root)).map_err(fault)?;
        let folders = Folders::new(Some(path), &options, &files)?;
        let (site_files, site_configs, kustomize) = (files.watched(), Default::default(), OnceLock::new());
        Ok(Self { options, files, site_files, folders, site_configs, kustomize })
    }

    /// The objects of each path: in kustomize's order for a kustomization, and otherwise as they were found.
    pub fn render<C: Consumer>(&self, paths: &[PathBuf], consumer: &C) -> Rendered<C::Kept> {
        let walk = Walk::new(self, consumer);
        let Built { objects, diagnostics, .. } =
            walk.concluded(paths.iter().map(|path| walk.path(path)).collect());
        Rendered { objects: objects.into_iter().map(|object| object.kept).collect(), diagnostics }
    }

    /// The files that it has read so far, with links resolved. kustomize may have read others.
    pub fn files_read(&self) -> Vec<PathBuf> {
        self.files.read_so_far().into_keys().collect()
    }

    /// Like [`Renderer::render`], for a sync, which goes on without a broken site.
    pub fn render_partly<C: Consumer>(&self, path: &Path, consumer: &C) -> Partial<C::Kept> {
        let walk = Walk::new(self, consumer);
        walk.concluded(walk.path(path)).into()
    }

    /// Like [`Renderer::render_partly`], for files that no kustomization lists.
    pub fn render_files<C: Consumer>(&self, files: &[PathBuf], consumer: &C) -> Partial<C::Kept> {
        let walk = Walk::new(self, consumer);
        walk.concluded(walk.loose_files(files, |_| true).into_iter().collect()).into()
    }
}

impl<C: Consumer> Walk<'_, C> {
    fn concluded(&self, built: Built<C::Kept>) -> Built<C::Kept> {
        let mut built = self.finish(built);
        built.isolation.has_other_errors = built.diagnostics.error_count() > built.isolation.errors;
        built.diagnostics.extend(sites::clashes(std::mem::take(&mut built.claims)));
        built.diagnostics.dedup();
        built
    }

    fn path(&self, path: &Path) -> Built<C::Kept> {
        if path == Path::new(loose::STDIN) {
            return self.standard_input();
        }
        match self.renderer.files.kind(path) {
            Ok(Some(FileKind::Directory)) => self.directory(path),
            Ok(Some(FileKind::File)) if kustomization::has_its_name(path) => self.kustomization(parent(path)),
            Ok(_) => self.lone_file(path),
            Err(error) => Built::failed(fault(error)),
        }
    }
}

/// The git checkout that holds `path`.
pub fn checkout_of(path: &Path) -> Option<PathBuf> {
    // A link in a checkout is that checkout's, wherever it leads.
    let start = if path.is_dir() && !path.is_symlink() { path } else { parent(path) };
    let start = start.canonicalize().ok().filter(|_| path.exists() || path == Path::new(loose::STDIN))?;
    start.ancestors().find(|directory| directory.join(".git").exists()).map(Path::to_owned)
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// An error that belongs to no line of any file.
pub fn fault(error: impl std::error::Error) -> Diagnostic {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    Diagnostic::error(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}

/// Runs a download to its end. It has a thread of its own, since the caller's may be inside a runtime.
pub fn block_on<T: Send, F: Future<Output = Result<T, Diagnostic>>>(
    work: impl FnOnce() -> F + Send,
) -> Result<T, Diagnostic> {
    let run = || {
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(fault)?.block_on(work())
    };
    std::thread::scope(|scope| scope.spawn(run).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
