//! The body of `instances.insert`.

use std::collections::BTreeMap;

use drover_api::machine::Machine;
use drover_machines::ProviderError;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::disks;
use super::instance::POOLS_KEY;
use super::place::{Place, cluster_name};
use super::spec::{Disk, Interface, Shielding, Spec, TECHNOLOGIES};
use crate::Context;
use crate::context::{CLUSTER_MARK, MACHINE_MARK};

const DEFAULT_USER_DATA: &str = "worker-user-data";
const DEFAULT_DISK_TYPE: &str = "pd-standard";
const OS_LABEL: &str = "machine.openshift.io/os-id";

/// Compute Engine's limit on one value of metadata.
const MOST_USER_DATA: usize = 256 << 10;

struct Order<'a> {
    spec: &'a Spec,
    place: &'a Place,
    cluster_name: &'a str,
    cluster_id: String,
    /// Its key in the metadata, and its text.
    user_data: (&'static str, &'a str),
}

/// The spec must be valid.
pub(super) async fn for_machine(
    context: &Context,
    machine: &Machine,
    spec: &Spec,
    place: &Place,
) -> Result<Value, ProviderError> {
    let name = spec.user_data_secret.as_ref().map_or(DEFAULT_USER_DATA, |secret| &secret.name);
    let secret = context.secret(machine, name).await?;
    let text = std::str::from_utf8(secret.bytes("userData")?);
    let text = text.map_err(|_| secret.fault("has a userData that is not text"))?;
    if text.len() > MOST_USER_DATA {
        return Err(secret.fault(&format!("has a userData of over {MOST_USER_DATA} bytes")));
    }
    let user_data = match machine.labels().get(OS_LABEL) {
        Some(os) if os == "Windows" => ("sysprep-specialize-script-ps1", bare_script(text)),
        _ => ("user-data", text),
    };
    let (cluster_name, cluster_id) = (cluster_name(machine)?, context.cluster_id().await?);
    Ok(Order { spec, place, cluster_name, cluster_id, user_data }.body())
}

/// The Windows operator wraps its script in tags that only EC2 understands.
fn bare_script(text: &str) -> &str {
    let inner = text.trim().strip_prefix("<powershell>");
    inner.and_then(|inner| inner.strip_suffix("</powershell>\n<persist>true</persist>")).unwrap_or(text)
}

