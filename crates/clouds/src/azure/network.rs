//! The descriptions of a machine's public address and network interface.

use drover_machines::ProviderError;
use serde_json::{Value, json};

use super::creation::Creation;
use super::id::{self, Group, Id};
use super::resource::Resource;
use super::spec::given;
use super::target::cluster_name;

pub fn address(creation: &Creation<'_>, id: &Id) -> Value {
    json!({
        "location": creation.location,
        "tags": creation.tags,
        "sku": {"name": "Standard"},
        "properties": {
            "publicIPAddressVersion": "IPv4",
            "publicIPAllocationMethod": "Static",
            "dnsSettings": {"domainNameLabel": id.name.to_lowercase()},
        },
    })
}

/// It joins every pool of its load balancers, and has an IPv6 address too if its subnet has a range for that.
pub async fn interface(creation: &Creation<'_>) -> Result<Value, ProviderError> {
    let Creation { target, spec, .. } = creation;
    let subnet = subnet(creation).await?;
    let (mut pools, mut nat_rules) = (Vec::new(), Vec::new());
    for (name, nat_rule) in
        [(&spec.public_load_balancer, spec.nat_rule), (&spec.internal_load_balancer, None)]
    {
        let Some(id) = given(name).map(|name| target.group.id(id::BALANCER, name)) else { continue };
        let balancer = target.arm.require(&id).await?;
        pools.extend_from_slice(balancer.list("/backendAddressPools"));
        if let Some(index) = nat_rule {
            let missing = || ProviderError::Unavailable(format!("{id} has no inbound NAT rule {index}"));
            nat_rules
                .push(json!({"id": balancer.list("/inboundNatRules").get(index).ok_or_else(missing)?["id"]}));
        }
    }
    // A pool does not say which family it serves, so OpenShift puts that in its name.
    let is_v6 = |pool: &Value| pool["name"].as_str().is_some_and(|name| name.ends_with("-v6"));
    let (v6_pools, v4_pools): (Vec<_>, Vec<_>) = pools.into_iter().partition(is_v6);

    let reference = |kind, name: &str| json!({"id": target.group.id(kind, name).path()});
    let groups = spec.application_security_groups.iter().map(|name| reference(id::APPLICATION_GROUP, name));
    let groups: Vec<_> = groups.collect();
    let configuration = |name: &str, version: &str, pools: Vec<Value>| {
        let pools: Vec<_> = pools.iter().map(|pool| json!({"id": pool["id"]})).collect();
        json!({"name": name, "properties": {
            "primary": version == "IPv4",
            "subnet": {"id": subnet.id},
            "privateIPAddressVersion": version,
            "privateIPAllocationMethod": "Dynamic",
            "loadBalancerBackendAddressPools": pools,
            "applicationSecurityGroups": groups,
        }})
    };
    let mut primary = configuration("pipConfig", "IPv4", v4_pools);
    primary["properties"]["loadBalancerInboundNatRules"] = nat_rules.into();
    primary["properties"]["publicIPAddress"] = target.address().map(|id| json!({"id": id.path()})).into();
    let secondary = has_ipv6(&subnet).then(|| configuration("pipConfig-v6", "IPv6", v6_pools));
    Ok(json!({
        "location": creation.location,
        "tags": creation.tags,
        "properties": {
            "enableAcceleratedNetworking": spec.accelerated_networking,
            "networkSecurityGroup": given(&spec.security_group).map(|name| reference(id::SECURITY_GROUP, name)),
            "ipConfigurations": std::iter::once(primary).chain(secondary).collect::<Vec<_>>(),
        },
    }))
}

async fn subnet(Creation { target, spec, .. }: &Creation<'_>) -> Result<Resource, ProviderError> {
    let group = given(&spec.network_resource_group).or(target.secret.optional("azure_resourcegroup"));
    let group = Group { name: group.unwrap_or(&target.group.name).to_owned(), ..target.group.clone() };
    let cluster = cluster_name(target.machine).unwrap_or_default();
    let (vnet, subnet) = match given(&spec.vnet) {
        Some(vnet) => (vnet.to_owned(), spec.subnet.clone()),
        None => (format!("{cluster}-vnet"), format!("{cluster}-worker-subnet")),
    };
    target.arm.subnet(&group.id(id::VNET, &vnet), &subnet).await
}

fn has_ipv6(subnet: &Resource) -> bool {
    let prefixes = subnet.list("/addressPrefixes").iter().filter_map(Value::as_str);
    prefixes.chain(subnet.text("/addressPrefix")).any(|prefix| prefix.contains(':'))
}
