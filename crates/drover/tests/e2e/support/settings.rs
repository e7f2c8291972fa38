//! Manifests that generate MachineConfigs for the worker pool.

use serde_json::{Value, json};

fn for_workers(kind: &str, name: &str, mut spec: Value) -> Value {
    spec["machineConfigPoolSelector"] =
        json!({"matchLabels": {"pools.operator.machineconfiguration.openshift.io/worker": ""}});
    json!({"apiVersion": "machineconfiguration.openshift.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn kubelet_config(name: &str, settings: Value) -> Value {
    for_workers("KubeletConfig", name, json!({"kubeletConfig": settings}))
}

pub fn runtime_config(settings: Value) -> Value {
    for_workers("ContainerRuntimeConfig", "runtime", json!({"containerRuntimeConfig": settings}))
}

pub fn digest_mirrors(rules: Value) -> Value {
    json!({
        "apiVersion": "config.openshift.io/v1",
        "kind": "ImageDigestMirrorSet",
        "metadata": {"name": "digests"},
        "spec": {"imageDigestMirrors": rules},
    })
}
