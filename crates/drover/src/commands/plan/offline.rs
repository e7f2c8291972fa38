//! The old side, from another directory or from a git revision.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use drover_manifest::{Diagnostics, Severity, counted};
use drover_plan::{Object, State, Store};
use drover_render::{Earlier, Options, Rendered, Renderer, checkout_of, shown};

use super::revision::{Revision, resolved};
use super::source::{self, Packer};
use super::sync::Sides;
use crate::commands::render::Repository;
use crate::terminal;

/// Where the old side is.
struct Origin {
    /// A path on the new side, and what stands for it on the old.
    anchors: [PathBuf; 2],
    /// What stands for each PATH.
    paths: Vec<PathBuf>,
    revision: Option<Revision>,
}

impl Origin {
    fn find(paths: &[PathBuf], from: &Path) -> anyhow::Result<Self> {
        if let ([only], true) = (paths, from.exists()) {
            return Ok(Self {
                anchors: [only.clone(), from.to_owned()],
                paths: vec![from.to_owned()],
                revision: None,
            });
        }
        if paths.iter().any(|path| path == Path::new("-")) {
            bail!("standard input can only be planned alone, against a directory, a file or a cluster");
        }
        let real: Vec<_> = paths.iter().map(|path| resolved(path)).collect::<Result<_, _>>()?;
        let first = real.first().context("give a PATH")?;
        let revision = (!from.exists()).then(|| Revision::find(first, from)).transpose()?;
        let anchors = match &revision {
            Some(revision) => [revision.checkout.clone(), revision.directory().to_owned()],
            None => {
                let is_common = |above: &&Path| real.iter().all(|path| path.starts_with(above));
                [first.ancestors().find(is_common).unwrap_or(first).to_owned(), from.to_owned()]
            }
        };
        let twin = |path: &PathBuf| {
            let tail = path.strip_prefix(&anchors[0]).with_context(|| {
                format!("{} is not in the same git repository as the first PATH", shown(path))
            })?;
            Ok(anchors[1].components().chain(tail.components()).collect())
        };
        Ok(Self { paths: real.iter().map(twin).collect::<anyhow::Result<_>>()?, anchors, revision })
    }

    /// A reference folder or a fence that is a part of what changes must be the old side's own.
    fn options(&self, mut options: Options) -> Options {
        let twin = |path: &Path| {
            let twin = self.anchors[1]
                .join(path.canonicalize().ok()?.strip_prefix(self.anchors[0].canonicalize().ok()?).ok()?);
            twin.read_dir().ok()?.next().map(|_| twin)
        };
        for folder in [&mut options.source_crs, &mut options.extra_manifests].into_iter().flatten() {
            if let Some(own) = twin(folder.as_ref()).and_then(|own| own.into_os_string().into_string().ok()) {
                *folder = own;
            }
        }
        let old = &self.anchors[1];
        options.repo_root = match options.repo_root {
            Some(root)
                if self.revision.is_none()
                    && old
                        .canonicalize()
                        .ok()
                        .zip(root.canonicalize().ok())
                        .is_some_and(|(old, root)| old.starts_with(root)) =>
            {
                Some(root)
            }
            Some(root) => twin(&root)
                .or_else(|| checkout_of(old))
                .or_else(|| Some(old.clone()).filter(|old| old.is_dir())),
            None => self.revision.as_ref().map(|_| old.clone()),
        };
        options
    }

    /// What the new side calls a file of the old.
    fn rename(&self, file: &str, new_paths: &[PathBuf]) -> String {
        let mut places = self
            .paths
            .iter()
            .zip(new_paths.iter().map(PathBuf::as_path))
            .chain([(&self.anchors[1], Path::new(""))]);
        let renamed = places.find_map(|(old, new)| {
            let tail = if shown(old) == "." {
                file
            } else {
                file.strip_prefix(&shown(old)).filter(|tail| tail.is_empty() || tail.starts_with('/'))?
            };
            let parts = [shown(new), tail.trim_start_matches('/').to_owned()];
            Some(
                parts
                    .into_iter()
                    .filter(|part| !part.is_empty() && part != ".")
                    .collect::<Vec<_>>()
                    .join("/"),
            )
        });
        renamed.unwrap_or_else(|| file.to_owned())
    }
}

