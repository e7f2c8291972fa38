//! `machineconfiguration.openshift.io/v1`: what nodes run, and how a change reaches them.

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, Time};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Condition;
use crate::schemas::any_object;

/// The label on a MachineConfig that says which pool it is for.
pub const ROLE_LABEL: &str = "machineconfiguration.openshift.io/role";

/// The annotation on a rendered MachineConfig that names what made it.
pub const GENERATED_BY_ANNOTATION: &str = "machineconfiguration.openshift.io/generated-by-controller-version";

/// Part of a node's configuration.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "machineconfiguration.openshift.io", version = "v1", kind = "MachineConfig", shortname = "mc")]
#[kube(derive = "Default", derive = "PartialEq")]
#[kube(doc = "Files, units, keys and kernel settings for the nodes of a pool.")]
#[kube(printcolumn(
    name = "GeneratedByController",
    type_ = "string",
    json_path = r".metadata.annotations.machineconfiguration\.openshift\.io/generated-by-controller-version"
))]
#[kube(printcolumn(name = "IgnitionVersion", type_ = "string", json_path = ".spec.config.ignition.version"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct MachineConfigSpec {
    /// An Ignition config, in spec 2.2 or 3.0 to 3.5.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub config: Option<Value>,
    /// Added to the kernel's command line, in this order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_arguments: Option<Vec<String>>,
    /// The kernel to boot: default, realtime or 64k-pages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_type: Option<String>,
    /// Optional parts of the operating system to add.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extensions: Option<Vec<String>>,
    /// Whether the node runs in FIPS mode. This cannot change after its first boot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fips: Option<bool>,
    /// The image of the operating system.
    #[serde(skip_serializing_if = "Option::is_none", rename = "osImageURL")]
    pub os_image_url: Option<String>,
    /// The image that extensions come from.
    #[serde(skip_serializing_if = "Option::is_none", rename = "baseOSExtensionsContainerImage")]
    pub base_os_extensions_container_image: Option<String>,
}

/// Which nodes get which configs, and how fast.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(
    group = "machineconfiguration.openshift.io",
    version = "v1",
    kind = "MachineConfigPool",
    shortname = "mcp"
)]
#[kube(status = "MachineConfigPoolStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Nodes that share one rendered MachineConfig.")]
#[kube(printcolumn(name = "Config", type_ = "string", json_path = ".status.configuration.name"))]
#[kube(printcolumn(
    name = "Updated",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Updated")].status"#
))]
#[kube(printcolumn(
    name = "Updating",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Updating")].status"#
))]
#[kube(printcolumn(
    name = "Degraded",
    type_ = "string",
    json_path = r#".status.conditions[?(@.type=="Degraded")].status"#
))]
#[kube(printcolumn(name = "MachineCount", type_ = "number", json_path = ".status.machineCount"))]
#[kube(printcolumn(name = "ReadyMachineCount", type_ = "number", json_path = ".status.readyMachineCount"))]
#[kube(printcolumn(
    name = "UpdatedMachineCount",
    type_ = "number",
    json_path = ".status.updatedMachineCount"
))]
#[kube(printcolumn(
    name = "DegradedMachineCount",
    type_ = "number",
    json_path = ".status.degradedMachineCount"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct MachineConfigPoolSpec {
    /// Picks the MachineConfigs that are merged for this pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine_config_selector: Option<LabelSelector>,
    /// Picks this pool's nodes. An empty selector picks none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<LabelSelector>,
    /// While true, no node is given a new config.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paused: Option<bool>,
    /// How many nodes may be out of service at once, as a number or a percentage. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<IntOrString>,
    /// The rendered config that nodes are moving to. The controller sets this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub configuration: Option<Configuration>,
    /// The stream of operating system images. Stored, but not acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub os_image_stream: Option<NamedReference>,
    /// Images to keep on every node. Stored, but not acted on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pinned_image_sets: Vec<NamedReference>,
}

/// How far a pool's nodes have come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineConfigPoolStatus {
    /// The generation of the pool that this describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// The last rendered config that reached every node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub configuration: Option<Configuration>,
    /// Nodes in the pool.
    #[serde(default)]
    pub machine_count: i32,
    /// Nodes that run the pool's config.
    #[serde(default)]
    pub updated_machine_count: i32,
    /// Updated nodes that are also ready for work.
    #[serde(default)]
    pub ready_machine_count: i32,
    /// Nodes that count against maxUnavailable.
    #[serde(default)]
    pub unavailable_machine_count: i32,
    /// Nodes that failed to apply a config, or have drifted from it.
    #[serde(default)]
    pub degraded_machine_count: i32,
    /// Updated, Updating, Degraded, NodeDegraded and RenderDegraded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// When certificates expire. Stored, but not acted on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cert_expirys: Vec<CertificateExpiry>,
    /// The stream in use. Stored, but not acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub os_image_stream: Option<NamedReference>,
    /// The progress of pinned images. Stored, but not acted on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pool_synchronizers_status: Vec<SynchronizerStatus>,
}

/// A rendered config and what it was made from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Configuration {
    /// The rendered MachineConfig.
    #[serde(flatten)]
    pub rendered: ObjectReference,
    /// The MachineConfigs that were merged into it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub source: Vec<ObjectReference>,
}

/// Another object, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamedReference {
    /// Its name.
    pub name: String,
}

/// When one certificate expires.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CertificateExpiry {
    /// The bundle that holds it.
    pub bundle: String,
    /// Its subject.
    pub subject: String,
    /// When it expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expiry: Option<Time>,
}

/// The progress of something other than a config through a pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SynchronizerStatus {
    /// What is being spread.
    pub pool_synchronizer_type: String,
    /// The generation that this describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Nodes in the pool.
    pub machine_count: i64,
    /// Nodes that have it.
    pub updated_machine_count: i64,
    /// Nodes that have it and are ready.
    pub ready_machine_count: i64,
    /// Nodes in service.
    pub available_machine_count: i64,
    /// Nodes out of service.
    pub unavailable_machine_count: i64,
}
