//! Why a BMC did not do as it was asked.

/// A failed step. A `request` is a method and a path.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No client could be made, as on a system with no trusted certificates.
    #[error("cannot set up TLS: {0}")]
    Client(String),
    /// The request may or may not have arrived.
    #[error("no answer from the BMC to {request}: {cause}")]
    Unanswered {
        /// What was asked.
        request: String,
        /// What happened instead.
        cause: String,
    },
    /// The BMC answered 401.
    #[error("the BMC does not accept the username and password")]
    Login,
    /// The BMC answered with another failure.
    #[error("the BMC answered {status} to {request}{}{message}", if .message.is_empty() { "" } else { ": " })]
    Refused {
        /// What was asked.
        request: String,
        /// The HTTP status.
        status: u16,
        /// The BMC's own words, if it had any.
        message: String,
    },
    /// The answer is not one that Redfish allows, or lacks what is needed.
    #[error("the BMC {0}")]
    Unusable(String),
}

impl Error {
    /// Whether the BMC does not have, or does not implement, what was asked for.
    pub(crate) fn is_absence(&self) -> bool {
        matches!(self, Self::Refused { status: 404 | 405 | 501, .. })
    }
}
