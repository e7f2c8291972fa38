//! Binds a template's policies to clusters.

use drover_manifest::{FieldPath, Finding, printable};
use serde_json::{Value, json};

use crate::template::Template;

/// What the PlacementRule's name adds to the template's.
pub(crate) const RULE_SUFFIX: &str = "placementrules";

/// What the PlacementBinding's name adds to the template's.
pub(crate) const BINDING_SUFFIX: &str = "placementbinding";

const INCLUDED: &str = "bindingRules";
const EXCLUDED: &str = "bindingExcludedRules";

/// The PlacementRule and the PlacementBinding, if there are policies to bind.
pub(crate) fn bind(template: &Template<'_>, policies: &[&str], findings: &mut Vec<Finding>) -> Vec<Value> {
    if policies.is_empty() {
        return Vec::new();
    }
    let [rule, binding] = [RULE_SUFFIX, BINDING_SUFFIX].map(|suffix| format!("{}-{suffix}", template.name));
    // The binding's name is the longer one.
    findings.extend(template.length_fault(&binding, FieldPath::of(&["metadata", "name"])));
    findings.extend(contradictions(template));

    let mut terms = selector_terms(template, INCLUDED, ["Exists", "In"], findings);
    terms.extend(selector_terms(template, EXCLUDED, ["DoesNotExist", "NotIn"], findings));
    let subject =
        |name| json!({"apiGroup": "policy.open-cluster-management.io", "kind": "Policy", "name": name});
    vec![
        json!({
            "apiVersion": "apps.open-cluster-management.io/v1",
            "kind": "PlacementRule",
            "metadata": {"name": rule, "namespace": template.namespace},
            "spec": {"clusterSelector": {"matchExpressions": terms}},
        }),
        json!({
            "apiVersion": "policy.open-cluster-management.io/v1",
            "kind": "PlacementBinding",
            "metadata": {"name": binding, "namespace": template.namespace},
            "placementRef": {"apiGroup": "apps.open-cluster-management.io", "kind": "PlacementRule", "name": rule},
            "subjects": policies.iter().map(subject).collect::<Value>(),
        }),
    ]
}

fn selector_terms(
    template: &Template<'_>,
    field: &str,
    [without_values, with_values]: [&str; 2],
    findings: &mut Vec<Finding>,
) -> Vec<Value> {
    let term = |(key, values): (&str, &str)| {
        if values.is_empty() {
            return json!({"key": key, "operator": without_values});
        }
        if values.split(',').any(|value| value != value.trim()) {
            let message = "a label's value cannot start or end with a space";
            let at = FieldPath::of(&["spec", field, key]);
            findings.push(Finding::warning(at, message).help("separate values with a comma alone"));
        }
        json!({"key": key, "operator": with_values, "values": values.split(',').collect::<Value>()})
    };
    template.rules(field).into_iter().map(term).collect()
}

fn contradictions(template: &Template<'_>) -> impl Iterator<Item = Finding> {
    let included = template.rules(INCLUDED);
    let is_contradiction = move |(key, excluded): &(&str, &str)| {
        included.get(key).is_some_and(|included| excluded.is_empty() || excluded == included)
    };
    template.rules(EXCLUDED).into_iter().filter(is_contradiction).map(|(key, _)| {
        let message = format!("this excludes every cluster that `{INCLUDED}` picks by `{}`", printable(key));
        Finding::error(FieldPath::of(&["spec", EXCLUDED, key]), message).help("remove one of the two rules")
    })
}
