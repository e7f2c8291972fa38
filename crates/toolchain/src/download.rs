//! Downloads a package and checks it against its pin.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use aws_lc_rs::digest;
use reqwest::{Client, StatusCode, Url};
use tokio::io::AsyncWriteExt;

use crate::catalog::Package;
use crate::progress::Task;
use crate::settings::Settings;
use crate::{DownloadError, Error};

/// Rides out a brief fault, yet tells an offline user within seconds.
const ATTEMPTS: u32 = 3;

/// Ends the wait on a firewall that drops packets silently.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// Bounds silence and not the whole transfer, so that a slow link still finishes. A caching mirror can be
/// silent for as long as it takes to fetch the package itself.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// Saves the package at `path`. The file has the pinned size and hash if, and only if, this succeeds.
pub(crate) async fn save(
    settings: &Settings,
    package: &Package,
    path: &Path,
    task: &Task,
) -> Result<(), Error> {
    let url = settings.url(package.file);
    let failed = |source| Error::Download { url: redacted(&url), wanted: package.requirement(), source };
    let client = client(&url).map_err(failed)?;
    let mut attempts = 0;
    loop {
        attempts += 1;
        match attempt(&client, &url, package, path, task).await {
            Err(error) if attempts < ATTEMPTS && is_transient(&error) => task.retrying(&error),
            outcome => return outcome.map_err(failed),
        }
        tokio::time::sleep(settings.retry_delay * attempts).await;
    }
}

fn client(url: &Url) -> Result<Client, DownloadError> {
    let mut builder = Client::builder()
        .user_agent(concat!("drover/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT);
    // A proxy would look for a loopback mirror on its own machine.
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback()) {
        builder = builder.no_proxy();
    }
    Ok(builder.build()?)
}

async fn attempt(
    client: &Client,
    url: &Url,
    package: &Package,
    path: &Path,
    task: &Task,
) -> Result<(), DownloadError> {
    let mut response = client.get(url.clone()).send().await?.error_for_status()?;
    let mut file = tokio::fs::File::create(path).await.map_err(DownloadError::Save)?;
    let mut hash = digest::Context::new(&digest::SHA256);
    let mut received = 0;
    while let Some(chunk) = response.chunk().await? {
        received += chunk.len() as u64;
        if received > package.size {
            return Err(DownloadError::TooLong { expected: package.size });
        }
        hash.update(&chunk);
        file.write_all(&chunk).await.map_err(DownloadError::Save)?;
        // Tokio writes in the background, and a write left pending could land in the next attempt's file.
        file.flush().await.map_err(DownloadError::Save)?;
        task.received(received);
    }
    if received < package.size {
        return Err(DownloadError::Truncated { received, expected: package.size });
    }
    let actual = hex::encode(hash.finish());
    if actual != package.sha256 {
        return Err(DownloadError::WrongHash { actual, expected: package.sha256 });
    }
    Ok(())
}

fn is_transient(error: &DownloadError) -> bool {
    match error {
        DownloadError::Request(error) => error.status().is_none_or(|status| {
            status.is_server_error()
                || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
        }),
        DownloadError::Truncated { .. } => true,
        DownloadError::TooLong { .. } | DownloadError::WrongHash { .. } | DownloadError::Save(_) => false,
    }
}

/// The address without its user, password and query, any of which may be a secret.
fn redacted(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}
