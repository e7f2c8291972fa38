//! Manifests for tests.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

pub fn machine_set(name: &str, replicas: u32) -> Value {
    let provider = json!({"apiVersion": "drover.dev/v1alpha1", "kind": "HollowMachineProviderConfig"});
    json!({
        "apiVersion": "machine.openshift.io/v1beta1",
        "kind": "MachineSet",
        "metadata": {"name": name, "namespace": "openshift-machine-api"},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"set": name}},
            "template": {"metadata": {"labels": {"set": name}}, "spec": {"providerSpec": {"value": provider}}},
        },
    })
}

/// A worker config. `ignition` is its Ignition config, without the version.
pub fn config(name: &str, mut ignition: Value) -> Value {
    ignition["ignition"] = json!({"version": "3.2.0"});
    json!({
        "apiVersion": "machineconfiguration.openshift.io/v1",
        "kind": "MachineConfig",
        "metadata": {"name": name, "labels": {"machineconfiguration.openshift.io/role": "worker"}},
        "spec": {"config": ignition},
    })
}

pub fn file(path: &str, text: &str) -> Value {
    let source = format!("data:;base64,{}", BASE64_STANDARD.encode(text));
    json!({"path": path, "mode": 0o644, "contents": {"source": source}})
}

/// A worker config of one file.
pub fn file_config(name: &str, path: &str, text: &str) -> Value {
    config(name, json!({"storage": {"files": [file(path, text)]}}))
}

/// The cluster's MachineConfiguration.
pub fn disruption_policy(policy: Value) -> Value {
    json!({
        "apiVersion": "operator.openshift.io/v1",
        "kind": "MachineConfiguration",
        "metadata": {"name": "cluster"},
        "spec": {"nodeDisruptionPolicy": policy},
    })
}

/// A Deployment or DaemonSet in `default`, whose pods have the label `app`.
pub fn workload(kind: &str, app: &str) -> Value {
    let pod = json!({"containers": [{"name": "main", "image": "registry.example/app"}]});
    json!({
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": app, "namespace": "default"},
        "spec": {
            "selector": {"matchLabels": {"app": app}},
            "template": {"metadata": {"labels": {"app": app}}, "spec": pod},
        },
    })
}

/// A disruption budget that lets none of an app's pods be evicted.
pub fn strict_budget(app: &str) -> Value {
    json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app, "namespace": "default"},
        "spec": {"maxUnavailable": 0, "unhealthyPodEvictionPolicy": "IfHealthyBudget", "selector": {"matchLabels": {"app": app}}},
    })
}

/// A SiteConfig of one single-node cluster. Its MAC and BMC addresses end with `number`.
pub fn site(name: &str, number: u8) -> Value {
    let node = json!({
        "hostName": format!("{name}.example"),
        "bmcAddress": format!("redfish-virtualmedia://127.0.0.1/redfish/v1/Systems/{number}"),
        "bmcCredentialsName": {"name": "bmc"},
        "bootMACAddress": format!("02:00:00:00:00:{number:02x}"),
    });
    let cluster = json!({"clusterName": name, "machineNetwork": [{"cidr": "192.0.2.0/24"}], "nodes": [node]});
    json!({
        "apiVersion": "ran.openshift.io/v1",
        "kind": "SiteConfig",
        "metadata": {"name": name, "namespace": name},
        "spec": {"baseDomain": "example", "pullSecretRef": {"name": "pull"}, "clusterImageSetNameRef": "4.17", "clusters": [cluster]},
    })
}

/// The login that [`MockBmc`](super::MockBmc) and the lab's BMC accept. The password needs quoting everywhere.
pub const BMC_LOGIN: (&str, &str) = ("root", "it's \"a\": $ecret");

/// The Secret `bmc`, which [`site`] and [`host`] name.
pub fn bmc_secret(namespace: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "bmc", "namespace": namespace},
        "stringData": {"username": BMC_LOGIN.0, "password": format!("{}\n", BMC_LOGIN.1)},
    })
}

/// A BareMetalHost that should be on, with `more` in its spec.
pub fn host(namespace: &str, name: &str, address: &str, mut more: Value) -> Value {
    more["online"] = more["online"].as_bool().unwrap_or(true).into();
    more["bmc"] =
        json!({"address": address, "credentialsName": "bmc", "disableCertificateVerification": true});
    json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": {"name": name, "namespace": namespace}, "spec": more})
}

pub fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": "value"}})
}
