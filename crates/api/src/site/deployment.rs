//! `hive.openshift.io/v1`: clusters, and the releases that they are installed from.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::application::Others;
use crate::schemas::{any_object, conditions};
use crate::{Condition, Reference, Status};

/// What a cluster is, and how it gets installed.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "hive.openshift.io", version = "v1", kind = "ClusterDeployment")]
#[kube(plural = "clusterdeployments", shortname = "cd", namespaced)]
#[kube(status = "ClusterDeploymentStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "A cluster that is installed, or is to be.")]
#[kube(printcolumn(name = "InfraID", type_ = "string", json_path = ".spec.clusterMetadata.infraID"))]
#[kube(printcolumn(
    name = "Platform",
    type_ = "string",
    json_path = ".metadata.labels.hive\\.openshift\\.io/cluster-platform"
))]
#[kube(printcolumn(
    name = "Region",
    type_ = "string",
    json_path = ".metadata.labels.hive\\.openshift\\.io/cluster-region"
))]
#[kube(printcolumn(
    name = "Version",
    type_ = "string",
    json_path = ".metadata.labels.hive\\.openshift\\.io/version"
))]
#[kube(printcolumn(
    name = "ClusterType",
    type_ = "string",
    json_path = ".metadata.labels.hive\\.openshift\\.io/cluster-type"
))]
#[kube(printcolumn(
    name = "ProvisionStatus",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Provisioned')].reason"
))]
#[kube(printcolumn(name = "PowerState", type_ = "string", json_path = ".status.powerState"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct ClusterDeploymentSpec {
    /// Its name, which comes before `baseDomain` in its addresses.
    pub cluster_name: String,
    /// The DNS domain that it is under.
    pub base_domain: String,
    /// What it runs on, as one field such as `agentBareMetal` or `none`.
    #[schemars(schema_with = "any_object")]
    pub platform: Value,
    /// Whether it exists already, and so must not be installed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub installed: bool,
    /// Its identity and credentials, once it exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_metadata: Option<ClusterMetadata>,
    /// The object that installs it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_install_ref: Option<InstallReference>,
    /// The Secret with its registry credentials.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_secret_ref: Option<Reference>,
    /// Whether the cluster outlives this object.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub preserve_on_delete: bool,
    /// Whether its machines should be running.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("enum" = ["", "Running", "Hibernating"]))]
    pub power_state: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// An installed cluster's identity and credentials.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterMetadata {
    /// Its unique identifier.
    #[serde(rename = "clusterID")]
    pub cluster_id: String,
    /// The name that marks its infrastructure.
    #[serde(rename = "infraID")]
    pub infra_id: String,
    /// The Secret with an administrator's `kubeconfig`.
    pub admin_kubeconfig_secret_ref: Reference,
    /// The Secret with an administrator's `username` and `password`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admin_password_secret_ref: Option<Reference>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// An installer's object in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstallReference {
    /// Its API group.
    pub group: String,
    /// Its API version.
    pub version: String,
    /// Its kind.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// What is known of a cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterDeploymentStatus {
    /// The address of its API server.
    #[serde(default, skip_serializing_if = "String::is_empty", rename = "apiURL")]
    pub api_url: String,
    /// The address of its console.
    #[serde(default, skip_serializing_if = "String::is_empty", rename = "webConsoleURL")]
    pub web_console_url: String,
    /// When it was first seen installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installed_timestamp: Option<Time>,
    /// Whether its machines are running.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub power_state: String,
    /// The aspects of its state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A release.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "hive.openshift.io", version = "v1", kind = "ClusterImageSet")]
#[kube(plural = "clusterimagesets", shortname = "imgset")]
#[kube(status = "Status", derive = "Default", derive = "PartialEq")]
#[kube(doc = "A name for a release that clusters are installed from.")]
#[kube(printcolumn(name = "Release", type_ = "string", json_path = ".spec.releaseImage"))]
pub struct ClusterImageSetSpec {
    /// The image that holds it.
    pub release_image: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}
