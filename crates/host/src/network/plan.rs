//! What a node's network should be, given the cluster's Nodes.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Settings;
use crate::machine::SIGNATURE;

/// What matters here of a Node.
pub(super) struct Peer {
    name: String,
    shares: Vec<IpNet>,
    addresses: Vec<IpAddr>,
}

impl Peer {
    pub fn of(node: &Node) -> Self {
        let shares = node.spec.iter().flat_map(|spec| spec.pod_cidrs.iter().flatten());
        let addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
        Self {
            name: node.name_any(),
            shares: shares.filter_map(|share| share.parse().ok()).collect(),
            addresses: addresses
                .filter(|it| it.type_ == "InternalIP")
                .filter_map(|it| it.address.parse().ok())
                .collect(),
        }
    }
}

/// A route, as `ip` lists it.
#[derive(Deserialize)]
pub(super) struct Route {
    dst: String,
    gateway: Option<IpAddr>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Plan {
    /// The CNI's configuration, once this node has its share.
    pub plugin: Option<Value>,
    routes: BTreeMap<IpNet, IpAddr>,
}

impl Plan {
    pub fn new(settings: &Settings, peers: &[Peer]) -> Self {
        let (ranges, mut plan) = (settings.ranges(), Self { plugin: None, routes: BTreeMap::new() });
        for peer in peers {
            // A kubelet can register with any share, and must not draw other traffic to itself.
            let shares = Vec::from_iter(
                peer.shares.iter().filter(|share| ranges.iter().any(|it| it.contains(*share))),
            );
            if peer.name == settings.node {
                plan.plugin = (!shares.is_empty()).then(|| plugin(&shares, settings.mtu));
                continue;
            }
            for share in shares {
                let address =
                    peer.addresses.iter().find(|address| address.is_ipv4() == share.addr().is_ipv4());
                plan.routes.extend(address.map(|address| (share.trunc(), *address)));
            }
        }
        plan
    }

    /// The arguments of each `ip route` that turns the routes found in one range's family into those wanted.
    pub fn changes(&self, range: IpNet, found: &[Route]) -> Vec<Vec<String>> {
        let found = BTreeMap::from_iter(
            found.iter().filter_map(|it| Some((it.dst.parse::<IpNet>().ok()?, it.gateway))),
        );
        let stale = found.keys().filter(|share| !self.routes.contains_key(share));
        let lacking = self
            .routes
            .iter()
            .filter(|(share, via)| range.contains(*share) && found.get(share) != Some(&Some(**via)));
        let deletions = stale.map(|share| vec!["delete".to_owned(), share.to_string()]);
        let replace = |(share, via): (&IpNet, &IpAddr)| {
            vec!["replace".to_owned(), share.to_string(), "via".to_owned(), via.to_string()]
        };
        deletions.chain(lacking.map(replace)).collect()
    }
}

fn plugin(shares: &[&IpNet], mtu: Option<u32>) -> Value {
    let ranges = Vec::from_iter(shares.iter().map(|share| json!([{"subnet": share.to_string()}])));
    let bridge = json!({
        "type": "bridge",
        "bridge": "drover0",
        "isDefaultGateway": true,
        "hairpinMode": true,
        "mtu": mtu.unwrap_or(1500),
        // In memory, so that the addresses of pods that a cut of power has ended are free again.
        "ipam": {"type": "host-local", "ranges": ranges, "dataDir": "/run/cni/networks"},
    });
    let ports = json!({"type": "portmap", "capabilities": {"portMappings": true}});
    json!({"cniVersion": "1.0.0", "name": "drover", "comment": SIGNATURE, "plugins": [bridge, ports]})
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(nodes: &[(&str, &[&str], &[&str])]) -> Plan {
        let peer = |(name, shares, addresses): &(&str, &[&str], &[&str])| {
            let addresses =
                Vec::from_iter(addresses.iter().map(|it| json!({"type": "InternalIP", "address": it})));
            let node = json!({"metadata": {"name": name}, "spec": {"podCIDRs": shares}, "status": {"addresses": addresses}});
            Peer::of(&serde_json::from_value(node).unwrap())
        };
        let pod_networks = vec!["10.128.0.0/14".to_owned(), "fd01::/48".to_owned()];
        let settings = Settings { version: 1, node: "own".to_owned(), pod_networks, mtu: Some(9000) };
        Plan::new(&settings, &Vec::from_iter(nodes.iter().map(peer)))
    }

    #[test]
    fn pods_get_addresses_only_once_the_node_has_its_share() {
        assert_eq!(plan(&[("own", &[], &["192.0.2.1"])]).plugin, None);
        let plugin = plan(&[("own", &["10.128.0.0/23", "fd01::/64"], &[])]).plugin.unwrap();
        let bridge = &plugin["plugins"][0];
        assert_eq!(
            bridge["ipam"]["ranges"],
            json!([[{"subnet": "10.128.0.0/23"}], [{"subnet": "fd01::/64"}]])
        );
        assert_eq!(bridge["mtu"], 9000);
    }

    #[test]
    fn routes_follow_the_other_nodes_and_never_leave_the_pod_networks() {
        let plan = plan(&[
            ("own", &["10.128.0.0/23"], &["192.0.2.1"]),
            ("same", &["10.128.2.0/23", "fd01:0:0:1::/64"], &["192.0.2.2", "2001:db8::2"]),
            ("moved", &["10.128.4.0/23"], &["192.0.2.3"]),
            ("silent", &["10.128.6.0/23"], &[]),
            ("greedy", &["0.0.0.0/1"], &["192.0.2.5"]),
        ]);
        let changes = |range: &str, found: Value| {
            let found: Vec<Route> = serde_json::from_value(found).unwrap();
            Vec::from_iter(plan.changes(range.parse().unwrap(), &found).iter().map(|words| words.join(" ")))
        };
        let found = json!([
            {"dst": "10.128.2.0/23", "gateway": "192.0.2.2"},
            {"dst": "10.128.4.0/23", "gateway": "192.0.2.9"},
            {"dst": "10.128.8.0/23", "gateway": "192.0.2.8"},
        ]);
        assert_eq!(
            changes("10.128.0.0/14", found),
            ["delete 10.128.8.0/23", "replace 10.128.4.0/23 via 192.0.2.3"]
        );
        assert_eq!(changes("fd01::/48", json!([])), ["replace fd01:0:0:1::/64 via 2001:db8::2"]);
    }
}
