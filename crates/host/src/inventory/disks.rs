//! A host's disks, from sysfs and udev.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use drover_host_protocol::Disk;
use rustix::fs::{Mode, OFlags};

use super::contents;
use crate::error::failed;
use crate::{Error, Machine};

/// Optical, floppy, loop and memory devices.
const NOT_DISKS: [&str; 5] = ["sr", "fd", "loop", "ram", "zram"];

/// In the order in which they last.
const LINK_STARTS: [&str; 4] =
    ["/dev/disk/by-id/wwn-", "/dev/disk/by-id/nvme-eui.", "/dev/disk/by-id/", "/dev/disk/by-path/"];

/// Every disk, with what it holds.
pub(crate) fn read(machine: &Machine) -> Vec<Disk> {
    let mut disks = list(machine);
    for disk in &mut disks {
        let examined =
            open(machine, disk, OFlags::RDONLY).and_then(|file| contents::examine(machine, disk, &file));
        if let Err(error) = examined {
            disk.contents = vec!["unknown".to_owned()];
            disk.obstacles.push(error.to_string());
        }
    }
    disks
}

/// Every disk, without reading any.
pub(crate) fn list(machine: &Machine) -> Vec<Disk> {
    let mut links = BTreeMap::<PathBuf, Vec<String>>::new();
    for directory in ["/dev/disk/by-id", "/dev/disk/by-path"] {
        for link in machine.names_in(directory).into_iter().map(|name| format!("{directory}/{name}")) {
            if let Ok(target) = machine.locate(&link) {
                links.entry(target).or_default().push(link);
            }
        }
    }
    machine.names_in("/sys/block").iter().filter_map(|name| describe(machine, name, &mut links)).collect()
}

/// The kernel refuses an exclusive opening while the disk, or a partition of it, is mounted or otherwise held.
pub(crate) fn open(machine: &Machine, disk: &Disk, access: OFlags) -> Result<File, Error> {
    let open = |place: PathBuf| {
        if !machine.is_managed && !place.metadata()?.is_file() {
            return Err(io::Error::other("a device is opened only with --manage-host"));
        }
        Ok(File::from(rustix::fs::open(place, access | OFlags::EXCL | OFlags::CLOEXEC, Mode::empty())?))
    };
    machine.locate(&disk.path).and_then(open).map_err(|error| match error.kind() {
        ErrorKind::ResourceBusy => Error::Refused("it is in use".to_owned()),
        _ => failed("open", &disk.path)(error),
    })
}

