//! Which machines are unhealthy, and which of those may be deleted.

use std::sync::Arc;
use std::time::Duration;

use drover_api::machine::{Machine, MachineHealthCheck, MachineHealthCheckStatus};
use drover_kubernetes::{conditions, node};
use drover_manifest::{listed, printable};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::rules::{self, Rules};
use crate::facts::{MOST_NAMED, controller_of, failure, is_deleting, node_name, time_left};

pub(super) const REMEDIATION_ALLOWED: &str = "RemediationAllowed";
pub(super) const TOO_MANY: &str = "TooManyUnhealthy";
pub(super) const PAUSED: &str = "Paused";

/// The condition that names each machine that does not count as healthy.
pub(super) const MACHINES_HEALTHY: &str = "drover.dev/MachinesHealthy";
pub(super) const NOT_REMEDIATED: &str = "NotRemediated";

const PAUSE_ANNOTATION: &str = "cluster.x-k8s.io/paused";
const EXTERNAL_ANNOTATION: &str = "host.metal3.io/external-remediation";

/// A template that the provider refuses would otherwise have machines made and deleted as fast as it can answer.
const SHORTEST_LIFE: Duration = Duration::from_secs(30);

/// What becomes of a machine that does not count as healthy, from the most urgent to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
    /// Nothing would replace it.
    NoController,
    /// Its instance could be neither removed nor made again.
    NoProvider,
    /// The check may delete nothing at present.
    Held,
    Delete,
    /// Its node may yet recover.
    Suspect,
    /// It is starting, or leaving.
    Wait,
}

#[derive(Debug)]
pub(super) struct Unhealthy<'a> {
    pub machine: &'a Machine,
    /// In words that follow its name. They hold no clock reading, so that status stays still.
    pub why: String,
    pub fate: Fate,
    /// When its time will be up.
    due_in: Option<Duration>,
}

#[derive(Debug)]
pub(super) struct Decision<'a> {
    pub status: MachineHealthCheckStatus,
    pub unhealthy: Vec<Unhealthy<'a>>,
}

impl<'a> Decision<'a> {
    pub fn deletions(&self) -> impl Iterator<Item = &Unhealthy<'a>> {
        self.unhealthy.iter().filter(|each| each.fate == Fate::Delete)
    }

    pub fn look_again_in(&self) -> Option<Duration> {
        self.unhealthy.iter().filter_map(|each| each.due_in).min()
    }
}

/// `nodes` finds a node by its name, and gives `None` only for one that does not exist.
pub(super) fn decide<'a>(
    check: &MachineHealthCheck,
    machines: impl IntoIterator<Item = &'a Machine>,
    nodes: impl Fn(&str) -> Option<Arc<Node>>,
    now: Timestamp,
) -> Decision<'a> {
    let conditions = check.status.as_ref().map(|status| status.conditions.clone()).unwrap_or_default();
    let mut status = MachineHealthCheckStatus { conditions, ..MachineHealthCheckStatus::default() };
    let rules = match Rules::of(check) {
        Ok(rules) => rules,
        Err(faults) => {
            status.conditions.retain(|each| each.kind != MACHINES_HEALTHY);
            let fault = Some(("InvalidConfiguration", listed(faults, MOST_NAMED)));
            report(&mut status, REMEDIATION_ALLOWED, fault, now);
            return Decision { status, unhealthy: Vec::new() };
        }
    };
    let covered = Vec::from_iter(machines.into_iter().filter(|machine| rules.covers(machine)));
    let mut unhealthy = Vec::from_iter(covered.iter().filter_map(|each| examine(each, &rules, &nodes, now)));
    let (total, most) = (covered.len(), rules.max_unhealthy.rounded_down(covered.len()));

    let refusal = if check.annotations().contains_key(PAUSE_ANNOTATION) {
        Some((PAUSED, format!("Paused by the annotation {PAUSE_ANNOTATION}")))
    } else if let Some(finding) = rules::unsupported(check) {
        Some(("UnsupportedRemediation", finding.message))
    } else {
        let count = format!("{} of {total} machines are unhealthy or starting", unhealthy.len());
        (unhealthy.len() > most)
            .then(|| (TOO_MANY, format!("None is deleted: {count}, and maxUnhealthy allows {most}")))
    };
    for each in unhealthy.iter_mut().filter(|each| each.fate == Fate::Delete) {
        each.fate = obstacle(each.machine).or(refusal.as_ref().map(|_| Fate::Held)).unwrap_or(Fate::Delete);
    }
    unhealthy.sort_by_key(|each| (each.fate, &each.machine.metadata.name));

    let count = |count: usize| i32::try_from(count).unwrap_or(i32::MAX);
    status.expected_machines = Some(count(total));
    status.current_healthy = Some(count(total - unhealthy.len()));
    status.remediations_allowed = if refusal.is_some() { 0 } else { count(most - unhealthy.len()) };
    report(&mut status, REMEDIATION_ALLOWED, refusal, now);
    let fault = unhealthy.first().map(|worst| {
        let reason = if worst.fate < Fate::Delete { NOT_REMEDIATED } else { "Waiting" };
        (reason, listed(unhealthy.iter().map(Unhealthy::describe), MOST_NAMED))
    });
    report(&mut status, MACHINES_HEALTHY, fault, now);
    Decision { status, unhealthy }
}

