//! What BMCs and hosts reach. Each route is below one InfraEnv, and opens only to that one's own key or token.

mod reports;

use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use drover_host_protocol::LONGEST_REPORT_BYTES;
use drover_kubernetes::Key;
use drover_listener::{Download, Request, Response, Site};
use http::StatusCode;
use tokio_rustls::TlsAcceptor;

use crate::Hub;
use crate::stored::{Discovery, Record};

pub(crate) struct Routes {
    pub hub: Arc<Hub>,
    pub acceptor: TlsAcceptor,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Iso,
    Disk,
    Report,
}

/// The InfraEnv that a request is for, and the rest of its path.
fn split(path: &str) -> Option<(Key, Vec<&str>)> {
    let mut parts = path.strip_prefix("/sites/")?.split('/');
    let key = Key { namespace: parts.next()?.to_owned(), name: parts.next()?.to_owned() };
    Some((key, parts.collect()))
}

/// A wrong key gets the same answer as a site that does not exist.
pub(crate) fn admit(
    request: &Request,
    find: impl Fn(&Key) -> Option<Discovery>,
) -> Result<(Key, Discovery, Route), Response> {
    let refused =
        || Response::text(StatusCode::UNAUTHORIZED, "there is no such InfraEnv, or this is not its token");
    let absent = |what| Response::text(StatusCode::NOT_FOUND, what);
    let (key, rest) = split(&request.path).ok_or_else(|| absent("there is nothing here"))?;
    let discovery = find(&key).ok_or_else(refused)?;
    let (given, own) = match rest[..] {
        ["iso", given, ..] => (Some(given), &discovery.download_key),
        _ => (request.bearer_token(), &discovery.token),
    };
    verify_slices_are_equal(given.ok_or_else(refused)?.as_bytes(), own.as_bytes()).map_err(|_| refused())?;
    let route = match rest[..] {
        ["report"] if request.method == "POST" => Route::Report,
        ["iso" | "disk", ..] if !request.only_reads() => return Err(Response::only_reading()),
        // A count between the two makes a host's URL new, so that it boots again.
        ["iso", _, file] | ["iso", _, _, file] if file == discovery.file_name() => Route::Iso,
        ["iso", ..] => return Err(absent("the InfraEnv has another image now")),
        ["disk", digest] if digest.replace("%3A", ":") == discovery.image.release.disk.digest => Route::Disk,
        _ => return Err(absent("the InfraEnv has no such thing")),
    };
    Ok((key, discovery, route))
}

impl Routes {
    fn admit(&self, request: &Request) -> Result<(Key, Discovery, Route), Response> {
        admit(request, |key| Discovery::from_secret(&*self.hub.discoveries.get(&Discovery::key(key))?).ok())
    }
}

impl Site for Routes {
    const NAME: &str = "install server";
    const LONGEST_BODY: Option<usize> = Some(LONGEST_REPORT_BYTES);
    // Each host has a connection for reports and one for its disk, and many sites may be behind one address.
    const MOST_CONNECTIONS: usize = 2048;
    const MOST_FROM_ONE_ADDRESS: usize = 1024;
    // A host that is writing its disk has little processor time left.
    const TIME_TO_ASK: Duration = Duration::from_secs(60);

    fn tls(&self) -> Option<TlsAcceptor> {
        Some(self.acceptor.clone())
    }

    async fn stream(&self, request: &Request) -> Option<Download> {
        let (_, discovery, route) = self.admit(request).ok()?;
        let (library, release) = (&self.hub.stock.library, &discovery.image.release);
        match route {
            Route::Iso => Some(Download {
                file: library.file(&release.iso)?,
                tag: discovery.file_name(),
                patch: Some((release.iso.config_area.offset, discovery.ignition.into_bytes())),
            }),
            Route::Disk => Some(Download {
                file: library.file(&release.disk)?,
                patch: None,
                tag: release.disk.digest.clone(),
            }),
            Route::Report => None,
        }
    }

    async fn answer(&self, request: &Request) -> Response {
        if request.path == "/healthz" {
            return Response { summary: String::new(), ..Response::text(StatusCode::OK, "ok") };
        }
        match self.admit(request) {
            Ok((infra_env, _, Route::Report)) => {
                reports::answer(&self.hub.cluster, &infra_env, &request.body).await
            }
            Ok(_) => {
                Response::text(StatusCode::SERVICE_UNAVAILABLE, "the host image is still being downloaded")
            }
            Err(refusal) => refusal,
        }
    }
}
