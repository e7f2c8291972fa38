//! One item of `interfaces`.

use crate::bond::Bond;
use crate::ip::{Family, Ip};
use crate::read::{Field, Object};

/// The kernel's limit.
const LONGEST_KERNEL_NAME: usize = 15;

/// Below this, the kernel turns IPv6 off.
const LEAST_IPV6_MTU: u32 = 1280;

pub(crate) enum Kind {
    /// With its permanent hardware address, or else known by the host's own name for it.
    Ethernet(Option<String>),
    Bond(Bond),
    Vlan {
        base: String,
        id: u32,
        protocol: &'static str,
    },
    /// It is kept so that what refers to it is not refused as well.
    Refused,
}

pub(crate) struct Interface {
    pub path: String,
    pub name: String,
    pub kind: Kind,
    pub is_up: bool,
    pub mtu: Option<u32>,
    /// The hardware address that it is to take.
    pub mac: Option<String>,
    /// The port whose hardware address a bond is to take.
    pub mac_from: Option<String>,
    pub ipv4: Ip,
    pub ipv6: Ip,
}

/// Whether udev may give an ethernet interface this name at every boot, which is not so of `eth0`.
pub(crate) fn is_predictable(name: &str) -> bool {
    name.starts_with("en") && name.len() <= LONGEST_KERNEL_NAME
}

impl Interface {
    /// One that is up, with no address.
    pub fn bare(path: &str, name: &str, kind: Kind) -> Self {
        let (path, name, ipv4, ipv6) = (path.to_owned(), name.to_owned(), Ip::default(), Ip::default());
        Self { path, name, kind, is_up: true, mtu: None, mac: None, mac_from: None, ipv4, ipv6 }
    }

    pub fn read(field: &Field, hardware: &[(String, String)]) -> Option<Self> {
        let mut object = field.object();
        let name = object.require("name").and_then(|name| name.name());
        let mut interface = Self::bare(&field.path, name.as_deref().unwrap_or_default(), Kind::Refused);
        let listed = hardware.iter().find(|(name, _)| *name == interface.name).map(|(_, mac)| mac.clone());
        let kind = match object.get("type") {
            None if listed.is_some() => Some("ethernet"),
            _ => object.require("type").and_then(|kind| kind.word(&["ethernet", "bond", "vlan"])),
        };
        let Some(kind) = kind else { return name.map(|_| interface) };
        object.describes("description");
        object.describes("profile-name");
        interface.is_up = object.word("state", &["up", "down"]) != Some("down");
        interface.mac = object.get("mac-address").and_then(|mac| mac.mac());
        interface.ipv4 = object.get("ipv4").map(|ip| Ip::read(&ip, Family::V4)).unwrap_or_default();
        interface.ipv6 = object.get("ipv6").map(|ip| Ip::read(&ip, Family::V6)).unwrap_or_default();
        interface.mtu =
            object.number("mtu", if interface.ipv6.is_enabled { LEAST_IPV6_MTU } else { 68 }..=65535);
        if kind != "ethernet" && name.as_deref().is_some_and(|name| !suits_the_kernel(name)) {
            field.refuse(format_args!("`{}` is reserved, a number, or over 15 characters", interface.name));
        }
        interface.kind = match kind {
            "ethernet" => interface.read_ethernet(&mut object, listed),
            "bond" => {
                interface.mac_from = object.get("copy-mac-from").and_then(|port| port.name());
                object.require("link-aggregation").map_or(Kind::Refused, |bond| Kind::Bond(Bond::read(&bond)))
            }
            _ => object.require("vlan").and_then(|vlan| read_vlan(&vlan)).unwrap_or(Kind::Refused),
        };
        object.finish();
        name.map(|_| interface)
    }

    fn read_ethernet(&mut self, object: &mut Object, listed: Option<String>) -> Kind {
        if object.word("identifier", &["name", "mac-address"]) == Some("mac-address") {
            object.require("mac-address");
            return self.mac.take().map_or(Kind::Refused, |mac| Kind::Ethernet(Some(mac)));
        }
        if listed.is_none() && !self.name.is_empty() && !is_predictable(&self.name) {
            object
                .whole
                .refuse(format_args!("`{}` needs its hardware address in the list of interfaces", self.name));
        }
        self.mac.take_if(|mac| listed.as_ref() == Some(mac));
        Kind::Ethernet(listed)
    }

    pub fn own_mac(&self) -> Option<&String> {
        if let Kind::Ethernet(mac) = &self.kind { mac.as_ref() } else { None }
    }

    /// The interfaces that it is built on.
    pub fn lower(&self) -> &[String] {
        match &self.kind {
            Kind::Bond(bond) => &bond.ports,
            Kind::Vlan { base, .. } => std::slice::from_ref(base),
            Kind::Ethernet(_) | Kind::Refused => &[],
        }
    }

    pub fn has_addresses(&self) -> bool {
        self.ipv4.is_in_use() || self.ipv6.is_in_use()
    }
}

fn suits_the_kernel(name: &str) -> bool {
    name.len() <= LONGEST_KERNEL_NAME
        && !["lo", "all", "default"].contains(&name)
        && !name.bytes().all(|byte| byte.is_ascii_digit())
}

fn read_vlan(field: &Field) -> Option<Kind> {
    let mut object = field.object();
    let base = object.require("base-iface").and_then(|base| base.name());
    let id = object.require("id").and_then(|id| id.number(0..=4094));
    let protocol = object.word("protocol", &["802.1q", "802.1ad"]).unwrap_or("802.1q");
    object.finish();
    Some(Kind::Vlan { base: base?, id: id?, protocol })
}
