//! What tells a machine's domain, volumes and address from everyone else's.
//!
//! A domain's UUID is the UID of the Machine that it was made for. Volumes and DHCP reservations have no metadata, so
//! their names and MAC addresses are made from that UUID, and are known even before the domain exists or after it is gone.

use aws_lc_rs::digest::{SHA256, digest};
use drover_api::machine::Machine;
use kube::ResourceExt;

const SCHEME: &str = "libvirt:///";

/// Leaves room, in a file's name, for a UUID and for libvirt's own additions.
pub(super) const LONGEST_NAME: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Identity {
    /// The Machine's.
    pub name: String,
    /// The domain's.
    pub uuid: String,
}

/// What a listing of domains means for one machine.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Claim {
    /// Its domain.
    pub domain: Option<Identity>,
    /// Those under which it may have volumes and reservations.
    pub identities: Vec<Identity>,
    /// Whether another's domain has its name.
    pub is_name_taken: bool,
}

impl Identity {
    pub fn of(machine: &Machine) -> Self {
        Self { name: machine.name_any(), uuid: machine.uid().unwrap_or_default() }
    }

    pub fn provider_id(&self) -> String {
        format!("{SCHEME}{}", self.uuid)
    }

    pub fn root_volume(&self) -> String {
        format!("{}_{}.qcow2", self.name, self.uuid)
    }

    pub fn ignition_volume(&self) -> String {
        format!("{}_{}.ignition", self.name, self.uuid)
    }

    /// What upstream would have named them. Anyone could have, so these names alone prove nothing.
    pub fn upstream_volumes(&self) -> [String; 3] {
        ["", ".ignition", "_cloud-init"].map(|suffix| format!("{}{suffix}", self.name))
    }

    /// Locally administered, with 40 bits of a digest.
    pub fn mac(&self) -> String {
        let hash = digest(&SHA256, format!("{}_{}", self.name, self.uuid).as_bytes());
        hash.as_ref().iter().take(5).fold("02".to_owned(), |mac, byte| format!("{mac}:{byte:02x}"))
    }
}

impl Claim {
    /// `listing` has a UUID and a name on each line.
    pub fn of(machine: &Machine, listing: &str) -> Self {
        let domains = domains(listing);
        let own = Identity::of(machine);
        let recorded = recorded_uuid(machine).filter(|uuid| *uuid != own.uuid);
        // Under another name, it is the domain of the Machine that this one was copied from.
        let recorded = recorded
            .map(|uuid| Identity { name: own.name.clone(), uuid: uuid.to_owned() })
            .filter(|recorded| !domains.iter().any(|each| each.uuid == recorded.uuid && each != recorded));
        let identities: Vec<_> = std::iter::once(own).chain(recorded).collect();
        let domain =
            identities.iter().find(|mine| domains.iter().any(|each| each.uuid == mine.uuid)).cloned();
        let is_name_taken = domain.is_none() && domains.iter().any(|each| each.name == machine.name_any());
        Self { domain, identities, is_name_taken }
    }
}

pub(super) fn domains(listing: &str) -> Vec<Identity> {
    let rows = listing.lines().filter_map(|line| line.trim().split_once(' '));
    rows.map(|(uuid, name)| Identity { name: name.trim().to_owned(), uuid: uuid.to_owned() }).collect()
}

/// Upstream gives its Machines no provider ID, and has the UUID only in their status.
pub(super) fn recorded_uuid(machine: &Machine) -> Option<&str> {
    let in_status = || machine.status.as_ref()?.provider_status.as_ref()?["instanceID"].as_str();
    machine.spec.provider_id.as_deref().and_then(|id| id.strip_prefix(SCHEME)).or_else(in_status)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_domain_is_claimed_by_its_uid_or_by_both_its_name_and_its_recorded_uuid() {
        for (recorded, listing, domain, identities, is_name_taken) in [
            (None, "", None, 1, false),
            (None, "own a", Some("own"), 1, false),
            (None, "own renamed", Some("own"), 1, false),
            (None, "old a", None, 1, true),
            (Some("old"), "old a", Some("old"), 2, false),
            (Some("old"), "", None, 2, false),
            (Some("old"), "old b", None, 1, false),
            (Some("old"), "other a", None, 2, true),
        ] {
            let spec =
                json!({"providerID": recorded.map(|uuid| format!("libvirt:///{uuid}")), "providerSpec": {}});
            let machine = json!({"metadata": {"name": "a", "uid": "own"}, "spec": spec});
            let claim = Claim::of(&serde_json::from_value(machine).unwrap(), listing);
            let found = claim.domain.as_ref().map(|each| each.uuid.as_str());
            let outcome = (found, claim.identities.len(), claim.is_name_taken);
            assert_eq!(outcome, (domain, identities, is_name_taken), "{recorded:?} in {listing}");
        }
    }
}
