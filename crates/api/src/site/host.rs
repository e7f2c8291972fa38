//! `metal3.io/v1alpha1`: servers, and the controllers that manage them out of band.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::application::Others;
use crate::schemas::{any_object, conditions};
use crate::{Condition, Reference, Status};

/// How a server is reached, and what it should run.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "metal3.io", version = "v1alpha1", kind = "BareMetalHost")]
#[kube(plural = "baremetalhosts", shortname = "bmh", shortname = "bmhost", namespaced)]
#[kube(status = "BareMetalHostStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "A physical server, managed through its BMC.")]
#[kube(printcolumn(
    name = "Status",
    type_ = "string",
    json_path = ".status.operationalStatus",
    priority = 1
))]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".status.provisioning.state"))]
#[kube(printcolumn(name = "Consumer", type_ = "string", json_path = ".spec.consumerRef.name"))]
#[kube(printcolumn(name = "BMC", type_ = "string", json_path = ".spec.bmc.address", priority = 1))]
#[kube(printcolumn(name = "Online", type_ = "string", json_path = ".spec.online"))]
#[kube(printcolumn(name = "Error", type_ = "string", json_path = ".status.errorType"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct BareMetalHostSpec {
    /// Whether it should be powered on.
    pub online: bool,
    /// Its baseboard management controller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bmc: Option<Bmc>,
    /// The address of the interface that it boots from.
    #[serde(default, skip_serializing_if = "String::is_empty", rename = "bootMACAddress")]
    pub boot_mac_address: String,
    /// How its firmware boots. Empty means UEFI.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("enum" = ["UEFI", "UEFISecureBoot", "legacy"]))]
    pub boot_mode: String,
    /// Its processor's architecture.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub architecture: String,
    /// Whether its disks' partition tables are wiped around provisioning.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("default" = "metadata", "enum" = ["metadata", "disabled"]))]
    pub automated_cleaning_mode: String,
    /// Whether something else installed it, so that it must never be given an image.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub externally_provisioned: bool,
    /// Whether it may be rebooted but never powered off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub disable_power_off: bool,
    /// Whether and how its hardware is listed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(extend("enum" = ["disabled", "agent", "fast"]))]
    pub inspection_mode: String,
    /// What it should boot or be installed with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// A way to install it in place of `image`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom_deploy: Option<CustomDeploy>,
    /// Which disk to install on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root_device_hints: Option<RootDeviceHints>,
    /// The Secret with the network settings for its boot image.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub preprovisioning_network_data_name: String,
    /// What is using it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consumer_ref: Option<Reference>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A baseboard management controller.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Bmc {
    /// Its URL, whose scheme names the protocol.
    pub address: String,
    /// The Secret with its `username` and `password`.
    pub credentials_name: String,
    /// Whether any certificate is accepted from it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub disable_certificate_verification: bool,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// A disk or boot image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Image {
    /// Where it is.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub url: String,
    /// Its digest, or the URL of that.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub checksum: String,
    /// The digest's algorithm.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub checksum_type: String,
    /// Its format. A `live-iso` is booted, and not written to disk.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub format: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// An installation that the boot image carries out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CustomDeploy {
    /// The step to run.
    pub method: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// What the disk to install on must match.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RootDeviceHints {
    /// Its path under `/dev`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub device_name: String,
    /// Its SCSI address.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub hctl: String,
    /// Its least size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_size_gigabytes: Option<i64>,
    /// A part of its model's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub model: String,
    /// A part of its maker's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub vendor: String,
    /// Its serial number.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub serial_number: String,
    /// Its world wide name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub wwn: String,
    /// Whether it spins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rotational: Option<bool>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// What is known of a server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BareMetalHostStatus {
    /// OK, discovered, error, delayed, detached or servicing.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub operational_status: String,
    /// How far its installation has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provisioning: Option<Provisioning>,
    /// Whether it was on when last asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub powered_on: Option<bool>,
    /// The step that failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub error_type: String,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub error_message: String,
    /// How many times in a row, which sets the wait before the next try.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = 0))]
    pub error_count: Option<i64>,
    /// How many installations in a row have failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = 0))]
    pub provisioning_fail_count: Option<i64>,
    /// The image that those installations were of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_attempted_image: Option<Image>,
    /// The last credentials that the BMC accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub good_credentials: Option<Credentials>,
    /// The last that it was offered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tried_credentials: Option<Credentials>,
    /// Its processors, memory, disks and interfaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub hardware: Option<Value>,
    /// When this was written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_updated: Option<Time>,
    /// The aspects of its state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// How far a server's installation has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Provisioning {
    /// A state such as `registering`, `available` or `externally provisioned`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub state: String,
    /// What its provisioner calls it.
    #[serde(default, skip_serializing_if = "String::is_empty", rename = "ID")]
    pub id: String,
    /// The image that it was last given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// The boot mode that it was given with.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub boot_mode: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// One version of a BMC's Secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Credentials {
    /// The Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials: Option<Reference>,
    /// Its resource version.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub credentials_version: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// What a server's firmware should be set to.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "metal3.io", version = "v1alpha1", kind = "HostFirmwareSettings")]
#[kube(plural = "hostfirmwaresettings", shortname = "hfs", namespaced)]
#[kube(status = "Status", derive = "Default", derive = "PartialEq")]
#[kube(doc = "The BIOS settings of the BareMetalHost of the same name.")]
pub struct HostFirmwareSettingsSpec {
    /// Values, by the maker's names for them.
    pub settings: BTreeMap<String, IntOrString>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}
