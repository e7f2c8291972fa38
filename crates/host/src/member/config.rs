//! kubeadm's configuration, in its version v1beta4.

use std::net::{IpAddr, SocketAddr};

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_host_protocol::{API_PORT, ClusterPlan, Membership};
use drover_manifest::{is_subdomain, printable};
use ipnet::IpNet;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{DISCOVERY_FILE, PATCHES, Way};
use crate::error::parse;
use crate::{Error, Machine};

const API_VERSION: &str = "kubeadm.k8s.io/v1beta4";
const IMAGE_FILE: &str = "/usr/lib/drover/image.json";

/// A worker needs only the first. Without one of the others, kubeadm would make an authority that no other node has.
const KEY_FILES: [&str; 8] = [
    "ca.crt",
    "ca.key",
    "sa.key",
    "sa.pub",
    "front-proxy-ca.crt",
    "front-proxy-ca.key",
    "etcd/ca.crt",
    "etcd/ca.key",
];

/// The authority is the hub's doing, and static pods may be a MachineConfig's.
const EXPECTED: [&str; 2] =
    ["FileAvailable--etc-kubernetes-pki-ca.crt", "DirAvailable--etc-kubernetes-manifests"];

/// What an earlier attempt leaves.
const LEFTOVERS: [&str; 13] = [
    "DirAvailable--var-lib-etcd",
    "FileAvailable--etc-kubernetes-bootstrap-kubelet.conf",
    "FileAvailable--etc-kubernetes-kubelet.conf",
    "FileAvailable--etc-kubernetes-manifests-etcd.yaml",
    "FileAvailable--etc-kubernetes-manifests-kube-apiserver.yaml",
    "FileAvailable--etc-kubernetes-manifests-kube-controller-manager.yaml",
    "FileAvailable--etc-kubernetes-manifests-kube-scheduler.yaml",
    "Port-2379",
    "Port-2380",
    "Port-6443",
    "Port-10250",
    "Port-10257",
    "Port-10259",
];

/// What the host image says of the container images in it.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Image {
    kubernetes_version: String,
    image_repository: String,
    etcd_tag: String,
    dns_tag: String,
    pub drover_image: String,
    ignore_preflight_errors: Vec<String>,
}

