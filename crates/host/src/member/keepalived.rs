//! Keeps each virtual address on one node of the control plane, with VRRP.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use drover_host_protocol::{API_PORT, Membership};
use drover_manifest::printable;

use super::KEYS;
use crate::Error;
use crate::machine::SIGNATURE;

pub(super) const FILE: &str = "/etc/keepalived/keepalived.conf";

/// `None` if this node keeps no address. `interface_with` names the interface that has one of the node's own.
///
/// A ready API server only raises a node's priority. So an address is always somewhere, as the first node's own
/// start needs, and moves only to a node that is better off.
pub(super) fn config(
    Membership { cluster, addresses, is_control_plane, .. }: &Membership,
    interface_with: &dyn Fn(IpAddr) -> Result<String, Error>,
) -> Result<Option<String>, Error> {
    let mut vips = [&cluster.api_vips[..], &cluster.ingress_vips].concat();
    let mut seen = BTreeSet::new();
    vips.retain(|vip| seen.insert(*vip));
    let Some(own) = addresses.first().filter(|_| *is_control_plane && !vips.is_empty()) else {
        return Ok(None);
    };
    let server = SocketAddr::new(*own, API_PORT);
    let mut text = format!(
        "# {SIGNATURE}
global_defs {{
  vrrp_version 3
  script_user root
  enable_script_security
}}

vrrp_script api_is_ready {{
  script \"/usr/bin/curl --silent --fail --globoff --max-time 4 --output /dev/null --cacert {KEYS}/ca.crt https://{server}/readyz\"
  interval 5
  fall 2
  rise 2
  weight 50
  init_fail
}}
"
    );
    for (index, (vip, router)) in vips.iter().zip(router_ids(&vips)).enumerate() {
        let beside = addresses.iter().find(|address| address.is_ipv4() == vip.is_ipv4());
        let interface = interface_with(
            *beside
                .ok_or_else(|| Error::Invalid(format!("the node has no address of the family of {vip}")))?,
        )?;
        if !interface.chars().all(|character| character.is_ascii_alphanumeric() || "._-".contains(character))
        {
            return Err(Error::Invalid(format!(
                "keepalived cannot name the interface `{}`",
                printable(&interface)
            )));
        }
        // With no subnet, it is never the source of the node's own connections.
        let alone = ipnet::IpNet::from(*vip);
        let check =
            if cluster.api_vips.contains(vip) { "  track_script {\n    api_is_ready\n  }\n" } else { "" };
        text += &format!(
            "
vrrp_instance vip_{index} {{
  state BACKUP
  interface {interface}
  virtual_router_id {router}
  priority 100
  virtual_ipaddress {{
    {alone}
  }}
{check}}}
"
        );
    }
    Ok(Some(text))
}

/// Each is its address's last byte where it can be, so that clusters which share a /24 never share one.
fn router_ids(vips: &[IpAddr]) -> Vec<u8> {
    let mut used = BTreeSet::new();
    let id = |vip: &IpAddr| {
        let last = match vip {
            IpAddr::V4(address) => address.octets()[3],
            IpAddr::V6(address) => address.octets()[15],
        };
        (last.max(1)..=u8::MAX).chain(1..last).find(|id| used.insert((vip.is_ipv4(), *id))).unwrap_or(last)
    };
    vips.iter().map(id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn router_ids_are_never_zero_and_differ_within_a_family() {
        let vips =
            ["10.0.0.255", "10.0.1.255", "10.0.2.0", "fd00::ff", "fd00::9"].map(|vip| vip.parse().unwrap());
        assert_eq!(router_ids(&vips), [255, 1, 2, 255, 9]);
    }
}
