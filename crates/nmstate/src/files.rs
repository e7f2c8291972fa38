//! Writes networkd's files from settings that have been checked.

use std::collections::BTreeMap;
use std::fmt::Display;

use crate::interface::{Interface, Kind};
use crate::ip::Learning;
use crate::routing::{Resolver, Route};
use crate::topology::{bond_of, find};

/// networkd takes the first file that matches, and the image's fallback to DHCP begins with 99.
const PREFIX: &str = "10-drover-";

#[derive(Default)]
struct File(String);

impl File {
    fn section(&mut self, name: &str) -> &mut Self {
        let gap = if self.0.is_empty() { "" } else { "\n" };
        self.0 += &format!("{gap}[{name}]\n");
        self
    }

    fn set(&mut self, key: &str, value: impl Display) -> &mut Self {
        self.0 += &format!("{key}={value}\n");
        self
    }

    fn switch(&mut self, key: &str, is_on: bool) -> &mut Self {
        self.set(key, if is_on { "yes" } else { "no" })
    }

    fn each(&mut self, key: &str, values: impl IntoIterator<Item: Display>) -> &mut Self {
        values.into_iter().fold(self, |file, value| file.set(key, value))
    }

    fn dns(&mut self, learning: &Learning) -> &mut Self {
        self.switch("UseDNS", learning.dns).switch("UseDomains", learning.dns)
    }

    fn routes(&mut self, key: &str, learning: &Learning) -> &mut Self {
        self.switch("UseGateway", learning.gateway).switch(key, learning.routes);
        self.each("RouteMetric", learning.metric).each("RouteTable", learning.table)
    }
}

pub(crate) fn write(all: &[Interface], routes: &[Route], resolver: &Resolver) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for interface in all {
        let mut file = link(all, interface);
        addressing(&mut file, interface, resolver);
        for route in routes.iter().filter(|route| route.interface == interface.name) {
            add_route(&mut file, interface, route);
        }
        let name = &interface.name;
        files.insert(format!("{PREFIX}{name}.network"), file.0);
        files.extend(device(all, interface).map(|file| (format!("{PREFIX}{name}.netdev"), file.0)));
    }
    files
}

fn device(all: &[Interface], interface: &Interface) -> Option<File> {
    let mut file = File::default();
    file.section("NetDev").set("Name", &interface.name).each("MTUBytes", interface.mtu);
    match &interface.kind {
        Kind::Bond(bond) => {
            // networkd would make one up from the machine ID, so a lease would not outlast the installation.
            let port = interface.mac_from.as_ref().or(bond.primary.as_ref()).or(bond.ports.first());
            let mac = interface.mac.as_ref().or_else(|| find(all, port?)?.own_mac());
            file.set("Kind", "bond").set("MACAddress", mac.map_or("none", String::as_str)).section("Bond");
            bond.settings.iter().fold(&mut file, |file, (key, value)| file.set(key, value));
        }
        Kind::Vlan { id, protocol, .. } => {
            file.set("Kind", "vlan").each("MACAddress", &interface.mac);
            file.section("VLAN").set("Id", id).set("Protocol", protocol);
        }
        Kind::Ethernet(_) | Kind::Refused => return None,
    }
    Some(file)
}

/// It ends within the section `[Network]`.
fn link(all: &[Interface], interface: &Interface) -> File {
    let (mut file, name) = (File::default(), &interface.name);
    match interface.own_mac() {
        // Bonds and VLANs take on the current address of what is under them, but have no permanent one.
        Some(mac) => file.section("Match").set("PermanentMACAddress", mac),
        None => file.section("Match").set("Name", name),
    };
    file.section("Link").each("MTUBytes", interface.mtu);
    if matches!(interface.kind, Kind::Ethernet(_)) {
        file.each("MACAddress", &interface.mac);
    }
    file.set("ActivationPolicy", if interface.is_up { "up" } else { "down" });
    file.switch("RequiredForOnline", interface.is_up && interface.has_addresses());
    file.section("Network");
    if let Some(Interface { name: bond_name, kind: Kind::Bond(bond), .. }) = bond_of(all, name) {
        file.set("Bond", bond_name)
            .each("PrimarySlave", (bond.primary.as_ref() == Some(name)).then_some("yes"));
    }
    let vlans = all.iter().filter(|it| matches!(&it.kind, Kind::Vlan { base, .. } if base == name));
    file.each("VLAN", vlans.map(|vlan| &vlan.name));
    file
}

fn addressing(file: &mut File, interface: &Interface, resolver: &Resolver) {
    let Interface { ipv4, ipv6, .. } = interface;
    let dhcp = match (ipv4.dhcp, ipv6.dhcp) {
        (true, true) => "yes",
        (true, false) => "ipv4",
        (false, true) => "ipv6",
        (false, false) => "no",
    };
    file.set("DHCP", dhcp).set("LinkLocalAddressing", if ipv6.is_enabled { "ipv6" } else { "no" });
    file.switch("IPv6AcceptRA", ipv6.autoconf).each("Address", ipv4.addresses.iter().chain(&ipv6.addresses));
    // resolved asks a link's servers through that link, and any of them may be the one that reaches them.
    if interface.has_addresses() {
        file.each("DNS", &resolver.servers).each("Domains", &resolver.search);
    }
    // networkd's own identifiers come from the machine ID, and nmstate's from the hardware address.
    if ipv4.dhcp {
        file.section("DHCPv4").set("ClientIdentifier", ipv4.learning.client_id).set("DUIDType", "link-layer");
        file.dns(&ipv4.learning).routes("UseRoutes", &ipv4.learning);
        file.switch("RoutesToDNS", false)
            .switch("RoutesToNTP", false)
            .switch("UseMTU", interface.mtu.is_none());
    }
    if ipv6.dhcp {
        file.section("DHCPv6").set("DUIDType", "link-layer").dns(&ipv6.learning);
        file.each("WithoutRA", (!ipv6.autoconf).then_some("solicit"));
    }
    if ipv6.autoconf {
        file.section("IPv6AcceptRA").switch("DHCPv6Client", ipv6.dhcp);
        file.dns(&ipv6.learning).routes("UseRoutePrefix", &ipv6.learning);
    }
}

fn add_route(file: &mut File, interface: &Interface, route: &Route) {
    file.section("Route").set("Destination", route.destination).each("Gateway", route.gateway);
    let mut networks = interface.ipv4.addresses.iter().chain(&interface.ipv6.addresses);
    // NetworkManager takes any gateway to be on the link, and the kernel must be told so.
    if route.gateway.is_some_and(|gateway| !networks.any(|network| network.contains(&gateway))) {
        file.switch("GatewayOnLink", true);
    }
    file.each("Metric", route.metric).each("Table", route.table);
}
