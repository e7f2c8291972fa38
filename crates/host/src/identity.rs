//! The name by which the hub knows a host, at every boot.

use aws_lc_rs::digest::{SHA256, digest};

use crate::inventory::interfaces;
use crate::{Error, Machine};

/// What boards say whose makers never set one, without dashes. So does any that repeats one digit.
const PLACEHOLDERS: [&str; 3] = [
    "03000200040005000006000700080009",
    "00020003000400050006000700080009",
    // Dell's, with no service tag.
    "4c4c4544000020108020",
];

pub(crate) fn read(machine: &Machine) -> Result<String, Error> {
    if let Some(uuid) = from_firmware(&machine.value("/sys/class/dmi/id/product_uuid")) {
        return Ok(uuid);
    }
    let all = interfaces::read(machine)?.into_iter();
    let lowest = all.filter(|link| is_built_in(machine, &link.name)).map(|link| link.mac_address);
    let lowest = lowest.filter(|address| is_lasting(address)).min();
    let lacking = "this host has no UUID in its firmware and no network card with a lasting address";
    lowest.map(|address| from_address(&address)).ok_or_else(|| Error::Invalid(lacking.to_owned()))
}

fn from_firmware(text: &str) -> Option<String> {
    let (uuid, digits) = (text.to_ascii_lowercase(), text.to_ascii_lowercase().replace('-', ""));
    let is_uuid = uuid.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && hex::decode(&digits).is_ok();
    let is_placeholder = PLACEHOLDERS.iter().any(|known| digits.starts_with(known))
        || digits.bytes().all(|digit| digits.as_bytes().first() == Some(&digit));
    (is_uuid && !is_placeholder).then_some(uuid)
}

/// A BMC's link is on USB, and has the same address in every server. Virtual functions come and go.
fn is_built_in(machine: &Machine, name: &str) -> bool {
    let device = format!("/sys/class/net/{name}/device");
    let is_on_usb = machine.locate(&format!("{device}/subsystem")).is_ok_and(|bus| bus.ends_with("usb"));
    let is_random = machine.value(&format!("/sys/class/net/{name}/addr_assign_type")) == "1";
    machine.has(&device) && !is_on_usb && !is_random && !machine.has(&format!("{device}/physfn"))
}

fn is_lasting(address: &str) -> bool {
    address.len() == 17 && address != "00:00:00:00:00:00"
}

/// A UUID of version 8, which is the one for a scheme of one's own.
fn from_address(address: &str) -> String {
    let digits = hex::encode(digest(&SHA256, address.as_bytes()));
    format!(
        "{}-{}-8{}-8{}-{}",
        &digits[..8],
        &digits[8..12],
        &digits[13..16],
        &digits[17..20],
        &digits[20..32]
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Scratch;

    #[test]
    fn the_firmware_names_a_host_unless_it_says_what_many_do() {
        let own = "4C4C4544-0042-3510-8054-B4C04F4E3732";
        assert_eq!(from_firmware(own), Some(own.to_lowercase()));
        for text in [
            "",
            "Not Settable",
            "00000000-0000-0000-0000-000000000000",
            "FFFFFFFF-FFFF-FFFF-FFFF-FFFFFFFFFFFF",
            "03000200-0400-0500-0006-000700080009",
            "4c4c4544-0000-2010-8020-80c04f202020",
            "../../..-0042-3510-8054-b4c04f4e3732",
        ] {
            assert_eq!(from_firmware(text), None, "{text}");
        }
    }

    #[test]
    fn otherwise_the_lowest_permanent_address_of_a_built_in_card_does() {
        let host = Scratch::new();
        host.stand_in(
            "ip",
            r#"echo '[{"ifname": "bmc", "address": "02:00:00:00:00:01"}, {"ifname": "bond0", "address": "02:00:00:00:00:02"},
            {"ifname": "eno1", "address": "02:00:00:00:00:02", "permaddr": "52:54:00:00:00:07"}]'"#,
        );
        host.link("/sys/class/net/bmc/device/subsystem", "../../../../bus/usb");
        assert!(read(&host).is_err());
        host.link("/sys/class/net/eno1/device/subsystem", "../../../../bus/pci");
        let uuid = read(&host).unwrap();
        assert_eq!((from_firmware(&uuid), &uuid), (Some(uuid.clone()), &from_address("52:54:00:00:00:07")));
    }
}
