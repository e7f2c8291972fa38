//! The machines that a change makes stale, or has replaced.

use std::collections::BTreeSet;

use drover_api::machine::{Machine, MachineHealthCheck, MachineSet};
use drover_plan::{Cause, Change, Comparison, Consequence, Effect};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::{NODE, as_set, machines, refusal, size, victims};
use crate::facts::{controller_of, is_deleting};
use crate::set::stale::Template;
use crate::set::{is_marked, strategy};

/// The machines that outlive any shrinking.
fn survivors<'a>(old: &MachineSet, new: &MachineSet, machines: &'a [Machine]) -> Vec<&'a Machine> {
    let lost = BTreeSet::from_iter(victims(old, Some(new), machines).into_iter().map(ResourceExt::name_any));
    let is_own = |machine: &Machine| {
        controller_of(machine).is_some_and(|owner| Some(&owner.uid) == old.metadata.uid.as_ref())
    };
    machines
        .iter()
        .filter(|each| is_own(each) && !is_deleting(each) && !lost.contains(&each.name_any()))
        .collect()
}

/// What goes stale, and what is replaced. Where the machines are not `known`, all are as the old template makes them.
pub(super) fn of_template(change: &Change, known: Option<&[Machine]>) -> Vec<Consequence> {
    let [Some(old), Some(new)] = [&change.old, &change.new].map(|side| side.as_ref().and_then(as_set)) else {
        return Vec::new();
    };
    let (bounds, rolled) = (strategy::bounds(&new), matches!(strategy::bounds(&old), Ok(Some(_))));
    let (starts_rolling, is_retemplated) =
        (!rolled && matches!(bounds, Ok(Some(_))), old.spec.template != new.spec.template);
    let say = |effect, summary: &str| Consequence::on(&change.object, effect, summary);
    let mut found = Vec::from_iter(bounds.as_ref().err().map(|faults| {
        let causes = faults.iter().map(|fault| Cause::new(fault.to_string(), ""));
        say(Effect::Refused, "its strategy is not valid, so no stale machine is replaced").because(causes)
    }));
    let kept = size(&old).min(size(&new));
    if refusal(Some(&old), Some(&new)).is_some() || kept == 0 || !(starts_rolling || is_retemplated) {
        return found;
    }

    let (template, mut typical) =
        (Template::new(&new.spec.template.spec), Machine::new("", old.spec.template.spec.clone()));
    typical.annotations_mut().extend(Template::new(&old.spec.template.spec).marks());
    let mut stale = known.map_or(vec![&typical], |machines| survivors(&old, &new, machines));
    let bounds = bounds.ok().flatten();
    let rolls = bounds.is_some() && stale.iter().any(|each| template.supersedes(each));
    stale.retain(|each| match bounds {
        Some(_) => rolls && (template.supersedes(each) || is_marked(each.annotations())),
        None => !template.differences(each).is_empty(),
    });
    let fields = BTreeSet::from_iter(stale.iter().flat_map(|machine| template.differences(machine)));
    let causes = fields.into_iter().map(|field| Cause::new(field, "differs from the template"));
    let (count, names) = match known {
        Some(_) => (stale.len(), stale.iter().map(|machine| machine.name_any()).collect()),
        None => (kept, Vec::new()),
    };
    let of_stale =
        |effect, summary: &str| say(effect, summary).counting("machine", Some(count), names).because(causes);
    found.extend(match bounds {
        Some(strategy::Bounds { surge, unavailable, .. }) if !stale.is_empty() => {
            let pace = format!("with up to {surge} extra and {unavailable} unavailable");
            Some(of_stale(
                Effect::Destroy,
                &format!("stale machines are drained, destroyed and replaced, {pace}"),
            ))
        }
        None if !stale.is_empty() => Some(of_stale(
            Effect::InstallOnly,
            "only new machines get its new template, so these become stale",
        )),
        _ if starts_rolling && known.is_none() => {
            Some(say(Effect::MayDestroy, "any machines that are already stale are destroyed and replaced"))
        }
        _ if template.supersedes(&typical) || !is_retemplated => None,
        _ => Some(say(Effect::InstallOnly, "only new machines get its new template").counting(
            "machine",
            Some(kept),
            Vec::new(),
        )),
    });
    found
}

