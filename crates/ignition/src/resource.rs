//! The bytes that a source stands for.

use std::io::Read;

use aws_lc_rs::digest::{self, Algorithm};
use drover_manifest::{FieldPath, Finding, printable};
use flate2::read::MultiGzDecoder;

use crate::data_url::{self, DataUrlError};
use crate::model::Resource;

/// What one source may unpack to. A whole config is stored in under 1.5 MiB.
const UNPACKED_BYTES: u64 = 64 << 20;

const SCHEMES: [&str; 7] = ["data", "http", "https", "tftp", "s3", "gs", "arn"];

/// Why a source yields no contents.
#[derive(Debug, thiserror::Error)]
pub enum ContentError {
    /// The data URL is malformed.
    #[error(transparent)]
    DataUrl(#[from] DataUrlError),
    /// The source is elsewhere.
    #[error("only a `data:` source can be applied to a running node")]
    Remote,
    /// The data does not unpack.
    #[error("`compression` is gzip, but the data does not unpack: {0}")]
    Gzip(std::io::Error),
    /// The data unpacks to too much.
    #[error("the data unpacks to more than the limit of {} MiB", UNPACKED_BYTES >> 20)]
    TooLarge,
    /// The hash is malformed.
    #[error("a hash must be `sha256-` or `sha512-` and the whole digest in hexadecimal")]
    HashFormat,
    /// The contents are not what the hash says.
    #[error("the contents do not match `verification.hash`")]
    HashMismatch,
}

impl Resource {
    /// The decoded, unpacked and verified contents. No source means no bytes.
    pub fn bytes(&self) -> Result<Vec<u8>, ContentError> {
        let hash = self.verification.hash.as_deref().map(parse_hash).transpose()?;
        let mut bytes = match self.source.as_deref() {
            None | Some("") => return Ok(Vec::new()),
            Some(url) if url.starts_with("data:") => data_url::decode(url)?,
            Some(_) => return Err(ContentError::Remote),
        };
        if self.compression == "gzip" {
            bytes = unpack(&bytes)?;
        }
        match hash {
            Some((algorithm, sum)) if digest::digest(algorithm, &bytes).as_ref() != sum => {
                Err(ContentError::HashMismatch)
            }
            _ => Ok(bytes),
        }
    }

    /// The first fault, if any. `subject` says whose source this is.
    pub(crate) fn fault(&self, subject: &str, at: &FieldPath) -> Option<Finding> {
        let error =
            |field: &str, message: &str| Finding::error(at.key(field), format!("{subject}: {message}"));
        if !["", "gzip"].contains(&self.compression.as_str()) {
            return Some(Finding::not_one_of(
                at.key("compression"),
                "compression",
                &self.compression,
                &["gzip"],
            ));
        }
        let Some(source) = self.source.as_deref().filter(|source| !source.is_empty()) else {
            return self
                .verification
                .hash
                .as_ref()
                .map(|_| error("verification", "there is a hash but no source"));
        };
        let scheme = source.split_once(':').map_or("", |(scheme, _)| scheme);
        if !SCHEMES.contains(&scheme) {
            let help = format!("write text as `data:,hello%0A`; the schemes are {}", SCHEMES.join(", "));
            return Some(error("source", "the source is not a URL that Ignition knows").help(help));
        }
        if !self.http_headers.is_empty() && !scheme.starts_with("http") {
            return Some(error(
                "httpHeaders",
                &format!("a `{}:` source takes no HTTP headers", printable(scheme)),
            ));
        }
        match self.bytes().err()? {
            ContentError::Remote => None,
            ContentError::DataUrl(fault) => Some(error("source", &fault.to_string()).help(fault.help())),
            fault @ (ContentError::HashFormat | ContentError::HashMismatch) => {
                Some(error("verification", &fault.to_string()))
            }
            fault => Some(error("source", &fault.to_string())),
        }
    }
}

fn parse_hash(hash: &str) -> Result<(&'static Algorithm, Vec<u8>), ContentError> {
    let (algorithm, sum) = match hash.split_once('-') {
        Some(("sha256", sum)) => (&digest::SHA256, sum),
        Some(("sha512", sum)) => (&digest::SHA512, sum),
        _ => return Err(ContentError::HashFormat),
    };
    let sum = hex::decode(sum).ok().filter(|sum| sum.len() == algorithm.output_len());
    Ok((algorithm, sum.ok_or(ContentError::HashFormat)?))
}

fn unpack(packed: &[u8]) -> Result<Vec<u8>, ContentError> {
    let mut bytes = Vec::new();
    MultiGzDecoder::new(packed)
        .take(UNPACKED_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(ContentError::Gzip)?;
    if bytes.len() as u64 > UNPACKED_BYTES { Err(ContentError::TooLarge) } else { Ok(bytes) }
}
