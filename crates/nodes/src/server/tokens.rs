//! The tokens that open one pool's config. Only their digests are kept here.

use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};

use crate::digest;

/// The format that this drover writes, and the newest that it reads.
const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Tokens {
    version: u32,
    tokens: Vec<Token>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Token {
    sha256: String,
    expires: Time,
}

/// A record from a later release, which must be left as it is.
#[derive(Debug, thiserror::Error)]
#[error("its tokens have version {0}, and this drover reads only {VERSION}")]
pub(super) struct Newer(u64);

impl Default for Tokens {
    fn default() -> Self {
        Self { version: VERSION, tokens: Vec::new() }
    }
}

/// 256 random bits, unless the system has none to give.
pub(super) fn mint() -> Option<String> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).ok()?;
    Some(hex::encode(bytes))
}

impl Tokens {
    /// A damaged record opens nothing.
    pub fn parse(bytes: &[u8]) -> Result<Self, Newer> {
        let value: serde_json::Value = serde_json::from_slice(bytes).unwrap_or_default();
        match value["version"].as_u64() {
            Some(version) if version > VERSION.into() => Err(Newer(version)),
            _ => Ok(serde_json::from_value(value).unwrap_or_default()),
        }
    }

    pub fn accept(&self, token: &str, now: Timestamp) -> bool {
        self.remaining(token, now).is_some()
    }

    /// How long a token is still good for.
    pub fn remaining(&self, token: &str, now: Timestamp) -> Option<Duration> {
        let sha256 = digest::of(token.as_bytes());
        let is_it =
            |known: &&Token| verify_slices_are_equal(known.sha256.as_bytes(), sha256.as_bytes()).is_ok();
        let expires = self.tokens.iter().filter(is_it).map(|known| known.expires.0).max()?;
        Duration::try_from(expires.duration_since(now)).ok().filter(|left| !left.is_zero())
    }

    /// Adds a token. The earlier ones stay good until they expire, since machines may be booting with them.
    pub fn with(mut self, token: &str, now: Timestamp, lifetime: Duration) -> Self {
        self.tokens.retain(|known| known.expires.0 > now);
        let expires = Time(now.saturating_add(lifetime).unwrap_or(now));
        self.tokens.push(Token { sha256: digest::of(token.as_bytes()), expires });
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_version_1_is_read_a_damaged_one_opens_nothing_and_a_newer_one_is_refused() {
        let record = r#"{"version": 1, "tokens": [{"expires": "1970-01-02T00:00:00Z",
            "sha256": "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb"}]}"#;
        let opens = |text: &str| {
            Tokens::parse(text.as_bytes()).ok().map(|all| all.accept("a", Timestamp::UNIX_EPOCH))
        };
        assert_eq!(opens(record), Some(true));
        assert_eq!(opens(&record[1..]), Some(false));
        assert_eq!(opens(&record.replace("\": 1,", "\": 2,")), None);
    }
}
