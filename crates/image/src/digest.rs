//! Content digests, and a reader that checks one.

use std::fmt;
use std::io::{self, Read};
use std::str::FromStr;

use aws_lc_rs::digest::{Algorithm, Context, SHA256, SHA512, digest};

use crate::{Fault, InvalidReference};

/// The name of some content, such as `sha256:…`. Both of its parts are safe in a path or a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Digest {
    algorithm: String,
    hex: String,
}

impl Digest {
    /// The SHA-256 digest of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self { algorithm: "sha256".to_owned(), hex: hex::encode(digest(&SHA256, bytes)) }
    }

    /// `sha256` or `sha512`.
    pub fn algorithm(&self) -> &str {
        &self.algorithm
    }

    /// The hash, in lower-case hexadecimal.
    pub fn hex(&self) -> &str {
        &self.hex
    }

    fn function(&self) -> &'static Algorithm {
        if self.algorithm == "sha512" { &SHA512 } else { &SHA256 }
    }

    pub(crate) fn check(&self, bytes: &[u8]) -> Result<(), Fault> {
        Verifier::new(bytes, self).finish()
    }
}

impl FromStr for Digest {
    type Err = InvalidReference;

    fn from_str(text: &str) -> Result<Self, InvalidReference> {
        let (algorithm, hex) = match text.split_once(':') {
            Some(("sha256", hex)) if hex.len() == 64 => ("sha256", hex),
            Some(("sha512", hex)) if hex.len() == 128 => ("sha512", hex),
            _ => return Err(InvalidReference::Digest),
        };
        let is_hex = hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        is_hex
            .then(|| Self { algorithm: algorithm.to_owned(), hex: hex.to_owned() })
            .ok_or(InvalidReference::Digest)
    }
}

impl TryFrom<String> for Digest {
    type Error = InvalidReference;

    fn try_from(text: String) -> Result<Self, InvalidReference> {
        text.parse()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.algorithm, self.hex)
    }
}

/// Hashes what is read through it.
pub(crate) struct Verifier<'a, R> {
    reader: R,
    expected: &'a Digest,
    hash: Context,
}

impl<'a, R: Read> Verifier<'a, R> {
    pub fn new(reader: R, expected: &'a Digest) -> Self {
        Self { reader, expected, hash: Context::new(expected.function()) }
    }

    /// Reads what is left, and compares.
    pub fn finish(mut self) -> Result<(), Fault> {
        io::copy(&mut self, &mut io::sink())?;
        let matches = hex::encode(self.hash.finish()) == self.expected.hex;
        matches.then_some(()).ok_or_else(|| Fault::Mismatch(self.expected.clone()))
    }
}

impl<R: Read> Read for Verifier<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.hash.update(&buffer[..count]);
        Ok(count)
    }
}
