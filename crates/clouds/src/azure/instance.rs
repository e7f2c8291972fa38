//! VMs as the controller sees them.

use std::collections::BTreeSet;

use drover_machines::{Instance, Marked, ProviderError};
use k8s_openapi::api::core::v1::NodeAddress;
use serde_json::{Value, json};

use super::id::{self, Id, Kind};
use super::marks;
use super::resource::{Progress, Resource};
use super::target::{NIC_SUFFIX, Target};
use crate::context::{CLUSTER_MARK, MACHINE_MARK};
use crate::http::quoted;

const POWER_STATES: [&str; 6] = ["Starting", "Running", "Stopping", "Stopped", "Deallocating", "Deallocated"];

pub async fn describe(target: &Target<'_>, vm: &Resource) -> Result<Instance, ProviderError> {
    let state = state(vm);
    let zones = vm.zones.as_ref().filter(|zones| !zones.is_empty()).map(|zones| zones.join(","));
    let fault_domain = vm.properties.pointer("/instanceView/platformFaultDomain").and_then(Value::as_u64);
    Ok(Instance {
        provider_id: target.vm().provider_id(),
        addresses: addresses(target, vm).await?,
        instance_type: vm.text("/hardwareProfile/vmSize").map(str::to_owned),
        region: vm.location.clone(),
        zone: zones.or(fault_domain.map(|domain| domain.to_string())),
        is_interruptible: matches!(vm.text("/priority"), Some("Spot" | "Low")),
        // Azure spells a path as it was asked for, and that changes once the machine has its ID.
        provider_status: Some(json!({"vmId": target.vm().canonical_path(), "vmState": state})),
        state,
    })
}

/// The cluster's VMs in a group. A network interface or an address whose VM is gone, or never came, stands for it.
pub async fn survey(target: &Target<'_>) -> Result<Vec<Marked>, ProviderError> {
    let cluster = target.arm.context.cluster_id().await?;
    let (mut found, mut names) = (Vec::new(), BTreeSet::new());
    for kind in [id::VM, id::NIC, id::ADDRESS] {
        for resource in target.arm.list(&target.group, kind).await? {
            // An orphan's deletion takes all that has its name. So a name stands only for the first thing that has
            // it, and for nothing if that is someone else's.
            let Some(name) = machine_name(kind, &resource) else { continue };
            let is_own = names.insert(name.to_lowercase()) && resource.tag(CLUSTER_MARK) == Some(&cluster);
            let Some(uid) = resource.tag(MACHINE_MARK).filter(|_| is_own) else { continue };
            let provider_id = target.group.id(id::VM, name).provider_id();
            found.push(Marked { provider_id, machine_name: name.to_owned(), machine_uid: uid.to_owned() });
        }
    }
    Ok(found)
}

fn machine_name(kind: Kind, resource: &Resource) -> Option<&str> {
    let name = resource.name.as_str();
    match kind {
        id::NIC => name.strip_suffix(NIC_SUFFIX),
        id::ADDRESS => {
            marks::owners(resource).find_map(|cluster| name.strip_prefix(cluster)?.strip_prefix('-'))
        }
        _ => Some(name),
    }
}

/// The operation under way, or else the power: a VM whose last operation failed may well be running.
fn state(vm: &Resource) -> String {
    let named = |power: &str| POWER_STATES.into_iter().find(|state| state.eq_ignore_ascii_case(power));
    match (vm.progress(), vm.status("PowerState/")) {
        (Progress::Succeeded | Progress::Failed, Some((power, _))) => {
            named(power).unwrap_or("Unknown").to_owned()
        }
        _ => quoted(vm.provisioning_state()),
    }
}

async fn addresses(target: &Target<'_>, vm: &Resource) -> Result<Vec<NodeAddress>, ProviderError> {
    let mut addresses = Vec::new();
    let mut add = |kind: &str, address: Option<&str>| {
        let address = address.filter(|address| !address.is_empty());
        addresses.extend(address.map(|address| NodeAddress { type_: kind.into(), address: address.into() }));
    };
    let host = vm.text("/osProfile/computerName");
    add("Hostname", host);
    add("InternalDNS", host);
    for reference in vm.list("/networkProfile/networkInterfaces") {
        let Some(nic) = follow(target, reference, id::NIC).await? else { continue };
        let domain = nic.text("/dnsSettings/internalDomainNameSuffix");
        add("InternalDNS", host.zip(domain).map(|(host, domain)| format!("{host}.{domain}")).as_deref());
        for configuration in nic.list("/ipConfigurations") {
            let configuration = &configuration["properties"];
            add("InternalIP", configuration["privateIPAddress"].as_str());
            if let Some(public) = follow(target, &configuration["publicIPAddress"], id::ADDRESS).await? {
                add("ExternalIP", public.text("/ipAddress"));
                add("ExternalDNS", public.text("/dnsSettings/fqdn"));
            }
        }
    }
    Ok(addresses)
}

async fn follow(
    target: &Target<'_>,
    reference: &Value,
    kind: Kind,
) -> Result<Option<Resource>, ProviderError> {
    match reference["id"].as_str().and_then(|path| Id::parse(path, kind)) {
        Some(id) => target.arm.get(&id).await,
        None => Ok(None),
    }
}
