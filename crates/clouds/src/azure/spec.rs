//! An `AzureMachineProviderSpec`. As in Go, an empty text is one that is not set.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const USUAL_CREDENTIALS: &str = "azure-cloud-credentials";
const USUAL_USER_DATA: &str = "worker-user-data";
pub const USUAL_SIZE: &str = "Standard_D4s_V3";
pub const ULTRA: &str = "UltraSSD_LRS";

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub api_version: String,
    kind: String,
    metadata: Value,
    pub credentials_secret: SecretReference,
    pub user_data_secret: SecretReference,
    pub location: String,
    pub zone: String,
    pub availability_set: String,
    pub resource_group: String,
    vm_size: String,
    pub image: Image,
    pub os_disk: OsDisk,
    pub data_disks: Vec<DataDisk>,
    #[serde(rename = "ultraSSDCapability")]
    pub ultra_ssd_capability: String,
    pub ssh_public_key: String,
    pub managed_identity: String,
    pub tags: BTreeMap<String, String>,
    pub network_resource_group: String,
    pub vnet: String,
    pub subnet: String,
    #[serde(rename = "publicIP")]
    pub public_ip: bool,
    pub accelerated_networking: bool,
    pub security_group: String,
    pub application_security_groups: Vec<String>,
    pub public_load_balancer: String,
    pub internal_load_balancer: String,
    pub nat_rule: Option<usize>,
    #[serde(rename = "spotVMOptions")]
    pub spot: Option<Spot>,
    pub security_profile: SecurityProfile,
    pub diagnostics: Diagnostics,
    #[serde(rename = "capacityReservationGroupID")]
    pub capacity_reservation_group: String,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct SecretReference {
    pub name: String,
    pub namespace: String,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Image {
    pub publisher: String,
    pub offer: String,
    pub sku: String,
    pub version: String,
    #[serde(rename = "resourceID")]
    pub resource_id: String,
    #[serde(rename = "type")]
    pub source: String,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OsDisk {
    pub os_type: String,
    #[serde(rename = "diskSizeGB")]
    pub size: i32,
    pub caching_type: String,
    pub managed_disk: ManagedOsDisk,
    pub disk_settings: DiskSettings,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ManagedOsDisk {
    pub storage_account_type: String,
    pub disk_encryption_set: Reference,
    pub security_profile: DiskSecurity,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DiskSecurity {
    pub security_encryption_type: String,
    pub disk_encryption_set: Reference,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DiskSettings {
    pub ephemeral_storage_location: String,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DataDisk {
    pub name_suffix: String,
    #[serde(rename = "diskSizeGB")]
    pub size: i32,
    pub lun: i32,
    pub caching_type: String,
    pub deletion_policy: String,
    pub managed_disk: ManagedDataDisk,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ManagedDataDisk {
    pub storage_account_type: String,
    pub disk_encryption_set: Reference,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Reference {
    pub id: String,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spot {
    pub max_price: Option<Value>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SecurityProfile {
    pub encryption_at_host: Option<bool>,
    pub settings: SecuritySettings,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SecuritySettings {
    pub security_type: String,
    #[serde(rename = "confidentialVM")]
    pub confidential_vm: Option<Firmware>,
    pub trusted_launch: Option<Firmware>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Firmware {
    pub uefi_settings: Uefi,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Uefi {
    pub secure_boot: String,
    #[serde(rename = "virtualizedTrustedPlatformModule")]
    pub tpm: String,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Diagnostics {
    pub boot: Option<BootDiagnostics>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BootDiagnostics {
    pub storage_account_type: String,
    pub customer_managed: StorageAccount,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct StorageAccount {
    #[serde(rename = "storageAccountURI")]
    pub uri: String,
}

impl Spec {
    pub fn size(&self) -> &str {
        given(&self.vm_size).unwrap_or(USUAL_SIZE)
    }

    pub fn user_data(&self) -> &str {
        given(&self.user_data_secret.name).unwrap_or(USUAL_USER_DATA)
    }

    pub fn is_windows(&self) -> bool {
        self.os_disk.os_type == "Windows"
    }

    pub fn has_ultra_disk(&self) -> bool {
        self.data_disks.iter().any(|disk| disk.managed_disk.storage_account_type == ULTRA)
    }

    /// `None` if it is not set, or is not base64.
    pub fn ssh_key(&self) -> Option<String> {
        let encoded: String = given(&self.ssh_public_key)?.split_whitespace().collect();
        String::from_utf8(STANDARD.decode(encoded).ok()?).ok()
    }
}

impl Spot {
    /// In dollars. `None` if it is not set, or is no Kubernetes quantity.
    pub fn price(&self) -> Option<f64> {
        let price = self.max_price.as_ref()?;
        let Some(text) = price.as_str() else { return price.as_f64() };
        let suffixes = [("n", "e-9"), ("u", "e-6"), ("m", "e-3"), ("k", "e3"), ("", "")];
        let number =
            suffixes.iter().find_map(|(suffix, power)| Some(text.strip_suffix(suffix)?.to_owned() + power));
        number?.parse().ok().filter(|price: &f64| price.is_finite())
    }
}

impl SecuritySettings {
    /// Those of its `securityType`.
    pub fn uefi(&self) -> Option<&Uefi> {
        let firmware = match self.security_type.as_str() {
            "ConfidentialVM" => self.confidential_vm.as_ref(),
            "TrustedLaunch" => self.trusted_launch.as_ref(),
            _ => None,
        };
        firmware.map(|firmware| &firmware.uefi_settings)
    }
}

pub fn given(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}
