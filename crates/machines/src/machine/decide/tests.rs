use serde_json::json;

use super::*;
use crate::Instance;

fn machine(edit: impl FnOnce(&mut Value)) -> Machine {
    let metadata = json!({
        "name": "a", "namespace": "n", "finalizers": [FINALIZER],
        "annotations": {"machine.openshift.io/instance-state": "on"},
    });
    let mut value = json!({"metadata": metadata, "spec": {"providerID": "id"}});
    edit(&mut value);
    serde_json::from_value(value).unwrap()
}

fn deleting(edit: impl FnOnce(&mut Value)) -> Machine {
    machine(|value| {
        value["metadata"]["deletionTimestamp"] = Timestamp::UNIX_EPOCH.to_string().into();
        edit(value);
    })
}

fn present() -> Sighting {
    Sighting::Present(Instance { provider_id: "id".into(), state: "on".into(), ..Instance::default() })
}

fn step(machine: &Machine, instance: &Sighting, node: Option<&Node>) -> (Option<Phase>, Action) {
    let decision = decide(&Observed { machine, instance, node, queued_behind: None }, Timestamp::UNIX_EPOCH);
    (decision.status.phase, decision.action)
}

#[test]
fn the_finalizer_comes_before_the_instance_and_neither_comes_without_a_provider() {
    let bare = machine(|value| *value = json!({"metadata": {}, "spec": {}}));
    assert_eq!(step(&bare, &Sighting::NoProvider("none".into()), None), (None, Action::Wait));
    assert_eq!(step(&bare, &Sighting::Absent, None), (None, Action::AddFinalizer));
    let new = machine(|value| value["spec"] = json!({}));
    assert_eq!(step(&new, &Sighting::Absent, None), (Some(Phase::Provisioning), Action::CreateInstance));
}

#[test]
fn a_vanished_instance_fails_its_machine_and_an_unreachable_provider_does_not() {
    let running = machine(|value| value["status"] = json!({"phase": "Running"}));
    assert_eq!(step(&running, &Sighting::Absent, None), (Some(Phase::Failed), Action::Wait));
    assert_eq!(
        step(&running, &Sighting::Unknown("timeout".into()), None),
        (Some(Phase::Running), Action::Poll)
    );
}

#[test]
fn a_node_gains_the_machines_labels_and_taints_and_keeps_its_own() {
    let taint = |key: &str, value: &str| json!({"key": key, "value": value, "effect": "NoSchedule"});
    let machine = machine(|value| {
        value["spec"]["metadata"] = json!({"labels": {"a": "1"}});
        value["spec"]["taints"] = json!([taint("shared", "machine's"), taint("new", "")]);
    });
    let node = serde_json::from_value(json!({"spec": {"taints": [taint("shared", "node's")]}})).unwrap();
    let metadata = json!({"labels": {"a": "1"}, "annotations": {"machine.openshift.io/machine": "n/a"}});
    let patch =
        json!({"metadata": metadata, "spec": {"taints": [taint("shared", "node's"), taint("new", "")]}});
    assert_eq!(step(&machine, &present(), Some(&node)), (Some(Phase::Running), Action::PatchNode(patch)));
}

#[test]
fn deletion_drains_then_removes_the_instance_then_the_node_then_the_finalizer() {
    let node = Some(&Node::default());
    let drained =
        deleting(|value| value["status"] = json!({"conditions": [{"type": DRAINED, "status": "True"}]}));
    assert_eq!(step(&deleting(|_| {}), &present(), node), (Some(Phase::Deleting), Action::Drain));
    assert_eq!(step(&drained, &present(), node).1, Action::DeleteInstance);
    assert_eq!(step(&drained, &Sighting::Unknown("timeout".into()), node).1, Action::Poll);
    assert_eq!(step(&drained, &Sighting::NoProvider("none".into()), None).1, Action::Wait);
    assert_eq!(step(&drained, &Sighting::Absent, node).1, Action::DeleteNode);
    assert_eq!(step(&drained, &Sighting::Absent, None).1, Action::RemoveFinalizer);
}

