//! A cluster's address ranges, virtual addresses and network plugin.

use std::net::IpAddr;

use drover_api::site::ClusterImageSet;
use drover_host_protocol::{ClusterPlan, PodNetwork};
use drover_manifest::{is_subdomain, printable};
use ipnet::IpNet;
use kube::ResourceExt;
use serde_json::Value;

use super::unsupported::overrides;
use crate::site::Site;

/// On a ClusterImageSet: the network types, with commas between, in whose place the image's own network is accepted.
const OWN_NETWORK_FOR: &str = "drover.dev/own-network-for";

/// Upstream's defaults.
const PODS: (&str, i32) = ("10.128.0.0/14", 23);
const SERVICES: &str = "172.30.0.0/16";

/// Kubernetes splits a range into at most 2^16 shares.
const MOST_SHARE_BITS: u8 = 16;

/// kubeadm takes a range of services with from 2^4 to 2^20 addresses.
const SERVICE_BITS: (u8, u8) = (4, 20);

pub(crate) struct Networks {
    /// Its endpoint is empty if that is to be the only control-plane node's address.
    pub plan: ClusterPlan,
    pub machines: Vec<IpNet>,
    /// One for each of the cluster's families, in order.
    pub pods: Vec<IpNet>,
    pub services: Vec<IpNet>,
}

impl Networks {
    pub(super) fn of(
        site: &Site,
        image_set: &ClusterImageSet,
        manifests: &[Value],
        faults: &mut Vec<String>,
    ) -> Self {
        let (spec, cluster) = (&site.install.spec, &site.deployment.spec);
        let given = &spec.networking;
        let mut shares: Vec<_> = given
            .cluster_network
            .iter()
            .map(|each| (&*each.cidr, each.host_prefix.unwrap_or_default()))
            .collect();
        shares.extend(shares.is_empty().then_some(PODS));
        let services = given.service_network.iter().map(String::as_str);
        let services = services.chain(given.service_network.is_empty().then_some(SERVICES));
        let services = ranges("serviceNetwork", services, faults);
        for range in &services {
            let (least, most) =
                (range.max_prefix_len() - SERVICE_BITS.1, range.max_prefix_len() - SERVICE_BITS.0);
            if !(least..=most).contains(&range.prefix_len()) {
                faults
                    .push(format!("the serviceNetwork {range} must have a prefix from /{least} to /{most}"));
            }
        }
        let machines = ranges("machineNetwork", given.machine_network.iter().map(|each| &*each.cidr), faults);
        let (mut pods, mut pod_networks) = (Vec::new(), Vec::new());
        for (cidr, prefix) in shares {
            let Some(range) = ranges("clusterNetwork", [cidr], faults).pop() else { continue };
            let most = (range.prefix_len() + MOST_SHARE_BITS).min(range.max_prefix_len() - 2);
            let host_prefix = u8::try_from(prefix).unwrap_or_default();
            if !(range.prefix_len()..=most).contains(&host_prefix) {
                faults
                    .push(format!("the hostPrefix of {range} must be from {} to {most}", range.prefix_len()));
            }
            pod_networks.push(PodNetwork { cidr: range.to_string(), host_prefix });
            pods.push(range);
        }
        let api_vips = addresses("apiVIPs", &spec.api_vips, &spec.api_vip, faults);
        let ingress_vips = addresses("ingressVIPs", &spec.ingress_vips, &spec.ingress_vip, faults);

        let api_name = format!("api.{}.{}", cluster.cluster_name, cluster.base_domain);
        if !is_subdomain(&api_name) {
            faults.push(format!(
                "`{}` is not a DNS name; correct clusterName or baseDomain",
                printable(&api_name)
            ));
        }
        let is_single = spec.provision_requirements.control_plane_agents == 1;
        let is_balanced_outside = given.user_managed_networking == Some(true) || spec.platform_type == "None";
        if is_balanced_outside && !(api_vips.is_empty() && ingress_vips.is_empty()) {
            faults.push("with userManagedNetworking or the platform None there are no VIPs".to_owned());
        } else if !is_single && !is_balanced_outside && api_vips.is_empty() {
            faults.push("several control-plane nodes need apiVIPs, or userManagedNetworking".to_owned());
        }
        let endpoint = match api_vips.first() {
            Some(vip) => vip.to_string(),
            None if is_single => String::new(),
            None => api_name.clone(),
        };
        let names = [api_name.replacen("api.", "api-int.", 1), api_name];
        let plan = ClusterPlan {
            name: cluster.cluster_name.clone(),
            endpoint,
            names: names.into_iter().chain(api_vips.iter().map(IpAddr::to_string)).collect(),
            api_vips,
            ingress_vips,
            pod_networks,
            service_networks: services.iter().map(IpNet::to_string).collect(),
            has_own_network: has_own_network(site, image_set, manifests, faults),
        };
        let networks = Self { plan, machines, pods, services };
        networks.cross_check(faults);
        networks
    }

