//! `policy.open-cluster-management.io/v1`: objects that a cluster must have, or must not.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Condition;
use crate::application::Others;
use crate::schemas::{any_object, conditions};

/// The objects, and what is done where they differ.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "policy.open-cluster-management.io", version = "v1", kind = "ConfigurationPolicy")]
#[kube(plural = "configurationpolicies", namespaced)]
#[kube(status = "ConfigurationPolicyStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Objects that this cluster must have, or must not.")]
#[kube(printcolumn(name = "Compliance state", type_ = "string", json_path = ".status.compliant"))]
pub struct ConfigurationPolicySpec {
    /// Whether a difference is reported or put right.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "inform", "enum" = ["Inform", "inform", "Enforce", "enforce"]))]
    pub remediation_action: String,
    /// How much one matters.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("enum" = ["low", "Low", "medium", "Medium", "high", "High", "critical", "Critical"]))]
    pub severity: String,
    /// The namespaces of objects that name none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<NamespaceSelector>,
    /// The objects.
    #[serde(default, skip_serializing_if = "Vec::is_empty", rename = "object-templates")]
    pub object_templates: Vec<ObjectTemplate>,
    /// In place of that list, a template that gives it as YAML.
    #[serde(default, skip_serializing_if = "String::is_empty", rename = "object-templates-raw")]
    pub object_templates_raw: String,
    /// Which objects are deleted with the policy.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "None", "enum" = ["DeleteAll", "DeleteIfCreated", "None"]))]
    pub prune_object_behavior: String,
    /// How often the objects are looked at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evaluation_interval: Option<EvaluationInterval>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// Some namespaces.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamespaceSelector {
    /// Patterns of their names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub include: Vec<String>,
    /// Patterns of names to leave out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
    /// Labels that they must have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_labels: Option<BTreeMap<String, String>>,
    /// Other tests of their labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_expressions: Option<Vec<LabelSelectorRequirement>>,
    /// Whether those being deleted count.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "Default", "enum" = ["IfMatch", "Never", "Default"]))]
    pub terminating_inclusion: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// One object, and how the cluster's is compared with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectTemplate {
    /// Whether the cluster's must contain it, equal it or be absent.
    #[schemars(extend("enum" = [
        "MustHave", "Musthave", "musthave", "MustOnlyHave", "Mustonlyhave", "mustonlyhave", "MustNotHave",
        "Mustnothave", "mustnothave"
    ]))]
    pub compliance_type: String,
    /// The same for labels and annotations, where that differs.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("enum" = [
        "MustHave", "Musthave", "musthave", "MustOnlyHave", "Mustonlyhave", "mustonlyhave"
    ]))]
    pub metadata_compliance_type: String,
    /// The object.
    #[schemars(schema_with = "any_object")]
    pub object_definition: Value,
    /// Picks the objects, where it has no name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object_selector: Option<LabelSelector>,
    /// Where differences are written.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("enum" = ["Log", "InStatus", "None"]))]
    pub record_diff: String,
    /// When an object is deleted and made again in place of an update.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "None", "enum" = ["None", "IfRequired", "Always"]))]
    pub recreate_option: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// The time between evaluations: a duration, `watch` or `never`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EvaluationInterval {
    /// While the cluster complies.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub compliant: String,
    /// While it does not.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub noncompliant: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// Whether the cluster complies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConfigurationPolicyStatus {
    /// Compliant, NonCompliant, Pending or Terminating.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub compliant: String,
    /// The verdict on each template.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub compliancy_details: Vec<ObjectCompliance>,
    /// The objects that were looked at.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub related_objects: Vec<RelatedObject>,
    /// When that was.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub last_evaluated: String,
    /// The generation that this is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_evaluated_generation: Option<i64>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// The verdict on one template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectCompliance {
    /// Compliant, NonCompliant, Pending or Terminating.
    #[serde(default, skip_serializing_if = "String::is_empty", rename = "Compliant")]
    pub compliant: String,
    /// Its cause.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// An object that was looked at.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RelatedObject {
    /// Its API version, kind, name and namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub object: Option<Value>,
    /// Whether it complies.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub compliant: String,
    /// Why.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// Its UID, its differences and whether the policy made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub properties: Option<Value>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}
