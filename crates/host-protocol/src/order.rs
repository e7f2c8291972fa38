//! What the hub tells a host. Tasks have keys in them, so none is `Debug`.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{Disk, Medium};

/// The answer to a report.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Order {
    /// Where the installation stands, for the host's console.
    pub state: String,
    /// How long to wait before the next report, unless a task ends sooner.
    pub poll_seconds: u64,
    /// A process takes up each `id` once, and one task at a time.
    pub id: String,
    /// It is left out once the host has reported progress under this `id`.
    pub task: Option<Task>,
}

/// Something for a host to do. Each is safe to repeat, and to interrupt by a cut of power.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Task {
    /// Write the image to a disk. Only the discovery system does this.
    Write(Box<Write>),
    /// Restart.
    Reboot,
    /// Start a cluster, with the CRDs and pools of node configuration and nothing that acts on them.
    Init(Box<Membership>),
    /// Join one.
    Join(Box<Membership>),
    /// Install drover's node configuration in the cluster. The first node does this, once the extra manifests are in.
    Manage,
    /// Forget the hub, and report no more once it has heard that this is done.
    Finish,
}

/// An image for a disk.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Write {
    /// The disk as it was reported. If it is now another, or holds anything else, it is not written.
    pub disk: Disk,
    /// What to write.
    pub image: Medium,
    /// What goes in the image's config area.
    pub ignition: String,
    /// What goes in the disk's mark.
    pub installation: String,
}

/// A node's place in a cluster.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Membership {
    /// The cluster.
    pub cluster: ClusterPlan,
    /// The node's name.
    pub name: String,
    /// Whether it runs the control plane.
    pub is_control_plane: bool,
    /// Its addresses, one for each of the cluster's families and in their order.
    pub addresses: Vec<IpAddr>,
    /// Files for kubeadm's folder of certificates, in PEM. A worker gets `ca.crt`. The control plane also gets `ca.key`,
    /// `sa.key`, `sa.pub`, and the `.crt` and `.key` of `front-proxy-ca` and `etcd/ca`. Keys are ECDSA P-256, in PKCS #8.
    pub keys: BTreeMap<String, String>,
    /// A bootstrap token for joining, of kubeadm's default group.
    pub token: String,
}

/// What all nodes of a cluster agree on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterPlan {
    /// Its name.
    pub name: String,
    /// The address or DNS name of its API server, whose port is [`API_PORT`].
    pub endpoint: String,
    /// More names and addresses for that server's certificate.
    pub names: Vec<String>,
    /// The control plane keeps these on one node whose API server is ready.
    pub api_vips: Vec<IpAddr>,
    /// The control plane keeps these on one of its nodes.
    pub ingress_vips: Vec<IpAddr>,
    /// The addresses of pods, one range for each family.
    pub pod_networks: Vec<PodNetwork>,
    /// The addresses of services, one range for each family.
    pub service_networks: Vec<String>,
    /// Whether pods use the image's own network, and not a plugin from the extra manifests.
    pub has_own_network: bool,
}

/// The port of every installed cluster's API server.
pub const API_PORT: u16 = 6443;

/// A range of addresses for pods.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodNetwork {
    /// The range.
    pub cidr: String,
    /// The prefix length of each node's share.
    pub host_prefix: u8,
}