impl Image {
    pub fn read(machine: &Machine) -> Result<Self, Error> {
        let image: Self = parse(IMAGE_FILE, machine.read(IMAGE_FILE)?.as_deref().unwrap_or("{}").as_bytes())?;
        // kubeadm would ask the internet for one.
        if image.kubernetes_version.is_empty() {
            return Err(Error::Invalid(format!("{IMAGE_FILE} is missing, or has no kubernetesVersion")));
        }
        Ok(image)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Attempt {
    First,
    Again,
    /// kubeadm refuses to start the kubelet of a Node that is already Ready.
    KubeletHasJoined,
}

pub(super) fn check(way: Way, membership: &Membership) -> Result<(), Error> {
    let Membership { cluster, name, addresses, keys, .. } = membership;
    let invalid = |fault: String| Err(Error::Invalid(fault));
    let needed = &KEY_FILES[..if membership.is_control_plane { KEY_FILES.len() } else { 1 }];
    let mut ranges =
        cluster.pod_networks.iter().map(|network| &network.cidr).chain(&cluster.service_networks);
    let is_virtual =
        |address: &&IpAddr| cluster.api_vips.contains(address) || cluster.ingress_vips.contains(address);
    if !is_subdomain(name) {
        invalid(format!("`{}` cannot be a node's name", printable(name)))
    } else if !is_subdomain(&cluster.endpoint) && cluster.endpoint.parse::<IpAddr>().is_err() {
        invalid(format!("the endpoint `{}` is neither an address nor a name", printable(&cluster.endpoint)))
    } else if addresses.is_empty() {
        invalid("the node has no address".to_owned())
    } else if let Some(address) = addresses.iter().find(is_virtual) {
        invalid(format!("{address} moves between nodes, so it cannot be this one's address"))
    } else if let Some(range) = ranges.find(|range| range.parse::<IpNet>().is_err()) {
        invalid(format!("`{}` is not a range of addresses", printable(range)))
    } else if let Some(file) = keys.keys().find(|file| !KEY_FILES.contains(&file.as_str())) {
        invalid(format!("`{}` is not one of a cluster's keys", printable(file)))
    } else if let Some(file) = needed.iter().find(|file| !keys.contains_key(**file)) {
        invalid(format!("the order has no {file}"))
    } else if way == Way::Init && !membership.is_control_plane {
        invalid("a worker cannot start a cluster".to_owned())
    } else {
        Ok(())
    }
}

pub(super) fn init(membership: &Membership, image: &Image, attempt: Attempt) -> Vec<Value> {
    let cluster = &membership.cluster;
    let node = json!({
        "apiVersion": API_VERSION,
        "kind": "InitConfiguration",
        // kubeadm insists on making one. The hub makes its own for each node.
        "bootstrapTokens": [{"ttl": "1m"}],
        "localAPIEndpoint": local_endpoint(membership),
        "nodeRegistration": registration(membership, image, attempt),
        "patches": {"directory": PATCHES},
        "timeouts": timeouts(),
    });
    let names = cluster.names.iter().cloned().chain(cluster.api_vips.iter().map(IpAddr::to_string));
    let pods = Vec::from_iter(cluster.pod_networks.iter().map(|network| network.cidr.as_str()));
    // With the usual ten seconds, a small node that is busy loses its leases, and the programs end. These are OpenShift's.
    let leases = [("lease-duration", "137s"), ("renew-deadline", "107s"), ("retry-period", "26s")];
    let leases = leases.map(|(name, value)| argument(&format!("leader-elect-{name}"), value));
    let all = json!({
        "apiVersion": API_VERSION,
        "kind": "ClusterConfiguration",
        "clusterName": cluster.name,
        "kubernetesVersion": image.kubernetes_version,
        "imageRepository": image.image_repository,
        "controlPlaneEndpoint": endpoint(cluster),
        "encryptionAlgorithm": "ECDSA-P256",
        "networking": {"podSubnet": pods.join(","), "serviceSubnet": cluster.service_networks.join(",")},
        "apiServer": {"certSANs": Vec::from_iter(names)},
        "controllerManager": {"extraArgs": Vec::from_iter(node_masks(cluster).chain(leases.clone()))},
        "scheduler": {"extraArgs": leases},
        "etcd": {"local": {"imageTag": image.etcd_tag}},
        "dns": {"imageTag": image.dns_tag, "disabled": image.dns_tag.is_empty()},
    });
    vec![node, all]
}

pub(super) fn join(membership: &Membership, image: &Image, attempt: Attempt) -> Value {
    let mut config = json!({
        "apiVersion": API_VERSION,
        "kind": "JoinConfiguration",
        "discovery": {"file": {"kubeConfigPath": DISCOVERY_FILE}, "tlsBootstrapToken": membership.token},
        "nodeRegistration": registration(membership, image, attempt),
        "patches": {"directory": PATCHES},
        "timeouts": timeouts(),
    });
    if membership.is_control_plane {
        config["controlPlane"] = json!({"localAPIEndpoint": local_endpoint(membership)});
    }
    if attempt == Attempt::KubeletHasJoined {
        config["skipPhases"] = json!(["kubelet-start"]);
    }
    config
}

/// Where the cluster is, and whom to trust there.
pub(super) fn discovery(Membership { cluster, keys, .. }: &Membership) -> Value {
    let authority = keys.get("ca.crt").map(|pem| BASE64_STANDARD.encode(pem));
    let place =
        json!({"server": format!("https://{}", endpoint(cluster)), "certificate-authority-data": authority});
    json!({"apiVersion": "v1", "kind": "Config", "clusters": [{"name": "", "cluster": place}]})
}

fn endpoint(cluster: &ClusterPlan) -> String {
    match cluster.endpoint.parse() {
        Ok(address) => SocketAddr::new(address, API_PORT).to_string(),
        Err(_) => format!("{}:{API_PORT}", cluster.endpoint),
    }
}

fn local_endpoint(membership: &Membership) -> Value {
    json!({"advertiseAddress": membership.addresses.first(), "bindPort": API_PORT})
}

fn registration(membership: &Membership, image: &Image, attempt: Attempt) -> Value {
    let leftovers = LEFTOVERS.into_iter().filter(|_| attempt != Attempt::First);
    let ignored = image.ignore_preflight_errors.iter().map(String::as_str).chain(EXPECTED).chain(leftovers);
    // Left to itself, the kubelet may pick a virtual address.
    let addresses = Vec::from_iter(membership.addresses.iter().map(IpAddr::to_string)).join(",");
    json!({
        "name": membership.name,
        "criSocket": "unix:///run/containerd/containerd.sock",
        "imagePullPolicy": "Never",
        "ignorePreflightErrors": Vec::from_iter(ignored),
        "kubeletExtraArgs": [argument("node-ip", &addresses)],
    })
}

fn node_masks(cluster: &ClusterPlan) -> impl Iterator<Item = Value> {
    cluster.pod_networks.iter().map(|network| {
        let family = match (cluster.pod_networks.len(), network.cidr.contains(':')) {
            (1, _) => "",
            (_, false) => "-ipv4",
            (_, true) => "-ipv6",
        };
        argument(&format!("node-cidr-mask-size{family}"), &network.host_prefix.to_string())
    })
}

/// For each static pod. kubeadm's probes ask every second, and kill a program that has been slow for two minutes.
/// A small node is that slow when its first pods start, and is then too busy for the API server to start again.
pub(super) fn patches() -> impl Iterator<Item = (&'static str, Value)> {
    ["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"].into_iter().map(|name| {
        let mut container =
            json!({"name": name, "livenessProbe": {"periodSeconds": 30, "failureThreshold": 20}});
        // It alone has no such probe.
        if name != "kube-controller-manager" {
            container["readinessProbe"] = json!({"periodSeconds": 10});
        }
        (name, json!({"spec": {"containers": [container]}}))
    })
}

/// A slow machine must not fail. The first also sets how long the control plane's probes wait for it to start.
fn timeouts() -> Value {
    json!({
        "controlPlaneComponentHealthCheck": "30m",
        "kubeletHealthCheck": "15m",
        "kubernetesAPICall": "10m",
        "etcdAPICall": "10m",
        "tlsBootstrap": "20m",
        "discovery": "10m",
    })
}

fn argument(name: &str, value: &str) -> Value {
    json!({"name": name, "value": value})
}
