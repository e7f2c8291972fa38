//! Keeps each MachineSet at its size, and says which of its machines are stale.

mod controller;
mod decide;
mod roll;
pub(crate) mod stale;
pub(crate) mod strategy;
mod update;

use drover_api::machine::MachineSet;
use drover_kubernetes::selector::Selector;
use drover_kubernetes::{Health, conditions};
use drover_manifest::{FieldPath, Finding};

pub use self::controller::run;
pub(crate) use self::decide::is_marked;
pub use self::decide::{DELETE_ANNOTATION, Decision, decide};
pub use self::update::UP_TO_DATE;

/// Every fault in a set.
pub fn validate(set: &MachineSet) -> Vec<Finding> {
    [validate_spec(set), strategy::validate(set), crate::autoscaler::validate(set)].concat()
}

/// The faults that keep a set from making machines.
pub(crate) fn validate_spec(set: &MachineSet) -> Vec<Finding> {
    let at = FieldPath::of(&["spec"]);
    let mut findings: Vec<_> = selector(set).err().into_iter().collect();
    findings.extend(crate::machine::validate_spec(&set.spec.template.spec, &at.key("template").key("spec")));
    if set.spec.template.spec.provider_id.as_ref().is_some_and(|id| !id.is_empty()) {
        let field = at.key("template").key("spec").key("providerID");
        findings
            .push(Finding::error(field, "a provider ID names one instance, so a template cannot have one"));
    }
    let template = &set.spec.template.metadata;
    findings.extend(crate::machine::validate_annotations(
        &template.annotations,
        &at.key("template").key("metadata"),
    ));
    findings
}

/// A selector that missed the set's own machines would have it create them for ever.
fn selector(set: &MachineSet) -> Result<Selector, Finding> {
    let at = FieldPath::of(&["spec", "selector"]);
    match Selector::new(&set.spec.selector) {
        Err(fault) => Err(Finding::error(at.key("matchExpressions").index(fault.index), fault.to_string())),
        Ok(selector) if selector.picks(&set.spec.template.metadata.labels) => Ok(selector),
        Ok(selector) => {
            let message = match selector.is_empty() {
                true => "the selector is empty".to_owned(),
                false => format!("the selector `{selector}` does not match the template's labels"),
            };
            let help = "put the same labels in `selector.matchLabels` and `template.metadata.labels`";
            Err(Finding::error(at, message).help(help))
        }
    }
}

/// A set's health and the reason for it, from its status alone.
pub fn assess(set: &MachineSet) -> (Health, String) {
    let status =
        set.status.as_ref().filter(|status| Some(status.observed_generation) >= set.metadata.generation);
    let Some(status) = status.filter(|_| set.metadata.deletion_timestamp.is_none()) else {
        let is_deleting = set.metadata.deletion_timestamp.is_some();
        return (
            Health::Progressing,
            if is_deleting { "Being deleted" } else { "Waiting for the controller" }.to_owned(),
        );
    };
    let (wanted, available) = (set.spec.replicas, status.available_replicas.unwrap_or_default());
    let stale = conditions::find(&status.conditions, UP_TO_DATE).filter(|each| each.status == "False");
    let (reason, staleness) = stale.map(|each| (each.reason.as_str(), each.message.clone())).unzip();
    let staleness = staleness.unwrap_or_default();
    match (&status.error_message, reason) {
        (Some(message), _) => (Health::Degraded, message.clone()),
        (None, Some(update::REPLACING)) => (Health::Progressing, staleness),
        (None, Some(reason)) if reason != update::STALE => (Health::Degraded, staleness),
        // A set that has not asked for replacements is as its spec wants it, so this is only told.
        _ if status.replicas == wanted && available == wanted => (Health::Healthy, staleness),
        _ => (Health::Progressing, format!("{available} of {wanted} machines are available")),
    }
}
