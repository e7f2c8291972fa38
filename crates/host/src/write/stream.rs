//! Unpacks an image onto a disk, in bounded memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;

use aws_lc_rs::digest::{Context, SHA256};
use drover_host_protocol::{HEAD_BYTES, MARK_OFFSET, MARK_PREFIX, Medium, Write};
use rustix::fs::{FallocateFlags, fallocate};

use crate::Error;
use crate::error::failed;
use crate::inventory::contents::is_zero;
use crate::inventory::partitions::SECTOR;

/// The first piece is then the head.
const PIECE_BYTES: u64 = HEAD_BYTES;

/// RAIDs, LUKS, ZFS and a GPT keep copies of their signatures this near to a disk's ends.
const SIGNATURE_BYTES: u64 = 8 << 20;

/// The discovery system lives in memory, and has little to spare for what is not yet on the disk.
const UNSYNCED_BYTES: u64 = 64 << 20;

const INPUT_BYTES: usize = 128 << 10;

pub(super) struct Target<'a> {
    pub file: File,
    pub path: &'a str,
    pub bytes: u64,
}

impl Target<'_> {
    pub fn fill(&self, order: &Write, stored: impl Read, say: &dyn Fn(&str)) -> Result<(), Error> {
        let hashing = Hashing { inner: stored, digest: Context::new(&SHA256), bytes: 0 };
        let mut input = BufReader::with_capacity(INPUT_BYTES, hashing);
        say("waiting for the disk image");
        // A hub that has no image to give costs the disk nothing.
        input.fill_buf().map_err(unreadable)?;
        self.erase()?;
        let head = self.unpack(&order.image, &mut input, say)?;
        input.into_inner().verify(&order.image)?;
        self.put(order.ignition.as_bytes(), order.image.config_area.offset)?;
        self.sync()?;
        self.seal(head, &order.installation)
    }

    /// Closes the disk.
    pub fn into_head(self) -> Result<Vec<u8>, Error> {
        let mut head = vec![0; HEAD_BYTES as usize];
        self.file.read_exact_at(&mut head, 0).map_err(failed("read", self.path))?;
        Ok(head)
    }

    fn erase(&self) -> Result<(), Error> {
        let length = SIGNATURE_BYTES.min(self.bytes);
        let zeros = vec![0; length as usize];
        self.put(&zeros, 0)?;
        self.put(&zeros, self.bytes - length)?;
        self.sync()
    }

    /// Writes all but the head, and gives that.
    fn unpack(&self, image: &Medium, input: impl BufRead, say: &dyn Fn(&str)) -> Result<Vec<u8>, Error> {
        // It refuses a window of more than 128 MiB.
        let mut unpacked = zstd::Decoder::with_buffer(input).map_err(unreadable)?;
        let (mut head, mut buffer) = (vec![0; HEAD_BYTES as usize], vec![0; PIECE_BYTES as usize]);
        unpacked.read_exact(&mut head).map_err(unreadable)?;
        let (mut offset, mut told) = (HEAD_BYTES, None);
        while offset < image.bytes {
            let tenths = offset / image.bytes.div_ceil(10);
            if told.replace(tenths) != Some(tenths) {
                say(&format!("writing {}: {}%", self.path, tenths * 10));
            }
            let piece = &mut buffer[..PIECE_BYTES.min(image.bytes - offset) as usize];
            unpacked.read_exact(piece).map_err(unreadable)?;
            // Most of an image is zeros, which most disks can make without being sent them.
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            if !is_zero(piece) || fallocate(&self.file, hole, offset, piece.len() as u64).is_err() {
                self.put(piece, offset)?;
            }
            offset += piece.len() as u64;
            if offset.is_multiple_of(UNSYNCED_BYTES) {
                self.sync()?;
            }
        }
        match unpacked.read(&mut [0]).map_err(unreadable)? {
            0 => Ok(head),
            _ => Err(Error::Image(format!("unpacks to more than its {} bytes", image.bytes))),
        }
    }

    /// Only one sector is sure to be written whole. Until the first is, a marked disk reads as blank.
    fn seal(&self, mut head: Vec<u8>, installation: &str) -> Result<(), Error> {
        let mut mark = format!("{MARK_PREFIX}{installation}\n").into_bytes();
        mark.resize(SECTOR, 0);
        head[MARK_OFFSET as usize..][..SECTOR].copy_from_slice(&mark);
        let (first, rest) = head.split_at(SECTOR);
        if is_zero(first) {
            return Err(Error::Image("has no partition table".to_owned()));
        }
        for (bytes, offset) in [(&mark[..], MARK_OFFSET), (rest, SECTOR as u64), (first, 0)] {
            self.put(bytes, offset)?;
            self.sync()?;
        }
        Ok(())
    }

    fn put(&self, bytes: &[u8], offset: u64) -> Result<(), Error> {
        self.file.write_all_at(bytes, offset).map_err(failed("write", self.path))
    }

    fn sync(&self) -> Result<(), Error> {
        self.file.sync_data().map_err(failed("write", self.path))
    }
}

fn unreadable(error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(error) => Error::Image(format!("cannot be fetched: {error}")),
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            Error::Image("is damaged: it ends early".to_owned())
        }
        Err(error) => Error::Image(format!("is damaged: {error}")),
    }
}

struct Hashing<R> {
    inner: R,
    digest: Context,
    bytes: u64,
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.digest.update(&buffer[..count]);
        self.bytes += count as u64;
        Ok(count)
    }
}

impl<R> Hashing<R> {
    fn verify(self, Medium { digest, stored_bytes, .. }: &Medium) -> Result<(), Error> {
        let found = format!("sha256:{}", hex::encode(self.digest.finish()));
        if (&found, self.bytes) == (digest, *stored_bytes) {
            return Ok(());
        }
        Err(Error::Image(format!(
            "is damaged: it has {} bytes and the digest {found}, and should have {stored_bytes} and {digest}",
            self.bytes
        )))
    }
}
