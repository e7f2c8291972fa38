//! `machine.openshift.io/v1beta1`: the hosts behind nodes.

mod health_check;
mod orphan;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{NodeAddress, ObjectReference, Taint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, OwnerReference, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::health_check::{
    MachineHealthCheck, MachineHealthCheckSpec, MachineHealthCheckStatus, UnhealthyCondition,
};
pub use self::orphan::{OrphanPhase, OrphanedInstance, OrphanedInstanceSpec, OrphanedInstanceStatus};
use crate::Condition;
use crate::schemas::any_object;

/// The namespace that machines live in by convention.
pub const NAMESPACE: &str = "openshift-machine-api";

/// The host that should exist.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "machine.openshift.io", version = "v1beta1", kind = "Machine", namespaced)]
#[kube(status = "MachineStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "One host, from its creation at a provider until its node is drained and removed.")]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(
    name = "Type",
    type_ = "string",
    json_path = r".metadata.labels['machine\.openshift\.io/instance-type']"
))]
#[kube(printcolumn(
    name = "Region",
    type_ = "string",
    json_path = r".metadata.labels['machine\.openshift\.io/region']"
))]
#[kube(printcolumn(
    name = "Zone",
    type_ = "string",
    json_path = r".metadata.labels['machine\.openshift\.io/zone']"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Node", type_ = "string", json_path = ".status.nodeRef.name", priority = 1))]
#[kube(printcolumn(name = "ProviderID", type_ = "string", json_path = ".spec.providerID", priority = 1))]
#[kube(printcolumn(
    name = "State",
    type_ = "string",
    json_path = r".metadata.annotations['machine\.openshift\.io/instance-state']",
    priority = 1
))]
pub struct MachineSpec {
    /// Labels and annotations for the machine's node.
    #[serde(default)]
    pub metadata: TemplateMetadata,
    /// Taints for the machine's node. One that is removed from the node comes back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    /// What the provider should create.
    #[serde(default)]
    pub provider_spec: ProviderSpec,
    /// The instance, as its node names it. The controller sets this.
    #[serde(skip_serializing_if = "Option::is_none", rename = "providerID")]
    pub provider_id: Option<String>,
    /// Holds on the steps of the machine's deletion.
    #[serde(default)]
    pub lifecycle_hooks: LifecycleHooks,
    /// MachineAPI or ClusterAPI. Stored, but not acted on.
    #[serde(skip_serializing_if = "Option::is_none", rename = "authoritativeAPI")]
    pub authoritative_api: Option<String>,
}

/// Metadata for an object that is made from a template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateMetadata {
    /// Labels to set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations to set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Stored, but not acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Stored, but not acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generate_name: Option<String>,
    /// Stored, but not acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Stored, but not acted on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owner_references: Vec<OwnerReference>,
}

/// A provider's own settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProviderSpec {
    /// An object whose kind picks the provider.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub value: Option<Value>,
}

/// Holds on the steps of a machine's deletion.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LifecycleHooks {
    /// While any is present, the node is not drained.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pre_drain: Vec<LifecycleHook>,
    /// While any is present, the instance is not deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pre_terminate: Vec<LifecycleHook>,
}

/// One hold, which its owner removes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LifecycleHook {
    /// What it is for.
    pub name: String,
    /// Who will remove it.
    pub owner: String,
}

/// What is known of a machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineStatus {
    /// How far its life has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// Its node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_ref: Option<ObjectReference>,
    /// The instance's addresses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<NodeAddress>,
    /// InstanceExists, Drainable, Drained and Terminable.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Why it failed, in one word for programs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_reason: Option<String>,
    /// Why it failed, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_message: Option<String>,
    /// When this status last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_updated: Option<Time>,
    /// The provider's own status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub provider_status: Option<Value>,
    /// The last request to create or delete the instance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_operation: Option<LastOperation>,
    /// Stored, but not acted on.
    #[serde(skip_serializing_if = "Option::is_none", rename = "authoritativeAPI")]
    pub authoritative_api: Option<String>,
    /// Stored, but not acted on.
    #[serde(skip_serializing_if = "Option::is_none", rename = "synchronizedAPI")]
    pub synchronized_api: Option<String>,
    /// Stored, but not acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub synchronized_generation: Option<i64>,
}

