//! The partition table at the start of a disk.

pub(crate) const SECTOR: usize = 512;

/// C12A7328-F81F-11D2-BA4B-00A0C93EC93B, as a GPT stores it.
const FIRMWARE_TYPE: [u8; 16] = *b"\x28\x73\x2a\xc1\x1f\xf8\xd2\x11\xba\x4b\x00\xa0\xc9\x3e\xc9\x3b";

/// What every tool makes room for. It bounds what a damaged table can cost.
const MOST_ENTRIES: u64 = 128;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Partition {
    pub number: u64,
    pub offset: u64,
    pub bytes: u64,
    /// Whether UEFI boots from it.
    pub is_for_firmware: bool,
}

/// A GPT's partitions, or an MBR's primary ones.
pub(crate) fn read(head: &[u8]) -> Vec<Partition> {
    if head.get(SECTOR..SECTOR + 8) == Some(b"EFI PART") {
        let count = number(head, 512 + 80, 4).unwrap_or_default().min(MOST_ENTRIES);
        (0..count).filter_map(|index| in_gpt(head, index)).collect()
    } else if head.get(SECTOR - 2..SECTOR) == Some(b"\x55\xaa") {
        (0..4).filter_map(|index| in_mbr(head, index)).collect()
    } else {
        Vec::new()
    }
}

fn in_gpt(head: &[u8], index: u64) -> Option<Partition> {
    let start = in_bytes(number(head, 512 + 72, 8)?)?.checked_add(index * number(head, 512 + 84, 4)?)?;
    let entry = head.get(usize::try_from(start).ok()?..)?;
    let kind = entry.get(..16).filter(|kind| *kind != [0; 16])?;
    let (first, last) = (number(entry, 32, 8)?, number(entry, 40, 8)?);
    let bytes = in_bytes(last.checked_add(1)?.checked_sub(first)?)?;
    Some(Partition {
        number: index + 1,
        offset: in_bytes(first)?,
        bytes,
        is_for_firmware: kind == FIRMWARE_TYPE,
    })
}

fn in_mbr(head: &[u8], index: u8) -> Option<Partition> {
    let entry = head.get(446 + 16 * usize::from(index)..)?;
    let kind = number(entry, 4, 1).filter(|kind| *kind != 0)?;
    let (offset, bytes) = (in_bytes(number(entry, 8, 4)?)?, in_bytes(number(entry, 12, 4)?)?);
    Some(Partition { number: u64::from(index) + 1, offset, bytes, is_for_firmware: kind == 0xef })
}

fn in_bytes(sectors: u64) -> Option<u64> {
    sectors.checked_mul(SECTOR as u64)
}

fn number(bytes: &[u8], offset: usize, width: usize) -> Option<u64> {
    Some(bytes.get(offset..offset + width)?.iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpt_gives_its_used_entries_and_a_damaged_one_gives_none() {
        let mut head = vec![0; 4096];
        let mut set = |offset: usize, bytes: &[u8]| head[offset..offset + bytes.len()].copy_from_slice(bytes);
        set(512, b"EFI PART");
        set(584, &[2, 0, 0, 0, 0, 0, 0, 0, 128, 0, 0, 0, 128]);
        set(1152, &FIRMWARE_TYPE);
        set(1184, &[0, 8, 0, 0, 0, 0, 0, 0, 0xff, 0xf]);
        assert_eq!(
            read(&head),
            [Partition { number: 2, offset: 1 << 20, bytes: 1 << 20, is_for_firmware: true }]
        );
        head[520..].fill(0xff);
        assert_eq!(read(&head), []);
    }
}
