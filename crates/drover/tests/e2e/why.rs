//! `why`, and the ClusterOperators that repeat its causes.

mod live;
mod saved;
mod upstream;

use serde_json::{Value, json};

const FIPS_REFUSAL: &str = "FIPS mode is enabled, but the required OpenSSL backend is unavailable";
const PROXY_IMAGE: &str =
    "registry.example/proxy@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

/// An operator's Deployment, with a proxy beside its manager. No scheduler places its pods.
fn operator(namespace: &str, name: &str) -> Value {
    let containers = json!([
        {"name": "kube-rbac-proxy", "image": PROXY_IMAGE},
        {"name": "manager", "image": format!("registry.example/{name}:1")},
    ]);
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "replicas": 1,
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": {"schedulerName": "none", "containers": containers}},
        },
    })
}

/// What a kubelet reports of such a pod when the proxy keeps exiting with these last words.
fn crashing(last_words: &str, restarts: u32) -> Value {
    let proxy = json!({
        "name": "kube-rbac-proxy", "image": PROXY_IMAGE, "imageID": PROXY_IMAGE, "ready": false, "restartCount": restarts,
        "state": {"waiting": {"reason": "CrashLoopBackOff", "message": format!("back-off {restarts}0s")}},
        "lastState": {"terminated": {"exitCode": 1, "reason": "Error", "message": last_words}},
    });
    let manager = json!({
        "name": "manager", "image": "registry.example/manager", "imageID": "", "ready": true, "restartCount": 0,
        "state": {"running": {}},
    });
    json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}], "containerStatuses": [proxy, manager]})
}

/// The one cause in a report.
#[track_caller]
fn only_cause(report: &Value) -> &Value {
    assert_eq!(report["causes"].as_array().unwrap().len(), 1, "{report:#}");
    &report["causes"][0]
}

#[track_caller]
fn assert_blames_the_proxy(report: &Value) {
    let cause = only_cause(report);
    assert_eq!(
        [&cause["class"], &cause["containers"], &cause["image"], &cause["message"]],
        [&json!("Fips"), &json!(["kube-rbac-proxy"]), &json!(PROXY_IMAGE), &json!(FIPS_REFUSAL)]
    );
    assert_eq!(cause["objects"].as_array().unwrap().len(), 2);
}
