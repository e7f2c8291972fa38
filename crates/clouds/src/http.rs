//! One request to a cloud, and its answer.

use std::sync::OnceLock;
use std::time::Duration;

use drover_machines::ProviderError;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::redirect::Policy;
use reqwest::{Client, Request};

use crate::endpoints::is_loopback;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(45);

/// A full page of instances is a few megabytes.
const MOST_BYTES: usize = 64 << 20;

/// A listing that goes on for longer than this is going round in circles.
pub(crate) const MOST_PAGES: usize = 1000;

/// How much of a cloud's complaint is passed on.
const MESSAGE_CHARACTERS: usize = 1000;

pub(crate) struct Http {
    is_confined: bool,
    /// Made on first use, since it loads the system's roots.
    client: OnceLock<Client>,
}

pub(crate) struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Http {
    pub fn new(is_confined: bool) -> Self {
        Self { is_confined, client: OnceLock::new() }
    }

    /// Sends a request once, and follows no redirect. Any status is an answer. `what` names it in errors.
    pub async fn send(&self, request: Request, what: &str) -> Result<Answer, ProviderError> {
        let failed = |cause: String| ProviderError::Unavailable(format!("{what}: {cause}"));
        if !is_loopback(request.url()) && (self.is_confined || request.url().scheme() != "https") {
            let rule = if self.is_confined { "`up` has no --live" } else { "it is not https" };
            let origin = request.url().origin().ascii_serialization();
            return Err(failed(format!("{origin} is not dialled, because {rule}")));
        }
        let unanswered = |error| failed(root_cause(&error));
        let mut response = self.client().map_err(unanswered)?.execute(request).await.map_err(unanswered)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(unanswered)? {
            if body.len() + chunk.len() > MOST_BYTES {
                return Err(failed(format!("the answer is over {MOST_BYTES} bytes")));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Answer { status: response.status().as_u16(), headers: response.headers().clone(), body })
    }

    fn client(&self) -> reqwest::Result<&Client> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let builder = Client::builder()
            .user_agent(concat!("drover/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REQUEST_TIMEOUT);
        let client = if self.is_confined { builder.no_proxy() } else { builder }.build()?;
        Ok(self.client.get_or_init(|| client))
    }
}

impl Answer {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// `Retry-After`, which the clouds give in seconds.
    pub fn retry_after(&self) -> Option<Duration> {
        self.header(RETRY_AFTER.as_str())?.trim().parse().ok().map(Duration::from_secs)
    }
}

/// A cloud's own words, made fit for a status.
pub(crate) fn quoted(words: &str) -> String {
    let words = words.split_whitespace().collect::<Vec<_>>().join(" ");
    words.chars().filter(|each| !each.is_control()).take(MESSAGE_CHARACTERS).collect()
}

/// The outer errors only say that a request was being sent.
fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
