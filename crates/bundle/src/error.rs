//! Why a bundle gave nothing.

use drover_image::Fault;
use drover_manifest::{Diagnostic, Diagnostics, Severity, counted, listed};

use crate::limits::MESSAGE_BYTES;

/// Faults that are listed. A condition's message has to stay readable.
const MOST_FAULTS: usize = 10;

/// Why a bundle or a catalog cannot be fetched, chosen or rendered. Each is a whole message, with no credential in it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An image cannot be read.
    #[error("{0}")]
    Image(drover_image::Error),
    /// git or helm failed.
    #[error("{0}")]
    Repository(drover_repository::Error),
    /// An archive cannot be downloaded.
    #[error("cannot download {url}: {cause}")]
    Download {
        /// The URL, as it may be shown.
        url: String,
        /// The network's reason, or the server's status.
        cause: Fault,
    },
    /// The files have faults, or do not suit the settings.
    #[error("{}", summary(.0))]
    Invalid(Diagnostics),
    /// The catalogs have no one bundle for what was asked.
    #[error("{0}")]
    Unresolved(String),
}

fn summary(diagnostics: &Diagnostics) -> String {
    let errors = listed(diagnostics.iter().filter(|each| each.severity == Severity::Error), MOST_FAULTS);
    match diagnostics.error_count() {
        1 => errors,
        count => format!("{}: {errors}", counted(count, "error")),
    }
}

impl Error {
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Diagnostic::error(message).into()
    }

    /// The same diagnostics, unless one is an error.
    pub(crate) fn unless_sound(diagnostics: Diagnostics) -> Result<Diagnostics, Self> {
        if diagnostics.error_count() > 0 { Err(Self::Invalid(diagnostics)) } else { Ok(diagnostics) }
    }

    /// Whether nothing but confinement to loopback stood in the way.
    pub fn is_confined(&self) -> bool {
        match self {
            Self::Image(drover_image::Error { fault, .. }) | Self::Download { cause: fault, .. } => {
                fault.is_confined()
            }
            Self::Repository(error) => matches!(error, drover_repository::Error::NotLoopback { .. }),
            Self::Invalid(_) | Self::Unresolved(_) => false,
        }
    }

    /// Whether the same request may work later, since a server, a login or a catalog may change.
    pub fn is_transient(&self) -> bool {
        !self.is_confined() && !matches!(self, Self::Invalid(_))
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        let mut diagnostics = Diagnostics::default();
        diagnostics.push(diagnostic);
        Self::Invalid(diagnostics)
    }
}

impl From<drover_image::Error> for Error {
    fn from(error: drover_image::Error) -> Self {
        Self::Image(error)
    }
}

impl From<drover_repository::Error> for Error {
    fn from(error: drover_repository::Error) -> Self {
        Self::Repository(error)
    }
}

/// A message that a condition can hold. If it had to be cut, it says so.
pub fn fit(message: &str) -> String {
    if message.len() <= MESSAGE_BYTES {
        return message.to_owned();
    }
    let note = format!("... (truncated: the whole message has {} bytes)", message.len());
    format!("{}{note}", &message[..message.floor_char_boundary(MESSAGE_BYTES - note.len())])
}
