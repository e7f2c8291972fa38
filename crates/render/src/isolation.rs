//! Tells errors that spoil one site from errors that spoil the whole.
//!
//! Sites and generators stand alone, so the others can do without one. Any other file may be half of a change,
//! and the other half must not be applied without it.

use std::collections::BTreeSet;
use std::path::Path;

use drover_generator::{Files, shown};
use drover_manifest::Diagnostics;

use crate::Origin;
use crate::generators::GENERATORS;
use crate::loose::mentions;
use crate::walk::Built;

/// What a render gave, with any broken sites left out.
pub struct Partial<T> {
    /// What the consumer kept of each object of a sound file. `None` if an error is not confined to sites.
    pub objects: Option<Vec<T>>,
    /// The files of sites and generators that were left out, as [`Origin::file`] shows them.
    pub broken: BTreeSet<String>,
    /// Every fault.
    pub diagnostics: Diagnostics,
}

#[derive(Default)]
pub(crate) struct Isolation {
    pub broken: BTreeSet<String>,
    /// How many errors those files account for.
    pub errors: usize,
    pub has_other_errors: bool,
}

impl Isolation {
    pub fn absorb(&mut self, other: Self) {
        self.broken.extend(other.broken);
        self.errors += other.errors;
    }

    /// Two sites give one object. Nothing says which is right, so both are left out.
    pub fn note_clash(&mut self, origins: [&Origin; 2], files: &Files) {
        let sites = origins.map(|origin| origin.file().filter(|file| is_site(Path::new(file), files)));
        if let [Some(first), Some(second)] = sites {
            self.broken.extend([first, second].map(str::to_owned));
            self.errors += 1;
        }
    }
}

fn is_site(path: &Path, files: &Files) -> bool {
    let kinds: Vec<_> = GENERATORS.iter().map(|(.., kind)| *kind).chain(["ClusterInstance"]).collect();
    files.peek(path).is_ok_and(|bytes| mentions(&bytes, &kinds))
}

impl<T> Built<T> {
    /// Puts any errors down to this file, which is all that has been built.
    pub fn isolate(&mut self, path: &Path) {
        self.isolation.errors = self.diagnostics.error_count();
        self.isolation.broken.extend((self.isolation.errors > 0).then(|| shown(path)));
    }

    pub fn isolate_if_site(&mut self, path: &Path, files: &Files) {
        if self.diagnostics.error_count() > 0 && is_site(path, files) {
            self.isolate(path);
        }
    }
}

impl<T> From<Built<T>> for Partial<T> {
    fn from(Built { mut objects, diagnostics, isolation, .. }: Built<T>) -> Self {
        let Isolation { broken, has_other_errors, .. } = isolation;
        if !broken.is_empty() {
            objects.retain(|object| object.origin.file().is_none_or(|file| !broken.contains(file)));
        }
        let objects = (!has_other_errors).then(|| objects.into_iter().map(|object| object.kept).collect());
        Self { objects, broken, diagnostics }
    }
}
