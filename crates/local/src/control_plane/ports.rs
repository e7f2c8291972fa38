//! Chooses loopback ports.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use tokio::time::{Instant, sleep};

use crate::state;

/// Holds the API server's port from one run to the next.
const RECORD: &str = "api-port";

/// A killed run's API server holds its port for a moment longer than its parent holds the lock. Whoever
/// holds the port for longer than this is somebody else.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);

/// About as long as the kernel takes to tear that server down.
const RELEASE_POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug)]
pub struct Ports {
    pub api: u16,
    pub etcd_client: u16,
    pub etcd_peer: u16,
}

impl Ports {
    /// Picks ports that were free a moment ago, with `preferred` for the API server if that is free.
    pub async fn pick(preferred: Option<u16>) -> io::Result<Self> {
        // All three are bound at once, so that they differ.
        let api = bind_when_released(preferred.unwrap_or(0)).await.or_else(|_| bind(0))?;
        let (client, peer) = (bind(0)?, bind(0)?);
        Ok(Self {
            api: api.local_addr()?.port(),
            etcd_client: client.local_addr()?.port(),
            etcd_peer: peer.local_addr()?.port(),
        })
    }
}

fn bind(port: u16) -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
}

async fn bind_when_released(port: u16) -> io::Result<TcpListener> {
    let deadline = Instant::now() + RELEASE_TIMEOUT;
    loop {
        match bind(port) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && Instant::now() < deadline => {
                sleep(RELEASE_POLL_INTERVAL).await;
            }
            outcome => return outcome,
        }
    }
}

pub fn url(port: u16) -> String {
    format!("https://{}:{port}", Ipv4Addr::LOCALHOST)
}

/// The previous run's API port. It is only a preference, so an unreadable record is no error.
pub fn recall(state: &Path) -> Option<u16> {
    fs::read_to_string(state.join(RECORD)).ok()?.trim().parse().ok()
}

pub fn remember(state: &Path, port: u16) -> Result<(), state::Error> {
    state::write_atomically(state.join(RECORD), format!("{port}\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_preferred_port_is_kept_if_its_holder_lets_go_soon() {
        let dying = bind(0).unwrap();
        let port = dying.local_addr().unwrap().port();
        let (ports, ()) = futures::future::join(Ports::pick(Some(port)), async { drop(dying) }).await;
        assert_eq!(ports.unwrap().api, port);
    }

    #[tokio::test]
    async fn a_preferred_port_that_stays_taken_is_replaced() {
        let rival = bind(0).unwrap();
        let taken = rival.local_addr().unwrap().port();
        let Ports { api, etcd_client, etcd_peer } = Ports::pick(Some(taken)).await.unwrap();
        assert_eq!(std::collections::HashSet::from([taken, api, etcd_client, etcd_peer]).len(), 4);
    }

    #[test]
    fn the_api_port_is_remembered() {
        let state = tempfile::TempDir::new().unwrap();
        assert_eq!(recall(state.path()), None);
        remember(state.path(), 40_123).unwrap();
        assert_eq!(recall(state.path()), Some(40_123));
    }
}
