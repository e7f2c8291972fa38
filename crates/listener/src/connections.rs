//! Accepts connections, and keeps any one client from using them up.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsAcceptor;

use crate::download::{Download, Transfer};
use crate::http::{self, Request, Response};

/// A BMC reads its medium in bursts, and a handshake is slow on its processor.
const TIME_TO_ASK_AGAIN: Duration = Duration::from_secs(60);

/// The largest answer that is not a download is about 4 MB, which takes this long at 256 kbit/s.
const TIME_TO_RECEIVE: Duration = Duration::from_secs(120);

/// Anyone can cause a refusal, so they must not be able to fill the log.
const BETWEEN_WARNINGS: Duration = Duration::from_secs(5);

/// Accepting fails when the process has no descriptors left.
const AFTER_FAILURE: Duration = Duration::from_millis(200);

/// What is served on one port.
pub trait Site: Send + Sync + 'static {
    /// What the log calls it.
    const NAME: &str;

    /// The most bytes that a request's body may have. With `None`, no body is read.
    const LONGEST_BODY: Option<usize> = None;

    /// Ignition tries again when it is turned away, so a crowd of machines only takes longer. A connection takes one
    /// file descriptor, and a second during a download.
    const MOST_CONNECTIONS: usize = 256;

    /// How many of those one address may have.
    const MOST_FROM_ONE_ADDRESS: usize = 32;

    /// For the handshake and the request together.
    const TIME_TO_ASK: Duration = Duration::from_secs(10);

    /// The TLS for the next connection, or `None` for plain HTTP.
    fn tls(&self) -> Option<TlsAcceptor>;

    /// It must not take long, since its client holds one of few connections.
    fn answer(&self, request: &Request) -> impl Future<Output = Response> + Send;

    /// The file that answers a `GET` or `HEAD`, if one does. It is asked before [`Site::answer`], for every range.
    fn stream(&self, _request: &Request) -> impl Future<Output = Option<Download>> + Send {
        async { None }
    }
}

#[derive(Default)]
struct Clients {
    open: Mutex<HashMap<IpAddr, usize>>,
    last_warning: Mutex<Option<Instant>>,
}

/// Counts as an open connection until it is dropped.
struct Seat(Arc<Clients>, IpAddr);

impl Clients {
    fn admit<S: Site>(self: &Arc<Self>, address: IpAddr) -> Option<Seat> {
        let mut open = self.open.lock();
        if open.values().sum::<usize>() >= S::MOST_CONNECTIONS
            || open.get(&address) >= Some(&S::MOST_FROM_ONE_ADDRESS)
        {
            return None;
        }
        *open.entry(address).or_default() += 1;
        Some(Seat(self.clone(), address))
    }

