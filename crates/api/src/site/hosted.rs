//! `hypershift.openshift.io/v1beta1`: clusters whose control planes are pods on the hub.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Status;
use crate::application::Others;

/// A hosted control plane.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "hypershift.openshift.io", version = "v1beta1", kind = "HostedCluster")]
#[kube(plural = "hostedclusters", shortname = "hc", shortname = "hcs", namespaced)]
#[kube(status = "Status", derive = "Default", derive = "PartialEq")]
#[kube(doc = "A cluster whose control plane runs on the hub. It is stored, but not acted on.")]
#[kube(printcolumn(
    name = "Version",
    type_ = "string",
    json_path = r#".status.version.history[?(@.state=="Completed")].version"#
))]
#[kube(printcolumn(
    name = "CP Version",
    type_ = "string",
    json_path = r#".status.controlPlaneVersion.history[?(@.state=="Completed")].version"#
))]
#[kube(printcolumn(name = "KubeConfig", type_ = "string", json_path = ".status.kubeconfig.name"))]
#[kube(printcolumn(
    name = "Progress",
    type_ = "string",
    json_path = r#".status.version.history[?(@.state!="")].state"#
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
    name = "Message",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Available")].message"#
))]
#[kube(printcolumn(
    name = "CP Progress",
    type_ = "string",
    json_path = ".status.controlPlaneVersion.history[0].state",
    priority = 1
))]
#[kube(printcolumn(
    name = "DP Progress",
    type_ = "string",
    json_path = ".status.version.history[0].state",
    priority = 1
))]
pub struct HostedClusterSpec {
    /// The name that marks its infrastructure.
    #[serde(default, skip_serializing_if = "String::is_empty", rename = "infraID")]
    pub infra_id: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A group of like workers.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "hypershift.openshift.io", version = "v1beta1", kind = "NodePool")]
#[kube(plural = "nodepools", shortname = "np", shortname = "nps", namespaced)]
#[kube(status = "Status", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Workers of a HostedCluster. It is stored, but not acted on.")]
#[kube(scale(spec_replicas_path = ".spec.replicas", status_replicas_path = ".status.replicas"))]
#[kube(printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterName"))]
#[kube(printcolumn(name = "Desired Nodes", type_ = "integer", json_path = ".spec.replicas"))]
#[kube(printcolumn(name = "Current Nodes", type_ = "integer", json_path = ".status.replicas"))]
#[kube(printcolumn(
    name = "Autoscaling",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="AutoscalingEnabled")].status"#
))]
#[kube(printcolumn(
    name = "Autorepair",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="AutorepairEnabled")].status"#
))]
#[kube(printcolumn(name = "Version", type_ = "string", json_path = ".status.version"))]
#[kube(printcolumn(
    name = "UpdatingVersion",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="UpdatingVersion")].status"#
))]
#[kube(printcolumn(
    name = "UpdatingConfig",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="UpdatingConfig")].status"#
))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Ready")].message"#
))]
pub struct NodePoolSpec {
    /// Their HostedCluster.
    pub cluster_name: String,
    /// How many there should be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}
