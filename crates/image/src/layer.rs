//! Reads layers into a tree.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use tar::{Entry, EntryType};

use crate::digest::Verifier;
use crate::manifest::Layer;
use crate::source::Opened;
use crate::stream::{Budget, decompress};
use crate::tree::{Node, Tree, confined};
use crate::{Fault, limits};

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..opq";

/// Stands in for permissions that cannot be read, so that a program is not passed over.
const ANY_MODE: u32 = 0o777;

/// Is given each regular file's path, permissions and contents, and returns what is to be kept of it.
pub type Keep<'a, T> = dyn FnMut(&Path, u32, &mut dyn Read) -> Result<T, Fault> + 'a;

/// An image's file system, with what `keep` made of each file.
pub(crate) fn apply_all<T: Clone>(opened: &mut Opened, keep: &mut Keep<'_, T>) -> Result<Tree<T>, Fault> {
    Budget::new(limits::LAYERS as u64, "layers").spend(opened.image.layers.len() as u64)?;
    let mut tree = Tree::new();
    for layer in &opened.image.layers {
        apply(layer, opened.source.layer(layer)?, &mut tree, keep)?;
    }
    Ok(tree)
}

/// Lays a layer over `tree`. Nothing that was kept may be trusted unless this succeeds.
pub(crate) fn apply<T: Clone>(
    layer: &Layer,
    blob: impl Read,
    tree: &mut Tree<T>,
    keep: &mut Keep<'_, T>,
) -> Result<(), Fault> {
    let [packed, plain] = [(); 2].map(|()| Budget::new(limits::LAYER_BYTES, "bytes in one layer"));
    let blob: Box<dyn Read> = if layer.is_digest_of_plain { decompress(blob)?.1 } else { Box::new(blob) };
    let mut blob = Verifier::new(packed.meter(blob), &layer.digest);
    let (_, tar) = decompress(&mut blob)?;
    match read_entries(plain.meter(tar), tree, keep) {
        Ok(()) => blob.finish(),
        // Damage shows first as a broken archive, but the digest names it better.
        Err(fault @ Fault::Stream(_)) => blob.finish().and(Err(fault)),
        Err(fault) => Err(fault),
    }
}

fn read_entries<T: Clone>(tar: impl Read, tree: &mut Tree<T>, keep: &mut Keep<'_, T>) -> Result<(), Fault> {
    tree.begin_layer();
    let headers = Budget::for_headers();
    // A sparse file is far larger than the bytes that describe it.
    let contents = Budget::new(limits::LAYER_BYTES, "bytes in one layer's files");
    let mut archive = tar::Archive::new(headers.meter(tar));
    for entry in archive.entries()? {
        let mut entry = entry?;
        contents.spend(entry.size())?;
        headers.renew(entry.size());
        if !hide(&entry, tree)? {
            add(&mut entry, tree, |path, entry| {
                keep(path, entry.header().mode().unwrap_or(ANY_MODE), entry)
            })?;
        }
        io::copy(&mut entry, &mut io::sink())?;
        headers.renew(0);
    }
    Ok(())
}

/// Carries out an entry that is a whiteout, and says whether it is one.
fn hide<T>(entry: &Entry<'_, impl Read>, tree: &mut Tree<T>) -> Result<bool, Fault> {
    let path = confined(&entry.path()?)?;
    let Some(hidden) = path.file_name().and_then(|name| name.as_bytes().strip_prefix(WHITEOUT)) else {
        return Ok(false);
    };
    match (hidden, path.parent().and_then(|parent| tree.resolve(parent))) {
        (b"" | b"." | b"..", _) | (_, None) => {}
        (OPAQUE, Some(directory)) => tree.make_opaque(&directory),
        (name, Some(directory)) => tree.white_out(&directory.join(OsStr::from_bytes(name))),
    }
    Ok(true)
}

/// Puts a tar entry in the tree. `keep` is called only for a regular file.
pub(crate) fn add<'a, T: Clone, R: Read>(
    entry: &mut Entry<'a, R>,
    tree: &mut Tree<T>,
    keep: impl FnOnce(&Path, &mut Entry<'a, R>) -> Result<T, Fault>,
) -> Result<(), Fault> {
    let Some(path) = tree.place(&confined(&entry.path()?)?) else { return Ok(()) };
    let target = entry.link_name()?.unwrap_or_default().into_owned();
    let node = match entry.header().entry_type() {
        EntryType::Directory => Some(Node::Directory),
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            Some(Node::File(keep(&path, entry)?))
        }
        EntryType::Symlink => {
            Budget::new(limits::TARGET_BYTES, "bytes in one link's target")
                .spend(target.as_os_str().len() as u64)?;
            Some(Node::Link(target))
        }
        EntryType::Link => tree.place(&confined(&target)?).and_then(|target| tree.get(&target).cloned()),
        // Devices and pipes are left out, but still replace what was there.
        _ => None,
    };
    match node {
        Some(node) => tree.insert(&path, node)?,
        None => tree.white_out(&path),
    }
    Ok(())
}
