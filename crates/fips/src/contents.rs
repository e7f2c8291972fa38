//! Reads and searches parts of a file, in constant memory.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use memchr::memmem::Finder;

/// Small enough to stay in the processor's cache while each needle is looked for.
const CHUNK_BYTES: u64 = 128 << 10;

/// What a [`Hit`] shows on either side, where the range has that much.
const CONTEXT_BYTES: u64 = 128;

/// Why a file that looks like a program cannot be judged.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("its ELF headers are malformed: {0}")]
    Headers(#[from] object::read::Error),
    #[error("{0}")]
    Malformed(&'static str),
}

/// A part of a file.
pub(crate) type Extent = Range<u64>;

/// A file, or a copy of one.
pub(crate) trait Source: Read + Seek {}

impl<T: Read + Seek> Source for T {}

pub(crate) struct Contents<'a> {
    pub source: &'a mut dyn Source,
    length: u64,
}

/// Where a needle was found.
pub(crate) struct Hit<'a> {
    pub needle: &'a [u8],
    pub offset: u64,
    pub before: &'a [u8],
    pub after: &'a [u8],
}

impl<'a> Contents<'a> {
    pub fn new(source: &'a mut dyn Source) -> io::Result<Self> {
        Ok(Self { length: source.seek(SeekFrom::End(0))?, source })
    }

    /// The extent of `size` bytes at `offset`, which must be inside the file.
    pub fn extent(&self, offset: u64, size: u64) -> Result<Extent, Unreadable> {
        let end = offset.checked_add(size).filter(|end| *end <= self.length);
        Ok(offset..end.ok_or(Unreadable::Malformed("it is cut short"))?)
    }

    /// The start of an extent, up to `most` bytes.
    pub fn head(&mut self, extent: Extent, most: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; extent.end.saturating_sub(extent.start).min(most) as usize];
        self.fill(extent.start, &mut bytes)?;
        Ok(bytes)
    }

    /// All of an extent, which is refused and not cut if it is too long.
    pub fn table(&mut self, extent: Extent) -> Result<Vec<u8>, Unreadable> {
        if extent.end.saturating_sub(extent.start) > crate::limits::TABLE_BYTES {
            return Err(Unreadable::Malformed("one of its tables is over the limit of size"));
        }
        Ok(self.head(extent, u64::MAX)?)
    }

    fn fill(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if buffer.is_empty() {
            return Ok(());
        }
        self.source.seek(SeekFrom::Start(offset))?;
        self.source.read_exact(buffer)
    }

    /// Shows `see` each place in `extent` where one of the needles is. They are shorter than the context.
    pub fn search(&mut self, extent: &Extent, needles: &[&[u8]], mut see: impl FnMut(Hit)) -> io::Result<()> {
        let finders: Vec<_> = needles.iter().map(Finder::new).collect();
        let mut buffer = Vec::new();
        for start in extent.clone().step_by(CHUNK_BYTES as usize) {
            let from = start.saturating_sub(CONTEXT_BYTES).max(extent.start);
            let to = start.saturating_add(CHUNK_BYTES + 2 * CONTEXT_BYTES).min(extent.end);
            buffer.resize((to - from) as usize, 0);
            self.fill(from, &mut buffer)?;
            for finder in &finders {
                for at in finder.find_iter(&buffer) {
                    let offset = from + at as u64;
                    if offset >= start && offset - start < CHUNK_BYTES {
                        let (before, rest) = buffer.split_at(at);
                        let (needle, after) = rest.split_at(finder.needle().len());
                        let before = &before[at.saturating_sub(CONTEXT_BYTES as usize)..];
                        let after = &after[..after.len().min(CONTEXT_BYTES as usize)];
                        see(Hit { needle, offset, before, after });
                    }
                }
            }
        }
        Ok(())
    }

    /// Which of the needles are in any of the extents.
    pub fn has<const N: usize>(&mut self, extents: &[Extent], needles: [&[u8]; N]) -> io::Result<[bool; N]> {
        let mut found = [false; N];
        for extent in extents {
            self.search(extent, &needles, |hit| {
                found.iter_mut().zip(needles).for_each(|(found, needle)| *found |= needle == hit.needle);
            })?;
        }
        Ok(found)
    }
}

/// The bytes up to the first that is zero.
pub(crate) fn terminated(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_needle_is_found_once_with_its_context_wherever_the_chunks_meet() {
        for at in CHUNK_BYTES - 8..CHUNK_BYTES + 12 {
            let mut bytes = vec![b'.'; CHUNK_BYTES as usize + 500];
            bytes[at as usize - 1..][..8].copy_from_slice(b"<needle>");
            let (extent, mut source, mut hits) = (3..bytes.len() as u64, io::Cursor::new(bytes), Vec::new());
            let see = |hit: Hit| hits.push((hit.offset, hit.before[127], hit.after[0], hit.after.len()));
            Contents::new(&mut source).unwrap().search(&extent, &[b"needle"], see).unwrap();
            assert_eq!(hits, [(at, b'<', b'>', 128)]);
        }
    }
}
