//! Open Cluster Management's record of a cluster under a hub.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::application::Others;
use crate::schemas::conditions;
use crate::{Condition, Status};

/// How the hub treats a cluster.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "cluster.open-cluster-management.io", version = "v1", kind = "ManagedCluster")]
#[kube(plural = "managedclusters", shortname = "mcl", shortname = "mcls")]
#[kube(status = "ManagedClusterStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "A cluster that this hub governs.")]
#[kube(printcolumn(name = "Hub Accepted", type_ = "boolean", json_path = ".spec.hubAcceptsClient"))]
#[kube(printcolumn(
    name = "Managed Cluster URLs",
    type_ = "string",
    json_path = ".spec.managedClusterClientConfigs[*].url"
))]
#[kube(printcolumn(
    name = "Joined",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="ManagedClusterJoined")].status"#
))]
#[kube(printcolumn(
    name = "Available",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="ManagedClusterConditionAvailable")].status"#
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct ManagedClusterSpec {
    /// Whether the cluster may join.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hub_accepts_client: bool,
    /// How often it is expected to be heard from.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = 60))]
    pub lease_duration_seconds: Option<i32>,
    /// The ways to its API server.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub managed_cluster_client_configs: Vec<ClientConfig>,
    /// Marks that keep Placements from choosing it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<ClusterTaint>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A way to an API server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClientConfig {
    /// Its address.
    pub url: String,
    /// The authorities that vouch for it, in base64.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub ca_bundle: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A mark that a Placement must tolerate to choose a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterTaint {
    /// Its name.
    pub key: String,
    /// Its value.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// How strongly it repels.
    #[schemars(extend("enum" = ["NoSelect", "PreferNoSelect", "NoSelectIfNew"]))]
    pub effect: String,
    /// When it was set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_added: Option<Time>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// What the hub knows of a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ManagedClusterStatus {
    /// What it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<ClusterVersion>,
    /// Facts that it states about itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_claims: Vec<ClusterClaim>,
    /// The aspects of its state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// What a cluster runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterVersion {
    /// The version of Kubernetes.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kubernetes: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A fact that a cluster states about itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterClaim {
    /// What it is about.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The fact.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// Which agents a cluster gets.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "agent.open-cluster-management.io", version = "v1", kind = "KlusterletAddonConfig")]
#[kube(plural = "klusterletaddonconfigs", namespaced)]
#[kube(status = "Status", derive = "Default", derive = "PartialEq")]
#[kube(doc = "The agents that the hub runs on a cluster.")]
pub struct KlusterletAddonConfigSpec {
    /// The cluster.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster_name: String,
    /// Its namespace on the hub.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster_namespace: String,
    /// Labels that describe it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cluster_labels: BTreeMap<String, String>,
    /// The agent for applications.
    pub application_manager: AddOn,
    /// The agent for certificate policies.
    pub cert_policy_controller: AddOn,
    /// The agent for access policies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iam_policy_controller: Option<AddOn>,
    /// The agent for configuration policies.
    pub policy_controller: AddOn,
    /// The agent for search.
    pub search_collector: AddOn,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// One agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AddOn {
    /// Whether it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}
