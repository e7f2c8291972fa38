//! A whole file system, of an image or a directory, with whatever a reader keeps of each file.

use std::fs::{self, DirEntry};
use std::io;
use std::path::{Path, PathBuf};

use crate::layer::Keep;
use crate::tree::{Node, Tree};
use crate::{Access, Config, Error, Fault, Reference, layer, source};

/// Paths are relative to the root. Links are followed as in a container, and never by the operating system.
pub struct Files<T>(Tree<T>);

impl<T: Clone> Files<T> {
    /// Streams each layer through `keep`, which also sees the files that a later layer hides. This blocks.
    pub fn of_image(
        reference: &Reference,
        access: &Access,
        keep: &mut Keep<'_, T>,
    ) -> Result<(Self, Config), Error> {
        let mut read = || {
            let mut opened = source::open(reference, access)?;
            let config = opened.config()?;
            Ok((Self(layer::apply_all(&mut opened, keep)?), config))
        };
        read().map_err(|fault| Error::new(reference, fault))
    }

    /// Walks a directory. `keep` is given each regular file, and each thing that cannot be looked into.
    pub fn of_directory(
        root: &Path,
        is_skipped: impl Fn(&Path) -> bool,
        mut keep: impl FnMut(&Path, io::Result<&DirEntry>) -> T,
    ) -> Result<Self, Fault> {
        let (mut tree, mut pending) = (Tree::new(), vec![PathBuf::new()]);
        while let Some(directory) = pending.pop() {
            let entries =
                match fs::read_dir(root.join(&directory)).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
                    Ok(entries) => entries,
                    Err(cause) if directory.as_os_str().is_empty() => return Err(Fault::file(root)(cause)),
                    Err(cause) => {
                        tree.insert(&directory, Node::File(keep(&directory, Err(cause))))?;
                        continue;
                    }
                };
            for entry in &entries {
                let path = directory.join(entry.file_name());
                let node = match entry.file_type() {
                    Ok(kind) if kind.is_dir() && !is_skipped(&path) => {
                        pending.push(path.clone());
                        Ok(Node::Directory)
                    }
                    Ok(kind) if kind.is_symlink() => fs::read_link(entry.path()).map(Node::Link),
                    Ok(kind) if kind.is_file() => Ok(Node::File(keep(&path, Ok(entry)))),
                    Ok(_) => continue,
                    Err(cause) => Err(cause),
                };
                tree.insert(&path, node.unwrap_or_else(|cause| Node::File(keep(&path, Err(cause)))))?;
            }
        }
        Ok(Self(tree))
    }

    /// The regular file that a path leads to, with its real path.
    pub fn get(&self, path: &Path) -> Option<(PathBuf, &T)> {
        let real = self.0.resolve(path)?;
        let Node::File(file) = self.0.get(&real)? else { return None };
        Some((real, file))
    }

    /// Every regular file, by path.
    pub fn iter(&self) -> impl Iterator<Item = (&Path, &T)> {
        self.0
            .iter()
            .filter_map(|(path, node)| if let Node::File(file) = node { Some((path, file)) } else { None })
    }

    /// The path of every file, link and directory.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|(path, _)| path)
    }
}