/// A stage in a machine's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    /// The instance is being created.
    Provisioning,
    /// The instance exists, and has no node yet.
    Provisioned,
    /// The instance has a node.
    Running,
    /// The machine cannot recover, and should be deleted.
    Failed,
    /// The node is being drained, or the instance removed.
    Deleting,
}

/// The last thing that was done to a machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LastOperation {
    /// What it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// When it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_updated: Option<Time>,
    /// How it went.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    /// Its kind.
    #[serde(skip_serializing_if = "Option::is_none", rename = "type")]
    pub kind: Option<String>,
}

/// How many machines of one shape should exist.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "machine.openshift.io", version = "v1beta1", kind = "MachineSet", namespaced)]
#[kube(status = "MachineSetStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Keeps a number of like Machines in being.")]
#[kube(scale(
    spec_replicas_path = ".spec.replicas",
    status_replicas_path = ".status.replicas",
    label_selector_path = ".status.labelSelector"
))]
#[kube(printcolumn(name = "Desired", type_ = "integer", json_path = ".spec.replicas"))]
#[kube(printcolumn(name = "Current", type_ = "integer", json_path = ".status.replicas"))]
#[kube(printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"))]
#[kube(printcolumn(name = "Available", type_ = "string", json_path = ".status.availableReplicas"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct MachineSetSpec {
    /// How many machines there should be.
    #[serde(default = "one_replica")]
    #[schemars(range(min = 0))]
    pub replicas: i32,
    /// Picks the set's machines. It must match the template's labels.
    #[serde(default)]
    pub selector: LabelSelector,
    /// What new machines are made from. A change makes existing ones stale, and replaces them only if the set opts in.
    #[serde(default)]
    pub template: MachineTemplate,
    /// Which machines go first when the set shrinks. The default is Random.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete_policy: Option<DeletePolicy>,
    /// How long a node must be ready before its machine counts as available.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_ready_seconds: Option<i32>,
    /// MachineAPI or ClusterAPI. Stored, but not acted on.
    #[serde(skip_serializing_if = "Option::is_none", rename = "authoritativeAPI")]
    pub authoritative_api: Option<String>,
}

fn one_replica() -> i32 {
    1
}

/// What new machines are made from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineTemplate {
    /// Labels and annotations for each machine.
    #[serde(default)]
    pub metadata: TemplateMetadata,
    /// Each machine's spec.
    #[serde(default)]
    pub spec: MachineSpec,
}

/// Which machines go first. Annotated and failed machines always go before the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletePolicy {
    /// Those with no node, then any.
    #[default]
    Random,
    /// The youngest.
    Newest,
    /// The oldest.
    Oldest,
}

/// How many machines a set has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineSetStatus {
    /// Machines that are not being deleted.
    #[serde(default)]
    pub replicas: i32,
    /// Those that have all the template's labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fully_labeled_replicas: Option<i32>,
    /// Those whose node is ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_replicas: Option<i32>,
    /// Those whose node has been ready for minReadySeconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub available_replicas: Option<i32>,
    /// The selector as text, for the scale subresource.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub label_selector: String,
    /// The generation of the set that this describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// Why the set cannot reach its size, in one word for programs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_reason: Option<String>,
    /// Why the set cannot reach its size, for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_message: Option<String>,
    /// UpToDate, which is False while any machine differs from the template.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// Stored, but not acted on.
    #[serde(skip_serializing_if = "Option::is_none", rename = "authoritativeAPI")]
    pub authoritative_api: Option<String>,
    /// Stored, but not acted on.
    #[serde(skip_serializing_if = "Option::is_none", rename = "synchronizedAPI")]
    pub synchronized_api: Option<String>,
    /// Stored, but not acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub synchronized_generation: Option<i64>,
}
