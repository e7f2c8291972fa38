//! Network interfaces, from `ip`.

use drover_host_protocol::Interface;
use serde::Deserialize;

use crate::error::parse;
use crate::{Error, Machine};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Link {
    ifname: String,
    flags: Vec<String>,
    address: String,
    /// Given only where it differs from the address in use.
    permaddr: Option<String>,
    addr_info: Vec<Address>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Address {
    family: String,
    local: String,
    prefixlen: u8,
    scope: String,
    temporary: bool,
    tentative: bool,
}

pub(crate) fn read(machine: &Machine) -> Result<Vec<Interface>, Error> {
    from_json(&machine.call(&["ip", "-json", "address", "show"])?)
}

fn from_json(json: &str) -> Result<Vec<Interface>, Error> {
    let links: Vec<Link> = parse("the output of `ip address`", json.as_bytes())?;
    let describe = |link: Link| {
        let has_flag = |name: &str| link.flags.iter().any(|flag| flag == name);
        let of_family = |family: &str| {
            let all =
                link.addr_info.iter().filter(|it| it.family == family && !it.temporary && !it.tentative);
            let reachable = all.filter(|it| !["link", "host"].contains(&it.scope.as_str()));
            reachable.map(|it| format!("{}/{}", it.local, it.prefixlen)).collect()
        };
        (!has_flag("LOOPBACK")).then(|| Interface {
            name: link.ifname.clone(),
            mac_address: link.permaddr.as_ref().unwrap_or(&link.address).to_ascii_lowercase(),
            has_carrier: has_flag("LOWER_UP"),
            ipv4_addresses: of_family("inet"),
            ipv6_addresses: of_family("inet6"),
        })
    };
    let mut interfaces = Vec::from_iter(links.into_iter().filter_map(describe));
    interfaces.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(interfaces)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_interface_has_its_own_hardware_address_and_only_lasting_addresses() {
        let links = json!([
            {"ifname": "lo", "flags": ["LOOPBACK", "LOWER_UP"]},
            {"ifname": "eno2", "flags": ["SLAVE"], "address": "52:54:00:00:00:01", "permaddr": "52:54:00:00:00:0A"},
            {"ifname": "bond0", "flags": ["LOWER_UP"], "address": "52:54:00:00:00:01", "addr_info": [
                {"family": "inet", "local": "192.0.2.5", "prefixlen": 24, "scope": "global"},
                {"family": "inet6", "local": "2001:db8::5", "prefixlen": 64, "scope": "global"},
                {"family": "inet6", "local": "2001:db8::6", "prefixlen": 64, "scope": "global", "temporary": true},
                {"family": "inet6", "local": "fe80::1", "prefixlen": 64, "scope": "link"},
            ]},
        ]);
        let expected = json!([
            {"name": "bond0", "macAddress": "52:54:00:00:00:01", "hasCarrier": true,
                "ipV4Addresses": ["192.0.2.5/24"], "ipV6Addresses": ["2001:db8::5/64"]},
            {"name": "eno2", "macAddress": "52:54:00:00:00:0a", "hasCarrier": false, "ipV4Addresses": [], "ipV6Addresses": []},
        ]);
        assert_eq!(json!(from_json(&links.to_string()).unwrap()), expected);
    }
}
