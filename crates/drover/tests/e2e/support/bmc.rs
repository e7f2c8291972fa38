//! A mock of one server's Redfish BMC, on loopback, with a log of its requests. It fetches no image.

mod resources;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::{Condvar, Mutex, MutexGuard};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

pub use self::resources::{Exchange, Server};

#[derive(Clone, Copy, Default)]
pub struct BmcOptions {
    pub is_on: bool,
    pub has_tls: bool,
    pub is_on_ipv6: bool,
    /// It takes only tokens. Otherwise it takes only basic login.
    pub has_sessions: bool,
}

/// It serves until it is dropped, and accepts [`BMC_LOGIN`](super::objects::BMC_LOGIN).
pub struct MockBmc {
    pub socket: SocketAddr,
    /// Its self-signed certificate, which is for both loopback addresses.
    pub certificate: String,
    scheme: &'static str,
    shared: Arc<Shared>,
}

struct Shared {
    server: Mutex<Server>,
    /// Told when the mock is dropped.
    ended: (Mutex<bool>, Condvar),
}

impl MockBmc {
    /// Plain HTTP on IPv4, with basic login.
    pub fn powered(is_on: bool) -> Self {
        Self::start(BmcOptions { is_on, ..BmcOptions::default() })
    }

    pub fn start(options: BmcOptions) -> Self {
        let listener = TcpListener::bind(if options.is_on_ipv6 { "[::1]:0" } else { "127.0.0.1:0" }).unwrap();
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into(), "::1".into()]).unwrap();
        let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
        let tls =
            ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
                .with_safe_default_protocol_versions()
                .and_then(|builder| {
                    builder.with_no_client_auth().with_single_cert(vec![identity.cert.der().clone()], key)
                })
                .map(Arc::new)
                .unwrap();
        let shared = Arc::new(Shared { server: Mutex::new(Server::new(options)), ended: Default::default() });
        let mock = Self {
            socket: listener.local_addr().unwrap(),
            certificate: identity.cert.pem(),
            scheme: if options.has_tls { "https" } else { "http" },
            shared: shared.clone(),
        };
        thread::spawn(move || {
            for stream in listener.incoming().take_while(|_| !*shared.ended.0.lock()).flatten() {
                let (shared, tls) = (shared.clone(), tls.clone());
                thread::spawn(move || match options.has_tls {
                    true => shared.serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream)),
                    false => shared.serve(stream),
                });
            }
        });
        mock
    }

    /// For `spec.bmc.address`.
    pub fn address(&self) -> String {
        format!("redfish-virtualmedia+{}/redfish/v1/Systems/1", self.url())
    }

    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme, self.socket)
    }

    /// Its state and its log, to read or to change.
    pub fn server(&self) -> MutexGuard<'_, Server> {
        self.shared.server.lock()
    }

    /// What it has been asked to change, besides sessions, each in a word or two: `On`, `InsertMedia`, `Boot Cd`.
    pub fn writes(&self) -> Vec<String> {
        self.server().log.iter().filter_map(Exchange::write).collect()
    }
}

impl Drop for MockBmc {
    fn drop(&mut self) {
        *self.shared.ended.0.lock() = true;
        self.shared.ended.1.notify_all();
        drop(TcpStream::connect(self.socket));
    }
}

impl Shared {
    fn serve(&self, mut stream: impl Read + Write) -> io::Result<()> {
        let request = read(&mut stream)?;
        let answer = self.server.lock().answer(request);
        let Some((status, headers, body)) = answer else {
            self.ended.1.wait_while(&mut self.ended.0.lock(), |has_ended| !*has_ended);
            return Ok(());
        };
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let length = body.len();
        write!(
            stream,
            "HTTP/1.1 {status} -\r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n{body}"
        )?;
        stream.flush()
    }
}

fn read(stream: impl Read) -> io::Result<Exchange> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok);
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)?;
    let [method, path, _] = first.split(' ').collect::<Vec<_>>()[..] else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let headers = lines
        .map_while(|line| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned())));
    let mut request =
        Exchange { method: method.into(), path: path.into(), headers: headers.collect(), body: Value::Null };
    let mut body = vec![0; request.header("content-length").parse().unwrap_or(0)];
    reader.read_exact(&mut body)?;
    request.body = serde_json::from_slice(&body).unwrap_or_default();
    Ok(request)
}
