//! Reads one image without keeping any of it on disk.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::error::shown;
use crate::source::{self, Opened};
use crate::stream::Budget;
use crate::tree::{Node, Tree};
use crate::{Access, Config, Digest, Error, Fault, Reference, Remote, layer, limits};

/// An image whose manifest has been read, so that all else is of the same one, even if its tag moves.
pub struct Pull {
    pub(crate) reference: Reference,
    pub(crate) opened: Opened,
}

/// What an image is, without its files.
#[derive(Clone, Debug)]
pub struct Inspected {
    /// See [`Pull::pinned`].
    pub pinned: Reference,
    /// See [`Pull::digest`].
    pub digest: Digest,
    /// How it is meant to be run.
    pub config: Config,
}

/// The image by its digest. If it has one already, no registry is asked.
pub fn resolve(reference: &Reference, access: &Access) -> Result<Reference, Error> {
    match reference {
        Reference::Remote(remote) if remote.digest.is_some() => {
            Ok(Reference::Remote(Remote { tag: None, ..remote.clone() }))
        }
        _ => Ok(Pull::open(reference, access)?.pinned()),
    }
}

/// Reads an image's manifest and configuration.
pub fn inspect(reference: &Reference, access: &Access) -> Result<Inspected, Error> {
    let mut pull = Pull::open(reference, access)?;
    Ok(Inspected { pinned: pull.pinned(), digest: pull.digest().clone(), config: pull.config()? })
}

impl Pull {
    /// Reads the manifest. Like all else here, this blocks.
    pub fn open(reference: &Reference, access: &Access) -> Result<Self, Error> {
        let opened = source::open(reference, access).map_err(|fault| Error::new(reference, fault))?;
        Ok(Self { reference: reference.clone(), opened })
    }

    /// What its registry knows it by, which may be the digest of an index.
    pub fn digest(&self) -> &Digest {
        self.opened.published.as_ref().unwrap_or(&self.opened.image.digest)
    }

    /// `NAME@DIGEST`, under its own name and not a mirror's. A local image's reference is unchanged.
    pub fn pinned(&self) -> Reference {
        match self.reference.clone() {
            Reference::Remote(remote) => {
                Reference::Remote(Remote { tag: None, digest: Some(self.digest().clone()), ..remote })
            }
            local => local,
        }
    }

    /// How it is meant to be run.
    pub fn config(&mut self) -> Result<Config, Error> {
        self.opened.config().map_err(|fault| Error::new(&self.reference, fault))
    }

    /// Streams the layers, and gives what `keep` made of each `wanted` file that is left after them all. Paths are
    /// relative to the root. A wanted link must lead to a wanted file.
    pub fn files<T: Clone>(
        &mut self,
        wanted: impl Fn(&Path) -> bool,
        keep: impl FnMut(&Path, &mut dyn Read) -> io::Result<T>,
    ) -> Result<BTreeMap<PathBuf, T>, Error> {
        let found = self.flatten(&wanted, keep).and_then(|tree| gather(&tree, &wanted));
        found.map_err(|fault| Error::new(&self.reference, fault))
    }

    fn flatten<T: Clone>(
        &mut self,
        wanted: &dyn Fn(&Path) -> bool,
        mut keep: impl FnMut(&Path, &mut dyn Read) -> io::Result<T>,
    ) -> Result<Tree<Option<T>>, Fault> {
        let files = Budget::new(limits::EXTRACTED_FILES, "files to extract");
        let mut keep = |path: &Path, _mode, contents: &mut dyn Read| match wanted(path) {
            true => files.spend(1).and_then(|()| Ok(Some(keep(path, contents)?))),
            false => Ok(None),
        };
        layer::apply_all(&mut self.opened, &mut keep)
    }
}

fn gather<T: Clone>(
    tree: &Tree<Option<T>>,
    wanted: &dyn Fn(&Path) -> bool,
) -> Result<BTreeMap<PathBuf, T>, Fault> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![PathBuf::new()]);
    while let Some(path) = pending.pop() {
        if matches!(tree.get(&path), Some(Node::Directory)) {
            pending.extend(tree.list(&path).map(|name| path.join(name)));
        } else if wanted(&path) {
            let Some(Node::File(Some(kept))) = tree.resolve(&path).and_then(|real| tree.get(&real)) else {
                let name = shown(&path.to_string_lossy());
                return Err(Fault::Invalid(format!(
                    "/{name} is a link, and not to a file that is read with it"
                )));
            };
            found.insert(path, kept.clone());
        }
    }
    Ok(found)
}
