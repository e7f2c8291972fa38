//! Why a host image cannot be used.

use std::path::PathBuf;
use std::sync::Arc;

use drover_image::{Fault, InvalidReference};

const ADVICE: &str =
    "drover installs Kubernetes from a host image, and not OpenShift; see docs/host-image.md";

/// Why a host image cannot be used. It never holds credentials.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The text names no image.
    #[error("the image's name is not valid: {0}; {ADVICE}")]
    Name(#[from] InvalidReference),
    /// It names a file, which an object in a cluster may not.
    #[error("the image must be in a registry, and not in a file on the hub")]
    Local,
    /// It is OpenShift's or OKD's.
    #[error("{0} is an OpenShift or OKD release payload; {ADVICE}")]
    Payload(String),
    /// It is some other image.
    #[error("{0} is not a host image; {ADVICE}")]
    Foreign(String),
    /// It was made for a later drover.
    #[error("{image} is a host image of version {version}, which needs a newer drover")]
    Newer {
        /// Its reference.
        image: String,
        /// Its version.
        version: u64,
    },
    /// What it says of itself cannot be true.
    #[error("{image} is not a sound host image: {}; see docs/host-image.md", faults.join("; "))]
    Unsound {
        /// Its reference.
        image: String,
        /// All that is wrong.
        faults: Vec<String>,
    },
    /// It cannot be read.
    #[error(transparent)]
    Image(Arc<drover_image::Error>),
    /// It cannot be kept.
    #[error("cannot store a host image in {}: {cause}", directory.display())]
    Store {
        /// The library's.
        directory: PathBuf,
        /// The system's reason.
        cause: String,
    },
    /// The thread that did the work could not start, or has died.
    #[error("reading the host image was interrupted")]
    Interrupted,
}

impl From<drover_image::Error> for Error {
    fn from(error: drover_image::Error) -> Self {
        Self::Image(Arc::new(error))
    }
}

impl Error {
    /// Whether the registry was not asked, since only this machine may be dialled.
    pub fn is_confined(&self) -> bool {
        matches!(self, Self::Image(error) if error.fault.is_confined())
    }

    /// Whether this is a refusal, which trying again does not change. An image or a login that is missing may yet
    /// appear, and what arrived damaged may arrive whole.
    pub fn is_lasting(&self) -> bool {
        match self {
            Self::Name(_) | Self::Local | Self::Payload(_) | Self::Foreign(_) => true,
            Self::Newer { .. } | Self::Unsound { .. } => true,
            Self::Image(error) => error.fault.is_confined() || matches!(error.fault, Fault::TooLarge { .. }),
            Self::Store { .. } | Self::Interrupted => false,
        }
    }
}
