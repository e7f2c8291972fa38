//! Whether a host is fit to be installed. The checks have upstream's names.

use std::net::IpAddr;

use drover_host_protocol::{Release, Seed};
use drover_manifest::{printable, some_of};
use ipnet::IpNet;

use super::{Host, binding, disk};
use crate::blueprint::{Blueprint, Networks, is_hostname};
use crate::ignition;

/// Upstream's limit. Certificates and etcd need the clocks to agree.
const MOST_CLOCK_MINUTES: u64 = 4;

#[derive(Clone, Debug)]
pub(crate) struct Check {
    pub group: &'static str,
    pub id: &'static str,
    pub failure: Option<String>,
}

/// `all` has the host itself too.
pub(crate) fn run(
    host: &Host<'_>,
    is_control_plane: bool,
    all: &[Host<'_>],
    blueprint: &Blueprint,
    release: &Release,
) -> Vec<Check> {
    let (inventory, needs, name) = (&host.inventory, &release.needs, host.hostname());
    let (role, cpus, memory) = match is_control_plane {
        true => ("the control plane", needs.control_plane_cpus, needs.control_plane_memory_bytes),
        false => ("a worker", needs.worker_cpus, needs.worker_memory_bytes),
    };
    let (own_cpus, own_memory, offset) =
        (inventory.cpu.count, inventory.memory.usable_bytes, host.report.clock_offset_minutes);
    let addresses = addresses(host, &blueprint.networks);
    let others =
        || all.iter().filter(|each| each.agent.spec.approved && !std::ptr::eq(each.agent, host.agent));
    let twin = others().find(|other| {
        let theirs = self::addresses(other, &blueprint.networks).unwrap_or_default();
        addresses.iter().flatten().any(|own| theirs.contains(own))
    });
    let (overrides, boot) = (&host.agent.spec.ignition_config_overrides, blueprint.boot(is_control_plane));
    let hardware = [
        ("has-inventory", (own_cpus == 0).then(|| "it has not reported its hardware".to_owned())),
        (
            "has-cpu-cores-for-role",
            (own_cpus < cpus).then(|| format!("{role} needs {cpus} CPUs, and it has {own_cpus}")),
        ),
        (
            "has-memory-for-role",
            (own_memory < memory).then(|| {
                format!(
                    "{role} needs {} of memory, and it has {}",
                    disk::size(memory),
                    disk::size(own_memory)
                )
            }),
        ),
        ("has-min-valid-disks", disk::choose(host, needs.disk_bytes, "").err()),
        (
            "hostname-valid",
            (!is_hostname(name))
                .then(|| format!("`{}` cannot be a node's name; set spec.hostname", printable(name))),
        ),
        (
            "hostname-unique",
            others().any(|other| other.hostname() == name).then(|| format!("another host is called {name}")),
        ),
        (
            "ignition-valid",
            Some(overrides)
                .filter(|text| !text.is_empty())
                .and_then(|text| ignition::assemble(Some(boot), text, &Seed::default()).err()),
        ),
    ];
    let network = [
        ("belongs-to-machine-cidr", addresses.as_ref().err().cloned()),
        ("no-ip-collisions-in-network", twin.map(|twin| format!("{} has its address too", twin.title()))),
        (
            "boot-mac-unique",
            host.metal.filter(|metal| binding::is_contested(metal, all)).map(|_| {
                "another Agent reports its boot MAC address; delete the one that is wrong".to_owned()
            }),
        ),
        (
            "time-synced-between-host-and-service",
            (offset.unsigned_abs() > MOST_CLOCK_MINUTES).then(|| {
                format!(
                    "its clock is {} minutes off the hub's; give it additionalNTPSources",
                    offset.unsigned_abs()
                )
            }),
        ),
    ];
    let named = |group| move |(id, failure)| Check { group, id, failure };
    hardware.into_iter().map(named("hardware")).chain(network.into_iter().map(named("network"))).collect()
}

/// The address that its node gets in each of the cluster's families.
pub(crate) fn addresses(host: &Host<'_>, networks: &Networks) -> Result<Vec<IpAddr>, String> {
    let written = host
        .inventory
        .interfaces
        .iter()
        .flat_map(|each| each.ipv4_addresses.iter().chain(&each.ipv6_addresses));
    let own: Vec<IpNet> = written.filter_map(|text| text.parse().ok()).collect();
    let in_family = |pods: &IpNet| {
        let is_kin = |address: IpAddr| address.is_ipv4() == pods.addr().is_ipv4();
        let machines: Vec<_> = networks.machines.iter().filter(|range| is_kin(range.addr())).collect();
        let vips: Vec<_> = networks.vips().filter(|vip| is_kin(**vip)).collect();
        let is_usable = |each: &&IpNet| {
            is_kin(each.addr())
                && (machines.is_empty() || machines.iter().any(|range| range.contains(&each.addr())))
                // A worker may be on another link, where the machine networks say so.
                && (!machines.is_empty() || vips.iter().all(|vip| each.contains(*vip)))
        };
        let Some(address) = own.iter().find(is_usable).map(IpNet::addr) else {
            let wanted = match (&machines[..], vips.first()) {
                ([], Some(vip)) => format!("on the network of the VIP {vip}"),
                ([], None) => format!("of the family of {pods}"),
                _ => format!("in {}", some_of(&machines, 4)),
            };
            let has = if own.is_empty() { "none".to_owned() } else { some_of(&own, 8) };
            return Err(format!("it needs an address {wanted}, and has {has}"));
        };
        match networks.pods.iter().chain(&networks.services).find(|range| range.contains(&address)) {
            Some(range) => Err(format!("its address {address} is in the cluster's own network {range}")),
            None if vips.contains(&&address) => Err(format!("its address {address} is a VIP")),
            None => Ok(address),
        }
    };
    networks.pods.iter().map(in_family).collect()
}
