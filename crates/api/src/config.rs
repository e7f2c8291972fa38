//! `config.openshift.io/v1`: the health and version of a cluster's own parts.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Condition;
use crate::application::Others;
use crate::schemas::conditions;

/// The name of the one ClusterVersion.
pub const VERSION: &str = "version";

/// The label, and its value, on the objects of this group that drover reports in. It tells drover from an OpenShift.
pub const OWN_LABEL: (&str, &str) = ("app.kubernetes.io/managed-by", "drover");

/// There is nothing to set.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "config.openshift.io", version = "v1", kind = "ClusterOperator", shortname = "co")]
#[kube(status = "ClusterOperatorStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "The health of one of the cluster's subsystems.")]
#[kube(printcolumn(
    name = "Version",
    type_ = "string",
    json_path = r#".status.versions[?(@.name=="operator")].version"#
))]
#[kube(printcolumn(
    name = "Available",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Available")].status"#
))]
#[kube(printcolumn(
    name = "Progressing",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Progressing")].status"#
))]
#[kube(printcolumn(
    name = "Degraded",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Degraded")].status"#
))]
#[kube(printcolumn(
    name = "Since",
    type_ = "date",
    json_path = r#".status.conditions[?(@.type=="Available")].lastTransitionTime"#
))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Degraded")].message"#
))]
pub struct ClusterOperatorSpec {
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// How a subsystem is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterOperatorStatus {
    /// Available, Progressing and Degraded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// The versions that run. `operator` is the subsystem's own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<OperandVersion>,
    /// Where to look when it is unwell.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub related_objects: Vec<RelatedObject>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// The version of one part.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OperandVersion {
    /// The part.
    pub name: String,
    /// Its version.
    pub version: String,
}

/// An object, or every object of a kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RelatedObject {
    /// Its API group.
    pub group: String,
    /// Its kind's plural.
    pub resource: String,
    /// Its namespace, if it has one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Its name, or empty for all.
    pub name: String,
}

/// What a cluster is.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "config.openshift.io", version = "v1", kind = "ClusterVersion")]
#[kube(status = "ClusterVersionStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "The version of drover that runs this cluster's subsystems.")]
#[kube(printcolumn(
    name = "Version",
    type_ = "string",
    json_path = r#".status.history[?(@.state=="Completed")].version"#
))]
#[kube(printcolumn(
    name = "Available",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Available")].status"#
))]
#[kube(printcolumn(
    name = "Progressing",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Progressing")].status"#
))]
#[kube(printcolumn(
    name = "Since",
    type_ = "date",
    json_path = r#".status.conditions[?(@.type=="Progressing")].lastTransitionTime"#
))]
#[kube(printcolumn(
    name = "Status",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Progressing")].message"#
))]
pub struct ClusterVersionSpec {
    /// Tells this cluster from all others.
    #[serde(rename = "clusterID", default, skip_serializing_if = "String::is_empty")]
    pub cluster_id: String,
    /// Stored, but not acted on: drover does not update itself.
    #[serde(flatten)]
    pub others: Others,
}

/// The version that runs, and those before it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterVersionStatus {
    /// Available, Progressing and Failing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// The version that runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub desired: Option<Release>,
    /// The versions that have run, the latest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Update>,
    /// The generation that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Release {
    /// Its version.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A version that has run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Update {
    /// Completed or Partial.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub state: String,
    /// The version.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// When it was first seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_time: Option<Time>,
    /// When it was in place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Time>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}
