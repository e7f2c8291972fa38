//! Why an Application cannot be compared with its cluster.

use drover_kubernetes::holds::InvalidLimit;

/// What stops an Application as a whole. Nothing is applied or deleted while it lasts.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Its spec, or its project, rules it out.
    #[error("{0}")]
    Spec(String),
    /// An entry of `ignoreDifferences` makes no sense.
    #[error(transparent)]
    Ignore(#[from] crate::ignore::Error),
    /// A limit on deletions makes no sense.
    #[error(transparent)]
    Limit(#[from] InvalidLimit),
    /// Its repository cannot be fetched or rendered.
    #[error("{0}")]
    Source(String),
    /// The rendered objects cannot be kept on disk.
    #[error("cannot use the temporary file of rendered objects: {0}")]
    Spool(#[from] std::io::Error),
    /// What the cluster has of some kind is not known.
    #[error("cannot watch {kind}: {cause}")]
    Watch {
        /// The kind.
        kind: String,
        /// The server's answer, or why there was none.
        cause: String,
    },
    /// A request failed.
    #[error(transparent)]
    Request(#[from] drover_kubernetes::Error),
}

impl Error {
    pub(crate) fn is_in_spec(&self) -> bool {
        matches!(self, Self::Spec(_) | Self::Ignore(_) | Self::Limit(_))
    }

    pub(crate) fn status_code(&self) -> Option<u16> {
        let Self::Request(error) = self else { return None };
        Some(error.status()?.code)
    }
}

impl From<drover_repository::Error> for Error {
    fn from(error: drover_repository::Error) -> Self {
        Self::Source(error.to_string())
    }
}
