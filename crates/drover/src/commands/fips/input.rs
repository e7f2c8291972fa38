//! Tells what an argument of `fips scan` is.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, anyhow, bail};
use drover_image::{Format, Local, Reference};
use drover_manifest::has_manifest_extension;

use super::cannot_read;
use crate::terminal::quoted;

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const BUNDLES: [&str; 2] = ["metadata/annotations.yaml", "Chart.yaml"];

/// Where a tar file says that it is one.
const TAR_MARK: std::ops::Range<usize> = 257..262;

pub enum Input {
    Program,
    /// A root, or else manifests if it has no program.
    Directory,
    /// Of an image, in OCI's format or in Docker's, or of a bundle.
    Archive,
    Image(Reference),
    Manifests,
    Bundle,
}

impl Input {
    pub fn of(path: &Path, is_manifests: bool) -> anyhow::Result<Self> {
        let has = |name: &&str| path.join(name).is_file();
        match fs::metadata(path) {
            _ if path == Path::new("-") => Ok(Self::Manifests),
            Ok(found) if found.is_file() => Self::of_file(path),
            Ok(found) if !found.is_dir() => bail!("{} is neither a file nor a directory", quoted(path)),
            Ok(_) if has(&"index.json") && path.join("blobs").is_dir() => {
                Ok(Self::Image(local(Format::Layout, path)))
            }
            Ok(_) if BUNDLES.iter().any(has) => Ok(Self::Bundle),
            Ok(_) if is_manifests || KUSTOMIZATIONS.iter().any(has) => Ok(Self::Manifests),
            Ok(_) => Ok(Self::Directory),
            // The text is not repeated where it may be an address with a password.
            Err(error) if error.kind() == ErrorKind::NotFound => match path.to_string_lossy().parse() {
                Ok(reference) => Ok(Self::Image(reference)),
                Err(invalid) if path.to_string_lossy().contains('@') => Err(invalid.into()),
                Err(invalid) => Err(anyhow!("there is no {}, and {invalid}", quoted(path))),
            },
            Err(error) => Err(error).with_context(|| cannot_read(path)),
        }
    }

    fn of_file(path: &Path) -> anyhow::Result<Self> {
        let mut start = Vec::new();
        let read = File::open(path).and_then(|file| file.take(TAR_MARK.end as u64).read_to_end(&mut start));
        read.with_context(|| cannot_read(path))?;
        match start.as_slice() {
            [0x7f, b'E', b'L', b'F', ..] => Ok(Self::Program),
            [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f, 0xfd, ..] => Ok(Self::Archive),
            _ if start.get(TAR_MARK) == Some(b"ustar") => Ok(Self::Archive),
            _ if has_manifest_extension(path) => Ok(Self::Manifests),
            _ => bail!("{} is not a Linux program, an image's archive, or YAML or JSON", quoted(path)),
        }
    }
}

pub fn local(format: Format, path: &Path) -> Reference {
    Reference::Local(Local { format, path: path.to_owned(), tag: None })
}
