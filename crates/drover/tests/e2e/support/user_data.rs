//! A client of the config server, which knows only what a pool's user data tells it.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{Fleet, until};

pub struct UserData {
    pub pointer: Value,
    pub token: String,
}

impl UserData {
    pub fn of(fleet: &Fleet, pool: &str) -> Self {
        let words =
            format!("get secret {pool}-user-data -n openshift-machine-api -o jsonpath={{.data.userData}}");
        let encoded = until(|| fleet.kubectl.attempt(&words), |read| read.code == Some(0)).stdout;
        let pointer: Value = serde_json::from_slice(&BASE64_STANDARD.decode(encoded).unwrap()).unwrap();
        let header = pointer["ignition"]["config"]["merge"][0]["httpHeaders"][0]["value"].as_str().unwrap();
        Self { token: header.strip_prefix("Bearer ").unwrap().to_owned(), pointer }
    }

    /// The status and the body. It trusts no authority but the pointer's.
    pub fn get(&self, path: &str, token: &str, version: &str) -> (u16, String) {
        let text = |pointer| self.pointer.pointer(pointer).and_then(Value::as_str).unwrap();
        let (_, authority) =
            text("/ignition/security/tls/certificateAuthorities/0/source").split_once(',').unwrap();
        let authority = reqwest::Certificate::from_pem(&BASE64_STANDARD.decode(authority).unwrap()).unwrap();
        let (url, _) = text("/ignition/config/merge/0/source").split_once("/config/").unwrap();
        assert!(url.starts_with("https://127.0.0.1:"), "{url}");
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap();
        let accept = format!("application/vnd.coreos.ignition+json;version={version}");
        let request = client.get(format!("{url}{path}")).bearer_auth(token).header("Accept", accept);
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let response = request.send().await.unwrap();
            (response.status().as_u16(), response.text().await.unwrap())
        })
    }
}
