//! The rules for network interfaces and public addresses.

use std::time::Instant;

use serde_json::{Value, json};

use super::routes::require_idle;
use super::store::{Outcome, Store, require, text};

pub fn put_address(store: &mut Store, path: &str, mut body: Value) -> Outcome<()> {
    require_idle(store, path)?;
    let label = text(&body["properties"]["dnsSettings"]["domainNameLabel"]);
    let is_label = label.starts_with(|each: char| each.is_ascii_lowercase())
        && !label.ends_with('-')
        && (3..=63).contains(&label.len())
        && label.chars().all(|each| matches!(each, 'a'..='z' | '0'..='9' | '-'));
    require(is_label, 400, "InvalidDomainNameLabel", "The label is not valid in DNS.")?;
    let fqdn = format!("{label}.{}.cloudapp.example", text(&body["location"]));
    body["properties"]["dnsSettings"]["fqdn"] = fqdn.into();
    body["properties"]["ipAddress"] = format!("203.0.113.{}", store.operations.len() % 250 + 1).into();
    store.put(path, body);
    Ok(())
}

pub fn put_nic(store: &mut Store, path: &str, mut body: Value) -> Outcome<()> {
    require_idle(store, path)?;
    store.require_references(&body["properties"], 400, "InvalidResourceReference")?;
    let number = store.operations.len() + 4;
    for configuration in body["properties"]["ipConfigurations"].as_array_mut().unwrap() {
        let properties = &mut configuration["properties"];
        let is_ready = !store.is_busy(text(&properties["publicIPAddress"]["id"]));
        require(is_ready, 429, "RetryableError", "The public address is not ready.")?;
        properties["privateIPAddress"] = match text(&properties["privateIPAddressVersion"]) {
            "IPv6" => format!("fd00::{number:x}"),
            _ => format!("10.0.{}.{}", 128 + number / 256, number % 256),
        }
        .into();
    }
    body["properties"]["dnsSettings"] = json!({"internalDomainNameSuffix": "internal.example"});
    store.put(path, body);
    Ok(())
}

pub fn require_deletable(store: &Store, path: &str) -> Outcome<()> {
    require(store.user_of(path, "virtualMachines").is_none(), 400, "NicInUse", "A VM uses this.")?;
    let is_free = store.user_of(path, "networkInterfaces").is_none();
    require(is_free, 400, "PublicIPAddressCannotBeDeleted", "A network interface uses this.")?;
    let is_released = store.reserved.get(&path.to_lowercase()).is_none_or(|until| *until <= Instant::now());
    require(is_released, 400, "NicReservedForAnotherVm", "This is held for a VM for a while.")?;
    require_idle(store, path)
}
