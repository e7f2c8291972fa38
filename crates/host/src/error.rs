//! What can go wrong on a host. Each message may reach the hub, so none has a secret in it.

use std::io;
use std::path::PathBuf;

use drover_manifest::printable;

/// Why a host could not do something.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Services, disks and power belong to another root than the one that was given.
    #[error("{0} is not the root of the running system, which --manage-host needs")]
    NotRunning(PathBuf),
    /// kubeadm would start this machine's services.
    #[error("{0} is the root of the running system, which is installed only with --manage-host")]
    NotManaged(PathBuf),
    /// A file or a disk could not be used.
    #[error("cannot {step} {path}: {cause}", path = printable(path))]
    File {
        /// What was tried.
        step: &'static str,
        /// Where, inside the root.
        path: String,
        /// What the system said.
        cause: io::Error,
    },
    /// A stored file is from a later release.
    #[error("{path} has version {found}, and this drover knows only up to {known}; use a newer host image")]
    Newer {
        /// The file.
        path: &'static str,
        /// Its version.
        found: u32,
        /// The newest that can be read.
        known: u32,
    },
    /// A seed, an order or a program's output makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// Going on could destroy something.
    #[error("{0}")]
    Refused(String),
    /// The disk image did not arrive as the hub described it.
    #[error("the disk image {0}")]
    Image(String),
    /// The hub or the cluster did not answer as it should.
    #[error("{0}")]
    Remote(String),
    /// The hub has revoked the seed's token, or never gave it.
    #[error("the hub does not accept this host's token")]
    Unauthorised,
    /// A program failed.
    #[error("`{command}` {outcome}")]
    Program {
        /// Its first words.
        command: String,
        /// How it ended, and what it said last.
        outcome: String,
    },
}

pub(crate) fn failed(step: &'static str, path: &str) -> impl Fn(io::Error) -> Error {
    move |cause| Error::File { step, path: path.to_owned(), cause }
}

/// The parser's own message would quote a value, which may be a key.
pub(crate) fn parse<T: serde::de::DeserializeOwned>(what: &str, json: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(json).map_err(|error| {
        Error::Invalid(format!(
            "{what} cannot be understood at line {}, column {}",
            error.line(),
            error.column()
        ))
    })
}

/// An error with all its causes. The outermost seldom says more than that a request failed.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    let mut texts = Vec::from_iter(causes.map(ToString::to_string));
    texts.dedup();
    printable(&texts.join(": "))
}
