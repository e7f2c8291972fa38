//! A failed request, named by what it was for.

use kube::core::Status;

/// A request to the API server that failed.
#[derive(Debug, thiserror::Error)]
#[error("cannot {step}: {}", self.cause())]
pub struct Error {
    step: String,
    failure: Box<kube::Error>,
}

impl Error {
    /// The API server's answer, if it gave one.
    pub fn status(&self) -> Option<&Status> {
        match &*self.failure {
            kube::Error::Api(status) => Some(status),
            _ => None,
        }
    }

    /// Whether the object changed or went since it was read, which a fresh look will settle.
    pub fn is_stale(&self) -> bool {
        self.status().is_some_and(|status| status.is_conflict() || status.is_not_found())
    }

    /// Whether the server refused the request, so that it certainly had no effect.
    pub fn is_refusal(&self) -> bool {
        self.status().is_some_and(|status| (400..500).contains(&status.code))
    }

    /// What went wrong, without the step.
    pub fn cause(&self) -> String {
        self.status().map_or_else(|| chain(&*self.failure), |status| status.message.clone())
    }
}

/// Names the step that a request was for.
pub trait Step<T> {
    /// `step` completes "cannot ...".
    fn step(self, step: impl FnOnce() -> String) -> Result<T, Error>;
}

impl<T> Step<T> for Result<T, kube::Error> {
    fn step(self, step: impl FnOnce() -> String) -> Result<T, Error> {
        self.map_err(|failure| Error { step: step(), failure: Box::new(failure) })
    }
}

/// An error and its causes on one line, for a status or a log.
pub fn chain(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text.extend([": ", &cause]);
        }
    }
    text
}
