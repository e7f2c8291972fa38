//! The faults that a machine's provider would find.

use std::collections::BTreeMap;

use drover_api::machine::MachineSpec;
use drover_clouds::{KINDS, aws, gcp};
use drover_local::hollow::{HollowSpec, PROVIDER_KIND};
use drover_manifest::{FieldPath, Finding, printable};
use serde_json::Value;

/// `at` is a Machine, or a set's template.
pub(super) fn faults(spec: &MachineSpec, labels: &BTreeMap<String, String>, at: &FieldPath) -> Vec<Finding> {
    let (at_value, mut findings) = (at.key("spec").key("providerSpec").key("value"), Vec::new());
    let value = spec.provider_spec.value.as_ref().unwrap_or(&Value::Null);
    let Some(kind) = value["kind"].as_str() else { return findings };
    let cloud = |kind: &str| kind.to_lowercase().split("machine").next().map(str::to_owned);
    let unserved = format!("there is no provider for {}, so no instance will be made", printable(kind));
    match KINDS.into_iter().find(|each| cloud(each) == cloud(kind)) {
        _ if kind == PROVIDER_KIND => drop(HollowSpec::parse(value, &at_value, &mut findings)),
        Some(known) if known == kind => findings = drover_clouds::validate(value, &at_value),
        Some(meant) => {
            findings.push(Finding::warning(at_value, unserved).help(format!("did you mean `{meant}`?")))
        }
        None => {
            let help = format!("`{PROVIDER_KIND}` gives a simulated one");
            findings.push(Finding::warning(at_value.key("kind"), unserved).help(help));
        }
    }
    if [aws::KIND, gcp::KIND].contains(&kind)
        && !labels.keys().any(|key| key.ends_with("/cluster-api-cluster"))
    {
        let message = "without the label `machine.openshift.io/cluster-api-cluster`, the machine will fail";
        findings.push(Finding::warning(at.key("metadata").key("labels"), message));
    }
    findings
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_near_miss_of_a_clouds_kind_and_a_missing_cluster_label_are_named() {
        let found = |kind: &str| {
            let spec = serde_json::from_value(json!({"providerSpec": {"value": {"kind": kind}}})).unwrap();
            format!("{:?}", faults(&spec, &BTreeMap::new(), &FieldPath::default()))
        };
        assert!(found("AWSMachineProviderSpec").contains("did you mean `AWSMachineProviderConfig`"));
        assert!(!found("VSphereMachineProviderSpec").contains("did you mean"));
        assert!(found(gcp::KIND).contains("cluster-api-cluster"));
    }
}
