//! A network's DHCP reservations.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};

use drover_machines::ProviderError;
use drover_manifest::printable;
use ipnet::Ipv4Net;
use quick_xml::escape::escape;
use serde::Deserialize;

use super::identity::Identity;
use super::virsh::Command;

/// The installer keeps the addresses below this one in a range for the control plane.
const FIRST_HOST: usize = 51;

/// libvirt keeps two descriptions of a network, and a reservation belongs in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layer {
    /// Until the network stops.
    Live,
    /// From its next start.
    Stored,
}

#[derive(Debug, Deserialize)]
pub(super) struct Network {
    name: String,
    #[serde(default, rename = "ip")]
    subnets: Vec<Subnet>,
}

#[derive(Debug, Deserialize)]
struct Subnet {
    #[serde(rename = "@address")]
    address: IpAddr,
    #[serde(rename = "@prefix")]
    prefix: Option<u8>,
    #[serde(rename = "@netmask")]
    netmask: Option<Ipv4Addr>,
    dhcp: Option<Dhcp>,
}

#[derive(Debug, Deserialize)]
struct Dhcp {
    #[serde(default, rename = "host")]
    hosts: Vec<Host>,
}

#[derive(Debug, Deserialize)]
struct Host {
    #[serde(rename = "@mac")]
    mac: Option<String>,
    #[serde(rename = "@name")]
    name: Option<String>,
    #[serde(rename = "@ip")]
    ip: Option<IpAddr>,
}

/// An address for a MAC address, in one of a network's subnets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Reservation {
    subnet: usize,
    pub ip: IpAddr,
}

impl Layer {
    pub fn describe(self, network: &str) -> Command {
        Command::new(if self == Self::Live { "net-dumpxml" } else { "net-dumpxml --inactive" })
            .with("network", network)
    }
}

impl Subnet {
    fn range(&self) -> Option<Ipv4Net> {
        let IpAddr::V4(address) = self.address else { return None };
        // With neither a netmask nor a prefix, libvirt goes by the address's class.
        let natural = match address.octets() {
            [0..128, ..] => 8,
            [128..192, ..] => 16,
            _ => 24,
        };
        match self.netmask {
            Some(netmask) => Ipv4Net::with_netmask(address, netmask).ok(),
            None => Ipv4Net::new(address, self.prefix.unwrap_or(natural)).ok(),
        }
    }
}

impl Network {
    fn hosts(&self) -> impl Iterator<Item = (usize, &Host)> {
        let served =
            self.subnets.iter().enumerate().filter_map(|(index, each)| Some((index, each.dhcp.as_ref()?)));
        served.flat_map(|(index, dhcp)| dhcp.hosts.iter().map(move |host| (index, host)))
    }

    pub fn reservation(&self, mac: &str) -> Option<Reservation> {
        let is_its = |host: &Host| host.mac.as_ref().is_some_and(|each| each.eq_ignore_ascii_case(mac));
        let (subnet, host) = self.hosts().find(|(_, host)| is_its(host))?;
        Some(Reservation { subnet, ip: host.ip? })
    }

    /// libvirt serves DHCP on at most one IPv4 subnet.
    fn served(&self) -> Option<(usize, Ipv4Net)> {
        let subnets =
            self.subnets.iter().enumerate().filter_map(|(index, each)| Some((index, each.range()?)));
        subnets.min_by_key(|(index, _)| self.subnets[*index].dhcp.is_none())
    }
}

/// The command that puts a machine's reservation in each layer that lacks it, if any does.
pub(super) fn reserve(
    layers: &[(Layer, Network)],
    leases: &[IpAddr],
    range: Ipv4Net,
    identity: &Identity,
) -> Result<Option<Command>, ProviderError> {
    let mac = identity.mac();
    let lacking: Vec<_> = layers.iter().filter(|(_, each)| each.reservation(&mac).is_none()).collect();
    let Some((_, network)) = lacking.first() else { return Ok(None) };
    let fault =
        |what: String| ProviderError::Unavailable(format!("the network {} {what}", printable(&network.name)));
    let mut hosts = lacking.iter().flat_map(|(_, each)| each.hosts());
    if hosts.any(|(_, host)| host.name.as_ref() == Some(&identity.name)) {
        return Err(fault(format!("has another's DHCP reservation for {}", printable(&identity.name))));
    }
    let begun = layers.iter().find_map(|(_, each)| each.reservation(&mac));
    let reservation = begun.map_or_else(|| choose(layers, leases, range), Ok).map_err(fault)?;
    // Older libvirt refuses a name that starts with a digit, and dnsmasq takes one such as `1h` for a lease time.
    let is_named = identity.name.starts_with(|first: char| first.is_ascii_alphabetic());
    let name = if is_named { format!(" name='{}'", escape(&identity.name)) } else { String::new() };
    let command = Command::new(match lacking[..] {
        [(Layer::Live, _)] => "net-update --command add-last --live",
        [(Layer::Stored, _)] => "net-update --command add-last --config",
        _ => "net-update --command add-last --live --config",
    });
    let host = format!("<host mac='{mac}'{name} ip='{}'/>", reservation.ip);
    Ok(Some(update(command, &network.name, reservation, &host)))
}

