//! Bounded reading: of documents, of compressed streams and of tar entries.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use crate::{Fault, limits};

/// How much more of something there may be.
pub(crate) struct Budget {
    left: Cell<u64>,
    limit: u64,
    unit: &'static str,
}

impl Budget {
    pub fn new(limit: u64, unit: &'static str) -> Self {
        Self { left: Cell::new(limit), limit, unit }
    }

    /// For the headers of one tar entry.
    pub fn for_headers() -> Self {
        Self::new(limits::HEADER_BYTES, "bytes in one entry's headers")
    }

    pub fn spend(&self, amount: u64) -> Result<(), Fault> {
        let left = self.left.get().checked_sub(amount);
        self.left.set(left.ok_or(Fault::TooLarge { limit: self.limit, unit: self.unit })?);
        Ok(())
    }

    /// Starts again from the limit, with `extra` on top.
    pub fn renew(&self, extra: u64) {
        self.left.set(self.limit.saturating_add(extra));
    }

    /// A reader that spends from this budget.
    pub fn meter<R>(&self, reader: R) -> Metered<'_, R> {
        Metered { reader, budget: self }
    }
}

/// Fails when its budget runs out, where `Read::take` would look like the end of the data.
pub(crate) struct Metered<'a, R> {
    reader: R,
    budget: &'a Budget,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.budget.spend(count as u64).map_err(io::Error::other)?;
        Ok(count)
    }
}

impl<R: Seek> Seek for Metered<'_, R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.reader.seek(position)
    }
}

/// All of a manifest or a similar document.
pub(crate) fn read_document(reader: impl Read) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    Budget::new(limits::DOCUMENT_BYTES, "bytes in one document").meter(reader).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Opens a regular file. Opening a pipe would wait for ever.
pub(crate) fn open_file(path: &Path) -> Result<File, Fault> {
    let opened = fs::metadata(path).and_then(|found| {
        if found.is_file() { File::open(path) } else { Err(io::Error::other("it is not a regular file")) }
    });
    opened.map_err(Fault::file(path))
}

/// Whether a stream was compressed, and its plain bytes. Media types are often wrong, so this goes by content.
pub(crate) fn decompress<'a>(mut reader: impl Read + 'a) -> io::Result<(bool, Box<dyn Read + 'a>)> {
    let mut magic = Vec::new();
    reader.by_ref().take(4).read_to_end(&mut magic)?;
    let whole = io::Cursor::new(magic.clone()).chain(reader);
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => (true, Box::new(flate2::read::MultiGzDecoder::new(whole))),
        // The second is a frame that zstd skips.
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            (true, Box::new(zstd::Decoder::new(whole)?))
        }
        _ => (false, Box::new(whole)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endless_document_is_refused_and_not_cut_short() {
        let fault = read_document(io::repeat(b' ')).unwrap_err();
        assert_eq!(fault.to_string(), "it is over the limit of 16777216 bytes in one document");
    }
}
