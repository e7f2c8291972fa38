//! An `AWSMachineProviderConfig`. As in Go, empty text is a setting that was left out.

use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Config {
    pub api_version: String,
    pub ami: Reference,
    pub instance_type: String,
    pub cpu_options: CpuOptions,
    pub tags: Vec<Tag>,
    pub iam_instance_profile: Reference,
    pub user_data_secret: Named,
    pub credentials_secret: Named,
    pub key_name: String,
    pub device_index: u32,
    pub public_ip: Option<bool>,
    pub network_interface_type: String,
    pub security_groups: Vec<Reference>,
    pub subnet: Reference,
    pub placement: Placement,
    pub load_balancers: Vec<LoadBalancer>,
    pub block_devices: Vec<BlockDevice>,
    pub spot_market_options: Option<SpotOptions>,
    pub metadata_service_options: MetadataOptions,
    pub placement_group_name: String,
    pub placement_group_partition: u32,
    pub capacity_reservation_id: String,
    pub market_type: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Reference {
    pub id: String,
    pub arn: String,
    pub filters: Vec<Filter>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    pub name: String,
    pub values: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Tag {
    pub name: String,
    pub value: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Named {
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CpuOptions {
    pub confidential_compute: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    pub region: String,
    pub availability_zone: String,
    pub tenancy: String,
    pub host: Host,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Host {
    pub affinity: String,
    pub dedicated_host: DedicatedHost,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DedicatedHost {
    pub id: String,
    pub allocation_strategy: String,
    pub dynamic_host_allocation: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LoadBalancer {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BlockDevice {
    pub device_name: String,
    pub ebs: Option<Ebs>,
    pub no_device: Option<String>,
    pub virtual_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ebs {
    pub delete_on_termination: Option<bool>,
    pub encrypted: Option<bool>,
    pub kms_key: Reference,
    pub iops: u32,
    pub throughput_mib: u32,
    pub volume_size: u32,
    pub volume_type: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SpotOptions {
    pub max_price: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct MetadataOptions {
    pub authentication: String,
}

/// A setting's choices, each with EC2's word for it.
pub type Choices = [(&'static str, &'static str); 2];

pub const AFFINITIES: Choices = [("AnyAvailable", "default"), ("DedicatedHost", "host")];
pub const AUTHENTICATIONS: Choices = [("Required", "required"), ("Optional", "optional")];
pub const CONFIDENTIALITIES: Choices =
    [("Disabled", "disabled"), ("AMDEncryptedVirtualizationNestedPaging", "enabled")];
pub const INTERFACE_TYPES: Choices = [("ENA", "interface"), ("EFA", "efa")];

impl Config {
    pub fn is_spot(&self) -> bool {
        self.market_type == "Spot" || self.spot_market_options.is_some()
    }
}

impl Reference {
    pub fn is_empty(&self) -> bool {
        self.id.is_empty() && self.arn.is_empty() && self.filters.is_empty()
    }
}

impl Ebs {
    pub fn takes_iops(&self) -> bool {
        self.takes_throughput() || self.volume_type.starts_with("io")
    }

    pub fn takes_throughput(&self) -> bool {
        self.volume_type.starts_with("gp3")
    }
}
