//! Prometheus metrics, over TLS and only for those whom the cluster allows.

mod access;
mod certificate;
mod fleet;
mod page;
mod process;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use drover_kubernetes::Cluster;
use drover_listener::{Request, Response, Site};
use http::StatusCode;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::registry::Registry;
use tokio_rustls::TlsAcceptor;

use self::access::Access;
use self::certificate::Certificate;
use self::page::Page;
use self::process::Process;
use crate::Error;
use crate::replica::Standing;

const PATH: &str = "/metrics";

pub(crate) struct Metrics {
    access: Access,
    certificate: Certificate,
    registry: Arc<Registry>,
}

impl Metrics {
    pub fn new(
        cluster: &Cluster,
        standing: Arc<Standing>,
        lease: Option<String>,
        tls: Option<PathBuf>,
    ) -> Result<Self, Error> {
        let mut registry = Registry::default();
        let sources = Sources { cluster: cluster.clone(), standing, process: Process::new(lease) };
        registry.register_collector(Box::new(sources));
        let certificate = Certificate::new(tls).map_err(Error::Certificate)?;
        Ok(Self { access: Access::new(cluster), certificate, registry: Arc::new(registry) })
    }
}

impl Site for Metrics {
    const NAME: &str = "metrics";

    fn tls(&self) -> Option<TlsAcceptor> {
        Some(self.certificate.current())
    }

    async fn answer(&self, request: &Request) -> Response {
        if !request.only_reads() {
            return Response::only_reading();
        }
        if request.path != PATH {
            return Response::text(StatusCode::NOT_FOUND, format!("only {PATH} is served"));
        }
        if let Err(refusal) = self.access.admit(request.bearer_token()).await {
            return refusal;
        }
        // A large fleet's page takes too long to write on a thread that controllers share.
        let registry = self.registry.clone();
        let page = tokio::task::spawn_blocking(move || {
            let mut body = String::new();
            prometheus_text::encode(&mut body, &registry).map(|()| body)
        });
        match page.await {
            Ok(Ok(body)) => {
                let content_type = prometheus_text::CONTENT_TYPE;
                Response { status: StatusCode::OK, content_type, body, summary: String::new() }
            }
            _ => Response::text(StatusCode::INTERNAL_SERVER_ERROR, "the metrics could not be written"),
        }
    }
}

/// Nothing is kept between scrapes: each reads the controllers' own caches.
struct Sources {
    cluster: Cluster,
    standing: Arc<Standing>,
    process: Process,
}

impl fmt::Debug for Sources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Sources")
    }
}

impl Collector for Sources {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let (mut page, is_active) = (Page(encoder), self.standing.is_active.load(Ordering::Relaxed));
        self.process.write(&mut page, is_active)?;
        // A standby may have caches too, and a sum over replicas would count their objects twice.
        if is_active { fleet::write(&mut page, &self.cluster) } else { Ok(()) }
    }
}
