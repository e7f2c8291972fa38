//! MachineHealthChecks: deletes unhealthy machines, so that their sets replace them.

mod controller;
mod decide;
mod rules;

use std::sync::Arc;

use drover_api::machine::{Machine, MachineHealthCheck};
use drover_kubernetes::{Health, conditions};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

pub use self::controller::run;
use self::decide::{MACHINES_HEALTHY, NOT_REMEDIATED, PAUSED, REMEDIATION_ALLOWED, TOO_MANY};
pub use self::rules::validate;

/// The names of the machines that a check would delete now, each with why.
pub(crate) fn doomed(
    check: &MachineHealthCheck,
    machines: &[Machine],
    nodes: impl Fn(&str) -> Option<Arc<Node>>,
) -> Vec<(String, String)> {
    let decision = decide::decide(check, machines, nodes, Timestamp::now());
    decision.deletions().map(|each| (each.machine.name_any(), each.why.clone())).collect()
}

/// A check's health and the reason for it, from its status alone.
pub fn assess(check: &MachineHealthCheck) -> (Health, String) {
    let all = check.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let Some(allowed) = conditions::find(all, REMEDIATION_ALLOWED) else {
        return (Health::Progressing, "Waiting for the controller".to_owned());
    };
    let machines = conditions::find(all, MACHINES_HEALTHY);
    let unmet = [Some(allowed), machines].into_iter().flatten().filter(|each| each.status != "True");
    let message = Vec::from_iter(unmet.map(|each| each.message.as_str())).join(". ");
    let health = match (allowed.reason.as_str(), machines) {
        (PAUSED, _) => Health::Paused,
        (_, Some(machines)) if machines.reason == NOT_REMEDIATED => Health::Degraded,
        // A set that grows has too many machines without a node, and no fault.
        (TOO_MANY, Some(_)) => Health::Progressing,
        _ if allowed.status != "True" => Health::Degraded,
        (_, Some(machines)) if machines.status != "True" => Health::Progressing,
        _ => Health::Healthy,
    };
    (health, message)
}