impl Order<'_> {
    fn body(&self) -> Value {
        let Self { spec, place, .. } = self;
        let disks = spec.disks.iter().enumerate().map(|(index, disk)| self.disk(index, disk));
        let accounts =
            spec.service_accounts.iter().map(|each| json!({"email": each.email, "scopes": each.scopes}));
        let gpus = spec.gpus.iter().map(|gpu| {
            let kind = self.zonal("acceleratorTypes", &gpu.r#type);
            json!({"acceleratorType": kind, "acceleratorCount": gpu.count.max(1)})
        });
        let tags = if spec.tags.is_empty() {
            vec![format!("{}-worker", self.cluster_name)]
        } else {
            spec.tags.clone()
        };
        crate::spec::without_nulls(&json!({
            "name": place.name,
            "machineType": self.zonal("machineTypes", spec.machine_type()),
            "canIpForward": spec.can_ip_forward,
            "deletionProtection": spec.deletion_protection,
            "labels": self.labels(&spec.labels),
            "tags": {"items": tags},
            "params": self.resource_tags().map(|tags| json!({"resourceManagerTags": tags})),
            "metadata": {"items": self.metadata()},
            "disks": disks.collect::<Value>(),
            "networkInterfaces": self.interfaces(),
            "serviceAccounts": accounts.collect::<Value>(),
            "guestAccelerators": gpus.collect::<Value>(),
            "scheduling": scheduling(spec),
            "shieldedInstanceConfig": shielding(&spec.shielded_instance_config),
            "confidentialInstanceConfig": confidentiality(spec),
        }))
    }

    fn disk(&self, index: usize, disk: &Disk) -> Value {
        let project = &self.place.project;
        let image = given(&disk.image).map(|image| {
            if image.contains('/') {
                image.to_owned()
            } else {
                format!("projects/{project}/global/images/{image}")
            }
        });
        let key = disk.encryption_key.kms_key.as_ref().map(|key| {
            let location = format!("projects/{}/locations/{}", or(&key.project_id, project), key.location);
            json!({
                "kmsKeyName": format!("{location}/keyRings/{}/cryptoKeys/{}", key.key_ring, key.name),
                "kmsKeyServiceAccount": given(&disk.encryption_key.kms_key_service_account),
            })
        });
        json!({
            "boot": disk.boot,
            "autoDelete": disk.auto_delete.unwrap_or_default(),
            "diskEncryptionKey": key,
            "initializeParams": {
                "diskName": disks::name(self.place, index),
                "diskSizeGb": (disk.size_gb != 0).then(|| disk.size_gb.to_string()),
                "diskType": self.zonal("diskTypes", or(&disk.r#type, DEFAULT_DISK_TYPE)),
                "sourceImage": image,
                "labels": self.labels(&disk.labels),
                "resourceManagerTags": self.resource_tags(),
            },
        })
    }

    fn interfaces(&self) -> Value {
        let usual = [Interface {
            network: format!("{}-network", self.cluster_name),
            subnetwork: format!("{}-worker-subnet", self.cluster_name),
            ..Interface::default()
        }];
        let named = &self.spec.network_interfaces[..];
        let described = if named.is_empty() { &usual[..] } else { named }.iter().map(|each| {
            let (project, region) = (or(&each.project_id, &self.place.project), &self.spec.region);
            json!({
                "network": format!("projects/{project}/global/networks/{}", each.network),
                "subnetwork": format!("projects/{project}/regions/{region}/subnetworks/{}", each.subnetwork),
                "accessConfigs": each.public_ip.then(|| json!([{"type": "ONE_TO_ONE_NAT"}])),
            })
        });
        described.collect()
    }

    /// The spec's own metadata may replace the user data.
    fn metadata(&self) -> Value {
        let pools = self.spec.target_pools.join(" ");
        let mut items = BTreeMap::from([self.user_data]);
        items.extend(self.spec.gcp_metadata.iter().map(|item| (item.key.as_str(), item.value.as_str())));
        items.extend(given(&pools).map(|pools| (POOLS_KEY, pools)));
        items.iter().map(|(key, value)| json!({"key": key, "value": value})).collect()
    }

    fn labels(&self, chosen: &BTreeMap<String, String>) -> Value {
        let mut labels = json!(chosen);
        labels[format!("kubernetes-io-cluster-{}", self.cluster_name)] = "owned".into();
        labels[CLUSTER_MARK] = self.cluster_id.as_str().into();
        labels[MACHINE_MARK] = self.place.owner.as_str().into();
        labels
    }

    /// Compute Engine takes them by name, so Resource Manager need not be asked for their numbers.
    fn resource_tags(&self) -> Option<Value> {
        let tags = &self.spec.resource_manager_tags;
        let named = tags.iter().map(|tag| (format!("{}/{}", tag.parent_id, tag.key), tag.value.as_str()));
        (!tags.is_empty()).then(|| named.collect())
    }

    fn zonal(&self, collection: &str, name: &str) -> String {
        format!("zones/{}/{collection}/{name}", self.place.zone)
    }
}

fn scheduling(spec: &Spec) -> Value {
    let maintenance = given(&spec.on_host_maintenance).or(spec.cannot_migrate().then_some("Terminate"));
    json!({
        "preemptible": spec.preemptible.then_some(true),
        "provisioningModel": spec.is_spot().then_some("SPOT"),
        "onHostMaintenance": maintenance.map(str::to_uppercase),
        "automaticRestart": !spec.is_interruptible() && spec.restart_policy != "Never",
    })
}

/// With none, the cloud shields the instance if its image allows that.
fn shielding(chosen: &Shielding) -> Option<Value> {
    (*chosen != Shielding::default()).then(|| {
        json!({
            "enableSecureBoot": chosen.secure_boot == "Enabled",
            "enableVtpm": chosen.virtualized_trusted_platform_module != "Disabled",
            "enableIntegrityMonitoring": chosen.integrity_monitoring != "Disabled",
        })
    })
}

fn confidentiality(spec: &Spec) -> Option<Value> {
    let technology = TECHNOLOGIES.iter().find(|(name, _)| *name == spec.confidential_compute);
    let technology = technology.map(|(_, technology)| technology);
    spec.is_confidential()
        .then(|| json!({"enableConfidentialCompute": true, "confidentialInstanceType": technology}))
}

fn given(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

fn or<'a>(text: &'a str, default: &'a str) -> &'a str {
    given(text).unwrap_or(default)
}
