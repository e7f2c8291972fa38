//! The drain of a machine's node: whose turn it is, and when it has taken too long.

use std::sync::Arc;

use drover_api::machine::{Machine, MachineStatus};
use drover_kubernetes::drain::{self, Purpose, Remaining};
use drover_kubernetes::{conditions, node};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::decide::{DRAIN_BLOCKED, DRAIN_PENDING, DRAINED, SKIP_DRAIN_ANNOTATION};
use super::link;
use super::sighting::since;

/// The control-plane node that this machine's must wait for. Two down at once could cost etcd its quorum.
pub(crate) fn queued_behind(
    machine: &Machine,
    own: &Node,
    nodes: &[Arc<Node>],
    machines: &[Arc<Machine>],
) -> Option<String> {
    if Purpose::MachineDeletion.holds(own) {
        return None;
    }
    // One whose drain was skipped has no cordon to show it.
    let has_left = |other: &Node| {
        let is_drained = |status: &MachineStatus| conditions::holding(&status.conditions, DRAINED).is_some();
        machines
            .iter()
            .any(|each| each.status.as_ref().is_some_and(is_drained) && link::is_node_of(other, each))
    };
    let minds_updates = !machine.annotations().contains_key(SKIP_DRAIN_ANNOTATION);
    let is_away = |other: &Node| {
        let is_marked =
            Purpose::MachineDeletion.holds(other) || (minds_updates && Purpose::ConfigUpdate.holds(other));
        (is_marked && node::is_cordoned(other)) || has_left(other)
    };
    let mut others = nodes.iter().filter(|each| each.metadata.name != own.metadata.name);
    others.find(|other| node::is_control_plane(other) && is_away(other)).map(|other| other.name_any())
}

/// The condition Drained after a round of evictions: whether it holds, its reason and its message.
pub(super) fn progress(
    machine: &Machine,
    remaining: &Remaining,
    now: Timestamp,
) -> (bool, &'static str, String) {
    if remaining.is_empty() {
        return (true, "", "The node was drained".to_owned());
    }
    let drained = machine.status.as_ref().and_then(|status| conditions::find(&status.conditions, DRAINED));
    let started = drained.and_then(|old| old.last_transition_time.as_ref());
    let reason = if remaining.is_blocked() { DRAIN_BLOCKED } else { DRAIN_PENDING };
    match drain::timeout(machine.annotations()) {
        Ok(Some(timeout)) if started.is_some_and(|started| since(started.0, now) > timeout) => (
            true,
            "DrainTimeout",
            format!("The drain timed out, so these go down with the node: {remaining}"),
        ),
        Ok(_) => (false, reason, format!("Draining: {remaining}")),
        Err(fault) => (false, reason, format!("Draining: {remaining}; there is no timeout, since {fault}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn node(name: &str, cordoned_for: &str) -> Arc<Node> {
        let metadata = json!({
            "name": name,
            "labels": {"node-role.kubernetes.io/control-plane": ""},
            "annotations": {drain::CORDON_ANNOTATION: cordoned_for},
        });
        serde_json::from_value(
            json!({"metadata": metadata, "spec": {"providerID": name, "unschedulable": true}}),
        )
        .map(Arc::new)
        .unwrap()
    }

    fn machine(id: &str, annotations: Value, drained: &str) -> Arc<Machine> {
        let status = json!({"conditions": [{"type": DRAINED, "status": drained}]});
        let value =
            json!({"metadata": {"annotations": annotations}, "spec": {"providerID": id}, "status": status});
        serde_json::from_value(value).map(Arc::new).unwrap()
    }

    #[test]
    fn a_control_plane_node_waits_for_another_that_is_leaving_or_updating() {
        for (other_mark, other_drained, skips, own_mark, waits) in [
            ("", "False", false, "", false),
            ("machine-deletion", "False", true, "", true),
            ("", "True", true, "", true),
            ("config-update", "False", false, "", true),
            ("config-update", "False", true, "", false),
            ("machine-deletion", "False", false, "machine-deletion", false),
        ] {
            let annotations = if skips { json!({SKIP_DRAIN_ANNOTATION: ""}) } else { json!({}) };
            let machines = [machine("a", annotations, "False"), machine("b", json!({}), other_drained)];
            let nodes = [node("a", own_mark), node("b", other_mark)];
            let behind = queued_behind(&machines[0], &nodes[0], &nodes, &machines);
            assert_eq!(
                behind.as_deref(),
                waits.then_some("b"),
                "{other_mark} {other_drained} {skips} {own_mark}"
            );
        }
    }
}
