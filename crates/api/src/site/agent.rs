//! A host that has booted an InfraEnv's image, and how far its installation has come.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::DebugInfo;
use crate::application::Others;
use crate::schemas::{any_object, conditions};
use crate::{Condition, Reference};

/// What a host is to become. Those of a BareMetalHost are set from it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "agent-install.openshift.io", version = "v1beta1", kind = "Agent")]
#[kube(plural = "agents", namespaced)]
#[kube(status = "AgentStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "A host that has booted an InfraEnv's image.")]
#[kube(printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterDeploymentName.name"))]
#[kube(printcolumn(name = "Approved", type_ = "boolean", json_path = ".spec.approved"))]
#[kube(printcolumn(name = "Role", type_ = "string", json_path = ".status.role"))]
#[kube(printcolumn(name = "Stage", type_ = "string", json_path = ".status.progress.currentStage"))]
#[kube(printcolumn(
    name = "Hostname",
    type_ = "string",
    json_path = ".status.inventory.hostname",
    priority = 1
))]
#[kube(printcolumn(
    name = "Requested Hostname",
    type_ = "string",
    json_path = ".spec.hostname",
    priority = 1
))]
pub struct AgentSpec {
    /// The cluster that it joins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_deployment_name: Option<Reference>,
    /// Whether it may be installed.
    #[serde(default)]
    pub approved: bool,
    /// `master`, `worker`, or `auto-assign` or nothing for whichever is needed.
    #[serde(default)]
    pub role: String,
    /// Its name, in place of the one that it reports.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub hostname: String,
    /// The disk to install on, by its `id` or one of its paths.
    #[serde(default, skip_serializing_if = "String::is_empty", rename = "installation_disk_id")]
    pub installation_disk_id: String,
    /// An Ignition config to merge into its first boot, as JSON.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub ignition_config_overrides: String,
    /// Labels for its node.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub node_labels: BTreeMap<String, String>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// What is known of a host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentStatus {
    /// The role that it has been given.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub role: String,
    /// Whether it starts the cluster.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bootstrap: bool,
    /// Its hardware, as it reports it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub inventory: Option<Value>,
    /// The disk that has been chosen.
    #[serde(default, skip_serializing_if = "String::is_empty", rename = "installation_disk_id")]
    pub installation_disk_id: String,
    /// Each check of the host, by its group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub validations_info: Option<Value>,
    /// Its stage, in upstream's words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<AgentProgress>,
    /// Its state, in a word and in a sentence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debug_info: Option<DebugInfo>,
    /// What it last said.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<AgentReport>,
    /// What it has been told, and has done. Installing goes on from this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installation: Option<AgentInstallation>,
    /// The aspects of its state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// The stage of a host's installation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AgentProgress {
    /// Such as `Writing image to disk`, `Rebooting` or `Done`.
    pub current_stage: String,
    /// What the host says of it.
    pub progress_info: String,
    /// How much of the whole is done.
    pub installation_percentage: u32,
    /// When it began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage_start_time: Option<Time>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// What a host last said.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AgentReport {
    /// When. It is kept to within a minute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    /// How far its clock is ahead of the hub's.
    pub clock_offset_minutes: i64,
    /// Its boot ID.
    pub boot: String,
    /// The installation that it has booted, or empty in the discovery system.
    pub installation: String,
    /// The last order that it has taken up.
    pub order: String,
    /// `Running`, `Done` or `Failed`.
    pub outcome: String,
    /// What it is doing, or why it failed.
    pub message: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// What a host has been told, and has done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AgentInstallation {
    /// Its name, which its disk is marked with.
    pub id: String,
    /// Its node's name.
    pub hostname: String,
    /// Its node's addresses.
    pub addresses: Vec<String>,
    /// Its disk's `id`.
    pub disk: String,
    /// What it has come to.
    pub step: InstallStep,
    /// When it came to that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    /// How many orders there have been, which numbers them.
    pub orders: u32,
    /// The boot that the last order is for, or empty if none is open.
    pub ordered_in: String,
    /// Whether that order is a restart, out of a discovery system that has nothing left to do.
    pub is_reboot_ordered: bool,
    /// How often this step has failed.
    pub failures: u32,
    /// Why it last did.
    pub failure: String,
    /// When it last did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed_at: Option<Time>,
    /// The last value of the annotation `drover.dev/retry` that was acted on.
    pub retry: String,
    /// How often its BMC has been asked to boot the discovery system again.
    pub restarts: u32,
    /// When it last was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restarted_at: Option<Time>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// The steps of a host's installation, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub enum InstallStep {
    /// Its disk is written.
    #[default]
    Write,
    /// It boots from that disk.
    Boot,
    /// It starts the cluster, or joins it.
    Enter,
    /// It is a node, and waits for the others.
    Joined,
    /// The first node installs node configuration.
    Manage,
    /// The first node has done that.
    Managed,
    /// It forgets the hub.
    Finish,
    /// Nothing is left.
    Done,
}
