//! Refuses a bad object when it is applied, with the words of `drover check`.
//!
//! It is a courtesy and no boundary: the API server goes on when it gets no answer.

mod certificate;
mod review;

use std::sync::Arc;

use drover_kubernetes::Cluster;
use drover_listener::{Request, Response, Site};
use http::StatusCode;
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;

use self::certificate::Keeper;
pub use self::review::Validation;

/// Of its configuration, its Service and its Secret.
pub(crate) const NAME: &str = "drover-webhook";

/// A parsed body takes many times its size, and anyone who reaches the port can send one.
const REVIEWS_AT_ONCE: usize = 2;

struct Webhook {
    validation: Arc<Validation>,
    acceptor: Mutex<TlsAcceptor>,
    turns: Semaphore,
}

/// Serves once there is a certificate, and keeps that fresh. It never returns.
pub async fn serve(cluster: Cluster, listener: TcpListener, validation: Validation) {
    let mut keeper = Keeper::new(cluster);
    let (validation, acceptor) = (Arc::new(validation), Mutex::new(keeper.next().await));
    let webhook = Arc::new(Webhook { validation, acceptor, turns: Semaphore::new(REVIEWS_AT_ONCE) });
    let renew = async {
        loop {
            let next = keeper.next().await;
            *webhook.acceptor.lock() = next;
        }
    };
    tokio::join!(renew, drover_listener::serve(listener, webhook.clone()));
}

impl Site for Webhook {
    const NAME: &str = "webhook";

    /// An update brings two objects, and etcd stores none of more than 1.5 MiB.
    const LONGEST_BODY: Option<usize> = Some(4 << 20);

    fn tls(&self) -> Option<TlsAcceptor> {
        Some(self.acceptor.lock().clone())
    }

    async fn answer(&self, request: &Request) -> Response {
        if request.method != "POST" || request.path != "/validate" {
            return Response::text(StatusCode::NOT_FOUND, "only POST /validate is served");
        }
        let _turn = self.turns.acquire().await;
        let (validation, body) = (self.validation.clone(), request.body.clone());
        let review =
            move || validation.review(&serde_json::from_slice(&body).ok()?).map(|answer| answer.to_string());
        match tokio::task::spawn_blocking(review).await {
            Ok(Some(body)) => Response {
                status: StatusCode::OK,
                content_type: "application/json",
                body,
                summary: String::new(),
            },
            Ok(None) => Response::text(StatusCode::BAD_REQUEST, "the body is not an AdmissionReview"),
            Err(_) => Response::text(StatusCode::INTERNAL_SERVER_ERROR, "the validation has crashed"),
        }
    }
}
