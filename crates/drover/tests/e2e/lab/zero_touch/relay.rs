//! Passes TCP on, in place of a site's proxy or of a virtual address.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread;

use crate::support::until;

pub struct Relay {
    pub socket: SocketAddr,
    limit: Arc<AtomicU64>,
    has_ended: Arc<AtomicBool>,
}

impl Relay {
    /// An HTTP proxy that connects to `to` and nowhere else.
    pub fn proxy(to: SocketAddr) -> Self {
        Self::start(([127, 0, 0, 1], 0).into(), to, true)
    }

    pub fn plain(from: SocketAddr, to: SocketAddr) -> Self {
        Self::start(from, to, false)
    }

    /// From now on, a connection stalls once it has brought its client so many bytes. Raising the limit then cuts it.
    pub fn stall_after(&self, bytes: u64) {
        self.limit.store(bytes, Ordering::Relaxed);
    }

    fn start(from: SocketAddr, to: SocketAddr, is_proxy: bool) -> Self {
        let listener = TcpListener::bind(from).unwrap();
        let relay = Self {
            socket: listener.local_addr().unwrap(),
            limit: Arc::new(u64::MAX.into()),
            has_ended: Arc::default(),
        };
        let (limit, has_ended) = (relay.limit.clone(), relay.has_ended.clone());
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| !has_ended.load(Ordering::Relaxed)).flatten() {
                let limit = limit.clone();
                thread::spawn(move || pass(&client, to, is_proxy, &limit));
            }
        });
        relay
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.has_ended.store(true, Ordering::Relaxed);
        drop(TcpStream::connect(self.socket));
    }
}

fn pass(mut client: &TcpStream, to: SocketAddr, is_proxy: bool, limit: &AtomicU64) -> io::Result<()> {
    let (server, mut buffer) = (TcpStream::connect(to)?, vec![0; 64 << 10]);
    if is_proxy {
        let count = client.read(&mut buffer)?;
        assert!(buffer[..count].starts_with(format!("CONNECT {to} ").as_bytes()));
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    }
    let mut requests = client;
    thread::scope(|scope| {
        scope.spawn(|| {
            drop(io::copy(&mut requests, &mut &server));
            server.shutdown(Shutdown::Both)
        });
        let mut brought = 0;
        while let Ok(count @ 1..) = (&server).read(&mut buffer) {
            brought += count as u64;
            let is_stalled = || brought > limit.load(Ordering::Relaxed);
            let was_stalled = is_stalled();
            until(is_stalled, |is_stalled| !is_stalled);
            if was_stalled || client.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        client.shutdown(Shutdown::Both)
    })
}
