//! Writes one directory of an image to disk, as plain files and directories.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::error::shown;
use crate::source::Opened;
use crate::stream::Budget;
use crate::tree::{Node, Tree, check_depth};
use crate::{Fault, layer, limits};

/// Each file that was wanted holds the place of its contents on disk.
type Files = Tree<Option<PathBuf>>;

/// Makes `destination` a copy of the image's directory `inside`. `scratch` is an empty directory.
pub(crate) fn export(
    opened: &mut Opened,
    inside: &Path,
    scratch: &Path,
    destination: &Path,
) -> Result<(), Fault> {
    let missing = || Fault::Missing(format!("it has no directory /{}", shown(&inside.to_string_lossy())));
    let mut tree = flatten(opened, inside, scratch)?;
    let root = tree.resolve(inside).filter(|root| matches!(tree.get(root), Some(Node::Directory)));
    let root = root.ok_or_else(missing)?;
    // Only now is it known that the directory is behind a link, and its files have gone by.
    if !root.starts_with(inside) {
        tree = flatten(opened, &root, scratch)?;
    }
    let writer = Writer { tree: &tree, root: &root, budgets: Budgets::new() };
    writer.directory(&mut vec![root.clone()], &root, destination)
}

struct Budgets {
    bytes: Budget,
    files: Budget,
}

impl Budgets {
    fn new() -> Self {
        Self {
            bytes: Budget::new(limits::EXTRACTED_BYTES, "bytes to extract"),
            files: Budget::new(limits::EXTRACTED_FILES, "files to extract"),
        }
    }

    fn save(&self, contents: impl Read, path: &Path) -> Result<File, Fault> {
        let mut file = File::create(path).map_err(Fault::file(path))?;
        match io::copy(&mut self.bytes.meter(contents), &mut file) {
            // Only the system's errors have a code, and the likely one is a full disk.
            Err(cause) if cause.raw_os_error().is_some() => Err(Fault::file(path)(cause)),
            copied => Ok(copied.map(|_| file)?),
        }
    }
}

/// Reads every layer, and saves the files below `wanted` in `scratch` under names of our own.
fn flatten(opened: &mut Opened, wanted: &Path, scratch: &Path) -> Result<Files, Fault> {
    let layers = &opened.image.layers;
    Budget::new(limits::LAYERS as u64, "layers").spend(layers.len() as u64)?;
    let (budgets, mut saved) = (Budgets::new(), 0u64);
    let mut keep = |path: &Path, _mode, contents: &mut dyn Read| {
        if !path.starts_with(wanted) {
            return Ok(None);
        }
        budgets.files.spend(1)?;
        saved += 1;
        let place = scratch.join(saved.to_string());
        budgets.save(contents, &place)?;
        Ok(Some(place))
    };
    let mut tree = Tree::new();
    for (index, layer) in layers.iter().enumerate() {
        tracing::info!("reading layer {} of {}", index + 1, layers.len());
        layer::apply(layer, opened.source.layer(layer)?, &mut tree, &mut keep)?;
    }
    Ok(tree)
}

struct Writer<'a> {
    tree: &'a Files,
    root: &'a Path,
    /// Links can multiply what the layers hold.
    budgets: Budgets,
}

impl Writer<'_> {
    /// `open` is the directories that are being written, which a link must not lead back to.
    fn directory(&self, open: &mut Vec<PathBuf>, directory: &Path, destination: &Path) -> Result<(), Fault> {
        check_depth(destination)?;
        fs::create_dir(destination).map_err(Fault::file(destination))?;
        for name in self.tree.list(directory) {
            self.budgets.files.spend(1)?;
            let (path, copy) = (directory.join(name), destination.join(name));
            let real =
                self.tree.resolve(&path).filter(|real| real.starts_with(self.root) && !open.contains(real));
            match real.as_ref().and_then(|real| Some((real, self.tree.get(real)?))) {
                Some((real, Node::Directory)) => {
                    open.push(real.clone());
                    self.directory(open, real, &copy)?;
                    open.pop();
                }
                Some((_, Node::File(Some(place)))) => {
                    let file = self.budgets.save(File::open(place).map_err(Fault::file(place))?, &copy)?;
                    // Otherwise a power cut could leave an empty file in a directory that looks complete.
                    file.sync_all().map_err(Fault::file(&copy))?;
                }
                _ => tracing::warn!(
                    "leaving out /{}: it is a link that dangles, loops or leaves the directory",
                    shown(&path.to_string_lossy())
                ),
            }
        }
        File::open(destination).and_then(|written| written.sync_all()).map_err(Fault::file(destination))
    }
}
