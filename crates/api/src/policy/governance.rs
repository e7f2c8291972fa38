//! `policy.open-cluster-management.io`: what clusters must be like.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::application::Others;
use crate::schemas::any_object;

/// A group of rules, and what is done about a breach.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "policy.open-cluster-management.io", version = "v1", kind = "Policy")]
#[kube(plural = "policies", shortname = "plc", namespaced)]
#[kube(status = "PolicyStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Rules for the clusters that it is bound to.")]
#[kube(printcolumn(name = "Remediation action", type_ = "string", json_path = ".spec.remediationAction"))]
#[kube(printcolumn(name = "Compliance state", type_ = "string", json_path = ".status.compliant"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct PolicySpec {
    /// Whether it is withdrawn from every cluster.
    pub disabled: bool,
    /// Whether a breach is reported or put right. It overrides each template's own.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("enum" = ["Inform", "inform", "Enforce", "enforce"]))]
    pub remediation_action: String,
    /// The rules.
    #[serde(rename = "policy-templates")]
    pub policy_templates: Vec<PolicyTemplate>,
    /// What must hold on a cluster before any rule applies there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dependencies: Vec<Dependency>,
    /// Whether its copies get all its labels and annotations. Unset means true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy_policy_metadata: Option<bool>,
    /// How templates are resolved on the hub.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hub_template_options: Option<HubTemplateOptions>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// One rule of a Policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyTemplate {
    /// The object that states it, such as a ConfigurationPolicy.
    #[schemars(schema_with = "any_object")]
    pub object_definition: Value,
    /// What must hold before this rule applies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extra_dependencies: Vec<Dependency>,
    /// Whether it counts as compliant while it waits for that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignore_pending: bool,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A state that another policy must be in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Dependency {
    /// Its API group and version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The state.
    #[schemars(extend("enum" = ["Compliant", "Pending", "NonCompliant"]))]
    pub compliance: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// How templates are resolved on the hub.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HubTemplateOptions {
    /// The account, in the Policy's namespace, whose rights their lookups have.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub service_account_name: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// Who complies with a Policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// Compliant, NonCompliant or Pending.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub compliant: String,
    /// What places it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub placement: Vec<BoundPlacement>,
    /// In the original, the verdict of each cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub status: Vec<ClusterCompliance>,
    /// In a cluster's copy, the verdict on each rule.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<TemplateCompliance>,
    /// In a cluster's copy, the generation that the verdict is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// What drover leaves undone, and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// One way in which a policy is placed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BoundPlacement {
    /// The PlacementBinding.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub placement_binding: String,
    /// Its Placement.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub placement: String,
    /// Or its PlacementRule.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub placement_rule: String,
    /// The PolicySet through which it binds, if any.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub policy_set: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// One cluster's verdict.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterCompliance {
    /// The cluster.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub clustername: String,
    /// Its namespace on the hub.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub clusternamespace: String,
    /// Compliant, NonCompliant or Pending.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub compliant: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// The verdict on one rule.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateCompliance {
    /// The metadata of the rule's object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub template_meta: Option<Value>,
    /// Compliant, NonCompliant or Pending.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub compliant: String,
    /// Its recent verdicts, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<ComplianceEvent>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A verdict at one time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ComplianceEvent {
    /// When it was last reached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_timestamp: Option<Time>,
    /// The verdict and its cause.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The Event that carried it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub event_name: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// The members of a set.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "policy.open-cluster-management.io", version = "v1beta1", kind = "PolicySet")]
#[kube(plural = "policysets", shortname = "plcset", namespaced)]
#[kube(status = "PolicySetStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Policies that are placed together.")]
#[kube(printcolumn(name = "Compliance state", type_ = "string", json_path = ".status.compliant"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct PolicySetSpec {
    /// A note for people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Policies in the same namespace.
    pub policies: Vec<String>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// Whether a set's members are complied with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicySetStatus {
    /// Compliant, NonCompliant or Pending.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub compliant: String,
    /// Which members are disabled, missing or yet to report.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub status_message: String,
    /// What places it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub placement: Vec<BoundPlacement>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}
