use std::cell::RefCell;

use aws_lc_rs::digest::{SHA256, digest};
use drover_host_protocol::{Area, Medium};

use super::*;
use crate::testing::{MIB, Scratch};

const IMAGE_BYTES: usize = (12 << 20) + 512;

/// A host whose disk is full of old data, an order that was approved for that, and the stored image.
fn setting() -> (Scratch, Write, Vec<u8>) {
    let host = Scratch::new();
    host.disk("sda", 32 * MIB);
    host.poke("sda", 0, &vec![7; 32 << 20]);
    let mut raw = vec![0; IMAGE_BYTES];
    raw[510..512].copy_from_slice(b"\x55\xaa");
    raw[IMAGE_BYTES - 3..].copy_from_slice(b"end");
    let stored = zstd::encode_all(&raw[..], 1).unwrap();
    let image = Medium {
        digest: format!("sha256:{}", hex::encode(digest(&SHA256, &stored))),
        stored_bytes: stored.len() as u64,
        bytes: IMAGE_BYTES as u64,
        config_area: Area { offset: 2 * MIB, bytes: 16 },
    };
    let order = Write { disk: seen(&host), image, ignition: "{}".to_owned(), installation: "one".to_owned() };
    (host, order, stored)
}

fn seen(host: &Scratch) -> Disk {
    disks::read(host).remove(0)
}

fn bytes_of(host: &Scratch) -> Vec<u8> {
    std::fs::read(host.root.join("dev/sda")).unwrap()
}

#[test]
fn a_disk_gets_the_image_its_config_and_its_mark_and_only_once() {
    let ((host, order, stored), said) = (setting(), RefCell::new(Vec::new()));
    let outcome = write(&host, &order, &stored[..], &|text| said.borrow_mut().push(text.to_owned()));
    assert_eq!(outcome.unwrap(), "wrote /dev/sda");
    let mut expected = zstd::decode_all(&stored[..]).unwrap();
    expected[512 << 10..][..24].copy_from_slice(b"drover installation one\n");
    expected[2 << 20..][..2].copy_from_slice(b"{}");
    expected.extend([vec![7; (24 << 20) - IMAGE_BYTES], vec![0; 8 << 20]].concat());
    assert!(bytes_of(&host) == expected);
    assert_eq!((seen(&host).installation.as_str(), said.borrow().len()), ("one", 11));

    host.poke("sda", 3 * MIB, b"work");
    write(&host, &order, &[][..], &|_| {}).unwrap();
    assert_eq!(&bytes_of(&host)[3 << 20..][..4], b"work");
}

#[test]
fn a_damaged_image_leaves_a_blank_disk_that_the_same_order_can_write() {
    type Damage = fn(&mut Write, &mut Vec<u8>);
    let damages: [(Damage, &str); 5] = [
        (|order, _| order.image.digest = format!("sha256:{}", "0".repeat(64)), "and the digest sha256:"),
        (|order, _| order.image.bytes -= 512, "unpacks to more than"),
        (|order, _| order.image.bytes += 512, "it ends early"),
        (|_, stored| stored.truncate(stored.len() / 2), "it ends early"),
        (|_, stored| stored[0] ^= 1, "is damaged"),
    ];
    let (host, order, stored) = setting();
    for (damage, cause) in damages {
        let (mut order, mut stored) = (order.clone(), stored.clone());
        damage(&mut order, &mut stored);
        let error = write(&host, &order, &stored[..], &|_| {}).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(seen(&host).contents, [""; 0]);
    }
    write(&host, &order, &stored[..], &|_| {}).unwrap();
}

#[test]
fn a_disk_is_left_alone_if_it_is_not_as_reported_or_the_order_cannot_succeed() {
    type Change = fn(&mut Write);
    let changes: [(Change, &str); 9] = [
        (|order| order.disk.id = "/dev/sdb".to_owned(), "it is gone"),
        (|order| order.disk.serial = "other".to_owned(), "not the disk that was reported"),
        (|order| order.disk.contents.clear(), "it now holds unrecognised data"),
        (|order| order.image.bytes = 33 * MIB, "the image needs 34603008"),
        (|order| order.image.digest = "sha256:../report".to_owned(), "not a SHA-256"),
        (|order| order.image.config_area.offset = u64::MAX, "config area is not between"),
        (|order| order.image.config_area.offset = 0, "config area is not between"),
        (|order| order.ignition = " ".repeat(17), "larger than the image's config area"),
        (|order| order.installation = "a\nb".to_owned(), "does not fit"),
    ];
    let (host, order, stored) = setting();
    let refusal = |order: &Write| write(&host, order, &stored[..], &|_| {}).unwrap_err().to_string();
    for (change, cause) in changes {
        let mut order = order.clone();
        change(&mut order);
        assert!(refusal(&order).contains(cause), "{}", refusal(&order));
    }
    host.file("/sys/block/sda/ro", "1");
    assert_eq!(refusal(&order), "/dev/sda is not written: it is read-only");
    assert!(bytes_of(&host) == vec![7; 32 << 20]);
}
