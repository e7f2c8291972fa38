//! Why a source gave nothing.

use std::io;

use drover_manifest::{Diagnostics, Severity, counted};

/// Faults that are listed. A condition's message has to stay readable.
const MOST_FAULTS: usize = 10;

/// Why a source cannot be resolved or rendered. Each is a whole message, with no credential in it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The URL is not one that is fetched.
    #[error("cannot use the URL {url}: {cause}")]
    Url {
        /// The URL, as it may be shown.
        url: String,
        /// What is wrong with it.
        cause: &'static str,
    },
    /// Fetches are confined to this machine.
    #[error("{host} is not on this machine, and is dialled only with `--live`")]
    NotLoopback {
        /// What would have been dialled.
        host: String,
    },
    /// A repository Secret asks for what cannot be done.
    #[error("cannot use the Secret {name}: {cause}")]
    Secret {
        /// Its name.
        name: String,
        /// What is wrong with it.
        cause: String,
    },
    /// The repository has nothing of that name.
    #[error("{url} has no branch, tag or commit that matches `{revision}`")]
    Revision {
        /// The repository.
        url: String,
        /// What was asked for.
        revision: String,
    },
    /// A path is missing, or leads out of the repository.
    #[error("{0}")]
    Path(String),
    /// The source's own settings are wrong, or are not supported.
    #[error("{0}")]
    Source(String),
    /// git or helm failed.
    #[error("cannot {step}: {said}")]
    Program {
        /// What it was run for.
        step: String,
        /// Its own words.
        said: String,
    },
    /// git or helm was stopped.
    #[error("cannot {step}: it took more than {seconds} s")]
    Timeout {
        /// What it was run for.
        step: String,
        /// The limit.
        seconds: u64,
    },
    /// The cache or a temporary directory cannot be used.
    #[error("cannot keep a working copy of the source: {0}")]
    Disk(String),
    /// The files have errors that are not confined to sites.
    #[error("the render failed with {}: {}{}", counted(*count, "error"), first.join("; "), rest(*count))]
    Render {
        /// The first ten, with their places.
        first: Vec<String>,
        /// How many there are.
        count: usize,
    },
}

fn rest(count: usize) -> String {
    if count > MOST_FAULTS { format!("; and {} more", count - MOST_FAULTS) } else { String::new() }
}

impl Error {
    /// `tidy` takes this machine's paths out of a message.
    pub(crate) fn of(diagnostics: &Diagnostics, tidy: impl Fn(&str) -> String) -> Self {
        let errors = diagnostics.iter().filter(|each| each.severity == Severity::Error);
        let first = errors.take(MOST_FAULTS).map(|each| tidy(&each.to_string())).collect();
        Self::Render { first, count: diagnostics.error_count() }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        // Only the system's own errors are sure to name no path.
        Self::Disk(if error.raw_os_error().is_some() { error.to_string() } else { error.kind().to_string() })
    }
}
