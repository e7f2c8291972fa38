//! Takes programs out of conda's two package formats.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::Tool;

/// The programs run to 90 MB each, which the default buffer would write in ten thousand calls.
const WRITE_BUFFER_BYTES: usize = 1 << 20;

/// Creates `directory` and unpacks `tools` into it, durably. Nothing else in `archive` is written, and no
/// path is taken from it.
pub(crate) fn programs(archive: &Path, tools: &[Tool], directory: &Path) -> io::Result<()> {
    fs::create_dir(directory)?;
    let file = BufReader::new(File::open(archive)?);
    let name = archive.file_name().unwrap_or_default().to_string_lossy();
    match name.strip_suffix(".conda") {
        Some(stem) => {
            let mut zip = zip::ZipArchive::new(file)?;
            let payload = zip.by_name(&format!("pkg-{stem}.tar.zst"))?;
            extract(zstd::Decoder::new(payload)?, tools, directory)
        }
        None => extract(bzip2::bufread::MultiBzDecoder::new(file), tools, directory),
    }
}

fn extract(tar: impl Read, tools: &[Tool], directory: &Path) -> io::Result<()> {
    let mut wanted = tools.to_vec();
    let mut tar = tar::Archive::new(tar);
    let mut entries = tar.entries()?;
    // Stopping at the last wanted program saves decompressing the rest.
    while let Some(next) = wanted.first() {
        let absent = || io::Error::new(io::ErrorKind::NotFound, format!("the package has no bin/{next}"));
        let mut entry = entries.next().ok_or_else(absent)??;
        let path = entry.path()?;
        let position = wanted.iter().position(|tool| path == Path::new("bin").join(tool.name()));
        if let Some(position) = position.filter(|_| entry.header().entry_type().is_file()) {
            write_program(&mut entry, &directory.join(wanted.remove(position).name()))?;
        }
    }
    File::open(directory)?.sync_all()
}

fn write_program(contents: &mut impl Read, path: &Path) -> io::Result<()> {
    let file = File::options().write(true).create_new(true).mode(0o755).open(path)?;
    let mut writer = BufWriter::with_capacity(WRITE_BUFFER_BYTES, file);
    io::copy(contents, &mut writer)?;
    // Otherwise a power cut could keep the later rename and lose the contents.
    writer.into_inner()?.sync_all()
}
