//! Why an installation or a removal stopped.

/// So many names say enough, and the rest are counted.
const MOST_NAMED: usize = 10;

/// Running the command again goes on from where any of these left it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A request failed.
    #[error(transparent)]
    Request(#[from] drover_kubernetes::Error),
    /// Stopping now would abandon this work.
    #[error(
        "nothing was removed, since the controllers have work to finish: {}. Wait for that, or abandon it with --force",
        named(.0)
    )]
    Unfinished(Vec<String>),
    /// These pods did not stop in time.
    #[error(
        "the controllers still run in {}, so their finalizers and roles were kept; run this again once they have stopped",
        named(.0)
    )]
    StillRunning(Vec<String>),
    /// The finalizers of these objects came back.
    #[error("a controller outside the installation has claimed {} again; stop it, and run this again", named(.0))]
    Reclaimed(Vec<String>),
}

fn named(all: &[String]) -> String {
    let first = all[..all.len().min(MOST_NAMED)].join(", ");
    match all.len().saturating_sub(MOST_NAMED) {
        0 => first,
        more => format!("{first}, and {more} more"),
    }
}
