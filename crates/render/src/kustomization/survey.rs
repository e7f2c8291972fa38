//! A first reading, of each base only once. It is the only one unless two routes lead to a base.

use std::path::{Path, PathBuf};

use drover_manifest::{Diagnostics, FieldPath, Finding};
use parking_lot::Mutex;

use super::routes::Routes;
use super::{Kustomization, Loader, MOST_BASES, too_many};
use crate::Renderer;

pub(crate) struct Survey<'a> {
    renderer: &'a Renderer,
    /// It lacks the bases that were met again.
    root: Option<Kustomization>,
    diagnostics: Diagnostics,
    routes: Routes,
}

impl<'a> Survey<'a> {
    /// Of a kustomization that is known to exist.
    pub fn of(renderer: &'a Renderer, directory: &Path) -> Self {
        let (routes, mut diagnostics) = (Mutex::default(), Diagnostics::default());
        let root = Loader::new(renderer, Some(&routes)).load(directory, &[], &mut diagnostics);
        Self { renderer, root, diagnostics, routes: routes.into_inner() }
    }

    /// Its own file and what that names, apart from bases, are whole.
    pub fn root(&self) -> Option<&Kustomization> {
        self.root.as_ref()
    }

    /// The resolved directories of its bases, at any depth.
    pub fn bases(&self) -> impl Iterator<Item = &PathBuf> {
        self.routes.bases.iter()
    }

    pub fn into_faults(self) -> Diagnostics {
        self.diagnostics
    }

    /// What can be read of it, by every route, and its faults.
    pub fn complete(self) -> (Option<Kustomization>, Diagnostics) {
        let Some(root) = self.root.as_ref().filter(|_| self.routes.has_repeats) else {
            return (self.root, self.diagnostics);
        };
        let mut diagnostics = Diagnostics::default();
        if self.routes.count(&root.real) > MOST_BASES {
            let finding = Finding::error(FieldPath::default(), too_many());
            diagnostics.push(root.manifest.diagnose(finding.help("a base counts once for each route to it")));
            return (None, diagnostics);
        }
        (Loader::new(self.renderer, None).load(&root.directory, &[], &mut diagnostics), diagnostics)
    }
}
