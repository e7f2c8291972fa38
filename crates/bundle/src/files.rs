//! A bundle's files in memory, and the reading of them from a directory or an archive.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};

use drover_manifest::printable;
use tar::EntryType;

use crate::Error;
use crate::limits::{BUNDLE_BYTES, BUNDLE_FILES};

pub(crate) const MANIFESTS: &str = "manifests";
pub(crate) const METADATA: &str = "metadata";
pub(crate) const CHART: &str = "Chart.yaml";

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Contents by relative path.
pub type Files = BTreeMap<String, Vec<u8>>;

/// How much of one bundle has been read.
#[derive(Default)]
pub(crate) struct Tally {
    bytes: u64,
    files: usize,
}

impl Tally {
    fn count(&mut self) -> io::Result<()> {
        self.files += 1;
        match self.files > BUNDLE_FILES {
            true => Err(io::Error::other(format!("the bundle is over the limit of {BUNDLE_FILES} files"))),
            false => Ok(()),
        }
    }

    pub fn spend(&mut self, bytes: usize) -> io::Result<()> {
        self.bytes += bytes as u64;
        match self.bytes > BUNDLE_BYTES {
            true => {
                Err(io::Error::other(format!("the bundle is over the limit of {} MiB", BUNDLE_BYTES >> 20)))
            }
            false => self.count(),
        }
    }

    pub fn read(&mut self, file: impl Read) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        file.take((BUNDLE_BYTES + 1).saturating_sub(self.bytes)).read_to_end(&mut bytes)?;
        self.spend(bytes.len()).map(|()| bytes)
    }
}

/// A path as a key of [`Files`].
pub(crate) fn key(path: &Path) -> io::Result<String> {
    let refuse = |cause| io::Error::other(format!("the path `{}` {cause}", shown(path)));
    let parts = path.components().filter(|part| *part != Component::CurDir).map(|part| match part {
        Component::Normal(name) => name.to_str().ok_or_else(|| refuse("is not UTF-8")),
        _ => Err(refuse("could leave the bundle")),
    });
    Ok(parts.collect::<io::Result<Vec<_>>>()?.join("/"))
}

pub(crate) fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

/// The bundle in a directory, or in a tar file that may be compressed with gzip.
pub fn read_path(path: &Path) -> Result<Files, Error> {
    let read = fs::metadata(path).and_then(|found| match found.is_file() {
        true => unpack(File::open(path)?),
        false => read_directory(path),
    });
    read.map_err(|error| Error::invalid(format!("cannot read {}: {error}", shown(path))))
}

/// Errors name paths from `root`, and no link may lead out of it.
pub(crate) fn read_directory(root: &Path) -> io::Result<Files> {
    let root = root.canonicalize()?;
    let starts = match root.join(MANIFESTS).exists() && !root.join(CHART).exists() {
        true => Vec::from_iter(
            [MANIFESTS, METADATA].map(PathBuf::from).into_iter().filter(|each| root.join(each).exists()),
        ),
        false => vec![chart_in(&root)?],
    };
    let (mut files, mut tally, mut pending) = (Files::new(), Tally::default(), starts);
    while let Some(path) = pending.pop() {
        let mut visit = || {
            let real = root.join(&path).canonicalize()?;
            if !real.starts_with(&root) {
                return Err(io::Error::other("it is a link that leaves the bundle"));
            } else if real.is_file() {
                files.insert(key(&path)?, tally.read(File::open(real)?)?);
                return Ok(());
            }
            for entry in fs::read_dir(real)? {
                let name = entry?.file_name();
                pending.extend((name != ".git").then(|| path.join(name)));
            }
            tally.count()
        };
        visit().map_err(|error| io::Error::other(format!("{}: {error}", shown(&path))))?;
    }
    Ok(files)
}

/// Looked for before anything is read, since a mistaken directory may be huge.
fn chart_in(root: &Path) -> io::Result<PathBuf> {
    if root.join(CHART).exists() {
        return Ok(PathBuf::new());
    }
    let entries = fs::read_dir(root)?.collect::<io::Result<Vec<_>>>()?;
    match Vec::from_iter(entries.iter().filter(|entry| entry.path().join(CHART).exists()))[..] {
        [only] => Ok(only.file_name().into()),
        _ => Err(io::Error::other(format!(
            "it is not a bundle: it has no `{MANIFESTS}` directory, and is not one chart"
        ))),
    }
}

pub(crate) fn unpack(archive: impl Read) -> io::Result<Files> {
    let mut archive = BufReader::new(archive);
    let plain: Box<dyn Read> = match archive.fill_buf()?.starts_with(&GZIP_MAGIC) {
        true => Box::new(flate2::bufread::MultiGzDecoder::new(archive)),
        false => Box::new(archive),
    };
    // Headers are held in memory too.
    let mut archive = tar::Archive::new(plain.take(2 * BUNDLE_BYTES));
    let files = read_entries(&mut archive);
    let mut rest = archive.into_inner();
    // gzip's checksum is at the very end.
    let files = files.and_then(|files| io::copy(&mut rest, &mut io::sink()).map(|_| files).map_err(broken));
    match rest.limit() {
        0 => Err(io::Error::other(format!("it is over the limit of {} MiB", BUNDLE_BYTES >> 20))),
        _ => files,
    }
}

/// The library's message may quote the archive's bytes.
fn broken(_: io::Error) -> io::Error {
    io::Error::other("it is not a whole tar archive, plain or compressed with gzip")
}

fn read_entries(archive: &mut tar::Archive<impl Read>) -> io::Result<Files> {
    let (mut files, mut tally) = (Files::new(), Tally::default());
    for entry in archive.entries().map_err(broken)? {
        let entry = entry.map_err(broken)?;
        let name = key(&entry.path()?)?;
        match entry.header().entry_type() {
            EntryType::Regular => drop(files.insert(name, tally.read(entry)?)),
            EntryType::Directory | EntryType::XGlobalHeader => tally.count()?,
            _ => return Err(io::Error::other(format!("`{}` is not a regular file", printable(&name)))),
        }
    }
    Ok(files)
}
