//! A directory or file that is synced as it is edited.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use drover_api::application::Application;
use drover_gitops::{Collector, Desired, Output, Place};
use drover_manifest::{Diagnostics, Manifest, Severity, list_files};
use drover_render::{Consumer, Options, Origin, Partial, Renderer};
use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;

use crate::input::{Input, OwnKinds};
use crate::terminal;

/// On an Application: the absolute path that stands in for its repository.
pub const ANNOTATION: &str = "drover.dev/working-tree";

/// An edit is taken once two looks in a row agree, so that a half-saved file or checkout is not.
const POLL: Duration = Duration::from_millis(250);

/// Faults that a status spells out.
const MOST_NAMED: usize = 10;

/// Each file, with what changes whenever it is written or replaced.
type Fingerprint = Vec<(PathBuf, Option<(u64, u64, i64, i64)>)>;

pub struct WorkingTree {
    /// As the user gave it, for messages.
    path: PathBuf,
    pub real: PathBuf,
    options: Options,
    taken: Mutex<Taken>,
    changes: Notify,
}

/// The contents that were last seen to stand still.
struct Taken {
    /// When that was.
    revision: String,
    fingerprint: Fingerprint,
    /// What the last render read, which may be outside the directory.
    inputs: Vec<PathBuf>,
    is_reported: bool,
}

impl WorkingTree {
    pub fn open(path: &Path, options: Options) -> anyhow::Result<Self> {
        if path == Path::new("-") || path.metadata().is_ok_and(|found| !found.is_dir() && !found.is_file()) {
            bail!("the source must be a directory or a file, since it is read again whenever it changes");
        }
        let real = path.canonicalize().with_context(|| format!("cannot read {}", terminal::quoted(path)))?;
        let taken = Taken {
            revision: now(),
            fingerprint: fingerprint(path, &[]),
            inputs: Vec::new(),
            is_reported: false,
        };
        Ok(Self { path: path.to_owned(), real, options, taken: Mutex::new(taken), changes: Notify::new() })
    }

    /// Prints what is wrong with it, and fails unless that is confined to sites.
    pub fn check(&self) -> anyhow::Result<()> {
        let Partial { objects, diagnostics, .. } = self.read(&|_, _| ());
        if objects.is_none() {
            return Err(terminal::refused(diagnostics));
        }
        terminal::print_diagnostics(&diagnostics);
        self.taken.lock().is_reported = true;
        Ok(())
    }

    /// Notices edits, for ever.
    pub async fn follow(&self) {
        let mut last_seen = Fingerprint::new();
        loop {
            tokio::time::sleep(POLL).await;
            let inputs = self.taken.lock().inputs.clone();
            let seen = tokio::task::block_in_place(|| fingerprint(&self.path, &inputs));
            let mut taken = self.taken.lock();
            if seen == last_seen && seen != taken.fingerprint && inputs == taken.inputs {
                *taken = Taken { revision: now(), fingerprint: seen.clone(), inputs, is_reported: false };
                self.changes.notify_one();
            }
            last_seen = seen;
        }
    }