fn describe(machine: &Machine, name: &str, links: &mut BTreeMap<PathBuf, Vec<String>>) -> Option<Disk> {
    let value = |file: &str| machine.value(&format!("/sys/block/{name}/{file}"));
    let names_in = |directory: &str| machine.names_in(&format!("/sys/block/{name}/{directory}"));
    // A hidden one is one of several ways to an NVMe disk, and an empty one is a slot with no card.
    if NOT_DISKS.iter().any(|kind| name.starts_with(kind)) || value("hidden") == "1" || value("size") == "0" {
        return None;
    }
    let database = machine.value(&format!("/run/udev/data/b{}", value("dev")));
    let udev = |key: &str| {
        let found =
            database.lines().find_map(|line| line.strip_prefix("E:")?.strip_prefix(key)?.strip_prefix('='));
        found.unwrap_or_default().to_owned()
    };
    let first = |choices: &[String]| choices.iter().find(|it| !it.is_empty()).cloned().unwrap_or_default();
    // sysfs writes a slash in a name as `!`.
    let path = format!("/dev/{}", name.replace('!', "/"));
    let links = machine.locate(&path).ok().and_then(|place| links.remove(&place)).unwrap_or_default();
    let id = LINK_STARTS.iter().find_map(|start| links.iter().find(|link| link.starts_with(start)));
    let size_bytes = value("size").parse::<u64>().unwrap_or_default().saturating_mul(512);
    let obstacles = [
        (size_bytes == 0, "its size cannot be read"),
        (value("removable") == "1", "it is removable"),
        (value("ro") == "1", "it is read-only"),
        (!names_in("holders").is_empty(), "another device is built on it"),
        (!names_in("slaves").is_empty(), "it is built on other disks, so firmware cannot boot it"),
        (
            !["", "512"].contains(&value("queue/logical_block_size").as_str()),
            "its sectors are not of 512 bytes",
        ),
    ];
    let in_sysfs = first(&[value("wwid"), value("device/wwid")]);
    let wwn = if in_sysfs.starts_with("eui.") {
        Some(in_sysfs)
    } else {
        in_sysfs.strip_prefix("naa.").map(|id| format!("0x{id}"))
    };
    Some(Disk {
        id: id.unwrap_or(&path).clone(),
        name: name.to_owned(),
        drive_type: if value("queue/rotational") == "1" { "HDD" } else { "SSD" }.to_owned(),
        size_bytes,
        vendor: value("device/vendor"),
        model: value("device/model"),
        serial: first(&[
            udev("ID_SCSI_SERIAL"),
            udev("ID_SERIAL_SHORT"),
            value("device/serial"),
            value("serial"),
        ]),
        wwn: first(&[udev("ID_WWN_WITH_EXTENSION"), udev("ID_WWN"), wwn.unwrap_or_default()]),
        hctl: first(&names_in("device/scsi_device")),
        obstacles: obstacles
            .iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, text)| (*text).to_owned())
            .collect(),
        path,
        links,
        ..Disk::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{MIB, Scratch};

    #[test]
    fn a_disk_is_named_by_its_most_lasting_link_and_other_devices_are_left_out() {
        let host = Scratch::new();
        ["sda", "nvme0n1", "nvme0c0n1", "sr0", "loop0", "zram0"].iter().for_each(|name| host.disk(name, MIB));
        for (file, value) in [
            ("nvme0c0n1/hidden", "1"),
            ("nvme0n1/wwid", "eui.0025"),
            ("nvme0n1/device/serial", "S4 "),
            ("nvme0n1/queue/logical_block_size", "4096"),
            ("sda/dev", "8:0"),
            ("sda/removable", "1"),
            ("sda/queue/rotational", "1"),
            ("sda/device/wwid", "naa.5000"),
            ("sda/device/scsi_device/1:0:0:0/uevent", ""),
        ] {
            host.file(&format!("/sys/block/{file}"), value);
        }
        host.file("/run/udev/data/b8:0", "E:ID_SERIAL=ST_Z1\nE:ID_SERIAL_SHORT=Z1\n");
        for link in ["by-id/ata-ST_Z1", "by-id/wwn-0x5000", "by-path/pci-1"] {
            host.link(&format!("/dev/disk/{link}"), "../../sda");
        }
        host.link("/dev/disk/by-id/wwn-0x5000-part1", "../../sda1");
        let show = |it: &Disk| {
            let Disk { id, drive_type, serial, wwn, hctl, obstacles, .. } = it;
            format!("{id} {drive_type} {serial} {wwn} {hctl} {} {obstacles:?}", it.links.len())
        };
        assert_eq!(
            Vec::from_iter(list(&host).iter().map(show)),
            [
                r#"/dev/nvme0n1 SSD S4 eui.0025  0 ["its sectors are not of 512 bytes"]"#,
                r#"/dev/disk/by-id/wwn-0x5000 HDD Z1 0x5000 1:0:0:0 3 ["it is removable"]"#,
            ]
        );
    }

    #[test]
    fn only_a_disk_that_is_known_to_be_blank_has_no_contents() {
        let host = Scratch::new();
        ["blank", "cut", "ending", "gone", "noise", "short", "table"]
            .iter()
            .for_each(|name| host.disk(name, 8 * MIB));
        host.poke("cut", 512, b"EFI PART");
        host.poke("cut", 512 << 10, b"drover installation one\n");
        // The superblock of a RAID of version 0.90.
        host.poke("ending", 8 * MIB - (64 << 10), b"\xfc\x4e\x2b\xa9\0\0\0\0\x5a\0\0\0\0\0\0\0\0\0\0\0\x07");
        host.remove("/dev/gone").unwrap();
        host.poke("noise", MIB - 1, b"x");
        host.file("/dev/short", "");
        host.poke("table", 440, b"\x01\0\0\0\0\0\0\0\0\0\x82\0\0\0\0\x08\0\0\0\x08");
        host.poke("table", 510, b"\x55\xaa");
        host.poke("table", 512 << 10, b"drover installation two\n");
        host.poke(
            "table",
            MIB + 1024,
            b"\x01\0\0\0\xff\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0my swap",
        );
        host.poke("table", MIB + 4086, b"SWAPSPACE2");
        let show = |it: &Disk| {
            format!("{} {} [{}] {}", it.name, it.obstacles.len(), it.contents.join("; "), it.installation)
        };
        let shown = Vec::from_iter(read(&host).iter().map(show));
        let starts = [
            "blank 0 [] ",
            "cut 0 [] ",
            "ending 0 [linux_raid_member",
            "gone 1 [unknown]",
            "noise 0 [unrecognised data (",
            "short 1 [unknown]",
            "table 0 [partition table: dos (00000001); partition 1: swap \"my swap\"] two",
        ];
        assert!(
            shown.len() == 7 && shown.iter().zip(starts).all(|(it, start)| it.starts_with(start)),
            "{shown:#?}"
        );

        host.stand_in("blkid", "exit 4");
        assert_eq!(show(&read(&host)[0]), "blank 1 [unknown] ");
    }
}