    pub fn vips(&self) -> impl Iterator<Item = &IpAddr> {
        self.plan.api_vips.iter().chain(&self.plan.ingress_vips)
    }

    fn cross_check(&self, faults: &mut Vec<String>) {
        let families = |ranges: &[IpNet]| Vec::from_iter(ranges.iter().map(|each| each.addr().is_ipv4()));
        let own = families(&self.pods);
        if own != families(&self.services) || own.len() > 2 || own.get(1) == own.first() {
            faults.push(
                "clusterNetwork and serviceNetwork must each have one range for each family, in one order"
                    .to_owned(),
            );
        }
        let all = [&self.pods, &self.services, &self.machines].map(Vec::as_slice).concat();
        for (at, one) in all.iter().enumerate().take(self.pods.len() + self.services.len()) {
            let overlapping =
                all[at + 1..].iter().filter(|other| one.contains(*other) || other.contains(one));
            faults.extend(overlapping.map(|other| format!("the networks {one} and {other} overlap")));
        }
        for vip in self.vips() {
            let is_outside =
                !self.machines.is_empty() && !self.machines.iter().any(|range| range.contains(vip));
            if is_outside || !own.contains(&vip.is_ipv4()) {
                faults.push(format!("the VIP {vip} is not in a machineNetwork of the cluster's families"));
            }
            let is_edge = |range: &&IpNet| [range.network(), range.broadcast()].contains(vip);
            if let Some(range) = self.machines.iter().find(is_edge).filter(|_| vip.is_ipv4()) {
                faults.push(format!("the VIP {vip} is the first or last address of {range}"));
            }
        }
        let shared = self.plan.api_vips.iter().filter(|vip| self.plan.ingress_vips.contains(vip));
        faults.extend(shared.map(|vip| format!("{vip} cannot be the VIP of both the API and ingress")));
    }
}

fn ranges<'a>(
    field: &str,
    written: impl IntoIterator<Item = &'a str>,
    faults: &mut Vec<String>,
) -> Vec<IpNet> {
    let parse = |text: &str| {
        let range = text.parse().ok().filter(|range: &IpNet| range.prefix_len() > 0);
        let fault = match range {
            None => "is not a range of addresses".to_owned(),
            Some(range) if range.trunc() != range => format!("has host bits; its range is {}", range.trunc()),
            Some(range) => return Some(range),
        };
        faults.push(format!("spec.networking.{field}: `{}` {fault}", printable(text)));
        range.as_ref().map(IpNet::trunc)
    };
    written.into_iter().filter_map(parse).collect()
}

fn addresses(field: &str, list: &[String], single: &str, faults: &mut Vec<String>) -> Vec<IpAddr> {
    let written =
        list.iter().map(String::as_str).chain(Some(single).filter(|own| list.is_empty() && !own.is_empty()));
    let parse = |text: &str| {
        let fault = |_| faults.push(format!("spec.{field}: `{}` is not an address", printable(text)));
        text.parse().map_err(fault).ok()
    };
    written.filter_map(parse).collect()
}

fn has_own_network(
    site: &Site,
    image_set: &ClusterImageSet,
    manifests: &[Value],
    faults: &mut Vec<String>,
) -> bool {
    let (spec, overrides) = (&site.install.spec, overrides(site));
    let kind = overrides["networking"]["networkType"].as_str().unwrap_or(&spec.networking.network_type);
    let accepted = image_set.annotations().get(OWN_NETWORK_FOR).map_or("", String::as_str);
    if kind.is_empty() || accepted.split(',').any(|each| each.trim() == kind) {
        return true;
    }
    let (kind, set) = (printable(kind), image_set.name_any());
    // Nearly every site has node configuration, and only a plugin with no pods could come by that.
    let is_node_configuration = |each: &Value| {
        each["apiVersion"].as_str().is_some_and(|own| own.starts_with("machineconfiguration."))
    };
    let has_manifests = manifests.iter().any(|each| kind == "None" || !is_node_configuration(each));
    if ["OVNKubernetes", "OpenShiftSDN"].contains(&&*kind) {
        faults.push(format!(
            "a host image does not have the networkType {kind}; to accept its own bridge network, which enforces no \
             NetworkPolicy, annotate clusterimageset/{set} with {OWN_NETWORK_FOR}={kind}"
        ));
    } else if !["Calico", "Cilium", "CiscoACI", "None"].contains(&&*kind) {
        faults.push(format!("the networkType `{kind}` is unknown; for a plugin of your own, write None"));
    } else if !has_manifests {
        faults.push(format!("the networkType {kind} needs extra manifests that install a network plugin"));
    }
    false
}
