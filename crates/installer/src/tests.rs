//! Decisions, on a site and hosts that are made up.

mod hosts;
mod progress;
mod refusals;
mod secrets;

use std::sync::Arc;

use drover_api::machine_config::{MachineConfig, MachineConfigSpec};
use drover_api::site::{Agent, BareMetalHost, ClusterImageSet};
use drover_host_protocol::{Needs, Release};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::blueprint::Blueprint;
use crate::site::{INFRA_ENV_LABEL, Site};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

fn merge(into: &mut Value, patch: Value) {
    match patch {
        Value::Object(fields) if into.is_object() => {
            fields.into_iter().for_each(|(key, value)| merge(&mut into[key], value));
        }
        other => *into = other,
    }
}

fn object<K: DeserializeOwned>(name: &str, mut body: Value, patch: Value) -> Arc<K> {
    body["metadata"] = json!({"name": name, "namespace": "east", "uid": format!("{name}-uid"), "labels": {INFRA_ENV_LABEL: "east"}});
    merge(&mut body, patch);
    Arc::new(serde_json::from_value(body).unwrap())
}

fn metal(number: u8, patch: Value) -> Arc<BareMetalHost> {
    let bmc = json!({"address": "redfish://bmc.example", "credentialsName": "bmc"});
    let spec = json!({"online": true, "bootMACAddress": format!("02:00:00:00:00:0{number}"), "bmc": bmc});
    object(&format!("node{number}"), json!({"spec": spec}), patch)
}

fn disk(name: &str, patch: Value) -> Value {
    let mut disk = json!({"id": name, "name": name, "path": format!("/dev/{name}"), "sizeBytes": 1u64 << 37, "driveType": "SSD"});
    merge(&mut disk, patch);
    disk
}

fn agent(number: u8, patch: Value) -> Arc<Agent> {
    let interface = json!({"macAddress": format!("02:00:00:00:00:0{number}"), "ipV4Addresses": [format!("192.0.2.{number}/24")]});
    let inventory = json!({
        "cpu": {"count": 4}, "memory": {"usableBytes": 1u64 << 34}, "disks": [disk("sda", json!({}))], "interfaces": [interface],
    });
    let status = json!({"inventory": inventory, "report": {"time": NOW, "boot": "first"}});
    let spec = json!({"approved": true, "hostname": format!("node{number}")});
    object(&format!("agent{number}"), json!({"spec": spec, "status": status}), patch)
}

/// `patch` is for its AgentClusterInstall.
fn site(patch: Value) -> Site {
    let install = json!({"spec": {
        "clusterDeploymentRef": {"name": "east"},
        "networking": {"machineNetwork": [{"cidr": "192.0.2.0/24"}]},
        "provisionRequirements": {"controlPlaneAgents": 1},
    }});
    let deployment = json!({"spec": {"clusterName": "east", "baseDomain": "example.com", "platform": {}}});
    Site {
        install: object("east", install, patch),
        deployment: object("east", deployment, json!({})),
        infra_envs: vec![object("east", json!({"spec": {"pullSecretRef": {"name": "pull"}}}), json!({}))],
        instances: Vec::new(),
        hosts: Vec::new(),
        agents: Vec::new(),
    }
}

/// A stand-in for the rendering of node configuration, which takes the last config whole.
fn first_boot(_: &str, configs: &[MachineConfig]) -> Result<(MachineConfig, Value), String> {
    let last =
        configs.last().cloned().unwrap_or_else(|| MachineConfig::new("none", MachineConfigSpec::default()));
    let boot = last.spec.config.clone().unwrap_or_else(|| json!({"ignition": {"version": "3.3.0"}}));
    Ok((last, boot))
}

fn blueprint(site: &Site, manifests: &str) -> Result<Blueprint, Vec<String>> {
    let accepting = json!({"metadata": {"annotations": {"drover.dev/own-network-for": "OpenShiftSDN"}}});
    let set: Arc<ClusterImageSet> = object("image", json!({"spec": {"releaseImage": ""}}), accepting);
    let map: Arc<ConfigMap> = object("extra", json!({"data": {"a.yaml": manifests}}), json!({}));
    Blueprint::of(site, &set, &[ConfigMap::clone(&map)], first_boot)
}

fn release() -> Release {
    let needs = Needs {
        control_plane_cpus: 2,
        worker_cpus: 1,
        control_plane_memory_bytes: 2 << 30,
        worker_memory_bytes: 1 << 30,
        disk_bytes: 10 << 30,
    };
    Release { architecture: "x86_64".into(), boot_modes: vec!["UEFI".into()], needs, ..Release::default() }
}
