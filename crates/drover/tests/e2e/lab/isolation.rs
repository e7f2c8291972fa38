//! What a source can make the local control plane dial.

use std::fs;
use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::json;

use crate::support::{Fleet, until};

/// Not a loopback address, but `lab/run` gives it to the network namespace that it makes.
const ELSEWHERE: &str = "192.0.2.1";

#[test]
fn a_webhook_beyond_loopback_is_never_dialled() {
    let routes = fs::read_to_string("/proc/net/route").unwrap();
    assert!(routes.lines().count() <= 1, "this needs a network namespace with no way out");
    let listener = TcpListener::bind((ELSEWHERE, 0)).unwrap();
    listener.set_nonblocking(true).unwrap();
    let fleet = Fleet::of(&[json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "elsewhere"},
        "webhooks": [{
            "name": "elsewhere.drover.dev",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": format!("https://{}", listener.local_addr().unwrap())},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]}],
        }],
    })]);
    let create = || fleet.kubectl.attempt("create secret generic a --dry-run=server").stderr;
    until(create, |refusal| refusal.contains("failed calling webhook"));
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
