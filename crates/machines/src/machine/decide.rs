//! A machine's status and next step, from what was seen of its instance and its node.

use drover_api::machine::{LifecycleHook, Machine, MachineStatus, Phase};
use drover_kubernetes::conditions;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, ObjectReference};
use kube::ResourceExt;
use serde_json::Value;

use super::link;
use crate::Instance;

/// Keeps a Machine until its instance and node are gone.
pub const FINALIZER: &str = "machine.machine.openshift.io";

const SKIP_DRAIN_ANNOTATION: &str = "machine.openshift.io/exclude-node-draining";

pub(super) const INSTANCE_EXISTS: &str = "InstanceExists";
pub(super) const DRAINABLE: &str = "Drainable";
pub(super) const DRAINED: &str = "Drained";
pub(super) const TERMINABLE: &str = "Terminable";

pub(super) const NO_PROVIDER: &str = "NoProvider";
pub(super) const NOT_CREATED: &str = "InstanceNotCreated";
pub(super) const DRAIN_BLOCKED: &str = "DrainError";
pub(super) const DRAIN_PENDING: &str = "DrainPending";

/// What a machine's provider said of its instance.
#[derive(Clone, Debug)]
pub enum Sighting {
    /// Nothing here serves the machine, for this reason.
    NoProvider(String),
    /// The provider could not tell, for this reason.
    Unknown(String),
    /// There certainly is none.
    Absent,
    /// It exists.
    Present(Instance),
}

/// All that a decision rests on.
pub struct Observed<'a> {
    /// The machine.
    pub machine: &'a Machine,
    /// Its instance.
    pub instance: &'a Sighting,
    /// Its node.
    pub node: Option<&'a Node>,
    /// Another control-plane node that must finish leaving before this one's drain starts.
    pub queued_behind: Option<&'a str>,
}

/// One step. Each is safe to repeat.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Nothing, until something changes.
    Wait,
    /// Look again shortly.
    Poll,
    /// Add the finalizer, which must come before there is anything to clean up.
    AddFinalizer,
    /// Create the instance.
    CreateInstance,
    /// Apply this merge patch to the machine.
    PatchMachine(Value),
    /// Apply this merge patch to the node.
    PatchNode(Value),
    /// Cordon the node and evict its pods.
    Drain,
    /// Delete the instance.
    DeleteInstance,
    /// Delete the node. This follows the instance, whose kubelet would register it again.
    DeleteNode,
    /// Let the machine go.
    RemoveFinalizer,
}

/// What a machine's status should be, and what to do once it is.
#[derive(Debug)]
pub struct Decision {
    /// The status.
    pub status: MachineStatus,
    /// The step.
    pub action: Action,
}

/// Never takes a provider's silence for an instance's absence.
pub fn decide(observed: &Observed<'_>, now: Timestamp) -> Decision {
    let machine = observed.machine;
    let mut status = machine.status.clone().unwrap_or_default();
    let has_finalizer = machine.finalizers().iter().any(|finalizer| finalizer == FINALIZER);
    let is_deleting = machine.metadata.deletion_timestamp.is_some();
    let action = match observed.instance {
        _ if is_deleting && !has_finalizer => Action::Wait,
        _ if status.phase == Some(Phase::Failed) && !is_deleting => Action::Wait,
        Sighting::NoProvider(reason) => {
            conditions::set(&mut status.conditions, INSTANCE_EXISTS, None, NO_PROVIDER, reason, now);
            Action::Wait
        }
        _ if !has_finalizer => Action::AddFinalizer,
        sighting => {
            let hooks = &machine.spec.lifecycle_hooks;
            set_hold(&mut status, DRAINABLE, &hooks.pre_drain, now);
            set_hold(&mut status, TERMINABLE, &hooks.pre_terminate, now);
            let mut exists = |holds, reason, message| {
                conditions::set(&mut status.conditions, INSTANCE_EXISTS, holds, reason, message, now);
            };
            match sighting {
                Sighting::Unknown(cause) => exists(None, "ErrorCheckingProvider", cause),
                Sighting::Present(_) => exists(Some(true), "", ""),
                _ if is_deleting => exists(Some(false), "InstanceMissing", "The instance is gone"),
                _ => {}
            }
            if is_deleting { remove(observed, &mut status, now) } else { provide(observed, &mut status, now) }
        }
    };
    Decision { status, action }
}