    fn read<T: Send>(&self, keep: &(dyn Fn(Value, &Place<'_>) -> T + Sync)) -> Partial<T> {
        let renderer = match Renderer::new(&self.path, self.options.clone()) {
            Ok(renderer) => renderer,
            Err(diagnostics) => return Partial { objects: None, broken: BTreeSet::new(), diagnostics },
        };
        let reader = Reader { tree: self, keep, kinds: OwnKinds::new(), written: Mutex::default() };
        let mut partial = renderer.render_partly(&self.path, &reader);
        let mut written = reader.written.into_inner();
        written.retain(|manifest| !partial.broken.contains(manifest.file()));
        written.sort_by(|left, right| left.file().cmp(right.file()));
        let faults = Input::faults_of_source(written);
        partial.objects.take_if(|_| faults.error_count() > 0);
        partial.diagnostics.extend(faults);

        let mut taken = self.taken.lock();
        if fingerprint(&self.path, &taken.inputs) == taken.fingerprint {
            taken.inputs = renderer
                .files_read()
                .into_iter()
                .filter(|file| !file.starts_with(&self.real) || is_hidden(file))
                .collect();
            taken.fingerprint = fingerprint(&self.path, &taken.inputs);
        } else {
            // What was read may be part old and part new.
            partial.objects = None;
            partial.diagnostics =
                drover_manifest::Diagnostic::error("it was edited again while it was read").into();
            taken.fingerprint.clear();
        }
        partial
    }

    /// A file's name from the source's own directory, which is the same wherever drover was started.
    fn relative(&self, file: &str) -> String {
        let (directory, file) = (
            if self.real.is_dir() { &self.real } else { self.real.parent().unwrap_or(&self.real) },
            Path::new(file),
        );
        let real = file.canonicalize().unwrap_or_else(|_| file.to_owned());
        let (steps, shared) = directory
            .ancestors()
            .enumerate()
            .find(|(_, each)| real.starts_with(each))
            .unwrap_or((0, Path::new("")));
        format!("{}{}", "../".repeat(steps), real.strip_prefix(shared).unwrap_or(&real).display())
    }
}

impl drover_gitops::WorkingTree for WorkingTree {
    fn serves(&self, application: &Application) -> bool {
        application.annotations().get(ANNOTATION).is_some_and(|path| *path == self.real.to_string_lossy())
    }

    fn revision(&self) -> String {
        self.taken.lock().revision.clone()
    }

    fn render(&self, revision: &str, collector: &Collector) -> Result<Output<Desired>, String> {
        if revision != self.revision() {
            return Err("the source has been edited since".into());
        }
        let Partial { objects, broken, diagnostics } =
            self.read(&|object, place| collector.keep(object, place));
        if !std::mem::replace(&mut self.taken.lock().is_reported, true) {
            terminal::print_diagnostics(&diagnostics);
        }
        let of = |severity| {
            diagnostics
                .iter()
                .filter(|each| each.severity == severity)
                .map(ToString::to_string)
                .collect::<Vec<_>>()
        };
        let (errors, warnings) = (of(Severity::Error), of(Severity::Warning));
        let Some(objects) = objects else {
            let more = errors
                .len()
                .checked_sub(MOST_NAMED)
                .filter(|more| *more > 0)
                .map(|more| format!("and {more} more"));
            let named: Vec<_> = errors.into_iter().take(MOST_NAMED).chain(more).collect();
            return Err(format!("The last edit was not applied; {}", named.join("; ")));
        };
        Ok(Output {
            objects,
            broken: broken.iter().map(|file| self.relative(file)).collect(),
            errors,
            warnings,
            types: vec!["Plugin"],
        })
    }

    fn changes(&self) -> &Notify {
        &self.changes
    }
}

struct Reader<'a, T> {
    tree: &'a WorkingTree,
    keep: &'a (dyn Fn(Value, &Place<'_>) -> T + Sync),
    kinds: OwnKinds,
    written: Mutex<Vec<Manifest>>,
}

impl<T: Send> Consumer for Reader<'_, T> {
    type Kept = T;

    fn take(&self, mut object: Value, origin: &Origin, _: &mut Diagnostics) -> T {
        self.kinds.drop_unknown_fields(&mut object);
        let line = origin.location().rsplit(':').nth(1).and_then(|line| line.parse().ok());
        (self.keep)(object, &Place { file: &self.tree.relative(origin.file().unwrap_or_default()), line })
    }

    fn inspect(&self, manifest: &Manifest, _: &mut Diagnostics) {
        self.written.lock().push(manifest.clone());
    }
}

fn now() -> String {
    format!("{:.3}", Timestamp::now())
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn fingerprint(path: &Path, inputs: &[PathBuf]) -> Fingerprint {
    let mut files: BTreeSet<_> =
        list_files(&[path.to_owned()], &mut Diagnostics::default()).into_iter().collect();
    // kustomize may read any file beneath a kustomization.
    let is_kustomization =
        |file: &&PathBuf| file.file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization"));
    let mut pending: Vec<_> = files
        .iter()
        .chain(inputs)
        .filter(is_kustomization)
        .filter_map(|file| Some(file.parent()?.to_owned()))
        .collect();
    let mut seen = BTreeSet::new();
    while let Some(directory) = pending.pop() {
        let entries = seen.insert(directory.clone()).then(|| directory.read_dir().ok()).flatten();
        for entry in entries.into_iter().flatten().flatten().filter(|entry| !is_hidden(&entry.path())) {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(entry.path());
            } else {
                files.insert(entry.path());
            }
        }
    }
    files.extend(inputs.iter().cloned());
    let stamp = |file: &Path| {
        file.metadata().ok().map(|found| (found.ino(), found.len(), found.ctime(), found.ctime_nsec()))
    };
    files.into_iter().map(|file| (file.clone(), stamp(&file))).collect()
}
