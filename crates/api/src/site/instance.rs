//! `siteconfig.open-cluster-management.io/v1alpha1`: a whole site in one object.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Network;
use crate::application::{Hold, Others};
use crate::schemas::{any_object, conditions};
use crate::{Condition, Reference};

/// A site's cluster and hosts.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "siteconfig.open-cluster-management.io", version = "v1alpha1", kind = "ClusterInstance")]
#[kube(plural = "clusterinstances", namespaced)]
#[kube(status = "ClusterInstanceStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "A site, from which templates make the objects that install it.")]
#[kube(printcolumn(name = "Paused", type_ = "date", json_path = ".status.paused.timeSet"))]
#[kube(printcolumn(
    name = "ProvisionStatus",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Provisioned')].reason"
))]
#[kube(printcolumn(
    name = "ProvisionDetails",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Provisioned')].message"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct ClusterInstanceSpec {
    /// The cluster's name.
    pub cluster_name: String,
    /// The DNS domain that it is under.
    pub base_domain: String,
    /// The ClusterImageSet of its release.
    pub cluster_image_set_name_ref: String,
    /// The Secret with its registry credentials.
    pub pull_secret_ref: Reference,
    /// The shape of its control plane.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("enum" = ["SNO", "HighlyAvailable", "HostedControlPlane", "HighlyAvailableArbiter"]))]
    pub cluster_type: String,
    /// Its processors' architecture.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "x86_64", "enum" = ["x86_64", "aarch64", "multi"]))]
    pub cpu_architecture: String,
    /// Whether the platform's own work is kept to reserved processors.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "None", "enum" = ["None", "AllNodes"]))]
    pub cpu_partitioning_mode: String,
    /// Its network plugin.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "OVNKubernetes", "enum" = ["OpenShiftSDN", "OVNKubernetes"]))]
    pub network_type: String,
    /// The virtual addresses of its API server.
    #[serde(default, skip_serializing_if = "Vec::is_empty", rename = "apiVIPs")]
    pub api_vips: Vec<String>,
    /// The virtual addresses of its routers.
    #[serde(default, skip_serializing_if = "Vec::is_empty", rename = "ingressVIPs")]
    pub ingress_vips: Vec<String>,
    /// The addresses of pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_network: Vec<Network>,
    /// The addresses of hosts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub machine_network: Vec<Network>,
    /// The addresses of services.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub service_network: Vec<Network>,
    /// A key that may log in to its nodes.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub ssh_public_key: String,
    /// How its disks are encrypted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disk_encryption: Option<InstanceEncryption>,
    /// Whether to wait, even when every host is ready.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schemars(extend("default" = false))]
    pub hold_installation: bool,
    /// The ConfigMaps of templates for the cluster's objects.
    pub template_refs: Vec<Reference>,
    /// ConfigMaps of manifests to install with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub extra_manifests_refs: Vec<Reference>,
    /// Annotations for the objects made, by kind.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub extra_annotations: BTreeMap<String, BTreeMap<String, String>>,
    /// Labels for them, by kind.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub extra_labels: BTreeMap<String, BTreeMap<String, String>>,
    /// Kinds that are neither made nor deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suppressed_manifests: Vec<String>,
    /// Kinds that are not made, and are deleted if they were.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prune_manifests: Vec<PrunedKind>,
    /// Its hosts.
    pub nodes: Vec<InstanceNode>,
    /// A request to install it again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reinstall: Option<Reinstall>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// One host of a site.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstanceNode {
    /// Its name.
    pub host_name: String,
    /// Its part in the cluster.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "master", "enum" = ["master", "worker", "arbiter"]))]
    pub role: String,
    /// The URL of its BMC.
    pub bmc_address: String,
    /// The Secret with the BMC's `username` and `password`.
    pub bmc_credentials_name: Reference,
    /// The address of the interface that it boots from.
    #[serde(rename = "bootMACAddress")]
    pub boot_mac_address: String,
    /// How its firmware boots.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "UEFI", "enum" = ["UEFI", "UEFISecureBoot", "legacy"]))]
    pub boot_mode: String,
    /// Whether its disks' partition tables are wiped around provisioning.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "disabled", "enum" = ["metadata", "disabled"]))]
    pub automated_cleaning_mode: String,
    /// Whether the listing of its hardware is skipped.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "", "enum" = ["", "disabled"]))]
    pub ironic_inspect: String,
    /// A name and namespace for its BareMetalHost, in place of the usual ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host_ref: Option<Reference>,
    /// The ConfigMaps of templates for its objects.
    pub template_refs: Vec<Reference>,
    /// Annotations for them, by kind.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub extra_annotations: BTreeMap<String, BTreeMap<String, String>>,
    /// Labels for them, by kind.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub extra_labels: BTreeMap<String, BTreeMap<String, String>>,
    /// Kinds that are neither made nor deleted for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suppressed_manifests: Vec<String>,
    /// Kinds that are not made for it, and are deleted if they were.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prune_manifests: Vec<PrunedKind>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// How a site's disks are encrypted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstanceEncryption {
    /// What holds the keys.
    #[serde(default, skip_serializing_if = "String::is_empty", rename = "type")]
    #[schemars(extend("default" = "none"))]
    pub kind: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A kind of object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PrunedKind {
    /// Its API group and version.
    pub api_version: String,
    /// Its name.
    pub kind: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A request to install a site again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reinstall {
    /// Any text. Each new one is a new request.
    pub generation: String,
    /// Which labelled Secrets and ConfigMaps are carried over.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "None", "enum" = ["None", "All", "ClusterIdentity"]))]
    pub preservation_mode: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// What has been made of a site.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterInstanceStatus {
    /// The generation that this is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Its ClusterDeployment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_deployment_ref: Option<Reference>,
    /// The objects made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub manifests_rendered: Vec<RenderedManifest>,
    /// Deletions that wait for an approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub hold: Option<Hold>,
    /// The UIDs of objects whose deletion has been approved, until they are gone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub released: Vec<String>,
    /// The aspects of its state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// An object that a template made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RenderedManifest {
    /// Its API group and version.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub api_group: String,
    /// Its kind.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// Its namespace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Its name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Its place in the order of applying.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync_wave: Option<i64>,
    /// Whether it was applied.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub status: String,
    /// Why not.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When it last was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_applied_time: Option<Time>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}
