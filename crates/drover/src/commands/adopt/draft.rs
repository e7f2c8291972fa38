//! A private copy of a repository, on which edits are tried. Its paths are relative to the repository's root.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use drover_manifest::{Diagnostics, Editor, limits};
use drover_render::{Consumer, Options, Origin, Renderer, checkout_of, shown};
use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;
use tempfile::TempDir;

use crate::connection::DEFAULT_STATE;
use crate::terminal;

pub struct Draft {
    root: PathBuf,
    copy: TempDir,
    options: Options,
    /// In the order of their first edit: each file, what it was, and what it is to be.
    changes: Vec<(PathBuf, Option<String>, String)>,
}

#[derive(Serialize)]
pub struct Edit {
    pub action: &'static str,
    pub path: String,
    /// The lines that come and go, with none around them, since a site's file may hold Secrets too.
    pub diff: String,
}

/// Keeps the objects of one cluster, and those that a ClusterInstance may read.
struct OfCluster<'a>(&'a str);

impl Consumer for OfCluster<'_> {
    type Kept = Option<Value>;

    fn take(&self, object: Value, _: &Origin, _: &mut Diagnostics) -> Option<Value> {
        // Most of a fleet's bytes are the extra manifests that SiteConfigs put in ConfigMaps.
        let is_generated =
            !object["metadata"]["annotations"]["ran.openshift.io/ztp-gitops-generated"].is_null();
        let may_be_read =
            !is_generated && (object["kind"] == "ConfigMap" || object["kind"] == "ClusterImageSet");
        (may_be_read || belongs_to(&object, self.0)).then_some(object)
    }
}

pub fn belongs_to(object: &Value, cluster: &str) -> bool {
    let is_named = object["kind"] == "Namespace" || object["kind"] == "ManagedCluster";
    object["metadata"][if is_named { "name" } else { "namespace" }] == cluster
}

impl Draft {
    /// A copy of the checkout that has `directory`, or else of that directory, without the `kubeconfig`.
    pub fn of(directory: &Path, options: Options, kubeconfig: &Path) -> anyhow::Result<Self> {
        let real = directory.canonicalize().ok().filter(|real| real.is_dir());
        let real = real.with_context(|| format!("{} is not a directory", shown(directory)))?;
        let root = checkout_of(&real).unwrap_or(real);
        let secret = kubeconfig.canonicalize().unwrap_or_default();
        if secret.starts_with(&root) {
            tracing::warn!("{} is inside the repository; keep it out of your commit", shown(kubeconfig));
        }
        let private = Permissions::from_mode(0o700);
        let copy = tempfile::Builder::new().prefix("drover-adopt-").permissions(private).tempdir();
        let copy = copy.context("cannot make a temporary directory")?;
        let mut pending = vec![PathBuf::new()];
        while let Some(below) = pending.pop() {
            let left_out = [secret.as_path(), copy.path()];
            let found = copy_directory(&root.join(&below), &copy.path().join(&below), left_out);
            let found = found.with_context(|| format!("cannot copy {}", shown(&root.join(&below))))?;
            pending.extend(found.into_iter().map(|name| below.join(name)));
        }
        let options = Options { repo_root: Some(copy.path().to_owned()), ..options };
        Ok(Self { root, copy, options, changes: Vec::new() })
    }

    /// Where a path of the user's leads, which must exist and be inside the repository.
    pub fn locate(&self, path: &Path) -> Option<PathBuf> {
        Some(path.canonicalize().ok()?.strip_prefix(&self.root).ok()?.to_owned())
    }

