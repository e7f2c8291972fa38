//! What a disk holds.

use std::fs::File;
use std::os::unix::fs::FileExt;

use aws_lc_rs::digest::{SHA256, digest};
use drover_host_protocol::{Disk, HEAD_BYTES, MARK_OFFSET, MARK_PREFIX};
use drover_manifest::printable;

use super::partitions::{self, SECTOR};
use crate::error::failed;
use crate::{Error, Machine};

/// Enough to know a disk by, and each costs a program's run.
const MOST_PARTITIONS: usize = 16;

const BLKID_FOUND_NOTHING: i32 = 2;
const BLKID_FOUND_SEVERAL: i32 = 8;

/// Fills in `contents` and `installation`.
pub(crate) fn examine(machine: &Machine, disk: &mut Disk, file: &File) -> Result<(), Error> {
    let mut head = vec![0; HEAD_BYTES.min(disk.size_bytes) as usize];
    file.read_exact_at(&mut head, 0).map_err(failed("read", &disk.path))?;
    let installation = mark(&head);
    // A write gives a disk its mark before its table, and its first sector last.
    if installation.is_some() && is_zero(&head[..SECTOR]) {
        (disk.contents, disk.installation) = Default::default();
        return Ok(());
    }
    let device = machine.argument(&disk.path)?;
    // This is asked even of a disk that starts with zeros, because a RAID's member may be marked only at its end.
    let mut contents = probe(machine, &[&device])?;
    let table = partitions::read(&head);
    for partition in table.iter().take(MOST_PARTITIONS) {
        let (offset, size) = (partition.offset.to_string(), partition.bytes.to_string());
        let is_inside = partition.offset.saturating_add(partition.bytes) <= disk.size_bytes;
        let found = if is_inside {
            probe(machine, &["--offset", &offset, "--size", &size, &device])?
        } else {
            Vec::new()
        };
        let found = if found.is_empty() { "unrecognised".to_owned() } else { found.join(", ") };
        contents.push(format!("partition {}: {found}", partition.number));
    }
    if table.len() > MOST_PARTITIONS {
        contents.push(format!("{} partitions in all", table.len()));
    }
    if contents.is_empty() && !is_zero(&head) {
        // The digest ties an approval to this data.
        contents.push(format!("unrecognised data ({})", &hex::encode(digest(&SHA256, &head))[..12]));
    }
    (disk.contents, disk.installation) = (contents, installation.unwrap_or_default());
    Ok(())
}

/// It compares the bytes with themselves, one further on, because `memcmp` is fast in every build.
pub(crate) fn is_zero(bytes: &[u8]) -> bool {
    bytes.split_first().is_none_or(|(first, rest)| *first == 0 && *rest == bytes[..rest.len()])
}

fn mark(head: &[u8]) -> Option<String> {
    let sector = head.get(MARK_OFFSET as usize..)?.get(..SECTOR)?;
    let (installation, _) = std::str::from_utf8(sector).ok()?.strip_prefix(MARK_PREFIX)?.split_once('\n')?;
    Some(printable(installation))
}

fn probe(machine: &Machine, place: &[&str]) -> Result<Vec<String>, Error> {
    let ended = machine.attempt(&[&["blkid", "--probe", "--output", "export"], place].concat())?;
    match ended.status.code() {
        Some(BLKID_FOUND_NOTHING) => Ok(Vec::new()),
        Some(BLKID_FOUND_SEVERAL) => Ok(vec!["several file systems' signatures".to_owned()]),
        _ => Ok(describe(&ended.success()?)),
    }
}

fn describe(output: &str) -> Vec<String> {
    let get = |key: &str| {
        let value = output.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='))?;
        // blkid escapes for a shell.
        Some(printable(&value.replace('\\', "")))
    };
    let id = |key| get(key).map(|id| format!(" ({id})")).unwrap_or_default();
    let label = get("LABEL").map(|label| format!(" \"{label}\"")).unwrap_or_default();
    let table = get("PTTYPE").map(|kind| format!("partition table: {kind}{}", id("PTUUID")));
    table.into_iter().chain(get("TYPE").map(|kind| format!("{kind}{label}{}", id("UUID")))).collect()
}