    fn warn(&self, site: &str, message: &str) {
        let mut last = self.last_warning.lock();
        if last.is_none_or(|last| last.elapsed() >= BETWEEN_WARNINGS) {
            *last = Some(Instant::now());
            tracing::warn!("{site}: {message}");
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.open.lock().retain(|address, count| {
            *count -= usize::from(*address == self.1);
            *count > 0
        });
    }
}

/// Answers one request on each connection, after any number of downloads. It never returns.
pub async fn serve<S: Site>(listener: TcpListener, site: Arc<S>) {
    let clients = Arc::new(Clients::default());
    loop {
        let (stream, peer) = match listener.accept().await {
            Ok((stream, peer)) => (stream, peer.ip()),
            Err(error) => {
                clients.warn(S::NAME, &format!("cannot accept a connection: {error}"));
                tokio::time::sleep(AFTER_FAILURE).await;
                continue;
            }
        };
        let Some(seat) = clients.admit::<S>(peer) else {
            clients.warn(S::NAME, &format!("turned {peer} away: there are too many connections"));
            continue;
        };
        // Otherwise the end of each range waits for the client's delayed acknowledgement.
        drop(stream.set_nodelay(true));
        let site = site.clone();
        tokio::spawn(async move {
            let outcome = match site.tls() {
                Some(acceptor) => exchange(acceptor.accept(stream), &*site, S::TIME_TO_ASK).await,
                None => exchange(async { Ok(stream) }, &*site, S::TIME_TO_ASK).await,
            };
            match outcome {
                Ok(None) => {}
                Ok(Some(response)) if response.summary.is_empty() => {}
                Ok(Some(response)) if response.status.is_success() => {
                    tracing::info!("{}: served {peer} {}", S::NAME, response.summary);
                }
                Ok(Some(response)) => seat.0.warn(S::NAME, &format!("refused {peer}: {}", response.summary)),
                // Load balancers probe a port by opening and closing it.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                Err(error) => seat.0.warn(S::NAME, &format!("dropped {peer}: {error}")),
            }
            drop(seat);
        });
    }
}

/// The answer that ended the connection, unless a download did.
async fn exchange<S: AsyncRead + AsyncWrite + Unpin, T: Site>(
    handshake: impl Future<Output = io::Result<S>>,
    site: &T,
    time_to_ask: Duration,
) -> io::Result<Option<Response>> {
    let deadline = Instant::now() + time_to_ask;
    let mut stream = timeout_at(deadline, handshake).await??;
    let mut next = timeout_at(deadline, http::read(&mut stream, T::LONGEST_BODY)).await??;
    let (response, wants_body) = loop {
        let asked = match next {
            Ok(asked) => asked,
            Err(refusal) => break (refusal, true),
        };
        let (request, wants_body) = (&asked.request, asked.request.method != "HEAD");
        let download = if request.only_reads() { site.stream(request).await } else { None };
        let Some(download) = download else { break (site.answer(request).await, wants_body) };
        let transfer = match Transfer::open(download).await {
            Ok(transfer) => transfer,
            Err(refusal) => break (refusal, wants_body),
        };
        match transfer.send(&asked, &mut stream, TIME_TO_RECEIVE).await {
            // BMCs ask for everything, and hang up when they have seen enough.
            Err(error)
                if [io::ErrorKind::BrokenPipe, io::ErrorKind::ConnectionReset].contains(&error.kind()) =>
            {
                return Ok(None);
            }
            outcome => outcome?,
        }
        if asked.may_continue
            && let Ok(Ok(another)) =
                timeout(TIME_TO_ASK_AGAIN, http::read(&mut stream, T::LONGEST_BODY)).await
        {
            next = another;
        } else {
            drop(timeout(time_to_ask, stream.shutdown()).await);
            return Ok(None);
        }
    };
    let send = async {
        stream.write_all(response.head().as_bytes()).await?;
        stream.write_all(if wants_body { response.body.as_bytes() } else { b"" }).await?;
        stream.flush().await?;
        // The client may have gone as soon as it had everything.
        drop(stream.shutdown().await);
        io::Result::Ok(())
    };
    timeout(TIME_TO_RECEIVE, send).await??;
    Ok(Some(response))
}

#[cfg(test)]
mod tests {
    use ::http::StatusCode;

    use super::*;

    struct Blank;

    impl Site for Blank {
        const NAME: &str = "blank";

        fn tls(&self) -> Option<TlsAcceptor> {
            None
        }

        async fn answer(&self, _: &Request) -> Response {
            Response::text(StatusCode::OK, "")
        }
    }

    #[test]
    fn one_address_cannot_take_every_connection_and_a_closed_one_is_free_again() {
        let clients = Arc::new(Clients::default());
        let crowd = |last: u8| {
            Vec::from_iter(std::iter::from_fn(|| clients.admit::<Blank>([127, 0, 0, last].into())))
        };
        let mut seats: Vec<_> = (1..=9).map(crowd).collect();
        assert_eq!(Vec::from_iter(seats.iter().map(Vec::len)), [32, 32, 32, 32, 32, 32, 32, 32, 0]);
        seats[0].pop();
        assert_eq!(crowd(9).len(), 1);
        drop(seats);
        assert!(clients.open.lock().is_empty());
    }

    #[tokio::test]
    async fn a_client_that_never_finishes_its_request_is_dropped() {
        let (mut client, server) = tokio::io::duplex(1024);
        client.write_all(b"GET /healthz HTTP/1.1\r\nHost:").await.unwrap();
        let outcome = exchange(async { Ok(server) }, &Blank, Duration::from_millis(1)).await;
        assert_eq!(outcome.err().map(|error| error.kind()), Some(io::ErrorKind::TimedOut));
    }
}
