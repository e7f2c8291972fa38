//! OpenShift's `GCPMachineProviderSpec`. As in Go, an empty text or a zero is the same as no field.

use std::collections::BTreeMap;

use serde::Deserialize;

const DEFAULT_MACHINE_TYPE: &str = "n1-standard-4";

/// Its project and credentials are read by [`super::place`], and are here only to have their shape checked.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub api_version: String,
    pub user_data_secret: Option<Reference>,
    pub credentials_secret: Option<Reference>,
    #[serde(rename = "canIPForward")]
    pub can_ip_forward: bool,
    pub deletion_protection: bool,
    pub disks: Vec<Disk>,
    pub labels: BTreeMap<String, String>,
    pub gcp_metadata: Vec<Metadatum>,
    pub network_interfaces: Vec<Interface>,
    pub service_accounts: Vec<ServiceAccount>,
    pub tags: Vec<String>,
    pub target_pools: Vec<String>,
    pub machine_type: String,
    pub region: String,
    pub zone: String,
    #[serde(rename = "projectID")]
    pub project_id: String,
    pub gpus: Vec<Gpu>,
    pub preemptible: bool,
    pub provisioning_model: String,
    pub on_host_maintenance: String,
    pub restart_policy: String,
    pub shielded_instance_config: Shielding,
    pub confidential_compute: String,
    pub resource_manager_tags: Vec<ResourceTag>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Reference {
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Disk {
    pub auto_delete: Option<bool>,
    pub boot: bool,
    pub size_gb: u64,
    pub r#type: String,
    pub image: String,
    pub labels: BTreeMap<String, String>,
    pub encryption_key: Encryption,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Encryption {
    pub kms_key: Option<KmsKey>,
    pub kms_key_service_account: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct KmsKey {
    pub name: String,
    pub key_ring: String,
    #[serde(rename = "projectID")]
    pub project_id: String,
    pub location: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Metadatum {
    pub key: String,
    pub value: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Interface {
    #[serde(rename = "publicIP")]
    pub public_ip: bool,
    pub network: String,
    #[serde(rename = "projectID")]
    pub project_id: String,
    pub subnetwork: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ServiceAccount {
    pub email: String,
    pub scopes: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Gpu {
    pub count: u32,
    pub r#type: String,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Shielding {
    pub secure_boot: String,
    pub virtualized_trusted_platform_module: String,
    pub integrity_monitoring: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ResourceTag {
    #[serde(rename = "parentID")]
    pub parent_id: String,
    pub key: String,
    pub value: String,
}

/// The values of `confidentialCompute` that name a technology, with the API's word for it.
pub(super) const TECHNOLOGIES: [(&str, &str); 3] = [
    ("AMDEncryptedVirtualization", "SEV"),
    ("AMDEncryptedVirtualizationNestedPaging", "SEV_SNP"),
    ("IntelTrustedDomainExtensions", "TDX"),
];

impl Spec {
    pub fn machine_type(&self) -> &str {
        if self.machine_type.is_empty() { DEFAULT_MACHINE_TYPE } else { &self.machine_type }
    }

    pub fn is_spot(&self) -> bool {
        self.provisioning_model == "Spot"
    }

    pub fn is_interruptible(&self) -> bool {
        self.preemptible || self.is_spot()
    }

    pub fn is_confidential(&self) -> bool {
        !["", "Disabled"].contains(&self.confidential_compute.as_str())
    }

    pub fn cannot_migrate(&self) -> bool {
        self.is_interruptible() || !self.gpus.is_empty()
    }
}

/// The fields of a mapping, by the key that it is under. Labels and the object's own metadata have any.
pub(super) fn fields_under(key: Option<&str>) -> Option<&'static str> {
    Some(match key {
        None => {
            "apiVersion kind metadata userDataSecret credentialsSecret canIPForward deletionProtection disks labels \
             gcpMetadata networkInterfaces serviceAccounts tags targetPools machineType region zone projectID gpus \
             preemptible provisioningModel onHostMaintenance restartPolicy shieldedInstanceConfig \
             confidentialCompute resourceManagerTags"
        }
        Some("userDataSecret" | "credentialsSecret") => "name",
        Some("disks") => "autoDelete boot sizeGb type image labels encryptionKey",
        Some("encryptionKey") => "kmsKey kmsKeyServiceAccount",
        Some("kmsKey") => "name keyRing projectID location",
        Some("gcpMetadata") => "key value",
        Some("networkInterfaces") => "publicIP network projectID subnetwork",
        Some("serviceAccounts") => "email scopes",
        Some("gpus") => "count type",
        Some("shieldedInstanceConfig") => "secureBoot virtualizedTrustedPlatformModule integrityMonitoring",
        Some("resourceManagerTags") => "parentID key value",
        Some(_) => return None,
    })
}
