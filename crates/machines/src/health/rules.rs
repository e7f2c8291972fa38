//! A health check's spec, checked once.

use std::time::Duration;

use drover_api::machine::{Machine, MachineHealthCheck, UnhealthyCondition};
use drover_kubernetes::duration;
use drover_kubernetes::selector::Selector;
use drover_manifest::{FieldPath, Finding, is_duration, printable};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use crate::amount::Amount;

const STRATEGY: &str = "machine.openshift.io/remediation-strategy";

const STATUSES: [&str; 3] = ["True", "False", "Unknown"];

pub(super) struct Rules<'a> {
    check: &'a MachineHealthCheck,
    selector: Selector,
    pub conditions: Vec<(&'a UnhealthyCondition, Duration)>,
    pub max_unhealthy: Amount,
    /// `None` if a machine may be without a node for ever.
    pub startup: Option<Duration>,
}

impl<'a> Rules<'a> {
    pub fn of(check: &'a MachineHealthCheck) -> Result<Self, Vec<Finding>> {
        let (spec, at, mut faults) = (&check.spec, FieldPath::of(&["spec"]), Vec::new());
        let mut timeout = |text: &str, field: FieldPath| {
            let read = duration::parse(text).filter(|_| is_duration(text) && !text.starts_with('+'));
            let message = || format!("`{}` is not a length of time", printable(text));
            faults.extend(
                read.is_none().then(|| Finding::error(field, message()).help("write it as 300s or 1h30m")),
            );
            read.unwrap_or_default()
        };
        let conditions = spec.unhealthy_conditions.iter().enumerate().map(|(index, condition)| {
            (
                condition,
                timeout(&condition.timeout, at.key("unhealthyConditions").index(index).key("timeout")),
            )
        });
        let conditions = conditions.collect();
        let startup = timeout(&spec.node_startup_timeout, at.key("nodeStartupTimeout"));
        let max_unhealthy = match &spec.max_unhealthy {
            IntOrString::Int(count) => usize::try_from(*count).ok().map(Amount::Count),
            IntOrString::String(text) => Amount::parse(text),
        };
        if max_unhealthy.is_none() {
            let message = "`maxUnhealthy` must be a number of machines, or a percentage up to 100%";
            faults.push(Finding::error(at.key("maxUnhealthy"), message));
        }
        let selector = Selector::new(&spec.selector).inspect_err(|fault| {
            let field = at.key("selector").key("matchExpressions").index(fault.index);
            faults.push(Finding::error(field, fault.to_string()));
        });
        match (selector, max_unhealthy) {
            (Ok(selector), Some(max_unhealthy)) if faults.is_empty() => {
                let startup = Some(startup).filter(|timeout| !timeout.is_zero());
                Ok(Self { check, selector, conditions, max_unhealthy, startup })
            }
            _ => Err(faults),
        }
    }

    pub fn covers(&self, machine: &Machine) -> bool {
        machine.metadata.namespace == self.check.metadata.namespace
            && (self.selector.is_empty() || self.selector.picks(machine.labels()))
    }
}

/// Whoever asks for another remedy does not want a deletion.
pub(super) fn unsupported(check: &MachineHealthCheck) -> Option<Finding> {
    let (field, what) = match (check.annotations().get(STRATEGY), &check.spec.remediation_template) {
        (_, Some(_)) => (FieldPath::of(&["spec", "remediationTemplate"]), "`remediationTemplate`".to_owned()),
        (Some(name), _) => (
            FieldPath::of(&["metadata", "annotations", STRATEGY]),
            format!("the remediation strategy `{}`", printable(name)),
        ),
        (None, None) => return None,
    };
    let message = format!("drover does not support {what}, so unhealthy machines are only reported");
    Some(Finding::warning(field, message).help("remove it to have them deleted"))
}

/// Every fault in a health check.
pub fn validate(check: &MachineHealthCheck) -> Vec<Finding> {
    let at = FieldPath::of(&["spec"]);
    let mut findings = Rules::of(check).err().unwrap_or_default();
    findings.extend(unsupported(check));
    if Selector::new(&check.spec.selector).is_ok_and(|selector| selector.is_empty()) {
        let message = "the selector is empty, so it picks every machine in the namespace";
        findings.push(Finding::warning(at.key("selector"), message));
    }
    for (index, condition) in check.spec.unhealthy_conditions.iter().enumerate() {
        let field = at.key("unhealthyConditions").index(index).key("status");
        if !STATUSES.contains(&condition.status.as_str()) {
            findings.push(Finding::not_one_of(field, "status", &condition.status, &STATUSES));
        } else if (condition.kind.as_str(), condition.status.as_str()) == ("Ready", "True") {
            findings.push(Finding::warning(field, "this makes every ready node unhealthy"));
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_fault_is_found_at_its_field() {
        let spec = json!({
            "maxUnhealthy": "140%", "nodeStartupTimeout": "600", "remediationTemplate": {"name": "a"},
            "unhealthyConditions": [
                {"type": "Ready", "status": "false", "timeout": "0"},
                {"type": "Ready", "status": "True", "timeout": "-5m"},
            ],
        });
        let findings = validate(&serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap());
        let expected = [
            ("spec.unhealthyConditions[1].timeout", true),
            ("spec.nodeStartupTimeout", true),
            ("spec.maxUnhealthy", true),
            ("spec.remediationTemplate", false),
            ("spec.selector", false),
            ("spec.unhealthyConditions[0].status", true),
            ("spec.unhealthyConditions[1].status", false),
        ];
        assert_eq!(
            Vec::from_iter(findings.iter().map(|each| (each.field.to_string(), each.is_error()))),
            expected.map(|(field, is_error)| (field.to_owned(), is_error))
        );
    }
}
