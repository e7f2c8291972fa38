//! An interface's `ipv4` or `ipv6`.

use ipnet::IpNet;

use crate::read::{Field, Object};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Family {
    V4,
    V6,
}

/// As in nmstate, a family that is not mentioned is off.
#[derive(Default)]
pub(crate) struct Ip {
    pub is_enabled: bool,
    pub addresses: Vec<IpNet>,
    pub dhcp: bool,
    pub autoconf: bool,
    pub learning: Learning,
}

/// What is taken from DHCP and from routers.
#[derive(Default)]
pub(crate) struct Learning {
    pub dns: bool,
    pub gateway: bool,
    pub routes: bool,
    pub table: Option<u32>,
    pub metric: Option<u32>,
    /// In networkd's words, and for IPv4 only.
    pub client_id: &'static str,
}

impl Ip {
    pub fn read(field: &Field, family: Family) -> Self {
        let mut object = field.object();
        let enabled = object.switch("enabled");
        let addresses = object.list("address").iter().filter_map(|it| address(it, family)).collect();
        let ip = Self {
            is_enabled: true,
            addresses,
            dhcp: object.switch("dhcp").unwrap_or(false),
            autoconf: family == Family::V6 && object.switch("autoconf").unwrap_or(false),
            learning: Learning::read(&mut object, family),
        };
        if family == Family::V6 {
            // The others depend on the machine ID, which differs between the discovery system and the installed one.
            object.word("addr-gen-mode", &["eui64"]);
            object.word("dhcp-duid", &["ll"]);
        }
        if ip.is_in_use() && object.get("enabled").is_none() {
            field.refuse("needs `enabled: true`");
        }
        object.finish();
        if enabled == Some(false) || (enabled.is_none() && !ip.is_in_use()) { Self::default() } else { ip }
    }

    /// Whether it gets an address that reaches beyond its link.
    pub fn is_in_use(&self) -> bool {
        self.dhcp || self.autoconf || !self.addresses.is_empty()
    }
}

impl Learning {
    fn read(object: &mut Object, family: Family) -> Self {
        let routes = object.switch("auto-routes").unwrap_or(true);
        let uses_duid =
            family == Family::V4 && object.word("dhcp-client-id", &["ll", "iaid+duid"]) == Some("iaid+duid");
        Self {
            dns: object.switch("auto-dns").unwrap_or(true),
            // For NetworkManager, and so for nmstate, the default route is one of the routes.
            gateway: object.switch("auto-gateway").unwrap_or(true) && routes,
            routes,
            table: object.number("auto-route-table-id", 0..=u32::MAX).filter(|table| *table != 0),
            metric: object.number("auto-route-metric", 0..=u32::MAX),
            client_id: if uses_duid { "duid" } else { "mac" },
        }
    }
}

fn address(field: &Field, family: Family) -> Option<IpNet> {
    let (expected, longest) = match family {
        Family::V4 => ("a host's IPv4 address", 32),
        Family::V6 => ("a host's IPv6 address", 128),
    };
    // networkd would take an unspecified address as a request to pick one.
    let fits = |ip: &std::net::IpAddr| {
        ip.is_ipv4() == (family == Family::V4) && !ip.is_unspecified() && !ip.is_multicast()
    };
    let mut object = field.object();
    let ip = object.require("ip").and_then(|ip| ip.parse(expected, |text| text.parse().ok().filter(fits)));
    let length = object.require("prefix-length").and_then(|length| length.number(1..=longest));
    object.finish();
    IpNet::new(ip?, length?.try_into().ok()?).ok()
}
