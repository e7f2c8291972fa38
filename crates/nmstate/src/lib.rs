//! nmstate's format as the files of systemd-networkd 252 and later.
//!
//! It takes ethernet interfaces, bonds of them, VLANs on either, addresses, routes and DNS. Anything else is refused by
//! its path. A value reaches a file only as a number, an address, one of a list of words, or a name that was checked.
//!
//! The limits are 256 interfaces, 1,024 items in any other list, and 100 faults shown.

mod bond;
mod files;
mod interface;
mod ip;
mod read;
mod routing;
mod topology;

use drover_host_protocol::Network;
use serde_json::Value;

use self::interface::Interface;
use self::read::{Faults, Field};
use self::routing::{Resolver, Route};

/// All files travel in a boot medium's config area.
const MOST_INTERFACES: usize = 256;

/// The files for one host, or every fault, each after its path.
///
/// `interfaces` are the names that `config` uses, with their permanent hardware addresses. The host's own names stay as
/// they are. An interface of that list that `config` does not mention gets no address.
pub fn translate(config: &Value, interfaces: &[(&str, &str)]) -> Result<Network, Vec<String>> {
    let faults = Faults::default();
    let mut top = Field::root("config", config, &faults).object();
    top.describes("description");
    let declared = top.list("interfaces");
    if declared.len().max(interfaces.len()) > MOST_INTERFACES {
        return Err(vec![format!("config.interfaces: there may be at most {MOST_INTERFACES}")]);
    }
    if declared.is_empty() {
        faults.add("config.interfaces", "at least one is needed");
    }
    let hardware = topology::hardware(interfaces, &faults);
    let mut all = Vec::from_iter(declared.iter().filter_map(|field| Interface::read(field, &hardware)));
    let routes = top.get("routes").map(|field| Route::read_all(&field)).unwrap_or_default();
    let resolver = top.get("dns-resolver").map(|field| Resolver::read(&field)).unwrap_or_default();
    top.finish();
    topology::complete(&mut all, &hardware);
    topology::check(&all, &routes, &faults);
    faults.into_result()?;

    let mac_addresses = hardware.iter().map(|(_, mac)| mac).chain(all.iter().filter_map(Interface::own_mac));
    let addresses =
        all.iter().filter(|it| it.is_up).flat_map(|it| it.ipv4.addresses.iter().chain(&it.ipv6.addresses));
    Ok(Network {
        mac_addresses: without_repeats(mac_addresses.cloned()),
        addresses: without_repeats(addresses.map(ipnet::IpNet::addr)),
        files: files::write(&all, &routes, &resolver),
    })
}

fn without_repeats<T: Clone + Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = std::collections::BTreeSet::new();
    items.filter(|item| seen.insert(item.clone())).collect()
}