/// `None` if the machine counts as healthy.
fn examine<'a>(
    machine: &'a Machine,
    rules: &Rules<'_>,
    nodes: impl Fn(&str) -> Option<Arc<Node>>,
    now: Timestamp,
) -> Option<Unhealthy<'a>> {
    let found = |fate, due_in, why: &str| Some(Unhealthy { machine, why: why.to_owned(), fate, due_in });
    if is_deleting(machine) {
        return found(Fate::Wait, None, "is being deleted");
    }
    if machine.annotations().contains_key(EXTERNAL_ANNOTATION) {
        return found(Fate::Wait, None, "is being remediated by another controller");
    }
    if let Some(cause) = failure(machine) {
        let created = machine.creation_timestamp().filter(|_| node_name(machine).is_none());
        let left = created.and_then(|created| time_left(created.0, SHORTEST_LIFE, now));
        let fate = if left.is_some() { Fate::Wait } else { Fate::Delete };
        return found(fate, left, &format!("has failed: {cause}"));
    }
    let Some(name) = node_name(machine) else {
        return match starting_since(machine)
            .zip(rules.startup)
            .map(|(since, most)| time_left(since, most, now))
        {
            Some(None) => found(Fate::Delete, None, "got no node within nodeStartupTimeout"),
            left => found(Fate::Wait, left.flatten(), "has no node yet"),
        };
    };
    let Some(node) = nodes(name) else {
        return found(Fate::Delete, None, &format!("has lost its node {}", printable(name)));
    };
    let met = rules.conditions.iter().filter_map(|(rule, timeout)| {
        let condition =
            node::condition(&node, &rule.kind).filter(|condition| condition.status == rule.status)?;
        let since = condition.last_transition_time.clone().or(node.creation_timestamp());
        Some((time_left(since.map_or(now, |time| time.0), *timeout, now), rule))
    });
    let (left, rule) = met.min_by_key(|(left, _)| *left)?;
    let state = format!("{}={}", printable(&rule.kind), printable(&rule.status));
    match left {
        Some(_) => {
            found(Fate::Suspect, left, &format!("has a node with {state}, which may last {}", rule.timeout))
        }
        None => found(Fate::Delete, None, &format!("has had a node with {state} for over {}", rule.timeout)),
    }
}

/// The clock starts when the machine is first served, and again when its instance comes to exist.
fn starting_since(machine: &Machine) -> Option<Timestamp> {
    let status = machine.status.as_ref()?;
    let exists = conditions::find(&status.conditions, "InstanceExists");
    Some(exists.and_then(|each| each.last_transition_time.as_ref()).or(status.last_updated.as_ref())?.0)
}

