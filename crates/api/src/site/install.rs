//! The installers' kinds: by agents on each host, or from a prepared image.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::ClusterMetadata;
use crate::application::Others;
use crate::schemas::{any_object, conditions};
use crate::{Condition, Reference, Status};

/// What the agents should install.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "extensions.hive.openshift.io", version = "v1beta1", kind = "AgentClusterInstall")]
#[kube(plural = "agentclusterinstalls", shortname = "aci", namespaced)]
#[kube(status = "AgentClusterInstallStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "The installation of a cluster by agents on its hosts.")]
#[kube(printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterDeploymentRef.name"))]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".status.debugInfo.state"))]
pub struct AgentClusterInstallSpec {
    /// The cluster.
    pub cluster_deployment_ref: Reference,
    /// The ClusterImageSet of its release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_set_ref: Option<Reference>,
    /// Its identity and credentials, once it exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_metadata: Option<ClusterMetadata>,
    /// Its networks.
    pub networking: Networking,
    /// How many hosts it needs.
    pub provision_requirements: ProvisionRequirements,
    /// The virtual address of its API server.
    #[serde(default, skip_serializing_if = "String::is_empty", rename = "apiVIP")]
    pub api_vip: String,
    /// The same, for each address family.
    #[serde(default, skip_serializing_if = "Vec::is_empty", rename = "apiVIPs")]
    pub api_vips: Vec<String>,
    /// The virtual address of its routers.
    #[serde(default, skip_serializing_if = "String::is_empty", rename = "ingressVIP")]
    pub ingress_vip: String,
    /// The same, for each address family.
    #[serde(default, skip_serializing_if = "Vec::is_empty", rename = "ingressVIPs")]
    pub ingress_vips: Vec<String>,
    /// The platform that it integrates with.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("enum" = ["", "BareMetal", "None", "VSphere", "Nutanix", "External"]))]
    pub platform_type: String,
    /// A key that may log in to its nodes.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub ssh_public_key: String,
    /// A ConfigMap of extra manifests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifests_config_map_ref: Option<Reference>,
    /// Several, in place of that one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub manifests_config_map_refs: Vec<Reference>,
    /// How its disks are encrypted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_encryption: Option<DiskEncryption>,
    /// The proxy that it uses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<Proxy>,
    /// Whether to wait, even when every host is ready.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hold_installation: bool,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A cluster's networks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Networking {
    /// Its network plugin.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("enum" = ["OpenShiftSDN", "OVNKubernetes", "CiscoACI", "Cilium", "Calico", "None"]))]
    pub network_type: String,
    /// The addresses of pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_network: Vec<Network>,
    /// The addresses of hosts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub machine_network: Vec<Network>,
    /// The addresses of services.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub service_network: Vec<String>,
    /// Whether load balancing is provided from outside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_managed_networking: Option<bool>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A range of addresses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Network {
    /// The range.
    pub cidr: String,
    /// For pods, the prefix length of each node's share.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_prefix: Option<i32>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// How many hosts an installation waits for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProvisionRequirements {
    /// For the control plane.
    pub control_plane_agents: i64,
    /// For workers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worker_agents: Option<i64>,
    /// For arbiters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arbiter_agents: Option<i64>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// How a cluster's disks are encrypted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DiskEncryption {
    /// The roles whose disks are.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "none"))]
    #[schemars(extend("enum" = [
        "none", "all", "masters", "arbiters", "workers", "masters,arbiters", "masters,workers",
        "arbiters,workers", "masters,arbiters,workers"
    ]))]
    pub enable_on: String,
    /// What holds the keys.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("enum" = ["tpmv2", "tang"]))]
    pub mode: String,
    /// The Tang servers, as JSON.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub tang_servers: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// An outbound proxy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Proxy {
    /// Its URL for HTTP.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub http_proxy: String,
    /// Its URL for HTTPS.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub https_proxy: String,
    /// Domains and networks that are reached directly, with commas between.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub no_proxy: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// How far an installation has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentClusterInstallStatus {
    /// The installer's own account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub debug_info: Option<DebugInfo>,
    /// The aspects of its state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// An installer's own account of its progress.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DebugInfo {
    /// In a word.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub state: String,
    /// In a sentence.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub state_info: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// What goes into the image.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "agent-install.openshift.io", version = "v1beta1", kind = "InfraEnv")]
#[kube(plural = "infraenvs", namespaced)]
#[kube(status = "Status", derive = "Default", derive = "PartialEq")]
#[kube(doc = "A boot image that starts an installation agent on a host.")]
#[kube(printcolumn(name = "ISO Created At", type_ = "string", json_path = ".status.createdTime"))]
#[kube(printcolumn(name = "ISO URL", type_ = "string", json_path = ".status.isoDownloadURL", priority = 1))]
pub struct InfraEnvSpec {
    /// The ClusterDeployment that its hosts join.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_ref: Option<Reference>,
    /// The Secret with registry credentials.
    pub pull_secret_ref: Reference,
    /// A key that may log in to its hosts.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub ssh_authorized_key: String,
    /// Their processors' architecture.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "x86_64"))]
    pub cpu_architecture: String,
    /// More time servers.
    #[serde(default, skip_serializing_if = "Vec::is_empty", rename = "additionalNTPSources")]
    pub additional_ntp_sources: Vec<String>,
    /// The proxy that they use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<Proxy>,
    /// An Ignition config to merge in, as JSON.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub ignition_config_override: String,
    /// Picks their NMStateConfigs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nm_state_config_label_selector: Option<LabelSelector>,
    /// Whether an installed host that boots from the network gets the image again.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "DiscoveryImageAlways"))]
    #[schemars(extend("enum" = ["", "DiscoveryImageAlways", "BootOrderControl"]))]
    pub ipxe_script_type: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A host's network settings.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "agent-install.openshift.io", version = "v1beta1", kind = "NMStateConfig")]
#[kube(plural = "nmstateconfigs", namespaced)]
#[kube(status = "Status", derive = "Default", derive = "PartialEq")]
#[kube(doc = "The static network settings of one host.")]
pub struct NMStateConfigSpec {
    /// The settings, in nmstate's format.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub config: Option<Value>,
    /// The interfaces that they name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub interfaces: Vec<Interface>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A network interface.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Interface {
    /// Its name in the settings.
    pub name: String,
    /// Its hardware address.
    pub mac_address: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// What makes the image into this cluster.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "extensions.hive.openshift.io", version = "v1alpha1", kind = "ImageClusterInstall")]
#[kube(plural = "imageclusterinstalls", shortname = "ici", namespaced)]
#[kube(status = "Status", derive = "Default", derive = "PartialEq")]
#[kube(doc = "The installation of a single-node cluster on a host that has its image already.")]
#[kube(printcolumn(
    name = "RequirementsMet",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='RequirementsMet')].reason"
))]
#[kube(printcolumn(
    name = "Completed",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Completed')].reason"
))]
#[kube(printcolumn(name = "BareMetalHostRef", type_ = "string", json_path = ".spec.bareMetalHostRef.name"))]
pub struct ImageClusterInstallSpec {
    /// The cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_deployment_ref: Option<Reference>,
    /// The ClusterImageSet of its release.
    pub image_set_ref: Reference,
    /// Its host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bare_metal_host_ref: Option<Reference>,
    /// Its node's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub hostname: String,
    /// Its identity and credentials, once it exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_metadata: Option<ClusterMetadata>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}
