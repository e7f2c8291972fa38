//! `machineconfiguration.openshift.io/v1`: settings of the kubelet and the container runtime.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Condition;
use crate::schemas::{any_object, quantity};

/// The annotation that holds the end of the names of an object's MachineConfigs: empty, or 1 to 9.
pub const NAME_SUFFIX_ANNOTATION: &str = "machineconfiguration.openshift.io/mc-name-suffix";

/// Settings of the kubelet.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "machineconfiguration.openshift.io", version = "v1", kind = "KubeletConfig")]
#[kube(status = "SettingsStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Settings of the kubelet, for the nodes of some pools.")]
pub struct KubeletConfigSpec {
    /// Picks pools by their labels. An empty selector picks none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine_config_pool_selector: Option<LabelSelector>,
    /// Fields of a KubeletConfiguration.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub kubelet_config: Option<Value>,
    /// How much the kubelet logs, from 0 to 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 10))]
    pub log_level: Option<i32>,
    /// The versions and ciphers of TLS that the kubelet serves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub tls_security_profile: Option<Value>,
    /// Reserves resources by a node's size. Stored, but not acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto_sizing_reserved: Option<bool>,
}

/// Settings of the container runtime.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "machineconfiguration.openshift.io", version = "v1", kind = "ContainerRuntimeConfig")]
#[kube(shortname = "ctrcfg", status = "SettingsStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Settings of the container runtime, for the nodes of some pools.")]
pub struct ContainerRuntimeConfigSpec {
    /// Picks pools by their labels. An empty selector picks none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine_config_pool_selector: Option<LabelSelector>,
    /// The settings.
    pub container_runtime_config: RuntimeSettings,
}

/// What a ContainerRuntimeConfig can set. All but the log level are for CRI-O alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuntimeSettings {
    /// One of fatal, panic, error, warn, info, debug and trace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub log_level: String,
    /// The most processes in a container.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pids_limit: Option<i64>,
    /// The largest log of a container. A negative size is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity")]
    pub log_size_max: Option<Value>,
    /// The largest writable layer of a container.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity")]
    pub overlay_size: Option<Value>,
    /// The OCI runtime.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("enum" = ["crun", "runc"]))]
    pub default_runtime: String,
    /// Read-only stores of layers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub additional_layer_stores: Vec<Store>,
    /// Read-only stores of images.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub additional_image_stores: Vec<Store>,
    /// Read-only stores of artifacts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub additional_artifact_stores: Vec<Store>,
}

/// A directory on the node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Store {
    /// Its absolute path.
    pub path: String,
}

/// Whether the settings have become MachineConfigs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SettingsStatus {
    /// The generation that this describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// Success or Failure, which comes last. A KubeletConfig also has Accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conditions: Option<Vec<Condition>>,
}
