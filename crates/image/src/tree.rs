//! An image's file system, in memory. Paths are relative to its root, and have no `.` or `..`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Bound;
use std::path::{Component, Path, PathBuf};

use crate::error::shown;
use crate::stream::Budget;
use crate::{Fault, limits};

/// Roughly what one entry takes in memory, apart from its names.
const ENTRY_BYTES: usize = 128;

/// What is at a path.
#[derive(Clone, Debug)]
pub(crate) enum Node<T> {
    Directory,
    /// A regular file, with whatever the reader keeps of it.
    File(T),
    Link(PathBuf),
}

/// Layers, one over another.
pub(crate) struct Tree<T> {
    /// Each node with the last layer that had it. Paths sort by component, so a directory's contents follow it.
    nodes: BTreeMap<PathBuf, (Node<T>, usize)>,
    layer: usize,
    names: Budget,
}

/// A name from an archive as a path of the tree.
pub(crate) fn confined(name: &Path) -> Result<PathBuf, Fault> {
    if name.components().any(|part| part == Component::ParentDir) {
        return Err(Fault::Invalid(format!(
            "the path `{}` could leave the image",
            shown(&name.to_string_lossy())
        )));
    }
    Ok(name.components().filter(|part| matches!(part, Component::Normal(_))).collect())
}

/// Bounds a path's depth, and with it all recursion.
pub(crate) fn check_depth(path: &Path) -> Result<(), Fault> {
    let is_shallow = path.components().count() <= limits::PATH_DEPTH;
    is_shallow
        .then_some(())
        .ok_or(Fault::TooLarge { limit: limits::PATH_DEPTH as u64, unit: "names in one path" })
}

fn size<T>(path: &Path, node: &Node<T>) -> u64 {
    let target = if let Node::Link(target) = node { target.as_os_str().len() } else { 0 };
    (ENTRY_BYTES + path.as_os_str().len() + target) as u64
}

impl<T> Tree<T> {
    pub fn new() -> Self {
        Self::within(limits::NAME_BYTES)
    }

    fn within(name_bytes: u64) -> Self {
        let root = (PathBuf::new(), (Node::Directory, 0));
        let names = Budget::new(name_bytes, "bytes of file names");
        Self { nodes: BTreeMap::from([root]), layer: 0, names }
    }

    /// One layer, given with every directory. In order of path, this is several times as fast as inserting each.
    pub fn of(nodes: impl Iterator<Item = (PathBuf, Node<T>)>) -> Result<Self, Fault> {
        let empty = Self::within(limits::DIRECTORY_NAME_BYTES);
        let nodes =
            nodes.map(|(path, node)| empty.names.spend(size(&path, &node)).map(|()| (path, (node, 0))));
        let nodes = empty.nodes.into_iter().map(Ok).chain(nodes).collect::<Result<_, _>>()?;
        Ok(Self { nodes, ..empty })
    }

    /// What is inserted from now on is in a new layer.
    pub fn begin_layer(&mut self) {
        self.layer += 1;
    }

    pub fn get(&self, path: &Path) -> Option<&Node<T>> {
        self.nodes.get(path).map(|(node, _)| node)
    }

    /// `path` with every link followed as it would be in a container, where the root is its own parent.
    /// The result need not exist. `None` if the links loop.
    pub fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let mut real = PathBuf::new();
        let mut pending: Vec<_> = path.components().rev().collect();
        let mut links_left = limits::LINKS;
        while let Some(part) = pending.pop() {
            match part {
                Component::Normal(name) => {
                    real.push(name);
                    if let Some(Node::Link(target)) = self.get(&real) {
                        links_left = links_left.checked_sub(1)?;
                        real.pop();
                        pending.extend(target.components().rev());
                    }
                }
                Component::ParentDir => drop(real.pop()),
                Component::RootDir | Component::Prefix(_) => real.clear(),
                Component::CurDir => {}
            }
        }
        Some(real)
    }

    /// `path` with the links among its directories followed, but not the one that it may name itself.
    pub fn place(&self, path: &Path) -> Option<PathBuf> {
        Some(self.resolve(path.parent()?)?.join(path.file_name()?))
    }

    /// Puts a node at a [`place`](Self::place), and makes the directories above it.
    pub fn insert(&mut self, path: &Path, node: Node<T>) -> Result<(), Fault> {
        check_depth(path)?;
        if !matches!(node, Node::Directory) {
            self.remove_below(path, usize::MAX);
        }
        self.set(path, node)?;
        for ancestor in path.ancestors().skip(1) {
            if matches!(self.nodes.get(ancestor), Some((Node::Directory, layer)) if *layer == self.layer) {
                break;
            }
            self.set(ancestor, Node::Directory)?;
        }
        Ok(())
    }

    fn set(&mut self, path: &Path, node: Node<T>) -> Result<(), Fault> {
        self.names.spend(size(path, &node))?;
        self.nodes.insert(path.to_owned(), (node, self.layer));
        Ok(())
    }

    /// Hides what lower layers have at `path` and below it.
    pub fn white_out(&mut self, path: &Path) {
        self.make_opaque(path);
        if self.nodes.get(path).is_some_and(|(_, layer)| *layer < self.layer) {
            self.nodes.remove(path);
        }
    }

    /// Hides what lower layers have below `directory`.
    pub fn make_opaque(&mut self, directory: &Path) {
        self.remove_below(directory, self.layer);
    }

    fn remove_below(&mut self, directory: &Path, before_layer: usize) {
        let hidden = self.below(directory).filter(|(_, (_, layer))| *layer < before_layer);
        for path in hidden.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            self.nodes.remove(&path);
        }
    }

    fn below<'a>(&'a self, directory: &'a Path) -> impl Iterator<Item = (&'a PathBuf, &'a (Node<T>, usize))> {
        let after = self.nodes.range::<Path, _>((Bound::Excluded(directory), Bound::Unbounded));
        after.take_while(move |(path, _)| path.starts_with(directory))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Path, &Node<T>)> {
        self.nodes.iter().map(|(path, (node, _))| (path.as_path(), node))
    }

    /// The names in a directory.
    pub fn list<'a>(&'a self, directory: &'a Path) -> impl Iterator<Item = &'a OsStr> {
        let children = self.below(directory).filter(move |(path, _)| path.parent() == Some(directory));
        children.filter_map(|(path, _)| path.file_name())
    }
}
