//! The kubelet's probes.
//!
//! Neither asks the API server: its outage must not restart every replica, or take them out of their Service.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use drover_listener::{Request, Response, Site};
use http::StatusCode;
use tokio_rustls::TlsAcceptor;

use crate::replica::Standing;

pub(crate) struct Probes(pub Arc<Standing>);

impl Site for Probes {
    const NAME: &str = "probes";

    fn tls(&self) -> Option<TlsAcceptor> {
        None
    }

    async fn answer(&self, request: &Request) -> Response {
        let unlogged = |status, text| Response { summary: String::new(), ..Response::text(status, text) };
        match request.path.as_str() {
            _ if !request.only_reads() => Response::only_reading(),
            "/readyz" if !self.0.is_ready.load(Ordering::Relaxed) => {
                unlogged(StatusCode::SERVICE_UNAVAILABLE, "starting or stopping")
            }
            "/healthz" | "/readyz" => unlogged(StatusCode::OK, "ok"),
            _ => Response::text(StatusCode::NOT_FOUND, "only /healthz and /readyz are served"),
        }
    }
}
