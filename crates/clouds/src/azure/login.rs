//! Tokens from Microsoft Entra ID, for the identity in a credentials Secret.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use azure_core::cloud::CloudConfiguration;
use azure_core::credentials::TokenCredential;
use azure_core::error::ErrorKind;
use azure_core::http::headers::Headers;
use azure_core::http::{
    AsyncRawResponse, ClientMethodOptions, ClientOptions, HttpClient, Request, RetryOptions, StatusCode,
    Transport,
};
use azure_core::{Bytes, Error};
use azure_identity::{
    ClientAssertion, ClientAssertionCredential, ClientAssertionCredentialOptions, ClientSecretCredential,
    ClientSecretCredentialOptions,
};
use drover_machines::ProviderError;
use parking_lot::Mutex;
use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use serde_json::Value;

use crate::http::{Answer, quoted};
use crate::{Context, Secret, Service};

/// Where OpenShift mounts the token, for a Secret that has neither a client secret nor a file's name.
const USUAL_TOKEN_FILE: &str = "/var/run/secrets/openshift/serviceaccount/token";

/// Entra's tokens last for a day at most. azure_identity would panic on a lifetime that overflows a date.
const LONGEST_LIFETIME_SECONDS: u64 = 365 * 24 * 60 * 60;

/// Each change to a Secret leaves an identity behind, so all are forgotten when there are this many.
const MOST_IDENTITIES: usize = 256;

const WHAT: &str = "signing in to Azure";

/// Who signs in. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Identity {
    tenant: String,
    client: String,
    proof: Proof,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Proof {
    ClientSecret(String),
    TokenFile(String),
}

/// The credentials in use, each of which keeps its token until shortly before it expires.
pub struct Logins {
    context: Arc<Context>,
    credentials: Mutex<HashMap<Identity, Arc<dyn TokenCredential>>>,
}

impl Identity {
    pub fn read(secret: &Secret) -> Result<Self, ProviderError> {
        let file = secret.optional("azure_federated_token_file").unwrap_or(USUAL_TOKEN_FILE);
        let proof = match secret.optional("azure_client_secret") {
            Some(value) => Proof::ClientSecret(value.to_owned()),
            None => Proof::TokenFile(file.to_owned()),
        };
        Ok(Self { tenant: guid(secret, "azure_tenant_id")?, client: guid(secret, "azure_client_id")?, proof })
    }
}

/// A key that holds a GUID or, for a tenant, a domain name.
pub fn guid(secret: &Secret, key: &str) -> Result<String, ProviderError> {
    let text = secret.text(key)?;
    if super::id::is_plain_name(text, 253) && !text.contains('_') {
        Ok(text.to_owned())
    } else {
        Err(secret.fault(&format!("has no ID in its key {key}")))
    }
}

impl Logins {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, credentials: Mutex::default() }
    }

    /// The `Authorization` header for the API at `origin`.
    pub async fn bearer(&self, identity: &Identity, origin: &str) -> Result<HeaderValue, ProviderError> {
        let credential = self.credential(identity).map_err(cause)?;
        let token = credential.get_token(&[&format!("{origin}/.default")], None).await.map_err(cause)?;
        let mut header = HeaderValue::try_from(format!("Bearer {}", token.token.secret()))
            .map_err(|_| ProviderError::Unavailable(format!("{WHAT}: the token does not fit a header")))?;
        header.set_sensitive(true);
        Ok(header)
    }

    /// For a token that was turned down before its time.
    pub fn forget(&self, identity: &Identity) {
        self.credentials.lock().remove(identity);
    }

    fn credential(&self, identity: &Identity) -> azure_core::Result<Arc<dyn TokenCredential>> {
        let mut credentials = self.credentials.lock();
        if let Some(credential) = credentials.get(identity) {
            return Ok(credential.clone());
        }
        let client_options = ClientOptions {
            retry: RetryOptions::none(),
            transport: Some(Transport::new(Arc::new(Courier(self.context.clone())))),
            // With none, the environment could name another authority.
            cloud: Some(Arc::new(CloudConfiguration::AzurePublic)),
            ..ClientOptions::default()
        };
        let Identity { tenant, client, proof } = identity.clone();
        let credential: Arc<dyn TokenCredential> = match proof {
            Proof::ClientSecret(value) => {
                let options = ClientSecretCredentialOptions { client_options };
                ClientSecretCredential::new(&tenant, client, value.into(), Some(options))?
            }
            Proof::TokenFile(path) => {
                let file = TokenFile { context: self.context.clone(), path };
                let options = ClientAssertionCredentialOptions { client_options };
                ClientAssertionCredential::new(tenant, client, file, Some(options))?
            }
        };
        if credentials.len() >= MOST_IDENTITIES {
            credentials.clear();
        }
        credentials.insert(identity.clone(), credential.clone());
        Ok(credential)
    }
}

/// Read for each sign-in, since the kubelet replaces it.
struct TokenFile {
    context: Arc<Context>,
    path: String,
}

#[async_trait]
impl ClientAssertion for TokenFile {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        self.context.token(&self.path).await.map_err(wrapped)
    }
}

/// Takes azure_identity's requests to the endpoint that was set, under the rules of the shared client.
struct Courier(Arc<Context>);

#[async_trait]
impl HttpClient for Courier {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let mut url = request.url().clone();
        if let Some(endpoint) = self.0.endpoint(Service::AzureLogin) {
            url = endpoint.clone();
            url.set_path(&format!("{}{}", endpoint.path().trim_end_matches('/'), request.url().path()));
        }
        let mut sent = reqwest::Request::new(Method::POST, url);
        sent.headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        *sent.body_mut() = Some(Bytes::from(request.body()).into());
        let answer = self.0.http.send(sent, WHAT).await.and_then(granted).map_err(wrapped)?;
        Ok(AsyncRawResponse::from_bytes(StatusCode::Ok, Headers::new(), answer.body))
    }
}

/// Refusals are read here, since azure_identity cannot read one that has a line break, as Entra's do.
fn granted(answer: Answer) -> Result<Answer, ProviderError> {
    let body: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
    let has_token = body["access_token"].is_string()
        && body["expires_in"].as_u64().is_some_and(|seconds| seconds <= LONGEST_LIFETIME_SECONDS);
    if answer.is_success() && has_token {
        return Ok(answer);
    }
    // What follows the trace's ID differs each time, and would rewrite the machine's status.
    let words = body["error_description"].as_str().and_then(|words| words.split("Trace ID:").next());
    let words = words.map_or_else(|| format!("HTTP {} with no token", answer.status), quoted);
    Err(match answer.status {
        429 => ProviderError::Throttled(format!("{WHAT}: {words}"), answer.retry_after()),
        _ => ProviderError::Unavailable(format!("{WHAT}: {words}")),
    })
}

fn wrapped(error: ProviderError) -> Error {
    Error::new(ErrorKind::Other, error)
}

/// Undoes [`wrapped`], through the layers that azure_identity adds.
fn cause(error: Error) -> ProviderError {
    let mut layers = std::iter::successors(Some(&error), |layer| layer.downcast_ref::<Error>());
    let own = layers.find_map(|layer| layer.downcast_ref::<ProviderError>()).cloned();
    own.unwrap_or_else(|| ProviderError::Unavailable(format!("{WHAT}: {}", quoted(&error.to_string()))))
}

impl fmt::Debug for TokenFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenFile").finish_non_exhaustive()
    }
}

impl fmt::Debug for Courier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Courier").finish_non_exhaustive()
    }
}
