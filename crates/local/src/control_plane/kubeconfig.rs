//! Kubeconfig files.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::pki::Identity;
use super::ports::url;

/// A kubeconfig with its credentials inside, so that a copy works from anywhere on this machine.
pub fn document(port: u16, identity: &Identity) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "drover",
        "contexts": [{"name": "drover", "context": {"cluster": "drover", "user": "drover"}}],
        "clusters": [{"name": "drover", "cluster": {
            "server": url(port),
            "certificate-authority-data": STANDARD.encode(&identity.authority),
        }}],
        "users": [{"name": "drover", "user": {
            "client-certificate-data": STANDARD.encode(&identity.certificate),
            "client-key-data": STANDARD.encode(&identity.key),
        }}],
    })
}
