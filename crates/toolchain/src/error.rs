//! Why a program could not be supplied.

use std::io;
use std::path::PathBuf;

/// A failure to find or fetch a program.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// `DROVER_CHANNEL` is not usable. Its value is left out, as it may hold a password.
    #[error("DROVER_CHANNEL must be the http or https URL of a mirror of conda-forge")]
    InvalidChannel,
    /// A package is needed, and the environment names no place to keep it.
    #[error("there is no directory to cache programs in: set DROVER_CACHE, XDG_CACHE_HOME or HOME")]
    NoCache,
    /// `PATH` lacks suitable programs, and the pinned ones would not run here.
    #[error(
        "drover can fetch programs only for x86-64 Linux with glibc; put these on PATH:{}{}",
        list("", wanted),
        list("not suitable: ", rejected)
    )]
    UnsupportedPlatform {
        /// The programs to put on `PATH`, with their versions.
        wanted: Vec<String>,
        /// Why those already on `PATH` were passed over.
        rejected: Vec<String>,
    },
    /// The cache could not be changed.
    #[error("cannot {action} {} (DROVER_CACHE chooses another cache)", path.display())]
    Cache {
        /// The step that failed.
        action: &'static str,
        /// The file or directory concerned.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// A package could not be downloaded intact.
    #[error("cannot download {url} (set DROVER_CHANNEL to a mirror, or put {wanted} on PATH)")]
    Download {
        /// The package's address, without credentials.
        url: String,
        /// The programs that would make the download needless.
        wanted: String,
        /// What went wrong on the last attempt.
        source: DownloadError,
    },
    /// A package with the right hash could not be unpacked.
    #[error("cannot unpack {file} into {}", directory.display())]
    Unpack {
        /// The package's file name.
        file: &'static str,
        /// Where it was being unpacked.
        directory: PathBuf,
        /// The cause.
        source: io::Error,
    },
}

/// Why one attempt at a download failed.
#[derive(Debug, thiserror::Error)]
pub enum DownloadError {
    /// The connection failed, or the server refused the request.
    #[error(transparent)]
    Request(reqwest::Error),
    /// The response ended early.
    #[error("received only {received} of {expected} bytes")]
    Truncated {
        /// The size of the response.
        received: u64,
        /// The pinned size.
        expected: u64,
    },
    /// The response went on past the package's size.
    #[error("received more than the pinned {expected} bytes")]
    TooLong {
        /// The pinned size.
        expected: u64,
    },
    /// The response is not the pinned package.
    #[error("its SHA-256 is {actual}, not the pinned {expected}")]
    WrongHash {
        /// The hash of the response.
        actual: String,
        /// The pinned hash.
        expected: &'static str,
    },
    /// The response could not be saved.
    #[error("cannot write it to the cache")]
    Save(#[source] io::Error),
}

impl From<reqwest::Error> for DownloadError {
    fn from(error: reqwest::Error) -> Self {
        // A mirror's URL, or one that it redirects to, may hold credentials.
        Self::Request(error.without_url())
    }
}

fn list(prefix: &str, items: &[String]) -> String {
    items.iter().map(|item| format!("\n  {prefix}{item}")).collect()
}
