//! Downloads an archive.

use std::time::Duration;

use drover_image::{Fault, is_loopback};
use drover_repository::shown_url;
use reqwest::Url;

use crate::limits::BUNDLE_BYTES;
use crate::{Access, Error};

/// A server that sends a byte now and then must not hold a worker for ever.
const TIME_LIMIT: Duration = Duration::from_secs(600);

pub(crate) fn download(url: &str, access: &Access) -> Result<Vec<u8>, Error> {
    let refuse = |cause| Error::invalid(format!("cannot use the URL {}: {cause}", shown_url(url)));
    let parsed = Url::parse(url.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let parsed = parsed.ok_or_else(|| refuse("it must be a valid http or https URL"))?;
    if parsed.scheme() == "http" && !is_loopback(&parsed) && !access.login.password.is_empty() {
        return Err(refuse("a password is sent only by https"));
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Fault::from);
    runtime
        .and_then(|runtime| runtime.block_on(get(parsed, access)))
        .map_err(|cause| Error::Download { url: shown_url(url), cause })
}

async fn get(url: Url, Access { image: network, login }: &Access) -> Result<Vec<u8>, Fault> {
    let host = url.host_str().unwrap_or_default().to_owned();
    let unreachable = |error: reqwest::Error| {
        // The URL may be signed, which makes it a credential.
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Fault::Unreachable {
            registry: host.clone(),
            cause: Vec::from_iter(causes.map(ToString::to_string)).join(": "),
        }
    };
    let client = network.client(&url)?.timeout(TIME_LIMIT).tls_danger_accept_invalid_certs(login.is_insecure);
    let mut request = client.build().map_err(unreachable)?.get(url);
    if !login.username.is_empty() || !login.password.is_empty() {
        request = request.basic_auth(&login.username, Some(&login.password));
    }
    let mut response = request.send().await.map_err(unreachable)?;
    if !response.status().is_success() {
        network.admit_redirect(&response)?;
        return Err(Fault::Invalid(format!("the server answers {}", response.status())));
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(unreachable)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() as u64 > BUNDLE_BYTES {
            return Err(Fault::TooLarge { limit: BUNDLE_BYTES, unit: "bytes in one bundle" });
        }
    }
    Ok(bytes)
}
