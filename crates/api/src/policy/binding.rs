//! `policy.open-cluster-management.io/v1`: which policies go to which clusters.

use kube::api::{ObjectMeta, TypeMeta};
use kube::{CustomResource, Resource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Status;
use crate::application::Others;

/// A PlacementBinding. It is written by hand, because its fields stand at the top and not under `spec`.
#[derive(Resource, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[resource(inherit = BindingDefinition)]
pub struct PlacementBinding {
    /// Its API version and kind.
    #[serde(flatten)]
    pub types: TypeMeta,
    /// Its name, annotations and so on.
    pub metadata: ObjectMeta,
    /// What is sent where.
    #[serde(flatten)]
    pub spec: PlacementBindingSpec,
}

/// What is sent where.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "policy.open-cluster-management.io", version = "v1", kind = "PlacementBinding")]
#[kube(plural = "placementbindings", shortname = "pb", namespaced)]
#[kube(status = "Status", root = "BindingDefinition")]
#[kube(doc = "Sends policies to the clusters that a placement chooses.")]
pub struct PlacementBindingSpec {
    /// The Placement or PlacementRule.
    pub placement_ref: Subject,
    /// The Policies and PolicySets.
    pub subjects: Vec<Subject>,
    /// What differs on these clusters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub binding_overrides: Option<BindingOverrides>,
    /// With `restricted`, it only overrides, on clusters that another binding sends them to.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("enum" = ["restricted"]))]
    pub sub_filter: String,
}

/// An object in the binding's namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Subject {
    /// Its API group.
    #[schemars(extend("enum" = [
        "apps.open-cluster-management.io", "cluster.open-cluster-management.io",
        "policy.open-cluster-management.io"
    ]))]
    pub api_group: String,
    /// Its kind.
    #[schemars(extend("enum" = ["PlacementRule", "Placement", "Policy", "PolicySet"]))]
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// What a binding changes in its policies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BindingOverrides {
    /// Enforces them, whatever they say.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("enum" = ["Enforce", "enforce"]))]
    pub remediation_action: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}
