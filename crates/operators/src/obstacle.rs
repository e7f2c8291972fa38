//! Why an owner does not get what it asks for.

/// How far it got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Finding and fetching the bundle.
    Source,
    /// Reading and rendering it.
    Content,
    /// All that follows.
    Install,
}

/// What clears it. The names are the reasons of the condition `Progressing`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    /// Trying again may.
    Retrying,
    /// A person must.
    Blocked,
    /// Other settings for the bundle.
    InvalidConfiguration,
    /// `--live`.
    Confined,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Obstacle {
    pub stage: Stage,
    pub reason: Reason,
    pub message: String,
}

impl Obstacle {
    pub fn retrying(message: impl ToString) -> Self {
        Self { stage: Stage::Install, reason: Reason::Retrying, message: message.to_string() }
    }

    pub fn blocked(message: impl ToString) -> Self {
        Self { reason: Reason::Blocked, ..Self::retrying(message) }
    }

    pub fn at(self, stage: Stage) -> Self {
        Self { stage, ..self }
    }
}

impl From<drover_bundle::Error> for Obstacle {
    fn from(error: drover_bundle::Error) -> Self {
        match (error.is_confined(), error.is_transient()) {
            (true, _) => Self { reason: Reason::Confined, ..Self::retrying(error) },
            (_, true) => Self::retrying(error),
            _ => Self::blocked(error),
        }
    }
}

impl From<drover_kubernetes::Error> for Obstacle {
    fn from(error: drover_kubernetes::Error) -> Self {
        Self::retrying(error)
    }
}
