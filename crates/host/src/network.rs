//! The image's own network for pods: a bridge on each node, and plain routes between them.
//!
//! It needs all nodes on one link. It has no tunnels, and enforces no NetworkPolicy.

mod plan;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_host_protocol::Membership;
use drover_kubernetes::Cluster;
use ipnet::IpNet;
use k8s_openapi::api::core::v1::Node;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Notify;

use self::plan::{Peer, Plan};
use crate::error::{parse, with_causes};
use crate::machine::PUBLIC;
use crate::member::KUBELET_KUBECONFIG;
use crate::{Error, Machine};

const SETTINGS_FILE: &str = "/var/lib/drover-host/network.json";
const SETTINGS_VERSION: u32 = 1;
const PLUGIN_FILE: &str = "/etc/cni/net.d/50-drover.conflist";

/// It tells these routes from all others. No routing daemon has this number.
const PROTOCOL: &str = "213";

/// A link that goes down takes its routes with it, and nothing says so.
const REPAIR_PERIOD: Duration = Duration::from_secs(30);

/// The kubelet renews its certificate, and a client reads it only once.
const CLIENT_LIFE: Duration = Duration::from_secs(60 * 60);

const RECONNECT_PAUSE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    version: u32,
    node: String,
    pod_networks: Vec<String>,
    mtu: Option<u32>,
}

impl Settings {
    fn ranges(&self) -> Vec<IpNet> {
        self.pod_networks.iter().filter_map(|range| range.parse().ok()).collect()
    }
}

pub(crate) fn ask_for(machine: &Machine, membership: &Membership, mtu: Option<u32>) -> Result<(), Error> {
    let pod_networks = membership.cluster.pod_networks.iter().map(|network| network.cidr.clone()).collect();
    let settings = Settings { version: SETTINGS_VERSION, node: membership.name.clone(), pod_networks, mtu };
    machine.put(SETTINGS_FILE, PUBLIC, &json!(settings).to_string())?;
    machine.manage(&["systemctl", "restart", "drover-network.service"])
}

/// By itself, a kubelet may read only its own Node.
pub(crate) fn rights() -> [Value; 2] {
    let (group, name) = ("rbac.authorization.k8s.io", "drover-pod-network");
    let (version, metadata) = (format!("{group}/v1"), json!({"name": name}));
    [
        json!({
            "apiVersion": version, "kind": "ClusterRole", "metadata": metadata,
            "rules": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]}],
        }),
        json!({
            "apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": name},
            "subjects": [{"apiGroup": group, "kind": "Group", "name": "system:nodes"}],
        }),
    ]
}

/// Runs for ever, unless the cluster has not asked for this network.
pub async fn keep_network(machine: &Machine) -> Result<(), Error> {
    let Some(settings) = machine.load::<Settings>(SETTINGS_FILE, SETTINGS_VERSION)? else { return Ok(()) };
    let mut keeper = Keeper { machine, settings, plan: None, repaired: None, faults: BTreeSet::new() };
    loop {
        match connect(machine).await {
            Ok(cluster) => keeper.follow(&cluster).await,
            Err(error) => tracing::warn!("cannot use the kubelet's credentials: {error}"),
        }
        tokio::time::sleep(RECONNECT_PAUSE).await;
    }
}

async fn connect(machine: &Machine) -> Result<Cluster, Error> {
    let remote = |error: &dyn std::error::Error| Error::Remote(with_causes(error));
    let file =
        Kubeconfig::read_from(machine.argument(KUBELET_KUBECONFIG)?).map_err(|error| remote(&error))?;
    let config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await;
    let mut config = config.map_err(|error| remote(&error))?;
    config.proxy_url = None;
    Cluster::new(config).map_err(|error| remote(&error))
}

struct Keeper<'a> {
    machine: &'a Machine,
    settings: Settings,
    /// It outlasts an API server that is away. Until the Nodes have been listed, no route is touched.
    plan: Option<Plan>,
    repaired: Option<Instant>,
    faults: BTreeSet<String>,
}

impl Keeper<'_> {
    /// Returns when it is time for a new client.
    async fn follow(&mut self, cluster: &Cluster) {
        let (nodes, changed, start) = (cluster.cache::<Node>(), Arc::new(Notify::new()), Instant::now());
        let notify = changed.clone();
        nodes.on_change(move |_| notify.notify_one());
        drop(tokio::time::timeout(REPAIR_PERIOD, nodes.listed()).await);
        loop {
            let mut is_due = self.repaired.is_none_or(|time| time.elapsed() >= REPAIR_PERIOD);
            if nodes.is_current() {
                let peers = Vec::from_iter(nodes.list().iter().map(|node| Peer::of(node)));
                let plan = Some(Plan::new(&self.settings, &peers));
                is_due |= plan != self.plan;
                self.plan = plan;
            }
            if is_due {
                self.repair();
            }
            if !nodes.is_current() || start.elapsed() > CLIENT_LIFE {
                return;
            }
            drop(tokio::time::timeout(REPAIR_PERIOD, changed.notified()).await);
        }
    }

    fn repair(&mut self) {
        let mut outcomes = Vec::new();
        for range in self.settings.ranges().into_iter().filter(|_| self.machine.is_managed) {
            outcomes.push(masquerade(self.machine, range));
            outcomes.extend(self.plan.iter().flat_map(|plan| route(self.machine, plan, range)));
        }
        // Last, since it makes the Node Ready.
        if let Some(plugin) = self.plan.as_ref().and_then(|plan| plan.plugin.as_ref()) {
            outcomes.push(self.machine.offer(PLUGIN_FILE, PUBLIC, &format!("{plugin:#}\n")).map(drop));
        }
        let faults =
            BTreeSet::from_iter(outcomes.into_iter().filter_map(Result::err).map(|fault| fault.to_string()));
        faults.difference(&self.faults).for_each(|fault| tracing::warn!("{fault}"));
        (self.faults, self.repaired) = (faults, Some(Instant::now()));
    }
}

/// The plugin's own masquerading knows only this node's share, and would hide pods from those on other nodes.
fn masquerade(machine: &Machine, range: IpNet) -> Result<(), Error> {
    let (program, range) = (if range.addr().is_ipv4() { "iptables" } else { "ip6tables" }, range.to_string());
    let rule = ["POSTROUTING", "--source", &range, "!", "--destination", &range, "--jump", "MASQUERADE"];
    let with = |verb| machine.manage(&[&[program, "--wait", "--table", "nat", verb][..], &rule].concat());
    with("--check").or_else(|_| with("--append"))
}

/// A node that cannot be reached does not keep the others from being.
fn route(machine: &Machine, plan: &Plan, range: IpNet) -> Vec<Result<(), Error>> {
    let family = if range.addr().is_ipv4() { "-4" } else { "-6" };
    let listing = machine.call(&["ip", family, "-json", "route", "show", "proto", PROTOCOL]);
    let found = match listing.and_then(|json| parse::<Vec<_>>("the output of `ip route`", json.as_bytes())) {
        Ok(found) => found,
        Err(error) => return vec![Err(error)],
    };
    let change = |change: Vec<String>| {
        let words = ["ip", family, "route"].into_iter().chain(change.iter().map(String::as_str));
        let outcome = machine.manage(&Vec::from_iter(words.chain(["proto", PROTOCOL])));
        outcome.map_err(|error| Error::Remote(format!("cannot {}: {error}", change.join(" "))))
    };
    plan.changes(range, &found).into_iter().map(change).collect()
}
