//! Serves a directory on loopback: its git repositories through `git http-backend`, and its other files as they are.
//!
//! It needs only the standard library, so that other crates' tests can include it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

/// A server that runs until it is dropped.
pub struct Served {
    address: SocketAddr,
    is_stopped: Arc<AtomicBool>,
    listener: Option<JoinHandle<()>>,
}

impl Served {
    /// Serves the repositories in `directory`, bare or not. With a user and password, it serves only them.
    pub fn start(directory: &Path, login: Option<(&str, &str)>) -> Self {
        let authorization =
            login.map(|(user, password)| format!("Basic {}", base64(&format!("{user}:{password}"))));
        let site = Site { directory: directory.to_owned(), authorization };
        Self::with(move |stream| site.answer(stream))
    }

    /// Hands each connection to `serve`, on a thread of its own.
    pub fn with(serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let (socket, serve) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(serve));
        let (address, is_stopped) = (socket.local_addr().unwrap(), Arc::new(AtomicBool::new(false)));
        let stop = is_stopped.clone();
        let listener = thread::spawn(move || {
            for stream in socket.incoming().take_while(|_| !stop.load(Ordering::SeqCst)).flatten() {
                let serve = serve.clone();
                thread::spawn(move || serve(stream));
            }
        });
        Self { address, is_stopped, listener: Some(listener) }
    }

    /// The URL of the repository or file of this name.
    pub fn url(&self, name: &str) -> String {
        format!("http://{}/{name}", self.address)
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        if TcpStream::connect(self.address).is_ok() {
            self.listener.take().map(JoinHandle::join);
        }
    }
}

/// What is served, and to whom.
pub struct Site {
    pub directory: PathBuf,
    /// The `Authorization` header that a request must have.
    pub authorization: Option<String>,
}

pub struct Request {
    method: String,
    /// Its path and query.
    pub target: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Site {
    /// Answers one request.
    pub fn answer(&self, mut stream: impl Read + Write) -> io::Result<()> {
        let request = Request::read(&mut stream)?;
        let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
        if self.authorization.as_ref().is_some_and(|wanted| wanted != request.header("authorization")) {
            return respond(stream, "401 Unauthorized", "WWW-Authenticate: Basic realm=\"test\"\r\n", b"");
        }
        if !path.ends_with("/info/refs") && !path.ends_with("/git-upload-pack") {
            let is_manifest = path.contains("/manifests/");
            let kind = if is_manifest { "vnd.oci.image.manifest.v1+json" } else { "octet-stream" };
            return match std::fs::read(self.directory.join(path.trim_start_matches('/'))) {
                Ok(body) => {
                    respond(stream, "200 OK", &format!("Content-Type: application/{kind}\r\n"), &body)
                }
                Err(_) => respond(stream, "404 Not Found", "", b""),
            };
        }
        let mut backend = Command::new("git");
        backend.arg("http-backend").env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        backend.env("GIT_PROJECT_ROOT", &self.directory).envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REQUEST_METHOD", &request.method),
            ("PATH_INFO", path),
            ("QUERY_STRING", query),
            ("CONTENT_TYPE", request.header("content-type")),
            ("HTTP_CONTENT_ENCODING", request.header("content-encoding")),
            ("HTTP_GIT_PROTOCOL", request.header("git-protocol")),
        ]);
        let mut backend =
            backend.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut input = backend.stdin.take().unwrap();
        thread::spawn(move || input.write_all(&request.body));
        let output = backend.wait_with_output()?.stdout;
        let end = output.windows(4).position(|each| each == b"\r\n\r\n").ok_or(io::ErrorKind::InvalidData)?;
        let headers = String::from_utf8_lossy(&output[..end + 2]);
        let status = headers.lines().find_map(|line| line.strip_prefix("Status: ")).unwrap_or("200 OK");
        respond(stream, status, &headers, &output[end + 4..])
    }
}

/// Each of `headers` ends with its line break.
pub fn respond(mut stream: impl Write, status: &str, headers: &str, body: &[u8]) -> io::Result<()> {
    let head =
        format!("HTTP/1.1 {status}\r\n{headers}Content-Length: {}\r\nConnection: close\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), body].concat())?;
    stream.flush()
}

impl Request {
    pub fn read(stream: impl Read) -> io::Result<Self> {
        let mut reader = BufReader::new(stream);
        let first = line(&mut reader)?;
        let mut words = first.split(' ').map(str::to_owned);
        let (method, target) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        let mut request = Self { method, target, headers: Vec::new(), body: Vec::new() };
        while let Some((name, value)) = line(&mut reader)?.split_once(": ") {
            request.headers.push((name.to_lowercase(), value.to_owned()));
        }
        let length = request.header("content-length").parse().unwrap_or(0);
        reader.by_ref().take(length).read_to_end(&mut request.body)?;
        if request.header("transfer-encoding") == "chunked" {
            while let Ok(length @ 1..) = u64::from_str_radix(&line(&mut reader)?, 16) {
                reader.by_ref().take(length).read_to_end(&mut request.body)?;
                line(&mut reader)?;
            }
            line(&mut reader)?;
        }
        Ok(request)
    }

    fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(each, _)| each == name).map_or("", |(_, value)| value)
    }
}

fn line(reader: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    Ok(line.trim_end().to_owned())
}

fn base64(text: &str) -> String {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let mut encoded = String::new();
    for chunk in text.as_bytes().chunks(3) {
        let bits =
            (0..3).fold(0_usize, |bits, index| bits << 8 | usize::from(*chunk.get(index).unwrap_or(&0)));
        let digit = |index: usize| {
            if index > chunk.len() { '=' } else { DIGITS[bits >> (18 - 6 * index) & 63].into() }
        };
        encoded.extend((0..4).map(digit));
    }
    encoded
}
