//! A SiteConfig's fields, with their defaults.
//!
//! Overrides and `.tmpl` files can name any field, so each is kept as upstream keeps it: a list or a map that
//! was left out is `None`, and one that was written empty is not.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use drover_manifest::{FieldPath, Finding, Manifest, printable, schema};
use schemars::generate::{Contract, SchemaSettings};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{cluster_field, install_config};

pub(crate) const MASTER: &str = "master";

pub(crate) type Texts = BTreeMap<String, String>;

/// What may be written.
static INPUT_SCHEMA: LazyLock<Value> = LazyLock::new(|| schema_of::<Spec>(Contract::Deserialize));

pub(crate) fn schema_of<T: JsonSchema>(contract: Contract) -> Value {
    let mut settings = SchemaSettings::openapi3();
    (settings.inline_subschemas, settings.contract) = (true, contract);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

fn any_mapping(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// Gives the types below their common derives.
macro_rules! fields {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        $item
    )*};
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Version {
    One,
    Two,
}

pub(crate) struct Site {
    pub version: Version,
    pub spec: Spec,
}

fields! {
    pub(crate) struct Spec {
        pub base_domain: String,
        pub pull_secret_ref: Named,
        pub cluster_image_set_name_ref: String,
        pub ssh_public_key: String,
        pub ssh_private_key_secret_ref: Named,
        pub clusters: Vec<Cluster>,
        pub cr_templates: Option<Texts>,
        pub cr_annotations: CrAnnotations,
        pub bios_config_ref: BiosConfigRef,
    }

    pub(crate) struct Cluster {
        pub cluster_name: String,
        pub cluster_labels: Option<Texts>,
        pub cluster_image_set_name_ref: String,
        pub hold_installation: bool,
        #[serde(rename = "apiVIP")]
        pub api_vip: String,
        #[serde(rename = "apiVIPs")]
        pub api_vips: Option<Vec<String>>,
        #[serde(rename = "ingressVIP")]
        pub ingress_vip: String,
        #[serde(rename = "ingressVIPs")]
        pub ingress_vips: Option<Vec<String>>,
        #[serde(rename = "additionalNTPSources")]
        pub additional_ntp_sources: Option<Vec<String>>,
        pub machine_network: Option<Vec<MachineNetwork>>,
        pub cluster_network: Option<Vec<ClusterNetwork>>,
        pub service_network: Option<Vec<String>>,
        /// Once completed, this holds all of the install config's overrides, as JSON.
        #[serde(default = "defaults::network_type")]
        pub network_type: String,
        pub install_config_overrides: String,
        pub ignition_config_override: String,
        pub disk_encryption: DiskEncryption,
        pub proxy: Proxy,
        pub cpu_partitioning_mode: String,
        pub extra_manifest_path: String,
        pub extra_manifests: ExtraManifests,
        pub merge_default_machine_configs: bool,
        #[serde(rename = "extramanifestonly")]
        pub extra_manifest_only: bool,
        pub site_config_map: SiteConfigMap,
        pub bios_config_ref: BiosConfigRef,
        pub cr_templates: Option<Texts>,
        pub cr_annotations: CrAnnotations,
        pub cr_suppression: Option<Vec<String>>,
        pub nodes: Vec<Node>,
        #[serde(rename = "manifestsconfigmaprefs")]
        pub manifests_config_map_refs: Vec<Named>,
        #[serde(skip_deserializing)]
        pub num_masters: usize,
        #[serde(skip_deserializing)]
        pub num_workers: usize,
        #[serde(skip_deserializing)]
        pub cluster_type: String,
    }

    pub(crate) struct Node {
        pub host_name: String,
        #[serde(default = "defaults::role")]
        pub role: String,
        pub bmc_address: String,
        pub bmc_credentials_name: Named,
        #[serde(rename = "bootMACAddress")]
        pub boot_mac_address: String,
        #[serde(default = "defaults::boot_mode")]
        pub boot_mode: String,
        #[serde(default = "defaults::disabled")]
        pub automated_cleaning_mode: String,
        #[serde(default = "defaults::enabled")]
        pub ironic_inspect: String,
        #[schemars(schema_with = "any_mapping")]
        pub root_device_hints: Option<Map<String, Value>>,
        #[schemars(schema_with = "any_mapping")]
        pub user_data: Option<Map<String, Value>>,
        pub cpuset: String,
        pub node_network: NodeNetwork,
        pub node_labels: Option<Texts>,
        pub installer_args: String,
        pub ignition_config_override: String,
        pub disk_partition: Option<Vec<DiskPartition>>,
        pub bios_config_ref: BiosConfigRef,
        pub cr_templates: Option<Texts>,
        pub cr_annotations: CrAnnotations,
        pub cr_suppression: Option<Vec<String>>,
    }

    pub(crate) struct Named {
        pub name: String,
    }

    pub(crate) struct CrAnnotations {
        pub add: Option<BTreeMap<String, Texts>>,
    }

    pub(crate) struct BiosConfigRef {
        pub file_path: String,
    }

    pub(crate) struct MachineNetwork {
        pub cidr: String,
    }

    pub(crate) struct ClusterNetwork {
        pub cidr: String,
        pub host_prefix: i64,
    }

    pub(crate) struct DiskEncryption {
        #[serde(rename = "type", default = "defaults::none")]
        pub kind: String,
        pub tang: Option<Vec<Tang>>,
        pub tpm2: Tpm2,
    }

    pub(crate) struct Tang {
        pub url: String,
        pub thumbprint: String,
    }

    pub(crate) struct Tpm2 {
        pub pcr_list: String,
    }

    pub(crate) struct Proxy {
        #[serde(skip_serializing_if = "String::is_empty")]
        pub http_proxy: String,
        #[serde(skip_serializing_if = "String::is_empty")]
        pub https_proxy: String,
        #[serde(skip_serializing_if = "String::is_empty")]
        pub no_proxy: String,
    }

    pub(crate) struct ExtraManifests {
        pub search_paths: Option<Vec<String>>,
        pub filter: Option<Filter>,
    }

    pub(crate) struct Filter {
        pub inclusion_default: Option<String>,
        pub exclude: Vec<String>,
        pub include: Vec<String>,
    }

    pub(crate) struct SiteConfigMap {
        pub name: String,
        #[serde(default = "defaults::site_namespace")]
        pub namespace: String,
        pub data: Option<Texts>,
    }

    pub(crate) struct NodeNetwork {
        #[schemars(schema_with = "any_mapping")]
        pub config: Option<Map<String, Value>>,
        pub interfaces: Option<Vec<Interface>>,
    }

    pub(crate) struct Interface {
        pub name: String,
        pub mac_address: String,
    }

    pub(crate) struct DiskPartition {
        pub device: String,
        pub partitions: Vec<Partition>,
    }

    pub(crate) struct Partition {
        #[serde(rename = "mount_point")]
        pub mount_point: String,
        pub size: i64,
        pub start: i64,
        #[serde(rename = "file_system_format")]
        pub file_system_format: String,
        #[serde(skip_deserializing)]
        pub mount_file_name: String,
        #[serde(skip_deserializing)]
        pub label: String,
    }
}

mod defaults {
    macro_rules! texts {
        ($($name:ident = $text:literal,)*) => {$(pub fn $name() -> String { $text.to_owned() })*};
    }

    texts! {
        network_type = "OVNKubernetes",
        role = "master",
        boot_mode = "UEFI",
        disabled = "disabled",
        enabled = "enabled",
        none = "none",
        site_namespace = "ztp-site",
    }
}

impl Site {
    /// `None` if a field has the wrong type.
    pub fn read(manifest: &Manifest, findings: &mut Vec<Finding>) -> Option<Self> {
        static WHOLE: LazyLock<Value> =
            LazyLock::new(|| serde_json::json!({"type": "object", "properties": {"spec": *INPUT_SCHEMA}}));
        let at = FieldPath::of(&["spec"]);
        let mut spec = manifest.coerced(&WHOLE).get_mut("spec").map(Value::take).unwrap_or_default();
        fill_empty_texts(&mut spec, &INPUT_SCHEMA);
        findings.extend(schema::check(&spec, &INPUT_SCHEMA, &at));
        if findings.iter().any(Finding::is_error) {
            return None;
        }
        schema::prune(&mut spec, &INPUT_SCHEMA);
        let version = if manifest.api_version().ends_with("/v2") { Version::Two } else { Version::One };
        let spec =
            serde_json::from_value(spec).map_err(|fault| Finding::error(at, printable(&fault.to_string())));
        spec.map(|spec| Self { version, spec }).map_err(|fault| findings.push(fault)).ok()
    }

    /// Fills in the fields that follow from others.
    pub fn complete(&mut self, findings: &mut Vec<Finding>) {
        for (index, cluster) in self.spec.clusters.iter_mut().enumerate() {
            if cluster.cluster_image_set_name_ref.is_empty() {
                cluster.cluster_image_set_name_ref.clone_from(&self.spec.cluster_image_set_name_ref);
            }
            cluster.num_masters = cluster.count_masters();
            // Workers that join a single node later must not change its AgentClusterInstall, which is immutable.
            (cluster.cluster_type, cluster.num_workers) = match cluster.num_masters {
                1 => ("sno".to_owned(), 0),
                masters => ("standard".to_owned(), cluster.nodes.len() - masters),
            };
            let name = &cluster.cluster_name;
            let maps = [Some(name.clone()), cluster.is_accelerated().then(|| format!("{name}-aztp"))];
            cluster.manifests_config_map_refs.extend(maps.into_iter().flatten().map(|name| Named { name }));
            findings.extend(install_config::complete(cluster, &cluster_field(index)).err());
            let disks = cluster.nodes.iter_mut().flat_map(|node| node.disk_partition.iter_mut().flatten());
            disks.flat_map(|disk| &mut disk.partitions).for_each(Partition::complete);
        }
    }
}

/// In a map of texts, Go reads `key:` as empty text.
fn fill_empty_texts(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(fields) => {
            for (key, field) in fields {
                match (schema["properties"].get(key), schema.get("additionalProperties")) {
                    (None, Some(inner)) if field.is_null() && inner["type"] == "string" => *field = "".into(),
                    (Some(inner), _) | (_, Some(inner)) => fill_empty_texts(field, inner),
                    (None, None) => {}
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| fill_empty_texts(item, &schema["items"])),
        _ => {}
    }
}

impl Cluster {
    pub fn count_masters(&self) -> usize {
        self.nodes.iter().filter(|node| node.role.is_empty() || node.role == MASTER).count()
    }

    pub fn is_accelerated(&self) -> bool {
        let label = self.cluster_labels.as_ref().and_then(|labels| labels.get("accelerated-ztp"));
        label.is_some_and(|label| label == "full" || label == "partial")
    }
}

impl Partition {
    fn complete(&mut self) {
        let mut parts = Vec::new();
        for part in self.mount_point.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(parts.pop()),
                _ => parts.push(part),
            }
        }
        self.label = parts.join("-");
        let inner = parts.join("/");
        self.mount_file_name = format!("{}.mount", systemd_escaped(&inner));
        self.mount_point = format!("/{inner}");
        if self.file_system_format.is_empty() {
            self.file_system_format = "xfs".to_owned();
        }
    }
}

/// A path, less its first slash, as systemd names the unit that mounts it.
fn systemd_escaped(path: &str) -> String {
    let escape = |(index, byte): (usize, u8)| match byte {
        b'/' => "-".to_owned(),
        b'.' if index > 0 => ".".to_owned(),
        b':' | b'_' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
        _ => format!("\\x{byte:x}"),
    };
    if path.is_empty() { "-".to_owned() } else { path.bytes().enumerate().map(escape).collect() }
}