fn obstacle(machine: &Machine) -> Option<Fate> {
    let exists =
        machine.status.as_ref().and_then(|status| conditions::find(&status.conditions, "InstanceExists"));
    let is_unknown = failure(machine).is_none() && exists.is_some_and(|each| each.status == "Unknown");
    controller_of(machine).is_none().then_some(Fate::NoController).or(is_unknown.then_some(Fate::NoProvider))
}

impl Unhealthy<'_> {
    pub fn describe(&self) -> String {
        let outcome = match self.fate {
            Fate::NoController => ", and stays because no controller would replace it",
            Fate::NoProvider => ", and stays because no provider answers for it",
            _ => "",
        };
        format!("{} {}{outcome}", self.machine.name_any(), self.why)
    }
}

/// Sets a condition, which is True if there is no fault.
fn report(status: &mut MachineHealthCheckStatus, kind: &str, fault: Option<(&str, String)>, now: Timestamp) {
    let holds = fault.is_none();
    let (reason, message) = fault.unwrap_or_default();
    conditions::set(&mut status.conditions, kind, Some(holds), reason, &message, now);
    for condition in status.conditions.iter_mut().filter(|each| each.kind == kind && !holds) {
        "Warning".clone_into(&mut condition.severity);
    }
}

#[cfg(test)]
mod tests {
    use drover_kubernetes::Health;
    use jiff::SignedDuration;
    use serde_json::{Value, json};

    use super::*;
    use crate::facts::overlay;

    const NOW: Timestamp = Timestamp::constant(2_000_000_000, 0);

    fn ago(seconds: i64) -> String {
        (NOW - SignedDuration::from_secs(seconds)).to_string()
    }

    fn check(edit: &Value) -> MachineHealthCheck {
        let rule = |status, timeout| json!({"type": "Ready", "status": status, "timeout": timeout});
        let spec = json!({"unhealthyConditions": [rule("False", "300s"), rule("Unknown", "1m")]});
        let mut check = json!({"metadata": {"name": "a"}, "spec": spec});
        overlay(&mut check, edit);
        serde_json::from_value(check).unwrap()
    }

    /// The node's name says how it is: `False-30` has not been ready for 30 seconds.
    fn machine(node: &str, edit: &Value) -> Machine {
        let owner =
            json!({"apiVersion": "v", "kind": "MachineSet", "name": "a", "uid": "u", "controller": true});
        let metadata = json!({"name": "m", "ownerReferences": [owner]});
        let mut machine = json!({"metadata": metadata, "spec": {}, "status": {"nodeRef": {"name": node}}});
        overlay(&mut machine, edit);
        serde_json::from_value(machine).unwrap()
    }

    fn node(name: &str) -> Option<Arc<Node>> {
        let (status, seconds) = name.split_once('-')?;
        let ready =
            json!({"type": "Ready", "status": status, "lastTransitionTime": ago(seconds.parse().ok()?)});
        Some(Arc::new(serde_json::from_value(json!({"status": {"conditions": [ready]}})).unwrap()))
    }

    fn starting(exists: &str, seconds: i64) -> Value {
        let condition =
            json!({"type": "InstanceExists", "status": exists, "lastTransitionTime": ago(seconds)});
        json!({"status": {"nodeRef": null, "lastUpdated": ago(0), "conditions": [condition]}})
    }

