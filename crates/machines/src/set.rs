//! Keeps each MachineSet at its size.

mod controller;
mod decide;

use drover_api::machine::MachineSet;
use drover_kubernetes::Health;
use drover_kubernetes::selector::Selector;
use drover_manifest::{FieldPath, Finding};

pub use self::controller::run;
pub use self::decide::{DELETE_ANNOTATION, Decision, decide};

/// Every fault in a set.
pub fn validate(set: &MachineSet) -> Vec<Finding> {
    let at = FieldPath::of(&["spec"]);
    let mut findings: Vec<_> = selector(set).err().into_iter().collect();
    findings.extend(crate::machine::validate_spec(&set.spec.template.spec, &at.key("template").key("spec")));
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
    match &status.error_message {
        Some(message) => (Health::Degraded, message.clone()),
        None if status.replicas == wanted && available == wanted => (Health::Healthy, String::new()),
        None => (Health::Progressing, format!("{available} of {wanted} machines are available")),
    }
}
