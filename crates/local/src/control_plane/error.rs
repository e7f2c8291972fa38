//! Why the control plane did not start, or stopped.

use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use drover_toolchain::Tool;

use super::ProbeError;
use crate::state;

/// A failure of the control plane.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file in the state directory could not be read or written.
    #[error(transparent)]
    State(#[from] state::Error),
    /// A stored key is damaged.
    #[error("cannot use the key {}; delete it to have a new one made", path.display())]
    ReadKey {
        /// The key's file.
        path: PathBuf,
        /// The cause.
        source: rcgen::Error,
    },
    /// A key or certificate could not be made.
    #[error("cannot create the credentials of {name}")]
    Issue {
        /// Whom they were for.
        name: &'static str,
        /// The cause.
        source: rcgen::Error,
    },
    /// No loopback port could be bound.
    #[error("cannot find free ports on 127.0.0.1")]
    PickPorts(#[source] io::Error),
    /// A program could not be started.
    #[error("cannot start {program}")]
    Spawn {
        /// The program.
        program: Tool,
        /// The cause.
        source: io::Error,
    },
    /// The client that asks a program whether it is ready could not be set up.
    #[error("cannot set up a client for {program}")]
    Client {
        /// The program.
        program: Tool,
        /// The cause.
        source: reqwest::Error,
    },
    /// A program kept running and never became ready.
    #[error("{program} was not ready after {waited:?}; {log}")]
    NotReady {
        /// The program.
        program: Tool,
        /// How long it was given.
        waited: Duration,
        /// Its log's path and last lines.
        log: String,
        /// Its last answer.
        source: ProbeError,
    },
    /// A program ended without being asked to.
    #[error("{program} stopped unexpectedly{}; {log}", status.map(|s| format!(" ({s})")).unwrap_or_default())]
    Exited {
        /// The program.
        program: Tool,
        /// How it ended, if the system could say.
        status: Option<ExitStatus>,
        /// Its log's path and last lines.
        log: String,
    },
}

impl Error {
    /// Whether a program failed to bind its port. Only its log says so, in Go's words for `EADDRINUSE`.
    pub(super) fn is_port_taken(&self) -> bool {
        matches!(self, Self::Exited { log, .. } if log.contains("bind: address already in use"))
    }
}
