//! A proxy for libvirt's RPC, on a unix socket. Each connection and each change meets the weather.

use std::io::{self, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use parking_lot::Mutex;

use crate::{Fault, Weather};

/// A frame starts with these, each of four bytes.
const LENGTH: usize = 0;
const PROGRAM: usize = 1;
const PROCEDURE: usize = 3;
const KIND: usize = 4;
const STATUS: usize = 6;
const HEADER_BYTES: usize = 28;

const REMOTE_PROGRAM: u32 = 0x2000_8086;
const OPEN: u32 = 1;

const CALL: u32 = 0;
const REPLY: u32 = 1;
const STREAM: u32 = 3;

const FINISHED: u32 = 0;
const FAILED: u32 = 1;

/// By the numbers of their procedures.
const CHANGES: [(u32, &str); 12] = [
    (9, "start a domain"),
    (11, "define a domain"),
    (12, "destroy a domain"),
    (29, "set a domain's autostart"),
    (35, "undefine a domain"),
    (93, "create a volume"),
    (94, "delete a volume"),
    (196, "start a domain"),
    (208, "upload a volume"),
    (231, "undefine a domain"),
    (291, "update a network"),
    (350, "define a domain"),
];

struct Frame(Vec<u8>);

/// It serves until it is dropped.
pub(super) struct Proxy {
    pub socket: PathBuf,
    pub shared: Arc<Shared>,
}

#[derive(Default)]
pub(super) struct Shared {
    pub weather: Weather,
    /// How many calls pass before one fails.
    pub fuse: Mutex<Option<usize>>,
    /// The XML of each domain and volume that was asked for.
    pub documents: Mutex<Vec<String>>,
    has_ended: AtomicBool,
}

impl Proxy {
    pub fn start(socket: PathBuf, daemon: PathBuf) -> Self {
        let listener = UnixListener::bind(&socket).unwrap();
        let proxy = Self { socket, shared: Arc::default() };
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            let clients = listener.incoming().take_while(|_| !shared.has_ended.load(Ordering::SeqCst));
            for client in clients.flatten() {
                let (shared, daemon) = (shared.clone(), daemon.clone());
                thread::spawn(move || shared.serve(&client, &UnixStream::connect(daemon)?));
            }
        });
        proxy
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.has_ended.store(true, Ordering::SeqCst);
        drop(UnixStream::connect(&self.socket));
    }
}

impl Shared {
    /// virsh has one call open at a time, so one thread can carry both ways.
    fn serve(&self, client: &UnixStream, daemon: &UnixStream) -> io::Result<()> {
        loop {
            let frame = Frame::read(client)?;
            if !frame.is(CALL) && !frame.ends_stream() {
                frame.write(daemon)?;
                continue;
            }
            self.documents.lock().extend(frame.document());
            let procedure = frame.word(PROCEDURE);
            let change = CHANGES.iter().find(|(each, _)| *each == procedure).map(|(_, change)| *change);
            let carry_out = || frame.exchange(client, daemon);
            let outcome = if self.blows_fuse() {
                Err(Fault::Fails)
            } else if change.is_some() || procedure == OPEN {
                self.weather.pass(change, carry_out)
            } else {
                Ok(carry_out())
            };
            match outcome {
                Ok(reply) => reply?.write(client)?,
                Err(Fault::Fails) => frame.failure().write(client)?,
                // libvirtd has no way to ask for patience, and drops the clients that are over its limit.
                Err(Fault::Throttled | Fault::Unanswered) => return Ok(()),
            }
        }
    }

    fn blows_fuse(&self) -> bool {
        let mut fuse = self.fuse.lock();
        let blows = *fuse == Some(0);
        *fuse = fuse.and_then(|calls| calls.checked_sub(1));
        blows
    }
}

impl Frame {
    fn read(mut stream: &UnixStream) -> io::Result<Self> {
        let mut frame = Self(vec![0; HEADER_BYTES]);
        stream.read_exact(&mut frame.0)?;
        frame.0.resize((frame.word(LENGTH) as usize).max(HEADER_BYTES), 0);
        stream.read_exact(&mut frame.0[HEADER_BYTES..])?;
        Ok(frame)
    }

    fn write(&self, mut stream: &UnixStream) -> io::Result<()> {
        stream.write_all(&self.0)
    }

    fn word(&self, index: usize) -> u32 {
        u32::from_be_bytes(self.0[index * 4..][..4].try_into().unwrap())
    }

    fn is(&self, kind: u32) -> bool {
        self.word(PROGRAM) == REMOTE_PROGRAM && self.word(KIND) == kind
    }

    fn ends_stream(&self) -> bool {
        self.is(STREAM) && [FINISHED, FAILED].contains(&self.word(STATUS))
    }

    /// Gives the daemon's reply. Events and keepalives go straight on.
    fn exchange(&self, client: &UnixStream, daemon: &UnixStream) -> io::Result<Self> {
        self.write(daemon)?;
        loop {
            let frame = Self::read(daemon)?;
            if frame.is(REPLY) || frame.ends_stream() {
                return Ok(frame);
            }
            drop(frame.write(client));
        }
    }

    fn document(&self) -> Option<String> {
        let text = String::from_utf8_lossy(&self.0);
        ["domain", "volume"].into_iter().find_map(|root| {
            let (start, close) = (text.find(&format!("<{root}"))?, format!("</{root}>"));
            Some(text[start..text.rfind(&close)? + close.len()].to_owned())
        })
    }

    /// An internal error, in reply to this.
    fn failure(&self) -> Self {
        const WORDS: &[u8; 32] = b"internal error: a fault, by test";
        let words = |words: &[u32]| words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<_>>();
        // Its code, origin and message; then its level, and seven details that it lacks.
        let (before, after) = (words(&[1, 7, 1, WORDS.len() as u32]), words(&[2, 0, 0, 0, 0, 0, 0, 0]));
        let mut bytes = [&self.0[..HEADER_BYTES], &before, WORDS, &after].concat();
        let kind = if self.is(STREAM) { STREAM } else { REPLY };
        for (index, word) in [(LENGTH, bytes.len() as u32), (KIND, kind), (STATUS, FAILED)] {
            bytes[index * 4..][..4].copy_from_slice(&word.to_be_bytes());
        }
        Self(bytes)
    }
}