pub fn sides(repository: &Repository, from: &Path, store: &Store) -> anyhow::Result<Sides> {
    let origin = Origin::find(&repository.paths, from)?;
    let is_there = |path: &&PathBuf| path.symlink_metadata().is_ok() || *path == Path::new("-");
    let new_paths: Vec<_> = repository.paths.iter().filter(is_there).cloned().collect();
    let renderer = Renderer::new(new_paths.first().unwrap_or(&origin.anchors[0]), repository.options())
        .map_err(terminal::refused)?;
    let (new, exported) = std::thread::scope(|scope| {
        let export = scope.spawn(|| origin.revision.as_ref().map_or(Ok(()), Revision::export));
        (
            source::render(repository, &renderer, &new_paths, store),
            export.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        )
    });
    let (new, reusable) = exported.and(new)?;

    let against = origin.revision.as_ref().map_or_else(|| shown(from), Revision::to_string);
    let mut sides = Sides { against, deletions_known: true, ..Sides::default() };
    for (new, old) in repository.paths.iter().zip(&origin.paths) {
        match (is_there(&new), is_there(&old)) {
            (false, false) => bail!("{} does not exist, here or in {}", shown(new), sides.against),
            (false, true) => {
                sides.notes.push(format!("{} does not exist, so all that it had has left.", shown(new)))
            }
            _ => {}
        }
    }
    let old_paths: Vec<_> = origin.paths.iter().filter(is_there).cloned().collect();
    let rename = |file: &str| origin.rename(file, &repository.paths);
    let earlier = match Renderer::new(
        old_paths.first().unwrap_or(&origin.anchors[1]),
        origin.options(repository.options()),
    ) {
        Ok(old) => old.render_earlier(
            &old_paths,
            &Packer { store, rename: &rename },
            reusable,
            [&origin.anchors[0], &origin.anchors[1]],
        ),
        Err(diagnostics) => Earlier { rendered: Rendered { objects: Vec::new(), diagnostics }, broken: None },
    };
    (sides.old, sides.new) = (State::from_iter(earlier.rendered.objects), State::from_iter(new));
    sides.planned = sides.new.iter().len();
    sides.notes.extend(moves(&sides, &repository.paths));
    if earlier.rendered.diagnostics.error_count() > 0 {
        let broken = earlier.broken.map(|files| files.iter().map(|file| rename(file)).collect::<Vec<_>>());
        make_do(&mut sides, &earlier.rendered.diagnostics, broken.as_deref(), &origin);
    }
    Ok(sides)
}

/// Each PATH may have an Application of its own, and they do not sync at one moment.
fn moves(sides: &Sides, paths: &[PathBuf]) -> Option<String> {
    let paths: Vec<_> = paths.iter().map(|path| shown(path)).collect();
    let home = |object: &Object| {
        paths.iter().position(|path| object.source().is_some_and(|file| Path::new(file).starts_with(path)))
    };
    let has_moved = |new: &&Object| {
        sides.old.get(new.id()).is_some_and(|old| old.source() != new.source() && home(old) != home(new))
    };
    let moved: Vec<_> = sides.new.iter().filter(has_moved).map(Object::id).collect();
    Some(format!(
        "From one PATH to another: {}, such as {}. If two Applications sync them, one may prune before the other has taken over, so add in one commit and remove in the next.",
        counted(moved.len(), "object"),
        moved.iter().min()?
    ))
}

/// The change that repairs a repository must not be stopped by the fault that it repairs.
fn make_do(sides: &mut Sides, faults: &Diagnostics, broken: Option<&[String]>, origin: &Origin) {
    let mut warnings = Diagnostics::default();
    for mut fault in faults.iter().filter(|fault| fault.severity == Severity::Error).cloned() {
        (fault.severity, fault.message) = (Severity::Warning, format!("on the old side: {}", fault.message));
        warnings.push(fault);
    }
    let mut text = warnings.render(terminal::takes_colour(&std::io::stderr()));
    if let Some(revision) = &origin.revision {
        text = text.replace(&format!("{}/", shown(revision.directory())), &format!("{}:", revision.short()));
    }
    terminal::tell(&text);

    let is_unseen = |object: &&Object| {
        sides.old.get(object.id()).is_none()
            && broken.is_none_or(|files| files.iter().any(|file| Some(&**file) == object.source()))
    };
    for object in sides.new.iter().filter(is_unseen).cloned().collect::<Vec<_>>() {
        sides.unknown.insert(object.id().clone(), "the old side has errors".to_owned());
        sides.old.insert(object);
    }
    sides.deletions_known = false;
    sides.notes.push(format!(
        "The old side has {}, so what its broken files gave is unknown. Plan against the last good revision, or the cluster, to see it all.",
        counted(faults.error_count(), "error")
    ));
}
