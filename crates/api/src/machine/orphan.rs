//! `drover.dev/v1alpha1`: an instance that has lost its Machine.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ProviderSpec;

/// The instance, and how to reach it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "drover.dev", version = "v1alpha1", kind = "OrphanedInstance", namespaced)]
#[kube(status = "OrphanedInstanceStatus", derive = "Default", derive = "PartialEq", shortname = "orphan")]
#[kube(doc = "Reports an instance with this cluster's marks and no Machine. It is deleted only on approval.")]
#[kube(printcolumn(name = "Machine", type_ = "string", json_path = ".spec.machineName"))]
#[kube(printcolumn(name = "ProviderID", type_ = "string", json_path = ".spec.providerID"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct OrphanedInstanceSpec {
    /// The instance.
    #[serde(rename = "providerID")]
    pub provider_id: String,
    /// The name of the Machine that it was made for.
    pub machine_name: String,
    /// The UID of that Machine.
    #[serde(rename = "machineUID")]
    pub machine_uid: String,
    /// The settings of a machine in the same place, for its provider, region and credentials.
    pub provider_spec: ProviderSpec,
}

/// What is being done about it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OrphanedInstanceStatus {
    /// Held until it is approved, and then Deleting.
    #[serde(default)]
    pub phase: OrphanPhase,
    /// What would be lost, or what the deletion waits for.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The value of the annotation `drover.dev/approved` that has it deleted.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub digest: String,
}

/// Whether an orphan's deletion has been approved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OrphanPhase {
    /// It has not.
    #[default]
    Held,
    /// It has.
    Deleting,
}
