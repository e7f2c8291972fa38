//! Which machines a change creates and destroys, and which nodes live through it.

mod replacements;

use std::collections::{BTreeMap, BTreeSet};

use drover_api::machine::{Machine, MachineSet};
use drover_kubernetes::node::ROLE_PREFIX;
use drover_plan::{
    Cause, Census, Change, Comparison, Consequence, Effect, Kind, Labels, Needs, Nodes, Object, labels,
};
use jiff::Timestamp;
use kube::ResourceExt;

use self::replacements::{of_check, of_template};
use crate::facts::node_name;
use crate::set::{self, strategy};

const GROUP: &str = "machine.openshift.io";
const SET: Kind = (GROUP, "MachineSet");
const MACHINE: Kind = (GROUP, "Machine");
const CHECK: Kind = (GROUP, "MachineHealthCheck");
const NODE: Kind = ("", "Node");

/// What [`of`] and [`census`] must see of a live cluster.
pub const NEEDS: Needs = Needs { groups: &[GROUP], kinds: &[MACHINE, NODE] };

/// The machines that are created and destroyed.
pub fn of(comparison: &Comparison) -> Vec<Consequence> {
    let machines = machines(comparison);
    let known = (comparison.is_live && !comparison.is_blind_to(MACHINE)).then_some(machines.as_slice());
    let mut found: Vec<_> = comparison.changes_to(SET).flat_map(|change| of_set(change, &machines)).collect();
    found.extend(comparison.changes_to(SET).flat_map(|change| of_template(change, known)));
    found.extend(comparison.changes_to(CHECK).filter_map(|change| of_check(change, comparison)));
    for change in comparison.changes_to(MACHINE) {
        let say = |effect, summary| Consequence::on(&change.object, effect, summary);
        found.extend(match change.values() {
            [None, _] => {
                Some(say(Effect::Create, "an instance is created").counting("machine", Some(1), Vec::new()))
            }
            [_, None] => Some(say(Effect::Destroy, "drained, and its instance destroyed").counting(
                "machine",
                Some(1),
                Vec::new(),
            )),
            [Some(old), Some(new)] => (old["spec"]["providerSpec"] != new["spec"]["providerSpec"])
                .then(|| say(Effect::Nothing, "its instance exists, and does not follow its providerSpec")),
        });
    }
    found
}

fn as_set(object: &Object) -> Option<MachineSet> {
    serde_json::from_value(object.value()).ok()
}

fn machines(comparison: &Comparison) -> Vec<Machine> {
    comparison
        .old
        .of_kind(MACHINE)
        .into_iter()
        .filter_map(|each| serde_json::from_value(each.value()).ok())
        .collect()
}

fn size(set: &MachineSet) -> usize {
    usize::try_from(set.spec.replicas).unwrap_or_default()
}

/// Why a set's new version does nothing, if it does not.
fn refusal(old: Option<&MachineSet>, new: Option<&MachineSet>) -> Option<Vec<Cause>> {
    let Some(new) = new.filter(|new| new.spec.replicas >= 0) else {
        return Some(vec![Cause::new("spec", "does not fit the schema; `drover check` shows where")]);
    };
    let faults = set::validate_spec(new).into_iter().filter(|finding| finding.is_error());
    let mut causes: Vec<_> = faults.map(|fault| Cause::new(fault.to_string(), "")).collect();
    let is_reselected = old.is_some_and(|old| old.spec.selector != new.spec.selector);
    causes.extend(is_reselected.then(|| Cause::new("spec.selector", "is immutable")));
    (!causes.is_empty()).then_some(causes)
}

/// The machines that the controller would pick, for the set as it will be. A deleted set loses them all.
fn victims<'a>(old: &MachineSet, new: Option<&MachineSet>, machines: &'a [Machine]) -> Vec<&'a Machine> {
    let mut set = new.unwrap_or(old).clone();
    set.spec.replicas = new.map_or(0, |new| new.spec.replicas);
    // What a rolling replacement takes beyond these is told apart.
    set.annotations_mut().remove(strategy::STRATEGY);
    set::decide(&set, machines, |_| None, Timestamp::UNIX_EPOCH).delete
}

