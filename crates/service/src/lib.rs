//! What makes the controllers a service: leader election, probes and metrics.

mod election;
mod metrics;
mod probes;
mod replica;

use std::net::SocketAddr;

pub use self::election::{Election, Timing};
pub use self::replica::{Controllers, Replica};

/// Why a replica cannot start, or cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The address is taken, or is not this machine's.
    #[error("cannot serve {0} on {1}: {2}")]
    Listen(&'static str, SocketAddr, std::io::Error),
    /// No certificate could be made.
    #[error("cannot make a certificate for the metrics: {0}")]
    Certificate(String),
    /// The times would allow two leaders at once, or none for long.
    #[error(
        "the lease must last longer than its renew deadline, which must be at least twice its retry period"
    )]
    Timing,
    /// The API server does not let this replica stand.
    #[error(transparent)]
    Refused(drover_kubernetes::Error),
    /// This replica was the leader, and must not go on.
    #[error("lost the lease {lease}: {cause}")]
    Lost {
        /// Its namespace and name.
        lease: String,
        /// What happened.
        cause: String,
    },
}
