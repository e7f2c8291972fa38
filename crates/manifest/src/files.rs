//! Finds manifest files and reads them.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::{Diagnostic, Diagnostics, Manifest, limits, printable, read_bytes};

const STDIN: &str = "-";

/// The objects in files, in directories at any depth, and on standard input (`-`).
pub fn read_paths(paths: &[PathBuf], diagnostics: &mut Diagnostics) -> Vec<Manifest> {
    let mut manifests = Vec::new();
    for file in list_files(paths, diagnostics) {
        match read_within_limit(&file) {
            Ok(bytes) => manifests.extend(read_bytes(&display(&file), &bytes, diagnostics)),
            Err(error) => diagnostics.push(unreadable(&file, &error)),
        }
    }
    manifests
}

/// The files that [`read_paths`] reads, each once, in name order.
///
/// In a directory these end in `.yaml`, `.yml` or `.json`. Hidden entries are skipped, which leaves out
/// version control, editors' lock files and drover's own state.
pub fn list_files(paths: &[PathBuf], diagnostics: &mut Diagnostics) -> Vec<PathBuf> {
    let mut walk = Walk { files: Vec::new(), seen: HashSet::new(), diagnostics };
    for path in paths {
        if path.is_dir() { walk.directory(path) } else { walk.file(path) }
    }
    walk.files
}

struct Walk<'a> {
    files: Vec<PathBuf>,
    seen: HashSet<PathBuf>,
    diagnostics: &'a mut Diagnostics,
}

impl Walk<'_> {
    fn directory(&mut self, directory: &Path) {
        if !self.is_new(directory) {
            return;
        }
        let entries =
            fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut entries: Vec<PathBuf> = match entries {
            Ok(entries) => entries,
            Err(error) => return self.diagnostics.push(unreadable(directory, &error)),
        };
        entries
            .retain(|path| !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")));
        entries.sort();
        for path in entries {
            match fs::metadata(&path) {
                Ok(found) if found.is_dir() => self.directory(&path),
                // Passing over what may be a directory would make its objects look deleted.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    self.diagnostics.push(unreadable(&path, &error));
                }
                _ if !has_manifest_extension(&path) => {}
                Ok(found) if !found.is_file() => {
                    self.diagnostics.push(unreadable(&path, &io::Error::other("it is not a regular file")));
                }
                _ => self.file(&path),
            }
        }
    }

    fn file(&mut self, path: &Path) {
        if self.is_new(path) {
            self.files.push(path.to_owned());
        }
    }

    /// Also ends loops of symbolic links.
    fn is_new(&mut self, path: &Path) -> bool {
        self.seen.insert(path.canonicalize().unwrap_or_else(|_| path.to_owned()))
    }
}

/// Whether a file that is found in a directory is taken for a manifest.
pub fn has_manifest_extension(path: &Path) -> bool {
    path.extension()
        .is_some_and(|found| ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known)))
}

fn read_within_limit(path: &Path) -> io::Result<Vec<u8>> {
    let reader: Box<dyn Read> =
        if path == STDIN { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    reader.take(limits::FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limits::FILE_BYTES {
        return Err(io::Error::other(format!(
            "it is larger than the limit of {} MiB",
            limits::FILE_BYTES >> 20
        )));
    }
    Ok(bytes)
}

fn display(path: &Path) -> String {
    if path == STDIN { "<stdin>".to_owned() } else { printable(&path.to_string_lossy()) }
}

fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot read {}: {error}", display(path)))
}
