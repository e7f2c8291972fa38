//! Pulls manifests and blobs from one repository of a registry.

use std::io::{self, Cursor, Read};

use reqwest::header::{ACCEPT, WWW_AUTHENTICATE};
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;
use tokio::runtime::{self, Runtime};

use crate::access::may_follow;
use crate::challenge::Challenge;
use crate::credentials::{self, Keeper, Login};
use crate::error::causes;
use crate::reference::DOCKER_HUB;
use crate::stream::read_document;
use crate::{Access, Digest, Fault, Remote, is_loopback, manifest};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

/// A client that blocks, because unpacking does.
pub(crate) struct Registry {
    client: Client,
    runtime: Runtime,
    remote: Remote,
    origin: Url,
    access: Access,
    /// Looked for only when the registry asks.
    login: Option<Login>,
    token: Option<String>,
}

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

fn challenge_in(refusal: &Response) -> Option<Challenge> {
    let mut headers = refusal.headers().get_all(WWW_AUTHENTICATE).iter();
    headers.find_map(|header| Challenge::parse(header.to_str().ok()?))
}

fn plain_http() -> Fault {
    Fault::Invalid(
        "the registry points to an address without HTTPS, which is allowed only on loopback".to_owned(),
    )
}

fn unreachable(remote: &Remote, error: reqwest::Error) -> Fault {
    // The URL of a redirect may be signed, which makes it a credential.
    Fault::Unreachable { registry: remote.registry.clone(), cause: causes(&error.without_url()) }
}

impl Registry {
    pub fn connect(remote: &Remote, access: &Access) -> Result<Self, Fault> {
        let host = if remote.registry == DOCKER_HUB { "registry-1.docker.io" } else { &remote.registry };
        let url = |scheme| {
            Url::parse(&format!("{scheme}://{host}/v2/"))
                .map_err(|_| Fault::Invalid(format!("{host} is not a host")))
        };
        let (origin, plain) = (url("https")?, url("http")?);
        let mut registry = Self {
            client: access.client(&origin)?.build().map_err(|error| unreachable(remote, error))?,
            runtime: runtime::Builder::new_current_thread().enable_all().build()?,
            remote: remote.clone(),
            origin,
            access: access.clone(),
            login: None,
            token: None,
        };
        // A server that expects TLS answers plain HTTP with status 400, or not at all.
        let answers_plainly = || {
            let probe = registry.send(registry.client.get(plain.clone()));
            probe.is_ok_and(|answer| {
                answer.status() != StatusCode::BAD_REQUEST && answer.url().scheme() == "http"
            })
        };
        if is_loopback(&plain) && answers_plainly() {
            registry.origin = plain;
        }
        Ok(registry)
    }

    /// The manifest or index with this tag or digest, not yet verified.
    pub fn manifest(&mut self, version: &str) -> Result<Vec<u8>, Fault> {
        let response = self.get("manifests", version, MANIFEST_TYPES)?;
        read_document(self.body(response))
    }

