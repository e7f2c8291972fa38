//! What a pull may use, and where it may go.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::header::LOCATION;
use reqwest::{Certificate, Client, ClientBuilder, Response, Url, redirect};

use crate::error::shown;
use crate::{Fault, Mirror, auth_files};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// The longest silence in the middle of an answer.
const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// Servers redirect once or twice, to their storage.
const MOST_REDIRECTS: usize = 10;

/// What a pull may use. The default has no logins, and the system's authorities. It has no `Debug`, so that it
/// cannot be printed.
#[derive(Clone, Default)]
pub struct Access {
    /// The files in which logins are looked for, in order, if no pull secret has one.
    pub auth_files: Vec<PathBuf>,
    /// Each that has a login for the image is tried, in order.
    pub pull_secrets: Vec<PullSecret>,
    /// Certificates in PEM, which are trusted beside the system's.
    pub authorities: Vec<String>,
    /// Where else images are kept.
    pub mirrors: Vec<Mirror>,
    /// Whether nothing beyond this machine may be dialled, not even by a redirect.
    pub loopback_only: bool,
}

/// A Secret of the type `kubernetes.io/dockerconfigjson`.
#[derive(Clone)]
pub struct PullSecret {
    /// What messages call it.
    pub name: String,
    /// Its `.dockerconfigjson`.
    pub json: Vec<u8>,
}

/// Whether `url` names this machine.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Whether a server may send us to `url`. Plain HTTP stays on this machine from end to end.
pub(crate) fn may_follow(origin: &Url, url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(origin) && is_loopback(url))
}

impl Access {
    /// With the user's own [`auth_files`].
    pub fn of_user() -> Self {
        Self { auth_files: auth_files(), ..Self::default() }
    }

    /// Fails if `url` may not be dialled.
    pub fn admit(&self, url: &Url) -> Result<(), Fault> {
        match self.loopback_only && !is_loopback(url) {
            true => Err(Fault::NotLoopback { host: shown(url.host_str().unwrap_or_default()) }),
            false => Ok(()),
        }
    }

    /// Fails if `response` redirects to what may not be dialled.
    pub fn admit_redirect(&self, response: &Response) -> Result<(), Fault> {
        let location = response.headers().get(LOCATION).and_then(|location| location.to_str().ok());
        let target = location.and_then(|location| response.url().join(location).ok());
        target.map_or(Ok(()), |target| self.admit(&target))
    }

    /// A client for the server at `origin`. A redirect that it may not follow is returned as the answer.
    pub fn client(&self, origin: &Url) -> Result<ClientBuilder, Fault> {
        self.admit(origin)?;
        let (start, loopback_only) = (origin.clone(), self.loopback_only);
        let redirects = redirect::Policy::custom(move |attempt| {
            let is_allowed = attempt.previous().len() <= MOST_REDIRECTS
                && may_follow(&start, attempt.url())
                && (!loopback_only || is_loopback(attempt.url()));
            if is_allowed { attempt.follow() } else { attempt.stop() }
        });
        let mut builder = Client::builder()
            .user_agent(concat!("drover/", env!("CARGO_PKG_VERSION")))
            .redirect(redirects)
            .referer(false)
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT);
        for text in self.authorities.iter().filter(|text| !text.trim().is_empty()) {
            let found = Certificate::from_pem_bundle(text.as_bytes()).ok().filter(|found| !found.is_empty());
            let invalid = || Fault::Invalid("a custom authority is not a certificate in PEM".to_owned());
            builder = builder.tls_certs_merge(found.ok_or_else(invalid)?);
        }
        // A proxy would look for a loopback server on its own machine.
        Ok(if is_loopback(origin) { builder.no_proxy() } else { builder })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_followed_only_from_loopback_to_loopback() {
        let follows = |from: &str, to: &str| may_follow(&from.parse().unwrap(), &to.parse().unwrap());
        assert!(follows("https://registry.example", "https://storage.example"));
        assert!(follows("http://localhost:5000", "http://[::1]:5001"));
        assert!(!follows("https://registry.example", "http://registry.example"));
        assert!(!follows("https://registry.example", "http://127.0.0.1"));
        assert!(!follows("http://127.0.0.1:5000", "http://localhost.example"));
        assert!(!follows("http://127.0.0.1:5000", "file:///token"));
    }

    #[test]
    fn a_confined_pull_admits_only_loopback() {
        let access = Access { loopback_only: true, ..Access::default() };
        let admit = |url: &str| access.admit(&url.parse().unwrap());
        assert!(
            ["https://localhost", "http://127.0.0.2:1", "http://[::1]"].iter().all(|url| admit(url).is_ok())
        );
        assert!(admit("https://localhost.example").unwrap_err().is_confined());
    }
}