    #[test]
    fn a_machine_is_deleted_once_its_time_is_up_and_only_if_it_can_be_replaced() {
        let stillborn = json!({"phase": "Failed", "nodeRef": null});
        for (node_name, edit, expected) in [
            ("True-900", json!({}), None),
            ("False-299", json!({}), Some((Fate::Suspect, Some(1)))),
            ("False--50", json!({}), Some((Fate::Suspect, Some(300)))),
            ("False-300", json!({}), Some((Fate::Delete, None))),
            ("Unknown-61", json!({}), Some((Fate::Delete, None))),
            ("vanished", json!({}), Some((Fate::Delete, None))),
            ("True-900", json!({"status": {"phase": "Failed"}}), Some((Fate::Delete, None))),
            (
                "",
                json!({"metadata": {"creationTimestamp": ago(5)}, "status": stillborn}),
                Some((Fate::Wait, Some(25))),
            ),
            (
                "",
                json!({"metadata": {"creationTimestamp": ago(30)}, "status": stillborn}),
                Some((Fate::Delete, None)),
            ),
            ("", json!({"status": null}), Some((Fate::Wait, None))),
            ("", starting("True", 590), Some((Fate::Wait, Some(10)))),
            ("", starting("False", 601), Some((Fate::Delete, None))),
            ("", starting("Unknown", 601), Some((Fate::NoProvider, None))),
            ("False-900", json!({"metadata": {"ownerReferences": []}}), Some((Fate::NoController, None))),
            ("False-900", json!({"metadata": {"deletionTimestamp": ago(1)}}), Some((Fate::Wait, None))),
            (
                "False-900",
                json!({"metadata": {"annotations": {EXTERNAL_ANNOTATION: ""}}}),
                Some((Fate::Wait, None)),
            ),
            ("False-900", json!({"metadata": {"namespace": "other"}}), None),
        ] {
            let machines = [machine(node_name, &edit)];
            let decision = decide(&check(&json!({})), &machines, node, NOW);
            let wait = decision.look_again_in().map(|wait| wait.as_secs());
            assert_eq!(
                decision.unhealthy.first().map(|each| (each.fate, wait)),
                expected,
                "{node_name} {edit}"
            );
        }
    }

    #[test]
    fn nothing_is_deleted_beyond_max_unhealthy_or_when_the_check_forbids_it() {
        let plain = |node| machine(node, &json!({}));
        let machines =
            [plain("False-900"), plain("False-1"), plain("True-1"), plain("True-1"), plain("True-1")];
        let most = |most: Value| json!({"spec": {"maxUnhealthy": most}});
        let annotated = |key: &str, value: &str| json!({"metadata": {"annotations": {key: value}}});
        let external = annotated("machine.openshift.io/remediation-strategy", "external-baremetal");
        for (edit, deletions, left, health, words) in [
            (json!({}), 1, 3, Health::Progressing, "m has had a node with Ready=False for over 300s"),
            (most("40%".into()), 1, 0, Health::Progressing, "which may last 300s"),
            (most("39%".into()), 0, 0, Health::Degraded, "2 of 5 machines"),
            (most(1.into()), 0, 0, Health::Degraded, "maxUnhealthy allows 1"),
            (most((-1).into()), 0, 0, Health::Degraded, "spec.maxUnhealthy"),
            (annotated(PAUSE_ANNOTATION, ""), 0, 0, Health::Paused, "Paused"),
            (external, 0, 0, Health::Degraded, "external-baremetal"),
            (json!({"spec": {"remediationTemplate": {}}}), 0, 0, Health::Degraded, "remediationTemplate"),
            (json!({"spec": {"selector": {"matchLabels": {"a": "b"}}}}), 0, 0, Health::Healthy, ""),
        ] {
            let mut check = check(&edit);
            let decision = decide(&check, &machines, node, NOW);
            assert_eq!(
                (decision.deletions().count(), decision.status.remediations_allowed),
                (deletions, left)
            );
            check.status = Some(decision.status);
            let verdict = super::super::assess(&check);
            assert!(verdict.0 == health && verdict.1.contains(words), "{edit}: {verdict:?}");
        }
    }

    #[test]
    fn machines_that_are_only_starting_stop_remediation_and_are_no_fault() {
        let mut check = check(&json!({"spec": {"maxUnhealthy": 0, "nodeStartupTimeout": "0"}}));
        let machines = [machine("", &starting("True", 9000))];
        check.status = Some(decide(&check, &machines, node, NOW).status);
        assert_eq!(check.status.as_ref().unwrap().conditions[0].reason, TOO_MANY);
        assert_eq!(super::super::assess(&check).0, Health::Progressing);
    }
}
