//! OAuth's grant for client credentials, as Entra serves it.

use std::collections::BTreeMap;

use serde_json::json;

use super::fixtures::{ASSERTION, CLIENT, CLIENT_SECRET, TENANT};
use crate::server::{Request, Response, form};

const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

#[derive(Default)]
pub struct Tokens {
    valid: Vec<String>,
    issued: usize,
}

pub fn is_for(request: &Request) -> bool {
    request.path.ends_with("/oauth2/v2.0/token")
}

impl Tokens {
    pub fn grant(&mut self, request: &Request) -> Response {
        let fields: BTreeMap<_, _> = form(&String::from_utf8_lossy(&request.body)).into_iter().collect();
        let has = |name: &str, value: &str| fields.get(name).is_some_and(|given| given == value);
        let is_grant = request.method == "POST"
            && request.header("content-type") == "application/x-www-form-urlencoded"
            && has("grant_type", "client_credentials");
        let is_proven = has("client_secret", CLIENT_SECRET)
            || (has("client_assertion", ASSERTION) && has("client_assertion_type", ASSERTION_TYPE));
        let checks = [
            (is_grant, 400, "invalid_request", 900144, "This is no grant for client credentials."),
            (
                request.path == format!("/{TENANT}/oauth2/v2.0/token"),
                400,
                "invalid_request",
                90002,
                "No such tenant.",
            ),
            (has("client_id", CLIENT), 400, "unauthorized_client", 700016, "No such application."),
            (is_proven, 401, "invalid_client", 7000215, "The proof is wrong."),
            (
                has("scope", &format!("http://{}/.default", request.header("host"))),
                400,
                "invalid_scope",
                70011,
                "Bad scope.",
            ),
        ];
        self.issued += 1;
        if let Some((_, status, error, code, words)) = checks.into_iter().find(|check| !check.0) {
            let description = format!("AADSTS{code}: {words}\r\nTrace ID: {}", self.issued);
            return Response::json(
                status,
                &json!({"error": error, "error_description": description, "error_codes": [code]}),
            );
        }
        let token = format!("mock-token-{}", self.issued);
        self.valid.push(format!("Bearer {token}"));
        Response::json(200, &json!({"token_type": "Bearer", "expires_in": 3599, "access_token": token}))
    }

    pub fn admits(&self, request: &Request) -> bool {
        self.valid.iter().any(|header| header == request.header("authorization"))
    }

    pub fn revoke(&mut self) {
        self.valid.clear();
    }
}
