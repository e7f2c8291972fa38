//! What a host is told in its Ignition config.

use drover_api::site::{self, InfraEnv, NMStateConfig};
use drover_host_protocol::{ClusterPlan, Installed, Inventory, Network, Proxy, Seed, VERSION};
use drover_kubernetes::Key;
use kube::ResourceExt;
use serde_json::Value;

use crate::site::Site;

/// Where an InfraEnv is served.
pub(crate) fn url(server: &str, infra_env: &Key) -> String {
    format!("{server}/sites/{}/{}", infra_env.namespace, infra_env.name)
}

pub(crate) fn networks(configs: &[NMStateConfig]) -> Result<Vec<Network>, Vec<String>> {
    let (mut networks, mut faults) = (Vec::<Network>::new(), Vec::new());
    for config in configs {
        let names: Vec<_> =
            config.spec.interfaces.iter().map(|each| (&*each.name, &*each.mac_address)).collect();
        let is_taken = |own: &Network| {
            networks.iter().any(|other| other.mac_addresses.iter().any(|mac| own.mac_addresses.contains(mac)))
        };
        let outcome =
            match drover_nmstate::translate(config.spec.config.as_ref().unwrap_or(&Value::Null), &names) {
                Ok(own) if is_taken(&own) => Err(vec!["another one has one of its MAC addresses".to_owned()]),
                other => other,
            };
        match outcome {
            Ok(network) => networks.push(network),
            Err(own) => {
                faults.extend(own.iter().map(|each| format!("nmstateconfig/{}: {each}", config.name_any())))
            }
        }
    }
    if faults.is_empty() { Ok(networks) } else { Err(faults) }
}

pub(crate) fn for_discovery(
    infra_env: &InfraEnv,
    (server, authority): (&str, &str),
    token: &str,
    networks: Vec<Network>,
) -> Seed {
    let spec = &infra_env.spec;
    Seed {
        version: VERSION,
        url: url(server, &Key::of(infra_env)),
        authority: authority.to_owned(),
        token: token.to_owned(),
        installed: None,
        ssh_keys: lines(&spec.ssh_authorized_key),
        time_servers: time_servers(infra_env),
        proxy: proxy(spec.proxy.as_ref(), []),
        trust_bundle: trust_bundle(infra_env).to_owned(),
        networks,
    }
}

pub(crate) fn time_servers(InfraEnv { spec, .. }: &InfraEnv) -> Vec<String> {
    let others = spec.others.get("ntpSources").and_then(Value::as_array).into_iter().flatten();
    let lists =
        others.filter_map(Value::as_str).chain(spec.additional_ntp_sources.iter().map(String::as_str));
    lists
        .flat_map(|each| each.split(','))
        .map(str::trim)
        .filter(|each| !each.is_empty())
        .map(str::to_owned)
        .collect()
}

pub(crate) fn trust_bundle(infra_env: &InfraEnv) -> &str {
    infra_env.spec.others.get("additionalTrustBundle").and_then(Value::as_str).unwrap_or_default()
}

/// The cluster's key and proxy take the place of the InfraEnv's, and only the host's own network is kept.
pub(crate) fn for_disk(
    mut seed: Seed,
    site: &Site,
    plan: &ClusterPlan,
    inventory: &Inventory,
    installed: Installed,
) -> Seed {
    let spec = &site.install.spec;
    seed.networks
        .retain(|own| inventory.interfaces.iter().any(|each| own.mac_addresses.contains(&each.mac_address)));
    let ranges = plan.pod_networks.iter().map(|each| &each.cidr).chain(&plan.service_networks);
    let ranges = ranges.chain(spec.networking.machine_network.iter().map(|each| &each.cidr));
    let own = ranges.chain(&plan.names).chain([&plan.endpoint]).map(String::as_str);
    let direct = ["localhost", "127.0.0.1", "::1", ".svc", ".cluster.local"].into_iter().chain(own);
    Seed {
        installed: Some(installed),
        ssh_keys: lines(&spec.ssh_public_key),
        proxy: proxy(spec.proxy.as_ref(), direct),
        ..seed
    }
}

fn lines(text: &str) -> Vec<String> {
    text.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect()
}

fn proxy<'a>(given: Option<&'a site::Proxy>, direct: impl IntoIterator<Item = &'a str>) -> Proxy {
    let Some(given) = given else { return Proxy::default() };
    let bypass: Vec<_> =
        given.no_proxy.split(',').map(str::trim).chain(direct).filter(|each| !each.is_empty()).collect();
    Proxy { http: given.http_proxy.clone(), https: given.https_proxy.clone(), bypass: bypass.join(",") }
}
