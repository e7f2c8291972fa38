//! Checks Signature Version 4, with no code in common with the client's signer.

use std::collections::BTreeMap;

use aws_lc_rs::{digest, hmac};

use super::REGION;
use crate::server::Request;

/// By key ID: the secret key, and the session's token or nothing.
pub type Keys = BTreeMap<String, (String, String)>;

pub fn is_valid(request: &Request, service: &str, keys: &Keys) -> bool {
    expected(request, service, keys).is_some_and(|expected| expected == request.header("authorization"))
}

fn expected(request: &Request, service: &str, keys: &Keys) -> Option<String> {
    let given = request.header("authorization");
    let (id, _) = given.split_once("Credential=")?.1.split_once('/')?;
    let (names, _) = given.split_once("SignedHeaders=")?.1.split_once(',')?;
    let (secret, token) = keys.get(id)?;
    let covers_enough = ["host", "x-amz-date"].iter().all(|name| names.split(';').any(|each| each == *name));
    if !covers_enough || request.header("x-amz-security-token") != token {
        return None;
    }

    let hash = |bytes: &[u8]| hex::encode(digest::digest(&digest::SHA256, bytes));
    let headers: String = names.split(';').map(|name| format!("{name}:{}\n", request.header(name))).collect();
    let canonical =
        [&request.method, &request.path, &request.query, &headers, names, &hash(&request.body)].join("\n");
    let time = request.header("x-amz-date");
    let scope = format!("{}/{REGION}/{service}/aws4_request", time.get(..8)?);
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", hash(canonical.as_bytes()));
    let sign = |key: Vec<u8>, part: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
    };
    let signature =
        hex::encode(sign(scope.split('/').fold(format!("AWS4{secret}").into_bytes(), sign), &text));
    Some(format!("AWS4-HMAC-SHA256 Credential={id}/{scope}, SignedHeaders={names}, Signature={signature}"))
}
