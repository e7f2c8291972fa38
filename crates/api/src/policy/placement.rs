//! Open Cluster Management's ways of choosing clusters.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::application::Others;
use crate::schemas::{any_object, conditions};
use crate::{Condition, Reference, Status};

/// Which clusters are chosen.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "cluster.open-cluster-management.io", version = "v1beta1", kind = "Placement")]
#[kube(plural = "placements", namespaced)]
#[kube(status = "PlacementStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "A choice among the clusters of the sets that are bound to its namespace.")]
#[kube(printcolumn(
    name = "Succeeded",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="PlacementSatisfied")].status"#
))]
#[kube(printcolumn(
    name = "Reason",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="PlacementSatisfied")].reason"#
))]
#[kube(printcolumn(
    name = "SelectedClusters",
    type_ = "integer",
    json_path = ".status.numberOfSelectedClusters"
))]
pub struct PlacementSpec {
    /// The sets to choose from. Empty means all that are bound.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_sets: Vec<String>,
    /// Tests, of which a cluster must pass one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub predicates: Vec<Predicate>,
    /// Taints that do not rule a cluster out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<ClusterToleration>,
    /// The most to choose. Unset means all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number_of_clusters: Option<i32>,
    /// The order in which those chosen are listed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "ClusterName", "enum" = ["ClusterName", "Score"]))]
    pub sort_by: String,
    /// The least time between updates of their scores.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "1m"))]
    pub score_rate_limit: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A test of a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Predicate {
    /// What it must match.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub required_cluster_selector: Option<ClusterSelector>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// What a cluster must match, in every part.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterSelector {
    /// A test of its labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
    /// A test of its claims.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub claim_selector: Option<Value>,
    /// Tests in CEL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub cel_selector: Option<Value>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// Taints that do not rule a cluster out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterToleration {
    /// Their name. Empty means any.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub key: String,
    /// Equal, or Exists for any value.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "Equal"))]
    pub operator: String,
    /// Their value.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// Their effect. Empty means any.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("enum" = ["NoSelect", "PreferNoSelect", "NoSelectIfNew"]))]
    pub effect: String,
    /// For how long after they are set. Unset means for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// The outcome of a choice.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlacementStatus {
    /// How many clusters were chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number_of_selected_clusters: Option<i32>,
    /// The aspects of its state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// Which clusters are chosen.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "apps.open-cluster-management.io", version = "v1", kind = "PlacementRule")]
#[kube(plural = "placementrules", namespaced)]
#[kube(status = "PlacementRuleStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "A choice among all the hub's clusters. Placement is its successor.")]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Replicas", type_ = "integer", json_path = ".spec.clusterReplicas"))]
pub struct PlacementRuleSpec {
    /// A test of their labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_selector: Option<LabelSelector>,
    /// Their names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<Reference>,
    /// Conditions that they must have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_conditions: Vec<WantedCondition>,
    /// The most to choose. Unset means all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_replicas: Option<i32>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A condition that a cluster must have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WantedCondition {
    /// The aspect.
    #[serde(default, skip_serializing_if = "String::is_empty", rename = "type")]
    pub kind: String,
    /// True, False or Unknown.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub status: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// The outcome of a choice.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlacementRuleStatus {
    /// The clusters chosen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub decisions: Vec<Decision>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A chosen cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    /// Its name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster_name: String,
    /// Its namespace on the hub.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster_namespace: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// The members of a set.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "cluster.open-cluster-management.io", version = "v1beta2", kind = "ManagedClusterSet")]
#[kube(plural = "managedclustersets", shortname = "mclset", shortname = "mclsets")]
#[kube(status = "Status", derive = "Default", derive = "PartialEq")]
#[kube(doc = "A group of clusters that can be offered to a namespace.")]
#[kube(printcolumn(
    name = "Empty",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="ClusterSetEmpty")].status"#
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct ManagedClusterSetSpec {
    /// How they are found.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = {"selectorType": "ExclusiveClusterSetLabel"}))]
    pub cluster_selector: Option<SetSelector>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// How a set's members are found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SetSelector {
    /// By the `clusterset` label with the set's name, or by `labelSelector`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "ExclusiveClusterSetLabel"))]
    #[schemars(extend("enum" = ["ExclusiveClusterSetLabel", "LabelSelector"]))]
    pub selector_type: String,
    /// A test of their labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<LabelSelector>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// The set that is offered.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "cluster.open-cluster-management.io", version = "v1beta2", kind = "ManagedClusterSetBinding")]
#[kube(
    plural = "managedclustersetbindings",
    shortname = "mclsetbinding",
    shortname = "mclsetbindings",
    namespaced
)]
#[kube(status = "Status", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Offers a set of clusters to the Placements of its namespace.")]
pub struct ManagedClusterSetBindingSpec {
    /// Its name, which is the binding's too.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster_set: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// Nothing: a decision has only a status.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "cluster.open-cluster-management.io", version = "v1beta1", kind = "PlacementDecision")]
#[kube(plural = "placementdecisions", namespaced)]
#[kube(status = "PlacementRuleStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Some of the clusters that a Placement has chosen.")]
pub struct PlacementDecisionSpec {}