fn of_set(change: &Change, machines: &[Machine]) -> Vec<Consequence> {
    let say = |effect, summary: &str| Consequence::on(&change.object, effect, summary);
    let [old, new] = [&change.old, &change.new].map(|side| side.as_ref().and_then(as_set));
    if let Some(causes) = change.new.as_ref().and_then(|_| refusal(old.as_ref(), new.as_ref())) {
        return vec![
            say(Effect::Refused, "it is not valid, so its machines stay as they are").because(causes),
        ];
    }
    let [before, after] = [&old, &new].map(|set| set.as_ref().map_or(0, size));
    let mut found = Vec::new();
    if after > before {
        let summary = format!("grows from {before} to {after}");
        found.push(say(Effect::Create, &summary).counting("machine", Some(after - before), Vec::new()));
    }
    let Some(old) = old else { return found };
    if after < before {
        let what =
            if new.is_some() { format!("shrinks from {before} to {after}") } else { "deleted".to_owned() };
        let names = victims(&old, new.as_ref(), machines)
            .into_iter()
            .map(ResourceExt::name_any)
            .collect::<BTreeSet<_>>();
        let destroy = say(Effect::Destroy, &format!("{what}; machines are drained and destroyed"));
        found.push(destroy.counting("machine", Some(before - after), names.into_iter().collect()));
    }
    found
}

/// The nodes that are there before the change and after it: a cluster's own, or else those that the source asks for.
pub fn census(comparison: &Comparison) -> Census {
    if comparison.is_live && !comparison.is_blind_to(NODE) {
        return Census { nodes: real_nodes(comparison), is_whole: true };
    }
    let mut nodes = real_nodes(comparison);
    for object in comparison.old.of_kind(SET) {
        let (Some(old), Some(new)) = (as_set(object), comparison.new.get(object.id())) else { continue };
        let new = as_set(new).filter(|new| refusal(Some(&old), Some(new)).is_none());
        // A template's labels reach only new machines.
        let labels = with_role(old.spec.template.spec.metadata.labels.clone());
        let count = size(&old).min(new.as_ref().map_or(usize::MAX, size));
        nodes.push(Nodes { count, old: labels.clone(), new: labels, ..Nodes::default() });
    }
    for machine in machines(comparison).iter().filter(|machine| machine.owner_references().is_empty()) {
        let old = with_role(machine.spec.metadata.labels.clone());
        let new =
            added_labels(comparison, machine).map(|added| old.clone().into_iter().chain(added).collect());
        nodes.extend(new.map(|new| Nodes { count: 1, old, new, ..Nodes::default() }));
    }
    Census { nodes, is_whole: false }
}

fn with_role(mut labels: Labels) -> Labels {
    if !labels.contains_key(&format!("{ROLE_PREFIX}master")) {
        labels.entry(format!("{ROLE_PREFIX}worker")).or_default();
    }
    labels
}

/// What a machine will ask of its node's labels, which are only ever added. `None` if it is deleted.
fn added_labels(comparison: &Comparison, machine: &Machine) -> Option<Labels> {
    let id = drover_kubernetes::Id::new(
        GROUP,
        MACHINE.1,
        &machine.namespace().unwrap_or_default(),
        &machine.name_any(),
    );
    Some(labels(&comparison.new.get(&id)?.value()["spec"]["metadata"]["labels"]))
}

