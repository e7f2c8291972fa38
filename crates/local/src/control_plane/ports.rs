//! Chooses loopback ports.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::{fs, io};

use crate::state;

/// Holds the API server's port from one run to the next.
const RECORD: &str = "api-port";

#[derive(Clone, Copy, Debug)]
pub struct Ports {
    pub api: u16,
    pub etcd_client: u16,
    pub etcd_peer: u16,
}

impl Ports {
    /// Picks ports that were free a moment ago, with `preferred` for the API server if that is free.
    pub fn pick(preferred: Option<u16>) -> io::Result<Self> {
        let bind = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        // All three are bound at once, so that they differ.
        let api = bind(preferred.unwrap_or(0)).or_else(|_| bind(0))?;
        let (client, peer) = (bind(0)?, bind(0)?);
        Ok(Self {
            api: api.local_addr()?.port(),
            etcd_client: client.local_addr()?.port(),
            etcd_peer: peer.local_addr()?.port(),
        })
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

    #[test]
    fn a_preferred_port_that_is_taken_is_replaced() {
        let rival = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let taken = rival.local_addr().unwrap().port();
        let Ports { api, etcd_client, etcd_peer } = Ports::pick(Some(taken)).unwrap();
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
