//! Why an image cannot be read.

use std::io;
use std::path::{Path, PathBuf};

use crate::{Digest, Reference};

/// An image that cannot be read. It never holds credentials.
#[derive(Debug, thiserror::Error)]
#[error("cannot read the image {image}: {fault}")]
pub struct Error {
    /// Its reference.
    pub image: String,
    /// What went wrong.
    pub fault: Fault,
}

impl Error {
    pub(crate) fn new(reference: &Reference, fault: Fault) -> Self {
        Self { image: shown(&reference.to_string()), fault }
    }
}

/// What went wrong with an image.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The registry did not answer, or is out of order.
    #[error("{registry} is unreachable: {cause}")]
    Unreachable {
        /// Its host.
        registry: String,
        /// The network's reason, or the registry's status.
        cause: String,
    },
    /// The registry wants a login, and there is none.
    #[error(
        "{registry} wants a login; run `podman login {registry}`, or set REGISTRY_AUTH_FILE to a pull secret \
         (credential helpers are not used)"
    )]
    LoginNeeded {
        /// Its host.
        registry: String,
    },
    /// The registry does not let this login read the image.
    #[error(
        "{registry} refused the login in {}; check the image's name, and run `podman login {registry}` again",
        file.display()
    )]
    LoginRefused {
        /// Its host.
        registry: String,
        /// Where the login came from.
        file: PathBuf,
    },
    /// The registry does not let a cluster's pull secrets read the image.
    #[error("{registry} {}; check the image's name, and that a pull secret has a login for it", match secret {
        Some(secret) => format!("refused the login in the pull secret {}", shown(secret)),
        None => "wants a login".to_owned(),
    })]
    PullSecretNeeded {
        /// Its host.
        registry: String,
        /// The one that was tried.
        secret: Option<String>,
    },
    /// Pulls are confined to this machine.
    #[error("{host} is not on this machine, and is dialled only with `--live`")]
    NotLoopback {
        /// What would have been dialled.
        host: String,
    },
    /// Every place that was tried, and why it failed.
    #[error("no mirror has it: {}", Vec::from_iter(.0.iter().map(|(place, fault)| format!("{place}: {fault}"))).join("; "))]
    Mirrors(Vec<(String, Fault)>),
    /// The image, or a part of it, is not there.
    #[error("{0}")]
    Missing(String),
    /// Something is not as the specifications require, or is not safe to use.
    #[error("{0}")]
    Invalid(String),
    /// Some content is not what its digest promises.
    #[error("the content of {0} does not match that digest, so it is damaged or has been altered")]
    Mismatch(Digest),
    /// One of the [`limits`](crate::limits) is exceeded.
    #[error("it is over the limit of {limit} {unit}")]
    TooLarge {
        /// The most that is allowed.
        limit: u64,
        /// What is counted.
        unit: &'static str,
    },
    /// A layer or a document could not be read to its end.
    #[error("its content is unreadable: {}", shown(&causes(.0)))]
    Stream(io::Error),
    /// A file on this machine could not be read or written.
    #[error("{}: {cause}", shown(&path.to_string_lossy()))]
    File {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
    /// The program is stopping.
    #[error("the work was interrupted")]
    Interrupted,
}

impl Fault {
    /// Whether nothing but [`Access::loopback_only`](crate::Access::loopback_only) stood in the way.
    pub fn is_confined(&self) -> bool {
        match self {
            Self::Mirrors(faults) => faults.iter().all(|(_, fault)| fault.is_confined()),
            _ => matches!(self, Self::NotLoopback { .. }),
        }
    }

    pub(crate) fn file(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }

    /// Says where JSON is wrong without quoting it, since it may hold a password.
    pub(crate) fn json(what: &str, error: &serde_json::Error) -> Self {
        Self::Invalid(format!("{what} is not valid, at line {} column {}", error.line(), error.column()))
    }
}

/// Readers pass their own faults through `io::Error`.
impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::Stream)
    }
}

/// An error's text, with that of its causes.
pub(crate) fn causes(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// Another's text, made safe for a terminal.
pub(crate) fn shown(text: &str) -> String {
    text.escape_debug().to_string().replace("\\'", "'").replace("\\\"", "\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_are_shown_as_they_are_and_what_is_invisible_is_escaped() {
        assert_eq!(shown("it's \"a\" \\' \x1b\n"), r#"it's "a" \\' \u{1b}\n"#);
    }
}