/// The command that takes a reservation out of one layer.
pub(super) fn release(layer: Layer, network: &str, mac: &str, reservation: Reservation) -> Command {
    let command = Command::new(match layer {
        Layer::Live => "net-update --command delete --live",
        Layer::Stored => "net-update --command delete --config",
    });
    update(command, network, reservation, &format!("<host mac='{}' ip='{}'/>", escape(mac), reservation.ip))
}

fn update(command: Command, network: &str, reservation: Reservation, host: &str) -> Command {
    let command = command.with("network", network).with("section", "ip-dhcp-host");
    command.with("parent-index", &reservation.subnet.to_string()).with("xml", host)
}

/// The first address of the range that nothing has, or what is wrong with the network.
fn choose(layers: &[(Layer, Network)], leases: &[IpAddr], range: Ipv4Net) -> Result<Reservation, String> {
    let served = layers.first().and_then(|(_, network)| network.served());
    let (subnet, served) = served.ok_or("has no IPv4 subnet of libvirt's, so no address can be reserved")?;
    if !served.contains(&range) && !range.contains(&served) {
        return Err(format!("has the subnet {}, and not {range}", served.trunc()));
    }
    let range = if served.contains(&range) { range } else { served };
    let reserved = layers.iter().flat_map(|(_, each)| each.hosts()).filter_map(|(_, host)| host.ip);
    let taken: BTreeSet<_> = reserved.chain(leases.iter().copied()).chain([served.addr().into()]).collect();
    let ip = range.hosts().skip(FIRST_HOST - 1).map(IpAddr::V4).find(|ip| !taken.contains(ip));
    ip.map(|ip| Reservation { subnet, ip }).ok_or_else(|| format!("has no free address in {range}"))
}

#[cfg(test)]
mod tests {
    use super::super::virsh::from_xml;
    use super::*;

    fn layers(subnets: &str) -> Vec<(Layer, Network)> {
        vec![(Layer::Live, from_xml(&format!("<network><name>n</name>{subnets}</network>")).unwrap())]
    }

    #[test]
    fn the_first_address_from_the_51st_that_is_not_reserved_leased_or_the_gateways_is_chosen() {
        let layers = layers(
            "<ip family='ipv6' address='2001:db8::1' prefix='64'><dhcp/></ip>
             <ip address='198.51.100.1' prefix='24'/>
             <ip address='192.0.2.52' netmask='255.255.255.0'><dhcp><host name='a' ip='192.0.2.51'/></dhcp></ip>",
        );
        let chosen = |range: &str, leased: std::ops::Range<u8>| {
            let leases: Vec<_> = leased.map(|last| IpAddr::from([192, 0, 2, last])).collect();
            choose(&layers, &leases, range.parse().unwrap()).map(|each| (each.subnet, each.ip.to_string()))
        };
        assert_eq!(chosen("192.0.2.0/24", 53..54), Ok((2, "192.0.2.54".into())));
        assert_eq!(chosen("192.0.0.0/16", 0..0), Ok((2, "192.0.2.53".into())));
        assert_eq!(chosen("192.0.2.128/25", 0..0), Ok((2, "192.0.2.179".into())));
        assert_eq!(chosen("192.0.2.0/26", 53..63), Err("has no free address in 192.0.2.0/26".into()));
        assert!(chosen("203.0.113.0/24", 0..0).unwrap_err().contains("has the subnet 192.0.2.0/24"));
    }

    #[test]
    fn a_subnet_without_a_prefix_or_netmask_is_as_large_as_its_class() {
        for (address, prefix) in [("10.0.0.1", 8), ("172.16.0.1", 16), ("192.0.2.1", 24)] {
            let served = layers(&format!("<ip address='{address}'/>"))[0].1.served();
            assert_eq!(served.unwrap().1.prefix_len(), prefix, "{address}");
        }
    }

    #[test]
    fn a_network_without_a_subnet_or_with_a_namesakes_reservation_is_left_alone() {
        let identity = Identity { name: "a".into(), uuid: "u".into() };
        let namesake =
            "<ip address='192.0.2.1' prefix='24'><dhcp><host name='a' ip='192.0.2.9'/></dhcp></ip>";
        for (subnets, words) in [("", "no IPv4 subnet"), (namesake, "another's DHCP reservation")] {
            let outcome = reserve(&layers(subnets), &[], "192.0.2.0/24".parse().unwrap(), &identity);
            assert!(outcome.unwrap_err().to_string().contains(words));
        }
    }
}