    /// A blob, not yet verified.
    pub fn blob(&mut self, digest: &Digest) -> Result<impl Read + use<'_>, Fault> {
        let response = self.get("blobs", &digest.to_string(), "*/*")?;
        Ok(self.body(response))
    }

    fn get(&mut self, collection: &str, name: &str, accept: &str) -> Result<Response, Fault> {
        let url = format!("{}{}/{collection}/{name}", self.origin, self.remote.repository);
        let attempt = |this: &Self| this.send(this.authorized(this.client.get(&url).header(ACCEPT, accept)));
        let mut response = attempt(self)?;
        // Tokens expire, so any request may be challenged. A host that we were redirected to gets no login.
        if response.status() == StatusCode::UNAUTHORIZED && response.url().origin() == self.origin.origin() {
            let challenge = challenge_in(&response);
            let mut logins = credentials::find(&self.access, &self.remote)?.into_iter();
            // As a kubelet does, this tries each pull secret in turn.
            response = loop {
                self.login = logins.next();
                let answer = self.log_in(challenge.as_ref()).and_then(|()| attempt(self));
                if logins.len() == 0 || answer.as_ref().is_ok_and(|answer| answer.status().is_success()) {
                    break answer?;
                }
            };
        }
        if response.status() == StatusCode::NOT_FOUND {
            return Err(Fault::Missing(format!(
                "the registry has no `{name}` in {}",
                self.remote.repository
            )));
        }
        self.successful(response)
    }

    fn authorized(&self, request: RequestBuilder) -> RequestBuilder {
        match (&self.token, &self.login) {
            (Some(token), _) => request.bearer_auth(token),
            (None, Some(login)) => request.basic_auth(&login.user, Some(&login.password)),
            (None, None) => request,
        }
    }

    fn log_in(&mut self, challenge: Option<&Challenge>) -> Result<(), Fault> {
        self.token = None;
        let (realm, service) = match challenge {
            Some(Challenge::Bearer { realm, service }) => (realm, service),
            Some(Challenge::Basic) if self.login.is_some() => return Ok(()),
            _ => return Err(self.refused()),
        };
        let mut url =
            Url::parse(realm).ok().filter(|url| may_follow(&self.origin, url)).ok_or_else(plain_http)?;
        self.access.admit(&url)?;
        url.query_pairs_mut()
            .extend_pairs(service.as_ref().map(|service| ("service", service)))
            .append_pair("scope", &format!("repository:{}:pull", self.remote.repository));
        let response = self.successful(self.send(self.authorized(self.client.get(url)))?)?;
        let grant: Grant = manifest::parse("the registry's token", &read_document(self.body(response))?)?;
        let token = grant.token.filter(|token| !token.is_empty()).or(grant.access_token);
        self.token = Some(token.ok_or_else(|| self.refused())?);
        Ok(())
    }

    fn send(&self, request: RequestBuilder) -> Result<Response, Fault> {
        self.runtime
            .block_on(async { request.send().await })
            .map_err(|error| unreachable(&self.remote, error))
    }

    /// An error's body is never shown: it may echo the request.
    fn successful(&self, response: Response) -> Result<Response, Fault> {
        let status = response.status();
        Err(match status.as_u16() {
            200..=299 => return Ok(response),
            300..=399 => {
                self.access.admit_redirect(&response)?;
                Fault::Invalid("the registry redirects in a loop, or to an address without HTTPS".to_owned())
            }
            401 | 403 => self.refused(),
            408 | 429 | 500.. => Fault::Unreachable {
                registry: self.remote.registry.clone(),
                cause: format!("it answers {status}"),
            },
            _ => Fault::Invalid(format!("the registry answers {status}")),
        })
    }

    fn refused(&self) -> Fault {
        let registry = self.remote.registry.clone();
        match self.login.as_ref().map(|login| login.keeper.clone()) {
            Some(Keeper::File(file)) => Fault::LoginRefused { registry, file },
            Some(Keeper::Secret(name)) => Fault::PullSecretNeeded { registry, secret: Some(name) },
            None if self.access.auth_files.is_empty() => Fault::PullSecretNeeded { registry, secret: None },
            None => Fault::LoginNeeded { registry },
        }
    }

    fn body(&self, response: Response) -> Body<'_> {
        Body { registry: self, response, chunk: Cursor::default() }
    }
}

/// A response, read as it arrives.
struct Body<'a> {
    registry: &'a Registry,
    response: Response,
    chunk: Cursor<Vec<u8>>,
}

impl Read for Body<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.position() == self.chunk.get_ref().len() as u64 {
            match self.registry.runtime.block_on(self.response.chunk()) {
                Ok(Some(chunk)) => self.chunk = Cursor::new(chunk.into()),
                Ok(None) => break,
                Err(error) => return Err(io::Error::other(unreachable(&self.registry.remote, error))),
            }
        }
        self.chunk.read(buffer)
    }
}
