//! The layer reader of `drover-image`, compiled without its registry client.
#![allow(dead_code, reason = "only a part of each module is reached")]

#[path = "../../../crates/image/src/digest.rs"]
mod digest;
#[path = "../../../crates/image/src/error.rs"]
mod error;
#[path = "../../../crates/image/src/layer.rs"]
mod layer;
#[path = "../../../crates/image/src/limits.rs"]
mod limits;
#[path = "../../../crates/image/src/manifest.rs"]
mod manifest;
#[path = "../../../crates/image/src/reference.rs"]
mod reference;
#[path = "../../../crates/image/src/stream.rs"]
mod stream;
#[path = "../../../crates/image/src/tree.rs"]
mod tree;

/// A mock of where layers come from, which `layer` names and this target does not use.
mod source {
    pub(crate) struct Opened {
        pub image: crate::manifest::Image,
        pub source: Empty,
    }

    pub(crate) struct Empty;

    impl Empty {
        pub fn layer(&self, _: &crate::manifest::Layer) -> Result<std::io::Empty, crate::Fault> {
            Ok(std::io::empty())
        }
    }
}

use std::io::{self, Read};
use std::path::{Component, Path};

use tar::{EntryType, Header};

use crate::digest::Digest;
use crate::error::Fault;
use crate::reference::{InvalidReference, Reference};
use crate::tree::{Node, Tree};

const BLOCK: usize = 512;

/// A sparse file may have 64 GiB, and reading those would teach the fuzzer nothing.
const LARGEST_FILE: u64 = 1 << 20;

/// Lays the two halves of the input over each other. No path may leave the image, or pass through a link.
pub fn layers(input: &[u8]) {
    let mut input = input.to_vec();
    input.chunks_exact_mut(BLOCK).for_each(mend_checksum);
    let (lower, upper) = input.split_at(input.len() / BLOCK / 2 * BLOCK);
    let mut tree = Tree::new();
    let mut keep = |path: &Path, _, contents: &mut dyn Read| {
        assert_inside(path);
        let budget = stream::Budget::new(LARGEST_FILE, "bytes");
        Ok(io::copy(&mut budget.meter(contents), &mut io::sink())?)
    };
    for blob in [lower, upper] {
        let layer =
            manifest::Layer { digest: Digest::of(blob), is_digest_of_plain: false, file: String::new() };
        if let Err(fault) = layer::apply(&layer, blob, &mut tree, &mut keep) {
            return assert!(!fault.to_string().contains(char::is_control), "{fault:?}");
        }
    }
    for (path, _) in tree.iter() {
        assert_inside(path);
        tree.resolve(path).inspect(|real| assert_inside(real));
        let parent = path.parent().map(|parent| tree.get(parent));
        assert!(matches!(parent, None | Some(Some(Node::Directory))), "{path:?} is in no directory");
    }
}

fn assert_inside(path: &Path) {
    assert!(path.components().all(|part| matches!(part, Component::Normal(_))), "{path:?}");
}

/// Otherwise nearly every change to a header would be refused for its checksum.
fn mend_checksum(block: &mut [u8]) {
    if block[257..].starts_with(b"ustar") {
        let mut header = Header::new_old();
        header.as_mut_bytes().copy_from_slice(block);
        header.set_cksum();
        block.copy_from_slice(header.as_bytes());
    }
}

/// Pairs of layers, with links, whiteouts, long names and each compression.
pub fn seeds() -> io::Result<Vec<Vec<u8>>> {
    use EntryType::{Directory, Fifo, Link, Regular, Symlink};
    let long = "d/".repeat(60) + "f";
    let lower =
        [(Directory, "a", ""), (Regular, "a/b/c", ""), (Symlink, "l", "/a/../a"), (Link, "h", "a/b/c")];
    let mut seeds = Vec::new();
    for upper in [
        [(Regular, "a/.wh.b", ""), (Regular, "l/x", ""), (Fifo, "h", "")],
        [(Regular, "a/b/d", ""), (Regular, "l/.wh..wh..opq", ""), (Symlink, "a/b", "../../..")],
        [(Regular, &long, ""), (Symlink, "a", &long), (Link, "m", "l")],
    ] {
        let (lower, upper) = (archive(&lower)?, archive(&upper)?);
        let mut gzip = Vec::new();
        flate2::read::GzEncoder::new(&upper[..], Default::default()).read_to_end(&mut gzip)?;
        let half = lower.len().max(upper.len());
        for upper in [zstd::encode_all(&upper[..], 1)?, gzip, upper] {
            let mut seed = lower.clone();
            seed.resize(half, 0);
            seed.extend(upper);
            seeds.push(seed.into_iter().chain(std::iter::repeat(0)).take(2 * half).collect());
        }
    }
    Ok(seeds)
}

fn archive(entries: &[(EntryType, &str, &str)]) -> io::Result<Vec<u8>> {
    let mut builder = tar::Builder::new(Vec::new());
    for &(kind, path, target) in entries {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(0);
        if kind == EntryType::Fifo {
            builder.append_pax_extensions([("path", path.as_bytes())])?;
        }
        match target {
            "" => builder.append_data(&mut header, path, io::empty())?,
            _ => builder.append_link(&mut header, path, target)?,
        }
    }
    // The blocks of zeros that end an archive are optional.
    Ok(builder.get_ref().clone())
}
