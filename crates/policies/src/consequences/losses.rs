//! The namespaces, volumes, machines and the like that policies delete from their clusters.

use std::collections::BTreeSet;

use drover_kubernetes::holds;
use drover_plan::{Cause, Consequence, Effect, When};

use super::placement::Placed;
use super::policy::{Carried, Policy, Verb};

type Side<'a> = Option<&'a (Policy, Placed)>;

/// What one policy newly deletes. If `is_blind`, no cluster is known, and any may be bound.
pub(super) fn of(before: Side<'_>, after: Side<'_>, is_blind: bool) -> Vec<Consequence> {
    let is_enforced = |carried: &Carried, placed: &Placed| carried.is_enforced || placed.is_enforced;
    let mut found = Vec::new();
    for (own, other, verb) in [(after, before, Verb::Remove), (before, after, Verb::Have)] {
        let Some((policy, placed)) = own.filter(|(policy, _)| !policy.is_disabled) else { continue };
        for carried in policy.precious.iter().filter(|carried| carried.verb == verb) {
            let is_now = is_enforced(carried, placed);
            let is_twin = |twin: &Carried, there: &Placed| match verb {
                Verb::Remove => twin.object.is_same(&carried.object) && (is_enforced(twin, there) || !is_now),
                Verb::Have => twin.object.id() == carried.object.id(),
            };
            // Where the other side asks for the same, nothing changes.
            let alike = other
                .filter(|(twin, there)| {
                    !twin.is_disabled
                        && twin.precious.iter().any(|each| each.verb == verb && is_twin(each, there))
                })
                .map(|(_, there)| there);
            let is_spared = |name: &&String| alike.is_some_and(|there| there.clusters.contains(*name));
            let clusters: BTreeSet<_> =
                placed.clusters.iter().filter(|name| !is_spared(name)).cloned().collect();
            let reaches_any = !clusters.is_empty()
                || (is_blind && alike.is_none_or(|there| there.selection != placed.selection));
            let (effect, how) = match verb {
                Verb::Remove => (Effect::Destroy, "forbids it"),
                Verb::Have if carried.prunes && is_now => {
                    (Effect::MayDestroy, "no longer asks for it, and prunes")
                }
                Verb::Have => continue,
            };
            let Some(loss) = holds::loss(carried.object.id()).filter(|_| reaches_any) else { continue };
            let lost = Consequence::on(&carried.object, effect, format!("deleted, and {loss} is lost"));
            found.push(Consequence {
                clusters,
                when: if is_now { When::Synced } else { When::Remediated },
                ..lost.because([Cause::new(policy.object.id().to_string(), how)])
            });
        }
    }
    found
}