#[test]
fn hooks_and_another_control_plane_node_hold_a_deletion_and_the_annotation_skips_its_drain() {
    let node = Some(&Node::default());
    let hooked = |hook: &str| {
        deleting(|value| {
            value["metadata"]["annotations"][SKIP_DRAIN_ANNOTATION] = "".into();
            value["spec"]["lifecycleHooks"][hook] = json!([{"name": "backup", "owner": "etcd"}]);
        })
    };
    let steps = ["preDrain", "preTerminate", "none"].map(|hook| step(&hooked(hook), &present(), node).1);
    assert_eq!(steps, [Action::Wait, Action::Wait, Action::DeleteInstance]);
    let queued =
        Observed { machine: &deleting(|_| {}), instance: &present(), node, queued_behind: Some("b") };
    assert_eq!(decide(&queued, Timestamp::UNIX_EPOCH).action, Action::Poll);
}

#[test]
fn a_creation_goes_on_until_its_id_is_recorded_and_a_lagging_cloud_fails_nothing() {
    let unrecorded = machine(|value| value["spec"] = json!({}));
    for sighting in [present(), Sighting::Unsettled] {
        assert_eq!(step(&unrecorded, &sighting, None), (Some(Phase::Provisioning), Action::CreateInstance));
    }
    assert_eq!(step(&machine(|_| {}), &Sighting::Unsettled, None), (None, Action::Poll));
}

#[test]
fn a_machine_stays_while_anything_of_it_is_left_or_may_yet_appear() {
    let machine = deleting(|_| {});
    assert_eq!(step(&machine, &Sighting::Unsettled, None).1, Action::Poll);
    let instance = &Sighting::Remains(vec!["the NIC a-nic".to_owned()]);
    let decision =
        decide(&Observed { machine: &machine, instance, node: None, queued_behind: None }, Timestamp::MIN);
    assert_eq!(decision.action, Action::DeleteInstance);
    let exists = conditions::find(&decision.status.conditions, INSTANCE_EXISTS).unwrap();
    assert_eq!(exists.message, "The instance is gone; deleting the NIC a-nic");
}

#[test]
fn a_copy_of_a_machine_has_no_claim_to_the_originals_node() {
    let node = |owner: Value| -> Node {
        let metadata =
            json!({"annotations": owner.is_string().then(|| json!({"machine.openshift.io/machine": owner}))});
        serde_json::from_value(json!({"metadata": metadata, "spec": {"providerID": "id"}})).unwrap()
    };
    let owns =
        |machine: &Machine, node: Node| link::is_node_of(&node, machine) && link::has_claim(machine, &node);
    let (copy, linked) =
        (machine(|_| {}), machine(|value| value["status"] = json!({"nodeRef": {"name": "a"}})));
    assert!(!owns(&copy, node(json!("n/original"))) && !owns(&copy, node(Value::Null)));
    assert!(owns(&copy, node(json!("n/a"))) && owns(&linked, node(Value::Null)));
    let status = decide(
        &Observed { machine: &linked, instance: &present(), node: None, queued_behind: None },
        Timestamp::MIN,
    )
    .status;
    assert_eq!(conditions::find(&status.conditions, link::NODE_LINKED).unwrap().reason, "NodeNotFound");
}

#[test]
fn an_interruptible_instance_labels_its_machine_and_then_its_node() {
    let Sighting::Present(instance) = present() else { unreachable!() };
    let spot = Sighting::Present(Instance { is_interruptible: true, ..instance });
    let labels = json!({"machine.openshift.io/interruptible-instance": ""});
    let labelled = machine(|value| value["metadata"]["labels"] = labels.clone());
    for machine in [machine(|_| {}), labelled] {
        let (Action::PatchMachine(patch) | Action::PatchNode(patch)) =
            step(&machine, &spot, Some(&Node::default())).1
        else {
            unreachable!()
        };
        assert_eq!(patch["metadata"]["labels"], labels);
    }
}
