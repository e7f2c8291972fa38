//! Two hosts that name one server, as after a file is copied or a site renamed.

use drover_api::site::BareMetalHost;
use drover_kubernetes::Key;
use drover_redfish::{AMBIGUOUS, Address};
use kube::ResourceExt;

/// The host that has a better claim to this one's server: a protected one, or else an older one.
pub(super) fn senior<'a>(
    host: &BareMetalHost,
    all: impl IntoIterator<Item = &'a BareMetalHost>,
    is_protected: impl Fn(&BareMetalHost) -> bool,
) -> Option<Key> {
    let address = |each: &BareMetalHost| each.spec.bmc.as_ref()?.address.parse::<Address>().ok();
    let rank = |each: &BareMetalHost| (!is_protected(each), each.creation_timestamp(), Key::of(each));
    let own = address(host)?;
    let is_adrift = |each: &BareMetalHost| {
        each.status.as_ref().is_some_and(|status| status.error_message.contains(AMBIGUOUS))
            && !is_protected(each)
    };
    let twins = all.into_iter().filter(|other| other.metadata.uid != host.metadata.uid && !is_adrift(other));
    let twins = twins.filter(|other| address(other).is_some_and(|theirs| theirs.overlaps(&own)));
    twins.map(rank).min().filter(|best| *best < rank(host)).map(|(.., key)| key)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_server_belongs_to_its_protected_host_or_else_to_its_oldest() {
        let host = |name: &str, year: u16, address: &str, is_external: bool| -> BareMetalHost {
            let metadata =
                json!({"name": name, "uid": name, "creationTimestamp": format!("{year}-01-01T00:00:00Z")});
            let spec = json!({"online": true, "externallyProvisioned": is_external, "bmc": {"address": address, "credentialsName": "a"}});
            serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
        };
        let own = host("own", 2010, "redfish://bmc.example/redfish/v1/Systems/1", false);
        for (year, address, is_external, is_senior) in [
            (2000, "redfish-virtualmedia+https://BMC.example:443/redfish/v1/Systems/1", false, true),
            (2000, "redfish://bmc.example", false, true),
            (2000, "redfish://bmc.example/redfish/v1/Systems/1/", false, true),
            (2000, "redfish+http://bmc.example./redfish/v1//systems/%31", false, true),
            (2000, "redfish://bmc.example:8443/redfish/v1/Systems/1", false, false),
            (2000, "redfish://bmc.example/redfish/v1/Systems/2", true, false),
            (2020, "redfish://bmc.example/redfish/v1/Systems/1", false, false),
            (2020, "redfish://bmc.example/redfish/v1/Systems/1", true, true),
        ] {
            let all = [&own, &host("other", year, address, is_external)];
            assert_eq!(
                senior(&own, all, |each| each.spec.externally_provisioned).is_some(),
                is_senior,
                "{year} {address}"
            );
        }
        let mut adrift = host("other", 2000, "redfish://bmc.example", false);
        adrift.status.get_or_insert_default().error_message = format!("the BMC has 9 systems, {AMBIGUOUS}");
        assert_eq!(senior(&own, [&own, &adrift], |_| false), None);
    }
}
