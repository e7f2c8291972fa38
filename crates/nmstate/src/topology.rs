//! How interfaces and routes refer to each other.

use crate::interface::{Interface, Kind, is_predictable};
use crate::read::{self, A_MAC, A_NAME, Faults, shown};
use crate::routing::Route;

/// The list of names and hardware addresses, without those that are refused.
pub(crate) fn hardware(interfaces: &[(&str, &str)], faults: &Faults) -> Vec<(String, String)> {
    let mut hardware: Vec<(String, String)> = Vec::new();
    for (index, (name, text)) in interfaces.iter().enumerate() {
        let refuse = |key, expected, text| {
            faults.add(
                &format!("interfaces[{index}].{key}"),
                format_args!("must be {expected}, and not `{}`", shown(text)),
            );
        };
        let mac = read::mac(text);
        if mac.is_none() {
            refuse("macAddress", A_MAC, text);
        }
        if !read::is_name(name) {
            refuse("name", A_NAME, name);
        } else if hardware.iter().any(|(other, _)| other == name) {
            refuse("name", "unlike the others", name);
        } else {
            hardware.extend(mac.map(|mac| ((*name).to_owned(), mac)));
        }
    }
    hardware
}

pub(crate) fn find<'a>(all: &'a [Interface], name: &str) -> Option<&'a Interface> {
    all.iter().find(|interface| interface.name == name)
}

pub(crate) fn bond_of<'a>(all: &'a [Interface], port: &String) -> Option<&'a Interface> {
    all.iter().find(|it| matches!(it.kind, Kind::Bond(_)) && it.lower().contains(port))
}

/// Adds the ethernet interfaces that are only listed, or only built on.
pub(crate) fn complete(all: &mut Vec<Interface>, hardware: &[(String, String)]) {
    let built_on = Vec::from_iter(all.iter().flat_map(|it| it.lower()).cloned());
    for (name, mac) in hardware {
        let is_unlisted = |it: &&Interface| hardware.iter().all(|(listed, _)| *listed != it.name);
        let is_declared_by_mac = all.iter().filter(is_unlisted).any(|it| it.own_mac() == Some(mac));
        if find(all, name).is_none() && (built_on.contains(name) || !is_declared_by_mac) {
            all.push(Interface::bare("interfaces", name, Kind::Ethernet(Some(mac.clone()))));
        }
    }
    for name in built_on.iter().filter(|name| is_predictable(name)) {
        if all.len() <= crate::MOST_INTERFACES && find(all, name).is_none() {
            all.push(Interface::bare("config.interfaces", name, Kind::Ethernet(None)));
        }
    }
}

pub(crate) fn check(all: &[Interface], routes: &[Route], faults: &Faults) {
    if all.len() > crate::MOST_INTERFACES {
        let most = crate::MOST_INTERFACES;
        return faults
            .add("config.interfaces", format_args!("with their ports, there may be at most {most}"));
    }
    for (index, interface) in all.iter().enumerate() {
        let clashes = all[..index].iter().filter_map(|earlier| clash(earlier, interface));
        let foundations = interface.lower().iter().filter_map(|name| foundation_fault(all, interface, name));
        for fault in clashes.chain(foundations).chain(mac_fault(all, interface)) {
            faults.add(&interface.path, fault);
        }
    }
    for route in routes {
        let (name, is_ipv4) = (&route.interface, route.destination.addr().is_ipv4());
        let fault = match find(all, name) {
            None => "is not an interface",
            Some(Interface { kind: Kind::Refused, .. }) => continue,
            Some(_) if bond_of(all, name).is_some() => "is a port of a bond",
            Some(it) if !it.is_up => "is down",
            Some(it) if is_ipv4 && !it.ipv4.is_enabled => "does not have IPv4 enabled",
            Some(it) if !is_ipv4 && !it.ipv6.is_enabled => "does not have IPv6 enabled",
            Some(_) => continue,
        };
        faults.add(&format!("{}.next-hop-interface", route.path), format_args!("`{name}` {fault}"));
    }
}

fn clash(earlier: &Interface, later: &Interface) -> Option<String> {
    let shared = match (&earlier.kind, &later.kind) {
        _ if earlier.name == later.name => return Some(format!("`{}` is there twice", later.name)),
        (Kind::Ethernet(Some(one)), Kind::Ethernet(Some(other))) if one == other => "hardware address",
        (Kind::Bond(one), Kind::Bond(other)) if one.ports.iter().any(|port| other.ports.contains(port)) => {
            "port"
        }
        (
            Kind::Vlan { base, id, protocol },
            Kind::Vlan { base: other, id: other_id, protocol: other_protocol },
        ) if (base, id, protocol) == (other, other_id, other_protocol) => "VLAN",
        _ => return None,
    };
    Some(format!("`{}` has the same {shared} as `{}`", later.name, earlier.name))
}

fn foundation_fault(all: &[Interface], upper: &Interface, name: &String) -> Option<String> {
    let Some(lower) = find(all, name) else {
        return Some(format!("`{name}` needs its hardware address in the list of interfaces"));
    };
    let is_bond = matches!(upper.kind, Kind::Bond(_));
    let fault = match lower.kind {
        Kind::Bond(_) | Kind::Vlan { .. } if is_bond => "is not ethernet, as a bond's port must be",
        Kind::Vlan { .. } => "is a VLAN, and one on top of another is not supported",
        _ if is_bond && lower.has_addresses() => "is a port, so it cannot have addresses",
        _ if !is_bond && bond_of(all, name).is_some() => "is a port of a bond, so it cannot have a VLAN",
        _ if !is_bond && upper.is_up && !lower.is_up => "is down",
        _ if !is_bond && lower.mtu.is_some() && upper.mtu > lower.mtu => "has a smaller MTU than this VLAN",
        _ => return None,
    };
    Some(format!("`{name}` {fault}"))
}

fn mac_fault(all: &[Interface], bond: &Interface) -> Option<String> {
    let name = bond.mac_from.as_ref()?;
    let is_known = find(all, name).and_then(Interface::own_mac).is_some();
    (!is_known).then(|| format!("`copy-mac-from` names `{name}`, which is not in the list of interfaces"))
}
