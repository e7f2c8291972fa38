//! Writes Policies and PolicySets.

use drover_manifest::Finding;
use serde_json::{Value, json};

use crate::config::{Policy, PolicySet};
use crate::report::Report;
use crate::sources::Group;
use crate::{POLICY_API_VERSION, POLICY_GROUP, templates};

pub(crate) fn build(
    policy: &Policy,
    namespace: &str,
    groups: Vec<Option<Group<'_>>>,
    report: &mut Report<'_>,
) -> Value {
    let settings = &policy.settings;
    let mut annotations = settings.annotations.clone();
    let described = [
        ("categories", settings.categories.join(",")),
        ("controls", settings.controls.join(",")),
        ("standards", settings.standards.join(",")),
        ("description", settings.description.clone()),
    ];
    annotations.extend(described.map(|(key, text)| (format!("{POLICY_GROUP}/{key}"), text)));
    for (key, text) in &settings.annotations {
        if let Some(field) = key.rsplit('/').next().filter(|_| annotations.get(key) != Some(text)) {
            let message = format!("the annotation `{key}` is replaced by the value of `{field}`");
            report.add(
                Finding::warning(policy.name.at.clone(), message).help(format!("set `{field}` instead")),
            );
        }
    }
    let mut metadata =
        json!({ "annotations": annotations, "name": policy.name.text, "namespace": namespace });
    if !settings.labels.is_empty() {
        metadata["labels"] = json!(settings.labels);
    }

    let templates = templates::build(policy, groups, report);
    let mut spec = json!({ "disabled": settings.disabled });
    if let Some(action) = common_remediation(&templates) {
        spec["remediationAction"] = action.into();
    }
    if let Some(account) = &settings.hub_service_account {
        spec["hubTemplateOptions"] = json!({ "serviceAccountName": account });
    }
    if !settings.dependencies().is_empty() {
        spec["dependencies"] = settings.dependencies().into();
    }
    if !settings.copy_metadata {
        spec["copyPolicyMetadata"] = false.into();
    }
    spec["policy-templates"] = templates.into();
    Value::from_iter([
        ("apiVersion", POLICY_API_VERSION.into()),
        ("kind", "Policy".into()),
        ("metadata", metadata),
        ("spec", spec),
    ])
}

/// A Policy's action overrides its templates', so it has one only if they all agree.
fn common_remediation(templates: &[Value]) -> Option<&str> {
    let actions =
        templates.iter().filter_map(|each| each["objectDefinition"]["spec"]["remediationAction"].as_str());
    let mut actions = actions.skip_while(|action| action.is_empty());
    let first = actions.next().filter(|first| actions.all(|action| action == *first))?;
    // Only a ConfigurationPolicy can be InformOnly.
    Some(if first.eq_ignore_ascii_case("InformOnly") { "inform" } else { first })
}

pub(crate) fn build_set(set: &PolicySet, namespace: &str) -> Value {
    json!({
        "apiVersion": format!("{POLICY_GROUP}/v1beta1"),
        "kind": "PolicySet",
        "metadata": { "name": set.name.text, "namespace": namespace },
        "spec": { "description": set.description, "policies": set.policies },
    })
}
