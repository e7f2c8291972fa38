//! The annotations through which the cluster autoscaler sees a MachineSet.

mod capacity;
mod controller;

use drover_api::machine::MachineSet;
use drover_manifest::{FieldPath, Finding, printable};
use kube::ResourceExt;

use self::capacity::{CPU, GPUS, LABELS, MEMORY, OLD_CPU, OLD_GPUS, OLD_MEMORY};
pub use self::controller::run;

const MIN_SIZE: &str = "machine.openshift.io/cluster-api-autoscaler-node-group-min-size";
const MAX_SIZE: &str = "machine.openshift.io/cluster-api-autoscaler-node-group-max-size";
const DISK: &str = "capacity.cluster-autoscaler.kubernetes.io/ephemeral-disk";
const PODS: &str = "capacity.cluster-autoscaler.kubernetes.io/maxPods";

const UNITS: [&str; 16] =
    ["", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// What the autoscaler would refuse, or pass over.
pub(crate) fn validate(set: &MachineSet) -> Vec<Finding> {
    let at = |key: &str| FieldPath::of(&["metadata", "annotations", key]);
    let mut findings = Vec::new();
    for (key, text) in set.annotations() {
        let fault = |what| Finding::error(at(key), format!("`{}` is not {what}", printable(text)));
        findings.extend(match key.as_str() {
            MIN_SIZE | MAX_SIZE => text.parse::<u32>().is_err().then(|| fault("a number of machines")),
            _ if text.is_empty() => None,
            GPUS | PODS | OLD_GPUS | OLD_MEMORY => {
                text.parse::<u64>().is_err().then(|| fault("a whole number"))
            }
            CPU | OLD_CPU | MEMORY | DISK => {
                (!is_quantity(text)).then(|| fault("a quantity, such as 4 or 16Gi"))
            }
            LABELS => (!text.split(',').all(|label| label.contains('=')))
                .then(|| Finding::warning(at(key), "only `key=value` counts here, with commas between")),
            _ => None,
        });
    }
    let [min, max] =
        [MIN_SIZE, MAX_SIZE].map(|key| set.annotations().get(key).map(|text| text.parse::<u32>()));
    findings.extend(match (min, max) {
        (Some(Ok(min)), Some(Ok(max))) if max < min => {
            Some(Finding::error(at(MAX_SIZE), format!("the maximum size is below the minimum, {min}")))
        }
        (Some(Ok(1..)), None) => Some(
            Finding::error(at(MIN_SIZE), "there is a minimum size and no maximum")
                .help(format!("add `{MAX_SIZE}`")),
        ),
        (_, Some(Ok(max @ 1..))) if i64::from(set.spec.replicas) > i64::from(max) => {
            let message = format!("this is above the autoscaler's maximum size, {max}");
            Some(Finding::warning(FieldPath::of(&["spec", "replicas"]), message))
        }
        _ => None,
    });
    findings
}

fn is_quantity(text: &str) -> bool {
    let is_number =
        |number: &str| number.parse::<f64>().is_ok_and(|number| number.is_finite() && number >= 0.0);
    UNITS.iter().any(|unit| text.strip_suffix(unit).is_some_and(is_number))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_autoscaler_refuses_is_an_error_and_what_it_passes_over_a_warning() {
        for (annotations, expected) in [
            (
                json!({MIN_SIZE: "0", MAX_SIZE: "3", CPU: "1500m", MEMORY: "1.5Gi", GPUS: "", LABELS: "a=,b=c"}),
                vec![],
            ),
            (json!({MIN_SIZE: "-1", MAX_SIZE: ""}), vec![(MAX_SIZE, true), (MIN_SIZE, true)]),
            (json!({MIN_SIZE: "5", MAX_SIZE: "4"}), vec![(MAX_SIZE, true)]),
            (json!({MIN_SIZE: "1"}), vec![(MIN_SIZE, true)]),
            (json!({MAX_SIZE: "2"}), vec![("replicas", false)]),
            (json!({MEMORY: "16GB", OLD_MEMORY: "16Gi"}), vec![(MEMORY, true), (OLD_MEMORY, true)]),
            (json!({LABELS: "a: b"}), vec![(LABELS, false)]),
        ] {
            let set = json!({"metadata": {"annotations": annotations}, "spec": {"replicas": 3}});
            let findings = validate(&serde_json::from_value(set).unwrap());
            let found = findings.iter().map(|each| (each.field.last_key().unwrap(), each.is_error()));
            assert_eq!(Vec::from_iter(found), expected);
        }
    }
}