/// The machines that a new or changed health check would delete at once. Only a cluster shows how they are.
pub(super) fn of_check(change: &Change, comparison: &Comparison) -> Option<Consequence> {
    let check: MachineHealthCheck = serde_json::from_value(change.new.as_ref()?.value()).ok()?;
    if !comparison.is_live || comparison.is_blind_to(NODE) {
        return None;
    }
    let node = |name: &str| {
        let node = comparison.old.get(&drover_kubernetes::Id::new(NODE.0, NODE.1, "", name))?;
        Some(serde_json::from_value::<Node>(node.value()).unwrap_or_default().into())
    };
    let doomed = crate::health::doomed(&check, &machines(comparison), node);
    let (names, causes): (Vec<_>, Vec<_>) =
        doomed.into_iter().map(|(name, why)| (name.clone(), Cause::new(name, why))).unzip();
    let destroy =
        Consequence::on(&change.object, Effect::Destroy, "unhealthy machines are drained and destroyed");
    (!names.is_empty()).then(|| destroy.counting("machine", Some(names.len()), names).because(causes))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::of;
    use super::super::tests::set;
    use super::*;

    fn rolling(mut set: Vec<Value>) -> Vec<Value> {
        set[0]["metadata"]["annotations"][strategy::STRATEGY] = "RollingUpdate".into();
        set
    }

    fn large(replicas: i32) -> Vec<Value> {
        set(replicas, json!({"template": {"spec": {"providerSpec": {"value": {"size": "large"}}}}}))
    }

    #[test]
    fn a_replacement_counts_as_destruction() {
        let plain = |replicas| set(replicas, Value::Null);
        let hooks =
            json!({"template": {"spec": {"lifecycleHooks": {"preDrain": [{"name": "a", "owner": "b"}]}}}});
        let mut invalid = rolling(large(3));
        invalid[0]["metadata"]["annotations"]["drover.dev/max-surge"] = "0".into();
        for (old, new, expected) in [
            (plain(3), large(3), vec![(Effect::InstallOnly, Some(3))]),
            (rolling(plain(3)), rolling(large(3)), vec![(Effect::Destroy, Some(3))]),
            (plain(3), rolling(large(2)), vec![(Effect::Destroy, Some(1)), (Effect::Destroy, Some(2))]),
            (plain(3), rolling(plain(3)), vec![(Effect::MayDestroy, None)]),
            (rolling(plain(3)), rolling(plain(4)), vec![(Effect::Create, Some(1))]),
            (rolling(plain(3)), rolling(set(3, hooks)), vec![(Effect::InstallOnly, Some(3))]),
            (plain(3), invalid, vec![(Effect::Refused, None), (Effect::InstallOnly, Some(3))]),
        ] {
            let found = of(&Comparison::of(&old, &new));
            assert_eq!(Vec::from_iter(found.iter().map(|each| (each.effect, each.total()))), expected);
        }
    }

    #[test]
    fn live_the_machines_that_opting_in_or_a_health_check_would_destroy_are_named() {
        let owner =
            json!({"apiVersion": "v", "kind": "MachineSet", "name": "a", "uid": "u", "controller": true});
        let machine = |name: &str, phase: &str| {
            let metadata = json!({"name": name, "labels": {"set": "a"}, "ownerReferences": [owner]});
            let spec = json!({"providerSpec": {"value": {"kind": "A", "size": name}}});
            json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine", "metadata": metadata, "spec": spec, "status": {"phase": phase}})
        };
        let machines = vec![machine("small", "Running"), machine("large", "Failed")];
        let check = json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineHealthCheck", "metadata": {"name": "a"}, "spec": {}});
        let (old, new) =
            ([large(2), machines.clone()].concat(), [rolling(large(2)), machines, vec![check]].concat());
        let found = of(&Comparison { is_live: true, ..Comparison::of(&old, &new) });
        let found =
            found.iter().map(|each| (each.effect, each.subjects[0].members.concat(), &*each.causes[0].what));
        assert_eq!(
            Vec::from_iter(found),
            [
                (Effect::Destroy, "small".into(), "providerSpec.value.size"),
                (Effect::Destroy, "large".into(), "large")
            ]
        );
    }
}
