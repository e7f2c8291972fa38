//! A machine's status and next step, from what was seen of its instance and its node.

use drover_api::machine::{LifecycleHook, Machine, MachineStatus, Phase};
use drover_kubernetes::conditions;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, ObjectReference};
use kube::ResourceExt;
use serde_json::Value;

use super::{Sighting, link};

/// Keeps a Machine until its instance and node are gone.
pub const FINALIZER: &str = "machine.machine.openshift.io";

pub(super) const SKIP_DRAIN_ANNOTATION: &str = "machine.openshift.io/exclude-node-draining";

pub(super) const INSTANCE_EXISTS: &str = "InstanceExists";
pub(super) const DRAINABLE: &str = "Drainable";
pub(super) const DRAINED: &str = "Drained";
pub(super) const TERMINABLE: &str = "Terminable";
/// Present, and False, only while a request to delete the instance is pending or has failed.
pub(super) const TERMINATED: &str = "Terminated";

pub(super) const DELETE_FAILED: &str = "FailedDelete";
pub(super) const DRAIN_QUEUED: &str = "DrainQueued";
pub(super) const NO_PROVIDER: &str = "NoProvider";
pub(super) const LEFTOVERS: &str = "ResourcesRemain";
pub(super) const NOT_CREATED: &str = "InstanceNotCreated";
pub(super) const DRAIN_BLOCKED: &str = "DrainError";
pub(super) const DRAIN_PENDING: &str = "DrainPending";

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
            let mut exists = |holds, reason, message: &str| {
                conditions::set(&mut status.conditions, INSTANCE_EXISTS, holds, reason, message, now);
            };
            match sighting {
                Sighting::Unknown(cause) => exists(None, "ErrorCheckingProvider", cause),
                // Until its creation has finished, the condition says what that waits for.
                Sighting::Present(_) if machine.spec.provider_id.is_none() && !is_deleting => {}
                Sighting::Present(_) => exists(Some(true), "", ""),
                Sighting::Remains(things) => {
                    exists(
                        Some(false),
                        LEFTOVERS,
                        &format!("The instance is gone; deleting {}", things.join(", ")),
                    );
                }
                Sighting::Unsettled if is_deleting || machine.spec.provider_id.is_some() => exists(
                    None,
                    "CloudMayLag",
                    "The cloud shows no instance, but one was asked for so lately that it still may",
                ),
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

pub(super) fn clear_deletion_failure(status: &mut MachineStatus) {
    status.conditions.retain(|condition| condition.kind != TERMINATED);
}

fn provide(observed: &Observed<'_>, status: &mut MachineStatus, now: Timestamp) -> Action {
    let Observed { machine, node, .. } = *observed;
    let was_created = machine.spec.provider_id.is_some() || !status.addresses.is_empty();
    let instance = match observed.instance {
        Sighting::Present(instance) if was_created => instance,
        Sighting::Unsettled if was_created => return Action::Poll,
        // A second instance would be another host under the first one's name.
        Sighting::Absent if was_created => {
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
        Sighting::Absent | Sighting::Unsettled | Sighting::Present(_) => {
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
        Sighting::Unknown(_) | Sighting::NoProvider(_) | Sighting::Remains(_) => return Action::Poll,
    };
    if instance.provider_status.is_some() {
        status.provider_status.clone_from(&instance.provider_status);
    }
    status.addresses.clone_from(&instance.addresses);
    if let Some(node) = node {
        let (kind, name, uid) = (Some("Node".to_owned()), Some(node.name_any()), node.uid());
        status.node_ref = Some(ObjectReference { kind, name, uid, ..ObjectReference::default() });
    }
    status.phase = Some(if status.node_ref.is_some() { Phase::Running } else { Phase::Provisioned });
    let node_patch = node.and_then(|node| link::node_patch(machine, node));
    if node.is_none() && status.node_ref.is_some() {
        let message = "Its node has been deleted; restart the kubelet, or delete the machine";
        conditions::set(&mut status.conditions, link::NODE_LINKED, Some(false), "NodeNotFound", message, now);
    } else if node_patch.is_none() {
        status.conditions.retain(|condition| condition.kind != link::NODE_LINKED);
    }
    let machine_patch = link::machine_patch(machine, instance);
    machine_patch.map(Action::PatchMachine).or(node_patch.map(Action::PatchNode)).unwrap_or(Action::Wait)
}

fn remove(observed: &Observed<'_>, status: &mut MachineStatus, now: Timestamp) -> Action {
    let Observed { machine, instance, node, queued_behind } = *observed;
    let hooks = &machine.spec.lifecycle_hooks;
    status.phase = Some(Phase::Deleting);
    // The addresses show that it had the instance, and so has a claim to its node.
    if let Sighting::Present(instance) = instance
        && status.addresses.is_empty()
    {
        status.addresses.clone_from(&instance.addresses);
    }
    // The ID is how its node is recognised, once the instance has gone.
    if let Sighting::Present(instance) = instance
        && machine.spec.provider_id.is_none()
        && let Some(patch) = link::machine_patch(machine, instance)
    {
        return Action::PatchMachine(patch);
    }
    if conditions::holding(&status.conditions, DRAINED).is_none() {
        // The time in the queue does not count towards a drain's timeout.
        if queued_behind.is_none() {
            status.conditions.retain(|condition| condition.reason != DRAIN_QUEUED);
        }
        let mut drained = |holds, reason, message: &str| {
            conditions::set(&mut status.conditions, DRAINED, Some(holds), reason, message, now);
        };
        match queued_behind {
            _ if !hooks.pre_drain.is_empty() => return Action::Wait,
            Some(other) => {
                let message = format!(
                    "Waiting for the control-plane node {other} to leave first, or to finish its update; if it is doing neither, uncordon it"
                );
                drained(false, DRAIN_QUEUED, &message);
                return Action::Poll;
            }
            _ if node.is_none() || machine.annotations().contains_key(SKIP_DRAIN_ANNOTATION) => {
                drained(true, "", "The drain was skipped");
            }
            None => return Action::Drain,
        }
    }
    if matches!(instance, Sighting::Absent | Sighting::Unsettled) {
        clear_deletion_failure(status);
    }
    match instance {
        _ if !hooks.pre_terminate.is_empty() => Action::Wait,
        Sighting::Present(_) | Sighting::Remains(_) => Action::DeleteInstance,
        Sighting::Absent if node.is_some() => Action::DeleteNode,
        Sighting::Absent => Action::RemoveFinalizer,
        Sighting::Unknown(_) | Sighting::NoProvider(_) | Sighting::Unsettled => Action::Poll,
    }
}

#[cfg(test)]
mod tests;
