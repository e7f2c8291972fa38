//! Takes each Machine from its creation to a linked node, and back to nothing when it is deleted.

mod controller;
mod decide;
mod departure;
mod link;
mod pace;
mod sighting;

use std::collections::BTreeMap;

use drover_api::machine::{Machine, MachineSpec, Phase};
use drover_kubernetes::{Health, conditions, drain};
use drover_manifest::{FieldPath, Finding};

pub use self::controller::run;
pub use self::decide::{Action, Decision, FINALIZER, Observed, decide};
use self::decide::{DRAINABLE, DRAINED, INSTANCE_EXISTS, LEFTOVERS, NO_PROVIDER, TERMINABLE, TERMINATED};
pub(crate) use self::departure::queued_behind;
pub(crate) use self::link::{is_same_id, machine_of};
pub(crate) use self::pace::back_off;
pub use self::sighting::Sighting;

const TAINT_EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

/// Every fault in a machine.
pub fn validate(machine: &Machine) -> Vec<Finding> {
    let mut findings = validate_spec(&machine.spec, &FieldPath::of(&["spec"]));
    findings
        .extend(validate_annotations(kube::ResourceExt::annotations(machine), &FieldPath::of(&["metadata"])));
    findings
}

/// `at` is the metadata of a machine, or of a template for one.
pub(crate) fn validate_annotations(
    annotations: &BTreeMap<String, String>,
    at: &FieldPath,
) -> Option<Finding> {
    let fault = drain::timeout(annotations).err()?;
    Some(Finding::error(at.key("annotations").key(drain::TIMEOUT_ANNOTATION), fault.to_string()))
}

pub(crate) fn validate_spec(spec: &MachineSpec, at: &FieldPath) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !spec.provider_spec.value.as_ref().is_some_and(|value| value["kind"].is_string()) {
        let field = at.key("providerSpec").key("value");
        findings.push(Finding::error(field, "`providerSpec.value` has no `kind` to pick a provider by"));
    }
    for (index, taint) in
        spec.taints.iter().enumerate().filter(|(_, taint)| !TAINT_EFFECTS.contains(&&*taint.effect))
    {
        let field = at.key("taints").index(index).key("effect");
        findings.push(Finding::not_one_of(field, "taint effect", &taint.effect, &TAINT_EFFECTS));
    }
    findings
}

/// A machine's health and the reason for it, from its status alone.
pub fn assess(machine: &Machine) -> (Health, String) {
    let Some(status) = &machine.status else {
        return (Health::Progressing, "Waiting for the controller".to_owned());
    };
    let unmet =
        |kind| conditions::find(&status.conditions, kind).filter(|condition| condition.status != "True");
    let verdict = |condition: &drover_api::Condition| {
        let needs_help = condition.reason == NO_PROVIDER;
        (if needs_help { Health::Degraded } else { Health::Progressing }, condition.message.clone())
    };
    if machine.metadata.deletion_timestamp.is_some() {
        let unknown = unmet(INSTANCE_EXISTS).filter(|condition| condition.status == "Unknown");
        let leftovers = unmet(INSTANCE_EXISTS).filter(|condition| condition.reason == LEFTOVERS);
        let steps = [DRAINABLE, DRAINED, TERMINABLE, TERMINATED];
        let hold = unknown.or(steps.into_iter().find_map(unmet)).or(leftovers);
        return hold.map_or((Health::Progressing, "Deleting the instance".to_owned()), verdict);
    }
    match (status.phase, unmet(INSTANCE_EXISTS), &status.error_message) {
        (Some(Phase::Failed), _, message) => (Health::Degraded, message.clone().unwrap_or_default()),
        (_, Some(condition), _) => verdict(condition),
        _ if let Some(condition) = unmet(link::NODE_LINKED) => (Health::Degraded, condition.message.clone()),
        (Some(Phase::Running), ..) => (Health::Healthy, String::new()),
        _ => (Health::Progressing, "Waiting for its node".to_owned()),
    }
}
