//! A mock of the OAuth endpoint, the Security Token Service and `generateAccessToken`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::encoding::{AsDer, Pkcs8V1Der};
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::{PROJECT, error};
use crate::server::{Request, Response, form};

/// The one token that workload identity accepts.
pub const SUBJECT_TOKEN: &str = "projected.service-account+token";

pub(super) const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const EMAIL: &str = "machine-api@lab-project.iam.gserviceaccount.com";
const KEY_ID: &str = "0123abcd";
const POOL: &str = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/lab/providers/lab";
const JWT: &str = "urn:ietf:params:oauth:token-type:jwt";

/// Making a key is slow, so all mocks in a process share one.
static KEY: LazyLock<RsaKeyPair> = LazyLock::new(|| RsaKeyPair::generate(KeySize::Rsa2048).unwrap());

/// The tokens that have been given out.
#[derive(Default)]
pub struct Login {
    /// How many requests have come.
    pub requests: usize,
    /// Those that Compute Engine accepts. Clearing it revokes them.
    pub tokens: BTreeSet<String>,
    /// Those that may only impersonate the service account.
    federated: BTreeSet<String>,
}

impl Login {
    pub(super) fn admits(&self, request: &Request) -> bool {
        self.tokens.contains(bearer(request))
    }

    pub(super) fn answer(&mut self, request: &Request) -> Response {
        self.requests += 1;
        let token = format!("mock-token-{}", self.requests);
        if request.method == "POST" && request.path == impersonation_path() {
            if !self.federated.contains(bearer(request)) || request.json() != json!({"scope": [SCOPE]}) {
                return error(403, "forbidden", "Permission 'iam.serviceAccounts.getAccessToken' denied");
            }
            self.tokens.insert(token.clone());
            return Response::json(200, &json!({"accessToken": token, "expireTime": "2999-01-01T00:00:00Z"}));
        }
        let sent = (request.method.as_str(), request.path.as_str(), request.header("content-type"));
        if sent != ("POST", "/token", "application/x-www-form-urlencoded") {
            return Response { status: 404, body: b"Not Found".to_vec(), ..Response::default() };
        }
        let fields: BTreeMap<_, _> = form(&String::from_utf8_lossy(&request.body)).into_iter().collect();
        let fields = json!(fields);
        let exchange = json!({
            "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
            "requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
            "audience": POOL,
            "scope": SCOPE,
            "subject_token": SUBJECT_TOKEN,
            "subject_token_type": JWT,
        });
        let is_assertion = fields["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer";
        if fields == exchange {
            self.federated.insert(token.clone());
        } else if is_assertion && fields["assertion"].as_str().and_then(is_genuine) == Some(true) {
            self.tokens.insert(token.clone());
        } else {
            return Response::json(
                400,
                &json!({"error": "invalid_grant", "error_description": "Invalid JWT."}),
            );
        }
        Response::json(200, &json!({"access_token": token, "expires_in": 3599, "token_type": "Bearer"}))
    }
}

fn bearer(request: &Request) -> &str {
    request.header("authorization").strip_prefix("Bearer ").unwrap_or_default()
}

fn is_genuine(assertion: &str) -> Option<bool> {
    let decoded = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
    let parsed = |part: &str| serde_json::from_slice::<Value>(&decoded(part)?).ok();
    let (signed, signature) = assertion.rsplit_once('.')?;
    let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, KEY.public_key().as_ref());
    public.verify(signed.as_bytes(), &decoded(signature)?).ok()?;
    let (header, claims) = signed.split_once('.')?;
    let (header, claims) = (parsed(header)?, parsed(claims)?);
    let (issued, expires) = (claims["iat"].as_u64()?, claims["exp"].as_u64()?);
    Some(
        header == json!({"alg": "RS256", "typ": "JWT", "kid": KEY_ID})
            && claims["iss"] == EMAIL
            && claims["scope"] == SCOPE
            && claims["aud"] == "https://oauth2.googleapis.com/token"
            && (issued..expires).contains(&SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_secs())
            && expires - issued <= 3600,
    )
}

fn impersonation_path() -> String {
    format!("/v1/projects/-/serviceAccounts/{EMAIL}:generateAccessToken")
}

pub(super) fn key(origin: &str) -> Value {
    let der: Pkcs8V1Der<'_> = KEY.as_der().unwrap();
    let packed = BASE64_STANDARD.encode(der.as_ref());
    let lines: Vec<_> = packed.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
    json!({
        "type": "service_account",
        "project_id": PROJECT,
        "private_key_id": KEY_ID,
        "private_key": format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n", lines.join("\n")),
        "client_email": EMAIL,
        "token_uri": format!("{origin}/token"),
        "universe_domain": "googleapis.com",
    })
}

pub(super) fn external_account(origin: &str, token_file: &str) -> Value {
    json!({
        "type": "external_account",
        "audience": POOL,
        "subject_token_type": JWT,
        "token_url": format!("{origin}/token"),
        "service_account_impersonation_url": format!("{origin}{}", impersonation_path()),
        "credential_source": {"file": token_file, "format": {"type": "text"}},
    })
}
