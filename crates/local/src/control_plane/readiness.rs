//! Waits for a server to answer.

use std::time::Duration;

use reqwest::{Certificate, Client, StatusCode};
use tokio::time::{Instant, sleep};

use super::pki::Identity;
use super::ports::url;

/// A start takes seconds, but many at once on a small, busy machine can take over a minute.
pub const TIMEOUT: Duration = Duration::from_secs(180);

/// Adds little to the start, without taking the processor from the server that is starting.
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// The servers accept connections before they serve, so an early request waits. This ends one that hangs.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);

/// Why a server was not taken to be ready.
#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    /// It did not answer.
    #[error(transparent)]
    Request(#[from] reqwest::Error),
    /// It said that it is not.
    #[error("it answered {status}: {reasons}")]
    Unready {
        /// The answer's status.
        status: StatusCode,
        /// The answer, without the checks that passed.
        reasons: String,
    },
}

/// A client that trusts only our own authority, so a stranger who won the port never looks ready.
pub struct Probe {
    client: Client,
    port: u16,
}

impl Probe {
    pub fn new(port: u16, identity: &Identity) -> Result<Self, reqwest::Error> {
        let credentials = format!("{}{}", identity.certificate, identity.key);
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([Certificate::from_pem(identity.authority.as_bytes())?])
            .identity(reqwest::Identity::from_pem(credentials.as_bytes())?)
            .timeout(REQUEST_TIMEOUT)
            .build()?;
        Ok(Self { client, port })
    }

    /// Waits until each of `paths` has succeeded, or returns the last failure once `timeout` has passed.
    pub async fn wait(&self, paths: &[&str], timeout: Duration) -> Result<(), ProbeError> {
        let deadline = Instant::now() + timeout;
        for path in paths {
            while let Err(error) = self.ask(path).await {
                if Instant::now() >= deadline {
                    return Err(error);
                }
                sleep(POLL_INTERVAL).await;
            }
        }
        Ok(())
    }

    async fn ask(&self, path: &str) -> Result<(), ProbeError> {
        let response = self.client.get(url(self.port) + path).send().await?;
        let status = response.status();
        let body = response.text().await?;
        if status.is_success() {
            return Ok(());
        }
        let reasons: Vec<_> = body.lines().filter(|line| !line.starts_with("[+]")).collect();
        Err(ProbeError::Unready { status, reasons: reasons.join("; ") })
    }
}
