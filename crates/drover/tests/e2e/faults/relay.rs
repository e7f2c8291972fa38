//! A link to a real server that a test can watch, stall and cut. Its own side is plain HTTP.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio_rustls::TlsConnector;

/// Picks requests by their first line, followed by their body.
pub type Filter = fn(&str) -> bool;

pub struct Relay {
    address: SocketAddr,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

struct Shared {
    server: SocketAddr,
    tls: Option<TlsConnector>,
    rules: watch::Sender<Rules>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Rules {
    is_cut: bool,
    /// A change ends every connection.
    resets: u32,
    withheld: Option<Filter>,
    refused: Option<Filter>,
    /// A watch from this revision or an earlier one asks for the very first instead.
    compacted: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Seen {
    /// The first line of every request.
    pub asked: Vec<String>,
    /// Those that the server has answered, but whose answers are withheld.
    pub withheld: Vec<String>,
    /// Those that it has answered with 410 Gone.
    pub expired: Vec<String>,
}

impl Relay {
    pub fn to_url(url: &str) -> Self {
        Self::start(url, None)
    }

    /// Every request has the rights of the kubeconfig's user.
    pub fn to_cluster(kubeconfig: &Value) -> Self {
        let (cluster, user) = (&kubeconfig["clusters"][0]["cluster"], &kubeconfig["users"][0]["user"]);
        let pem = |field: &Value| BASE64_STANDARD.decode(field.as_str().unwrap()).unwrap();
        let certificate = |field| CertificateDer::from_pem_slice(&pem(field)).unwrap();
        let mut roots = rustls::RootCertStore::empty();
        roots.add(certificate(&cluster["certificate-authority-data"])).unwrap();
        let key = PrivateKeyDer::from_pem_slice(&pem(&user["client-key-data"])).unwrap();
        let config =
            rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_root_certificates(roots)
                .with_client_auth_cert(vec![certificate(&user["client-certificate-data"])], key);
        Self::start(cluster["server"].as_str().unwrap(), Some(Arc::new(config.unwrap()).into()))
    }

    fn start(url: &str, tls: Option<TlsConnector>) -> Self {
        let server = url.split('/').nth(2).unwrap().parse().unwrap();
        let shared = Arc::new(Shared { server, tls, rules: Default::default(), seen: Mutex::default() });
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let (address, own) = (listener.local_addr().unwrap(), shared.clone());
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(own.clone().serve(client));
            }
        });
        Self { address, shared, _runtime: runtime }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn seen(&self) -> Seen {
        self.shared.seen.lock().clone()
    }

    /// These requests take effect, but their client does not hear of it.
    pub fn withhold(&self, filter: Filter) {
        self.shared.seen.lock().withheld.clear();
        self.shared.rules.send_modify(|rules| rules.withheld = Some(filter));
    }

    /// Ends every connection, and from now on each that brings one of these requests.
    pub fn refuse(&self, filter: Filter) {
        self.shared
            .rules
            .send_modify(|rules| (rules.refused, rules.resets) = (Some(filter), rules.resets + 1));
    }

    pub fn cut(&self) {
        self.shared.rules.send_modify(|rules| (rules.is_cut, rules.resets) = (true, rules.resets + 1));
    }

    /// Delivers what was withheld, and takes connections again.
    pub fn mend(&self) {
        self.shared
            .rules
            .send_modify(|rules| (rules.is_cut, rules.withheld, rules.refused) = (false, None, None));
    }

    /// Ends every watch, and has the server refuse to resume it, as after a compaction at `revision`.
    pub fn expire_watches(&self, revision: u64) {
        self.shared.rules.send_modify(|rules| {
            *rules = Rules { compacted: revision, resets: rules.resets + 1, ..Rules::default() };
        });
    }
}

impl Shared {
    async fn serve(self: Arc<Self>, client: TcpStream) -> io::Result<()> {
        let mut rules = self.rules.subscribe();
        let resets = rules.borrow().resets;
        let link = async {
            let server = TcpStream::connect(self.server).await?;
            server.set_nodelay(true).and(client.set_nodelay(true))?;
            match &self.tls {
                Some(tls) => self.join(client, tls.connect(self.server.ip().into(), server).await?).await,
                None => self.join(client, server).await,
            }
        };
        tokio::select! {
            biased;
            _ = rules.wait_for(|rules| rules.is_cut || rules.resets != resets) => Ok(()),
            outcome = link => outcome,
        }
    }

    async fn join(&self, mut client: TcpStream, server: impl AsyncRead + AsyncWrite) -> io::Result<()> {
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), tokio::io::split(server));
        let request = Mutex::default();
        tokio::select! {
            outcome = self.pass_requests(BufReader::new(from_client), to_server, &request) => outcome,
            outcome = self.pass_answers(from_server, to_client, &request) => outcome,
        }
    }

    async fn pass_requests(
        &self,
        mut client: BufReader<impl AsyncRead + Unpin>,
        mut server: impl AsyncWrite + Unpin,
        request: &Mutex<String>,
    ) -> io::Result<()> {
        loop {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                if client.read_line(&mut head).await? == 0 {
                    return Ok(());
                }
            }
            let mut body =
                vec![0; number_after("content-length: ", &head.to_lowercase()).unwrap_or(0) as usize];
            client.read_exact(&mut body).await?;
            let line = head.lines().next().unwrap().to_owned();
            *request.lock() = format!("{line}\n{}", String::from_utf8_lossy(&body));
            let version = number_after("resourceVersion=", &line).filter(|_| is_watch(&line));
            if let Some(version) = version.filter(|version| *version <= self.rules.borrow().compacted) {
                head = head.replacen(&format!("resourceVersion={version}"), "resourceVersion=1", 1);
            }
            let is_refused = self.rules.borrow().refused.is_some_and(|filter| filter(&line));
            self.seen.lock().asked.push(line);
            if is_refused {
                return Ok(());
            }
            server.write_all(&[head.as_bytes(), &body].concat()).await?;
            server.flush().await?;
        }
    }

    async fn pass_answers(
        &self,
        mut server: impl AsyncRead + Unpin,
        mut client: impl AsyncWrite + Unpin,
        request: &Mutex<String>,
    ) -> io::Result<()> {
        let (mut rules, mut buffer) = (self.rules.subscribe(), vec![0; 32 << 10]);
        while let count @ 1.. = server.read(&mut buffer).await? {
            let request = request.lock().clone();
            let line = request.lines().next().unwrap_or_default().to_owned();
            if is_watch(&line) && String::from_utf8_lossy(&buffer[..count]).contains("\"code\":410") {
                self.seen.lock().expired.push(line.clone());
            }
            let is_withheld = |rules: &Rules| rules.withheld.is_some_and(|filter| filter(&request));
            if is_withheld(&rules.borrow()) {
                self.seen.lock().withheld.push(line);
                rules.wait_for(|rules| !is_withheld(rules)).await.map(drop).unwrap();
            }
            client.write_all(&buffer[..count]).await?;
        }
        Ok(())
    }
}

pub fn is_watch(request: &str) -> bool {
    request.starts_with("GET ") && request.contains("watch=true")
}

fn number_after(label: &str, text: &str) -> Option<u64> {
    text.split_once(label)?.1.split(|each: char| !each.is_ascii_digit()).next()?.parse().ok()
}
