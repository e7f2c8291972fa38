//! Hosts that stay while the Secret of their BMC goes.

use std::collections::HashSet;

use drover_plan::{Cause, Comparison, Consequence, Effect, text};

use super::hosts::Host;

pub(super) fn of(comparison: &Comparison) -> Vec<Consequence> {
    let secrets = comparison.changes_to(("", "Secret")).filter(|change| change.new.is_none());
    let deleted: HashSet<_> = secrets.map(|change| change.object.name()).collect();
    if deleted.is_empty() {
        return Vec::new();
    }
    let cut_off = |host: Host| {
        let name = host.fields["bmc"]["credentialsName"].as_str();
        let secret =
            format!("{}/{}", host.cluster, name.unwrap_or(text(&host.fields["bmcCredentialsName"]["name"])));
        deleted.contains(&secret).then(|| {
            Consequence::new(Effect::Detach, "host", host.name, "the hub can no longer log in to its BMC")
                .because([Cause::new("the Secret that it names", "is deleted")])
        })
    };
    Host::all_on(&comparison.new).filter_map(cut_off).collect()
}
