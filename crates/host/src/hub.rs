//! The hub, as a host reaches it.

use std::io::{self, Cursor, Read};
use std::time::Duration;

use drover_host_protocol::{Medium, Order, Report, Seed};
use drover_manifest::printable;
use reqwest::header::{CONTENT_RANGE, CONTENT_TYPE, RANGE};
use reqwest::{Certificate, Client, NoProxy, Proxy, RequestBuilder, Response, StatusCode, redirect};
use tokio::runtime::Handle;

use crate::Error;
use crate::error::{parse, with_causes};

/// An emulated processor takes seconds over a handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// A line that is silent for this long has dropped.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A hub that has just started may not know a token yet. One that goes on refusing means it.
const MOST_REFUSALS: u32 = 5;

const REASON_CHARACTERS: usize = 300;

#[derive(Clone)]
pub(crate) struct Hub {
    client: Client,
    url: String,
    token: String,
}

/// How long to wait after so many failures in a row.
pub(crate) fn pause_after(failures: u32) -> Duration {
    (Duration::from_millis(250) * 2u32.pow(failures.min(8))).min(LONGEST_PAUSE)
}

impl Hub {
    pub fn new(seed: &Seed) -> Result<Self, Error> {
        let invalid = |what: &str| Error::Invalid(format!("the seed's {what}"));
        if !reqwest::Url::parse(&seed.url).is_ok_and(|url| url.scheme() == "https") {
            return Err(invalid("url is not an https URL"));
        }
        let authorities =
            Certificate::from_pem_bundle(seed.authority.as_bytes()).ok().filter(|it| !it.is_empty());
        let mut builder = Client::builder()
            .user_agent(concat!("drover/", env!("CARGO_PKG_VERSION")))
            .tls_certs_only(authorities.ok_or_else(|| invalid("authority is not a certificate in PEM"))?)
            .redirect(redirect::Policy::none())
            .no_proxy()
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT);
        if !seed.proxy.https.is_empty() {
            let proxy = Proxy::https(&seed.proxy.https).map_err(|_| invalid("proxy is not a URL"))?;
            builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(&seed.proxy.bypass)));
        }
        let client =
            builder.build().map_err(|error| invalid(&format!("authority: {}", with_causes(&error))))?;
        Ok(Self { client, url: seed.url.trim_end_matches('/').to_owned(), token: seed.token.clone() })
    }

    pub async fn report(&self, report: &Report) -> Result<Order, Error> {
        let request =
            self.client.post(format!("{}/report", self.url)).header(CONTENT_TYPE, "application/json");
        let response = self.send(request.body(serde_json::json!(report).to_string())).await?;
        if !response.status().is_success() {
            return Err(refusal(response).await);
        }
        parse("the hub's order", &response.bytes().await.map_err(unreachable)?)
    }

    /// It is read on a thread of its own, while `runtime` runs.
    pub fn download(&self, image: &Medium, runtime: Handle) -> Download {
        let (hub, image) = (self.clone(), image.clone());
        Download { hub, image, runtime, received: 0, response: None, chunk: Cursor::default() }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        request.bearer_auth(&self.token).send().await.map_err(unreachable)
    }
}

fn unreachable(error: reqwest::Error) -> Error {
    Error::Remote(format!("cannot reach the hub: {}", with_causes(&error.without_url())))
}

async fn refusal(mut response: Response) -> Error {
    if response.status() == StatusCode::UNAUTHORIZED {
        return Error::Unauthorised;
    }
    let body = response.chunk().await.ok().flatten().unwrap_or_default();
    let reason: String = String::from_utf8_lossy(&body).trim().chars().take(REASON_CHARACTERS).collect();
    Error::Remote(format!("the hub answered {}: {}", response.status(), printable(&reason)))
}

/// A disk image as it is stored. It goes on from where it was whenever the line or the hub drops.
pub(crate) struct Download {
    hub: Hub,
    image: Medium,
    runtime: Handle,
    received: u64,
    response: Option<Response>,
    chunk: Cursor<Vec<u8>>,
}

enum Setback {
    Passing(Error),
    Refusal(Error),
}

impl Download {
    async fn connect(&self) -> Result<Response, Setback> {
        let mut request = self.hub.client.get(format!("{}/disk/{}", self.hub.url, self.image.digest));
        if self.received > 0 {
            request = request.header(RANGE, format!("bytes={}-", self.received));
        }
        let response = self.hub.send(request).await.map_err(Setback::Passing)?;
        let range = response.headers().get(CONTENT_RANGE).and_then(|range| range.to_str().ok());
        let is_rest = range.is_some_and(|range| range.starts_with(&format!("bytes {}-", self.received)));
        match response.status() {
            StatusCode::OK if self.received == 0 => Ok(response),
            StatusCode::PARTIAL_CONTENT if is_rest => Ok(response),
            status if status.is_success() => Err(Setback::Refusal(Error::Remote(
                "the hub sent another range than was asked for".to_owned(),
            ))),
            status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                Err(Setback::Passing(refusal(response).await))
            }
            _ => Err(Setback::Refusal(refusal(response).await)),
        }
    }

    async fn try_chunk(&mut self) -> Result<Vec<u8>, Setback> {
        let mut response = match self.response.take() {
            Some(response) => response,
            None => self.connect().await?,
        };
        let chunk = response.chunk().await.map_err(|error| Setback::Passing(unreachable(error)))?;
        let chunk =
            chunk.ok_or_else(|| Setback::Refusal(Error::Remote("the hub's copy ends early".to_owned())))?;
        self.response = Some(response);
        Ok(chunk.into())
    }

    async fn next_chunk(&mut self) -> Result<Vec<u8>, Error> {
        let (mut failures, mut refusals) = (0, 0);
        loop {
            let error = match self.try_chunk().await {
                Ok(chunk) => return Ok(chunk),
                Err(Setback::Refusal(error)) if refusals == MOST_REFUSALS => return Err(error),
                Err(Setback::Refusal(error)) => {
                    refusals += 1;
                    error
                }
                Err(Setback::Passing(error)) => error,
            };
            tracing::warn!("the download waits at byte {}: {error}", self.received);
            tokio::time::sleep(pause_after(failures)).await;
            failures += 1;
        }
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.position() == self.chunk.get_ref().len() as u64
            && self.received < self.image.stored_bytes
        {
            let chunk = self.runtime.clone().block_on(self.next_chunk()).map_err(io::Error::other)?;
            self.received += chunk.len() as u64;
            self.chunk = Cursor::new(chunk);
        }
        self.chunk.read(buffer)
    }
}
