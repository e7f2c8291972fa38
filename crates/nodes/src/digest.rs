//! SHA-256, as text.

use std::io::{self, Read};

use aws_lc_rs::digest::{Context, SHA256, digest};

pub(crate) fn of(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

/// A file that a config replaces may be far larger than memory.
pub(crate) fn of_stream(mut reader: impl Read) -> io::Result<String> {
    let (mut context, mut buffer) = (Context::new(&SHA256), [0; 32 << 10]);
    loop {
        match reader.read(&mut buffer) {
            Ok(0) => return Ok(hex::encode(context.finish())),
            Ok(count) => context.update(&buffer[..count]),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
