//! Writes the image to a disk.
//!
//! From the first change until the last, the disk has no partition table and reads as blank. So a write that is
//! cut off, or whose image turns out to be damaged, never boots, and is simply done again.

mod firmware;
mod stream;
#[cfg(test)]
mod tests;

use std::io::Read;

use drover_host_protocol::{Disk, HEAD_BYTES, MARK_PREFIX, Write};
use drover_manifest::printable;
use rustix::fs::OFlags;

use self::stream::Target;
use crate::error::failed;
use crate::inventory::partitions::SECTOR;
use crate::inventory::{contents, disks};
use crate::{Error, Machine};

#[derive(Debug, PartialEq, Eq)]
enum Verdict {
    Write,
    /// The hub has not heard that it was. The system may have run since, so it is not written again.
    Written,
    Refuse(String),
}

/// `stored` gives the image as it is stored. The result is what to tell the hub.
pub(crate) fn write(
    machine: &Machine,
    order: &Write,
    stored: impl Read,
    say: &dyn Fn(&str),
) -> Result<String, Error> {
    check(order).map_err(|fault| Error::Invalid(fault.to_owned()))?;
    let refused = |why: &str| Error::Refused(format!("{} is not written: {why}", printable(&order.disk.id)));
    let mut disk = disks::list(machine)
        .into_iter()
        .find(|disk| disk.id == order.disk.id)
        .ok_or_else(|| refused("it is gone"))?;
    // It is held from before it is judged, so that nothing mounts it in between.
    let file = disks::open(machine, &disk, OFlags::RDWR).map_err(|error| refused(&error.to_string()))?;
    // udev leaves a locked disk alone.
    file.lock().map_err(failed("lock", &disk.path))?;
    contents::examine(machine, &mut disk, &file)?;
    let target = Target { file, path: &disk.path, bytes: disk.size_bytes };
    match judge(order, &disk) {
        Verdict::Refuse(why) => return Err(refused(&why)),
        Verdict::Written => {}
        Verdict::Write => target.fill(order, stored, say)?,
    }
    let head = target.into_head()?;
    Ok(format!("wrote {}{}", disk.path, firmware::prefer(machine, &disk.path, &head)))
}

/// What can be known to be wrong before the disk is touched.
fn check(Write { image, ignition, installation, .. }: &Write) -> Result<(), &'static str> {
    let area = image.config_area;
    let digest = image.digest.strip_prefix("sha256:").and_then(|digits| hex::decode(digits).ok());
    let is_markable = (1..SECTOR - MARK_PREFIX.len()).contains(&installation.len())
        && printable(installation) == *installation;
    let faults = [
        (digest.is_none_or(|digest| digest.len() != 32), "the image's digest is not a SHA-256"),
        (
            area.offset < HEAD_BYTES || area.offset.saturating_add(area.bytes) > image.bytes,
            "the image's config area is not between its partition table and its end",
        ),
        (ignition.len() as u64 > area.bytes, "the Ignition config is larger than the image's config area"),
        (!is_markable, "the installation's name does not fit in a disk's mark"),
    ];
    faults.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, fault)| Err(fault))
}

fn judge(order: &Write, found: &Disk) -> Verdict {
    let identity = |disk: &Disk| (disk.size_bytes, disk.serial.clone(), disk.wwn.clone(), disk.model.clone());
    let holds_same =
        (&found.contents, &found.installation) == (&order.disk.contents, &order.disk.installation);
    if identity(found) != identity(&order.disk) {
        Verdict::Refuse("it is not the disk that was reported".to_owned())
    } else if found.installation == order.installation {
        Verdict::Written
    } else if !found.obstacles.is_empty() {
        Verdict::Refuse(found.obstacles.join(", and "))
    } else if !holds_same && !found.contents.is_empty() {
        Verdict::Refuse(format!("it now holds {}", found.contents.join("; ")))
    } else if found.size_bytes < order.image.bytes {
        Verdict::Refuse(format!(
            "it has {} bytes, and the image needs {}",
            found.size_bytes, order.image.bytes
        ))
    } else {
        Verdict::Write
    }
}