fn set_hold(status: &mut MachineStatus, kind: &str, hooks: &[LifecycleHook], now: Timestamp) {
    let held_by: Vec<_> = hooks.iter().map(|hook| format!("{} of {}", hook.name, hook.owner)).collect();
    let (reason, message) = match hooks {
        [] => ("", String::new()),
        _ => ("HookPresent", format!("Held by the lifecycle hook {}", held_by.join(", "))),
    };
    conditions::set(&mut status.conditions, kind, Some(hooks.is_empty()), reason, &message, now);
}

/// Ends a machine's useful life.
pub(super) fn fail(status: &mut MachineStatus, reason: &str, message: &str) {
    status.phase = Some(Phase::Failed);
    (status.error_reason, status.error_message) = (Some(reason.to_owned()), Some(message.to_owned()));
}

fn provide(observed: &Observed<'_>, status: &mut MachineStatus, now: Timestamp) -> Action {
    let Observed { machine, node, .. } = *observed;
    let instance = match observed.instance {
        Sighting::Present(instance) => instance,
        // A second instance would be another host under the first one's name.
        Sighting::Absent if machine.spec.provider_id.is_some() || !status.addresses.is_empty() => {
            let message = "The instance no longer exists; delete the machine";
            conditions::set(
                &mut status.conditions,
                INSTANCE_EXISTS,
                Some(false),
                "InstanceMissing",
                message,
                now,
            );
            fail(status, "InstanceMissing", message);
            return Action::Wait;
        }
        Sighting::Absent => {
            status.phase = Some(Phase::Provisioning);
            // The message of a failed attempt stays until one succeeds.
            if conditions::find(&status.conditions, INSTANCE_EXISTS)
                .is_none_or(|old| old.reason != NOT_CREATED)
            {
                conditions::set(
                    &mut status.conditions,
                    INSTANCE_EXISTS,
                    Some(false),
                    NOT_CREATED,
                    "Creating the instance",
                    now,
                );
            }
            return Action::CreateInstance;
        }
        Sighting::Unknown(_) | Sighting::NoProvider(_) => return Action::Poll,
    };
    status.addresses.clone_from(&instance.addresses);
    if let Some(node) = node {
        let (kind, name, uid) = (Some("Node".to_owned()), Some(node.name_any()), node.uid());
        status.node_ref = Some(ObjectReference { kind, name, uid, ..ObjectReference::default() });
    }
    status.phase = Some(if status.node_ref.is_some() { Phase::Running } else { Phase::Provisioned });
    let node_patch = node.and_then(|node| link::node_patch(machine, node));
    if node_patch.is_none() {
        status.conditions.retain(|condition| condition.kind != link::NODE_LINKED);
    }
    let machine_patch = link::machine_patch(machine, instance);
    machine_patch.map(Action::PatchMachine).or(node_patch.map(Action::PatchNode)).unwrap_or(Action::Wait)
}

fn remove(observed: &Observed<'_>, status: &mut MachineStatus, now: Timestamp) -> Action {
    let Observed { machine, instance, node, queued_behind } = *observed;
    let hooks = &machine.spec.lifecycle_hooks;
    status.phase = Some(Phase::Deleting);
    // The ID is how its node is recognised, once the instance has gone.
    if let Sighting::Present(instance) = instance
        && machine.spec.provider_id.is_none()
        && let Some(patch) = link::machine_patch(machine, instance)
    {
        return Action::PatchMachine(patch);
    }
    if conditions::holding(&status.conditions, DRAINED).is_none() {
        let mut drained = |holds, reason, message: &str| {
            conditions::set(&mut status.conditions, DRAINED, Some(holds), reason, message, now);
        };
        match queued_behind {
            _ if !hooks.pre_drain.is_empty() => return Action::Wait,
            _ if node.is_none() || machine.annotations().contains_key(SKIP_DRAIN_ANNOTATION) => {
                drained(true, "", "The drain was skipped");
            }
            Some(other) => {
                drained(
                    false,
                    DRAIN_PENDING,
                    &format!("Waiting for the control-plane node {other} to leave first"),
                );
                return Action::Poll;
            }
            None => return Action::Drain,
        }
    }
    match instance {
        _ if !hooks.pre_terminate.is_empty() => Action::Wait,
        Sighting::Present(_) => Action::DeleteInstance,
        Sighting::Absent if node.is_some() => Action::DeleteNode,
        Sighting::Absent => Action::RemoveFinalizer,
        Sighting::Unknown(_) | Sighting::NoProvider(_) => Action::Poll,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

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
        let decision =
            decide(&Observed { machine, instance, node, queued_behind: None }, Timestamp::UNIX_EPOCH);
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
}
