//! Access tokens, for a service account's key or for workload identity.
//!
//! The crate `gcp_auth` is not used. Its own HTTP client takes no proxy and has no timeout, it sleeps between
//! retries, it drops the reason for a refusal, it panics on a malformed `token_uri`, and it has no workload identity.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use drover_machines::ProviderError;
use jiff::Timestamp;
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request, Url};
use serde_json::{Value, json};

use crate::http::quoted;
use crate::{Context, Secret, Service};

const KEY: &str = "service_account.json";
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

/// An assertion is addressed to this, wherever it is sent.
const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";

/// Whoever writes a Secret must not have the controller's own token sent anywhere else.
const LOGIN_HOSTS: [&str; 4] =
    ["oauth2.googleapis.com", "accounts.google.com", "sts.googleapis.com", "iamcredentials.googleapis.com"];

/// The longest that Google allows an assertion, and by default a token.
const LIFETIME: Duration = Duration::from_secs(3600);

/// For clocks that differ, and for the request that uses the token.
const MARGIN: Duration = Duration::from_secs(120);

/// What a Secret's `service_account.json` holds.
pub(super) struct Credentials {
    pub project: Option<String>,
    /// Of the whole file, so that a changed Secret finds no old token.
    fingerprint: String,
    token_url: String,
    proof: Proof,
}

enum Proof {
    Key { email: String, id: Option<String>, der: Vec<u8> },
    Federated { audience: String, token_type: String, file: String, impersonation_url: Option<String> },
}

struct Token {
    bearer: HeaderValue,
    good_until: Instant,
}

/// The tokens that are still good, by their credentials' fingerprint.
#[derive(Default)]
pub(super) struct Tokens(Mutex<HashMap<String, Token>>);

impl Tokens {
    /// The value of an `Authorization` header.
    pub async fn bearer(
        &self,
        context: &Context,
        credentials: &Credentials,
    ) -> Result<HeaderValue, ProviderError> {
        {
            let mut tokens = self.0.lock();
            tokens.retain(|_, token| token.good_until > Instant::now());
            if let Some(token) = tokens.get(&credentials.fingerprint) {
                return Ok(token.bearer.clone());
            }
        }
        let token = credentials.log_in(context).await?;
        let bearer = token.bearer.clone();
        self.0.lock().insert(credentials.fingerprint.clone(), token);
        Ok(bearer)
    }

    pub fn forget(&self, credentials: &Credentials) {
        self.0.lock().remove(&credentials.fingerprint);
    }
}

impl Credentials {
    pub fn read(secret: &Secret) -> Result<Self, ProviderError> {
        let fault = |complaint: &str| secret.fault(&format!("has a {KEY} {complaint}"));
        let bytes = secret.bytes(KEY)?;
        let file: Value = serde_json::from_slice(bytes).map_err(|_| fault("that is not JSON"))?;
        let optional = |field: &str| {
            let text = field.split('.').fold(&file, |value, key| &value[key]).as_str();
            text.filter(|text| !text.is_empty()).map(str::to_owned)
        };
        let required = |field: &str| optional(field).ok_or_else(|| fault(&format!("with no {field}")));
        if optional("universe_domain").is_some_and(|domain| domain != "googleapis.com") {
            return Err(fault("whose universe_domain is not googleapis.com, the only one supported"));
        }
        let (token_url, proof) = match required("type")?.as_str() {
            "service_account" => {
                let der =
                    der_of(&required("private_key")?).ok_or_else(|| fault("whose private_key is not PEM"))?;
                let proof =
                    Proof::Key { email: required("client_email")?, id: optional("private_key_id"), der };
                (optional("token_uri").unwrap_or_else(|| TOKEN_URL.to_owned()), proof)
            }
            "external_account" => {
                if optional("credential_source.format.type").is_some_and(|format| format != "text") {
                    return Err(fault("whose token file is not of the format text, the only one supported"));
                }
                let proof = Proof::Federated {
                    audience: required("audience")?,
                    token_type: required("subject_token_type")?,
                    file: required("credential_source.file")?,
                    impersonation_url: optional("service_account_impersonation_url"),
                };
                (required("token_url")?, proof)
            }
            _ => return Err(fault("whose type is neither service_account nor external_account")),
        };
        let fingerprint = hex::encode(digest(&SHA256, bytes));
        Ok(Self { project: optional("project_id"), fingerprint, token_url, proof })
    }