fn real_nodes(comparison: &Comparison) -> Vec<Nodes> {
    let machines = machines(comparison);
    let node_of = |machine: &Machine| node_name(machine).map(str::to_owned);
    let mut fates: BTreeMap<_, _> =
        machines.iter().filter_map(|each| Some((node_of(each)?, added_labels(comparison, each)))).collect();
    for change in comparison.changes_to(SET) {
        let [Some(old), new] = [&change.old, &change.new].map(|side| side.as_ref().and_then(as_set)) else {
            continue;
        };
        if change.new.is_none() || refusal(Some(&old), new.as_ref()).is_none() {
            fates.extend(
                victims(&old, new.as_ref(), &machines)
                    .into_iter()
                    .filter_map(node_of)
                    .map(|node| (node, None)),
            );
        }
    }
    let node = |object: &Object| {
        let [old, mut new] = [object, comparison.new.get(object.id())?]
            .map(|each| labels(&each.value()["metadata"]["labels"]));
        new.extend(fates.get(&*object.id().name).cloned().unwrap_or(Some(Labels::new()))?);
        Some(Nodes { count: 1, name: Some(object.name()), cluster: None, old, new })
    };
    comparison.old.of_kind(NODE).into_iter().filter_map(node).collect()
}

#[cfg(test)]
mod tests {
    use drover_plan::overlay;
    use serde_json::{Value, json};

    use super::*;

    pub fn set(replicas: i32, edit: Value) -> Vec<Value> {
        let template =
            json!({"metadata": {"labels": {"set": "a"}}, "spec": {"providerSpec": {"value": {"kind": "A"}}}});
        let mut spec =
            json!({"replicas": replicas, "selector": {"matchLabels": {"set": "a"}}, "template": template});
        overlay(&mut spec, &edit);
        vec![
            json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "metadata": {"name": "a", "uid": "u"}, "spec": spec}),
        ]
    }

    #[test]
    fn a_set_gains_and_loses_machines_by_its_size_alone() {
        let plain = |replicas| set(replicas, Value::Null);
        let labels = json!({"set": "b"});
        let reselected =
            json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
        let retemplated = json!({"template": {"spec": {"metadata": {"labels": labels}}}});
        for (old, new, expected, survivors) in [
            (vec![], plain(2), vec![(Effect::Create, Some(2))], 0),
            (plain(2), plain(5), vec![(Effect::Create, Some(3))], 2),
            (plain(5), plain(2), vec![(Effect::Destroy, Some(3))], 2),
            (plain(2), vec![], vec![(Effect::Destroy, Some(2))], 0),
            (plain(0), vec![], vec![], 0),
            (plain(2), set(2, retemplated), vec![(Effect::InstallOnly, Some(2))], 2),
            (plain(2), set(1, reselected), vec![(Effect::Refused, None)], 2),
            (plain(2), plain(-1), vec![(Effect::Refused, None)], 2),
        ] {
            let comparison = Comparison::of(&old, &new);
            assert_eq!(
                of(&comparison).iter().map(|each| (each.effect, each.total())).collect::<Vec<_>>(),
                expected
            );
            assert_eq!(
                census(&comparison).nodes.iter().map(|nodes| nodes.count).sum::<usize>(),
                survivors,
                "{expected:?}"
            );
        }
    }

    #[test]
    fn live_the_victim_is_named_and_its_node_is_not_counted() {
        let owner =
            json!({"apiVersion": "v", "kind": "MachineSet", "name": "a", "uid": "u", "controller": true});
        let machine = |name: &str, annotations: Value| {
            let metadata = json!({"name": name, "labels": {"set": "a"}, "annotations": annotations, "ownerReferences": [owner]});
            [
                json!({"apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine", "metadata": metadata, "spec": {}, "status": {"nodeRef": {"name": name}}}),
                json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}),
            ]
        };
        let rest =
            [machine("kept", json!({})), machine("marked", json!({set::DELETE_ANNOTATION: ""}))].concat();
        let [old, new] = [2, 1].map(|replicas| [set(replicas, Value::Null), rest.clone()].concat());
        let comparison = Comparison { is_live: true, ..Comparison::of(&old, &new) };
        assert_eq!(of(&comparison)[0].subjects[0].members, ["marked"]);
        assert_eq!(
            census(&comparison).nodes.iter().map(|nodes| nodes.name.as_deref()).collect::<Vec<_>>(),
            [Some("kept")]
        );
    }
}