    /// Where a path of the repository leads, with links resolved.
    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        self.locate(&self.root.join(path))
    }

    /// What the user would call a path.
    pub fn shown(&self, path: &Path) -> String {
        let (real, here) = (self.root.join(path), std::env::current_dir().unwrap_or_default());
        shown(real.strip_prefix(here).unwrap_or(&real))
    }

    pub fn exists(&self, path: &Path) -> bool {
        self.copy.path().join(path).symlink_metadata().is_ok()
    }

    pub fn read(&self, path: &Path) -> anyhow::Result<Vec<u8>> {
        let (copy, failure) = (self.copy.path().join(path), || format!("cannot read {}", self.shown(path)));
        ensure!(
            copy.metadata().with_context(failure)?.len() <= limits::FILE_BYTES,
            "{}: it is too large",
            failure()
        );
        fs::read(copy).with_context(failure)
    }

    pub fn open(&self, path: &Path) -> anyhow::Result<Editor> {
        Editor::new(&self.shown(path), &self.read(path)?).map_err(terminal::refused)
    }

    /// `path` has no links in it.
    pub fn write(&mut self, path: &Path, contents: String) -> anyhow::Result<()> {
        let copy = self.copy.path().join(path);
        let old = fs::read_to_string(&copy).ok();
        if old.as_ref() == Some(&contents) {
            return Ok(());
        }
        replace(&copy, &contents).with_context(|| format!("cannot write a copy of {}", self.shown(path)))?;
        match self.changes.iter_mut().find(|(known, ..)| known == path) {
            Some((.., new)) => *new = contents,
            None => self.changes.push((path.to_owned(), old, contents)),
        }
        Ok(())
    }

    /// The objects that concern a cluster, and the render's warnings as text.
    pub fn render(&self, path: &Path, cluster: &str) -> anyhow::Result<(Vec<Value>, String)> {
        let path = self.copy.path().join(path);
        let (objects, found) = match Renderer::new(&path, self.options.clone()) {
            Ok(renderer) => {
                let rendered = renderer.render(&[path], &OfCluster(cluster));
                (rendered.objects.into_iter().flatten().collect(), rendered.diagnostics)
            }
            Err(found) => (Vec::new(), found),
        };
        let text = found.render(terminal::takes_colour(&io::stderr()));
        let text = text.replace(&shown(self.copy.path()), &self.shown(Path::new("")));
        if found.error_count() > 0 {
            terminal::tell(&text);
            anyhow::bail!("the repository does not render, so nothing was done");
        }
        Ok((objects, text))
    }

    pub fn edits(&self) -> Vec<Edit> {
        let edit = |(path, old, new): &(PathBuf, Option<String>, String)| {
            let lines = TextDiff::from_lines(old.as_deref().unwrap_or_default(), new);
            let diff = lines.unified_diff().context_radius(0).missing_newline_hint(false).to_string();
            Edit { action: if old.is_some() { "change" } else { "create" }, path: self.shown(path), diff }
        };
        self.changes.iter().map(edit).collect()
    }

    /// New files go first and the kustomization last, so a site is never listed without its overrides.
    pub fn save(&self) -> anyhow::Result<()> {
        for (path, old, _) in &self.changes {
            let is_as_it_was = fs::read_to_string(self.root.join(path)).ok() == *old;
            ensure!(is_as_it_was, "{} has changed meanwhile; run this again", self.shown(path));
        }
        let mut changes: Vec<_> = self.changes.iter().rev().collect();
        changes.sort_by_key(|(_, old, _)| old.is_some());
        changes.into_iter().try_for_each(|(path, _, new)| {
            replace(&self.root.join(path), new).with_context(|| format!("cannot write {}", self.shown(path)))
        })
    }
}

/// Copies a directory's files and links, makes its directories, and gives their names.
fn copy_directory(from: &Path, to: &Path, left_out: [&Path; 2]) -> io::Result<Vec<PathBuf>> {
    let mut directories = Vec::new();
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (name, path, kind) = (entry.file_name(), entry.path(), entry.file_type()?);
        if name == ".git" || name == DEFAULT_STATE || left_out.contains(&&*path) {
            continue;
        } else if kind.is_symlink() {
            symlink(path.read_link()?, to.join(name))?;
        } else if kind.is_file() {
            fs::copy(path, to.join(name))?;
        } else if kind.is_dir() {
            fs::create_dir(to.join(&name))?;
            directories.push(name.into());
        }
    }
    Ok(directories)
}

/// Gives a file its contents whole or not at all, and keeps its mode.
fn replace(path: &Path, contents: &str) -> io::Result<()> {
    let mut builder = tempfile::Builder::new();
    let mut file =
        builder.permissions(Permissions::from_mode(0o666)).tempfile_in(path.parent().unwrap_or(path))?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.write_all(contents.as_bytes())?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
