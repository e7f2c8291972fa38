//! Finds the names in Go's function table, which the runtime needs and so stripping leaves.

use super::number;
use crate::contents::{Contents, Extent, Unreadable};
use crate::elf::Elf;

/// The table's first word, which gives its layout, by the release that brought it.
const GO_1_2: u64 = 0xffff_fffb;
const GO_1_16: u64 = 0xffff_fffa;
const GO_1_18: u64 = 0xffff_fff0;
const GO_1_20: u64 = 0xffff_fff1;

/// Eight bytes, and then up to eight words.
const HEADER_BYTES: u64 = 72;

/// The headers that are tried. A real file has one, and at worst a few bytes that look like another.
const MOST_CANDIDATES: usize = 16;

/// Where the names of all its functions are, and not those of its source files.
pub(super) fn names(contents: &mut Contents, elf: &Elf) -> Result<Extent, Unreadable> {
    let is_big_endian = elf.machine.is_big_endian;
    let own_section = elf.section(".gopclntab").or_else(|| elf.section(".data.rel.ro.gopclntab"));
    if let Some(section) = &own_section
        && let Some(names) = names_in(contents, section, is_big_endian)?
    {
        return Ok(names);
    }
    // An external linker merges the table into another section, among data that may look like its header.
    let shared = own_section.or_else(|| elf.section(".data.rel.ro"));
    let magics = [GO_1_20, GO_1_18, GO_1_16, GO_1_2].map(|magic| {
        let [a, b, c, d] =
            if is_big_endian { (magic as u32).to_be_bytes() } else { (magic as u32).to_le_bytes() };
        [a, b, c, d, 0, 0]
    });
    let mut candidates = Vec::new();
    for extent in shared.map_or_else(|| elf.loaded(), |section| vec![section]) {
        contents.search(&extent, &magics.each_ref().map(|magic| &magic[..]), |hit| {
            if matches!(hit.after, [1 | 2 | 4, 4 | 8, ..]) && candidates.len() < MOST_CANDIDATES {
                candidates.push(hit.offset..extent.end);
            }
        })?;
    }
    for table in candidates {
        if let Some(names) = names_in(contents, &table, is_big_endian)? {
            return Ok(names);
        }
    }
    Err(Unreadable::Malformed("it is a Go program whose function table is missing, empty or damaged"))
}

/// `None` unless a real table starts at the start of `table`.
fn names_in(
    contents: &mut Contents,
    table: &Extent,
    is_big_endian: bool,
) -> Result<Option<Extent>, Unreadable> {
    let Some(names) = locate(contents, table, is_big_endian) else { return Ok(None) };
    // Every program has the runtime, which is among the first packages.
    let mut rest = names.clone();
    while !rest.is_empty() {
        let part = rest.start..rest.end.min(rest.start.saturating_add(1 << 17));
        if contents.has(std::slice::from_ref(&part), [b"\0runtime."])?[0] {
            return Ok(Some(names));
        }
        rest.start = part.end;
    }
    Ok(None)
}

fn locate(contents: &mut Contents, table: &Extent, is_big_endian: bool) -> Option<Extent> {
    let header = contents.head(table.clone(), HEADER_BYTES).ok()?;
    let &[_, _, _, _, 0, 0, 1 | 2 | 4, width @ (4 | 8), ..] = header.as_slice() else { return None };
    let word = |index: usize| number(&header, 8 + index * usize::from(width), width.into(), is_big_endian);
    let size = table.end - table.start;
    let functions = word(0).filter(|count| (1..size / 8).contains(count))?;
    let (start, end) = match number(&header, 0, 4, is_big_endian)? {
        GO_1_20 | GO_1_18 => (word(3)?, word(4)?),
        GO_1_16 => (word(2)?, word(3)?),
        // Names are mixed with the functions' records, between the index of those and the table of files.
        GO_1_2 => {
            let index_end = (functions * 2 + 2).checked_mul(width.into())?.checked_add(8)?;
            let files = contents.head(table.start.checked_add(index_end)?..table.end, 4).ok()?;
            (index_end, number(&files, 0, 4, is_big_endian)?)
        }
        _ => return None,
    };
    // A name has at least a byte and its terminator.
    (end <= size && end.checked_sub(start)? >= functions * 2).then(|| table.start + start..table.start + end)
}