    async fn log_in(&self, context: &Context) -> Result<Token, ProviderError> {
        let chosen = context.endpoint(Service::GcpLogin);
        let url = chosen.cloned().map_or_else(|| at_google(&self.token_url), Ok)?;
        match &self.proof {
            Proof::Key { email, id, der } => {
                let assertion = assertion(email, id.as_deref(), der)
                    .ok_or_else(|| failure("the private_key is not an RSA key of at least 2048 bits"))?;
                let grant = "urn:ietf:params:oauth:grant-type:jwt-bearer";
                exchange(context, url, &[("grant_type", grant), ("assertion", &assertion)]).await
            }
            Proof::Federated { audience, token_type, file, impersonation_url } => {
                let subject = context.token(file).await?;
                let form = [
                    ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
                    ("audience", audience.as_str()),
                    ("scope", SCOPE),
                    ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
                    ("subject_token_type", token_type.as_str()),
                    ("subject_token", subject.as_str()),
                ];
                let federated = exchange(context, url, &form).await?;
                match impersonation_url {
                    Some(named) => {
                        impersonate(context, impersonation_address(named, chosen)?, federated).await
                    }
                    None => Ok(federated),
                }
            }
        }
    }
}

impl Token {
    fn new(text: &Value, lifetime: Duration) -> Result<Self, ProviderError> {
        let bearer = text.as_str().and_then(|text| HeaderValue::from_str(&format!("Bearer {text}")).ok());
        let mut bearer = bearer.ok_or_else(|| failure("the answer holds no token"))?;
        bearer.set_sensitive(true);
        Ok(Self { bearer, good_until: Instant::now() + lifetime.min(LIFETIME).saturating_sub(MARGIN) })
    }
}

fn at_google(named: &str) -> Result<Url, ProviderError> {
    let is_googles = |url: &Url| {
        url.scheme() == "https"
            && url.port().is_none()
            && LOGIN_HOSTS.contains(&url.host_str().unwrap_or_default())
    };
    let url = Url::parse(named).ok().filter(is_googles);
    url.ok_or_else(|| {
        failure("the credentials name a token service that is not Google's; set the endpoint gcp-login")
    })
}

/// The named path, on the host of the endpoint if one was chosen.
fn impersonation_address(named: &str, chosen: Option<&Url>) -> Result<Url, ProviderError> {
    let Some(mut url) = chosen.cloned() else { return at_google(named) };
    let named = Url::parse(named).map_err(|_| failure("service_account_impersonation_url is not a URL"))?;
    url.set_path(named.path());
    Ok(url)
}

fn der_of(pem: &str) -> Option<Vec<u8>> {
    let lines = pem.lines().map(str::trim).filter(|line| !line.starts_with("-----"));
    BASE64_STANDARD.decode(lines.collect::<String>()).ok()
}

/// A signed JWT, as in RFC 7523.
fn assertion(email: &str, key_id: Option<&str>, der: &[u8]) -> Option<String> {
    let key = RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der)).ok()?;
    let mut header = json!({"alg": "RS256", "typ": "JWT"});
    if let Some(id) = key_id {
        header["kid"] = id.into();
    }
    let issued = Timestamp::now().as_second().unsigned_abs().saturating_sub(MARGIN.as_secs());
    let expires = issued + LIFETIME.as_secs();
    let claims = json!({"iss": email, "scope": SCOPE, "aud": TOKEN_URL, "iat": issued, "exp": expires});
    let signed = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).ok()?;
    Some(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}

async fn exchange(context: &Context, url: Url, form: &[(&str, &str)]) -> Result<Token, ProviderError> {
    let pairs =
        form.iter().map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC)));
    let request = post(url, "application/x-www-form-urlencoded", pairs.collect::<Vec<_>>().join("&"));
    let granted = ask(context, request).await?;
    Token::new(
        &granted["access_token"],
        Duration::from_secs(granted["expires_in"].as_u64().unwrap_or_default()),
    )
}

async fn impersonate(context: &Context, url: Url, federated: Token) -> Result<Token, ProviderError> {
    let mut request = post(url, "application/json", json!({"scope": [SCOPE]}).to_string());
    request.headers_mut().insert(AUTHORIZATION, federated.bearer);
    let granted = ask(context, request).await?;
    let end = granted["expireTime"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
    let lifetime = end.and_then(|end| Duration::try_from(end.duration_since(Timestamp::now())).ok());
    Token::new(&granted["accessToken"], lifetime.unwrap_or_default())
}

fn post(url: Url, content_type: &'static str, body: String) -> Request {
    let mut request = Request::new(Method::POST, url);
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    *request.body_mut() = Some(body.into());
    request
}

async fn ask(context: &Context, request: Request) -> Result<Value, ProviderError> {
    let answer = context.http.send(request, "logging in to Google").await?;
    let body: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
    if answer.is_success() {
        return Ok(body);
    }
    // The first two are OAuth's, and the others are those of Google's APIs.
    let said =
        [&body["error"], &body["error_description"], &body["error"]["status"], &body["error"]["message"]];
    let said = said.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(": ");
    let error = failure(&quoted(&format!("HTTP {} {said}", answer.status)));
    Err(if answer.status == 429 {
        ProviderError::Throttled(error.to_string(), answer.retry_after())
    } else {
        error
    })
}

fn failure(words: &str) -> ProviderError {
    ProviderError::Unavailable(format!("logging in to Google: {words}"))
}
