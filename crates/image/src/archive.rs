//! The files of an image on disk, in a directory or in a tar file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::error::shown;
use crate::stream::{Budget, decompress, open_file};
use crate::tree::{Node, Tree};
use crate::{Fault, layer, limits};

/// Where a file is in a tar file.
#[derive(Clone)]
pub(crate) struct Extent {
    start: u64,
    length: u64,
}

/// Something that holds an image's manifests and layers by name.
pub(crate) enum Archive {
    Directory(PathBuf),
    Tar(File, Tree<Extent>),
}

impl Archive {
    /// Opens a tar file, which may be compressed.
    pub fn tar(path: &Path) -> Result<Self, Fault> {
        index(path).map(|(file, tree)| Self::Tar(file, tree))
    }

    /// One file. It is borrowed exclusively, since the readers of a tar file share a position.
    pub fn open(&mut self, name: &str) -> Result<Box<dyn Read + '_>, Fault> {
        match self {
            Self::Directory(directory) => Ok(Box::new(open_file(&directory.join(name))?)),
            Self::Tar(file, tree) => {
                let Some(Node::File(extent)) = tree.resolve(Path::new(name)).and_then(|path| tree.get(&path))
                else {
                    let hint = "check whether it is an oci-archive or a docker-archive";
                    return Err(Fault::Missing(format!("the archive has no {}; {hint}", shown(name))));
                };
                file.seek(SeekFrom::Start(extent.start))?;
                Ok(Box::new(file.take(extent.length)))
            }
        }
    }
}

/// Every path in a tar file, which may be compressed.
pub fn archive_paths(path: &Path) -> Result<Vec<PathBuf>, Fault> {
    Ok(index(path)?.1.iter().map(|(path, _)| path.to_owned()).collect())
}

fn index(path: &Path) -> Result<(File, Tree<Extent>), Fault> {
    let mut file = open_file(path)?;
    if let Some(plain) = unpacked(&file)? {
        file = plain;
    }
    file.rewind()?;
    let mut tree = Tree::new();
    let headers = Budget::for_headers();
    for entry in tar::Archive::new(headers.meter(&file)).entries_with_seek()? {
        layer::add(&mut entry?, &mut tree, |_, entry| {
            Ok(Extent { start: entry.raw_file_position(), length: entry.size() })
        })?;
        headers.renew(0);
    }
    Ok((file, tree))
}

/// A compressed file's contents, in a temporary file, since they are read out of order.
fn unpacked(file: &File) -> Result<Option<File>, Fault> {
    let (true, reader) = decompress(file)? else { return Ok(None) };
    let mut plain = tempfile::tempfile().map_err(Fault::file(&std::env::temp_dir()))?;
    io::copy(&mut Budget::new(limits::LAYER_BYTES, "bytes in one archive").meter(reader), &mut plain)?;
    Ok(Some(plain))
}
