//! The faults in a spec that show without asking the cloud. Which types and regions go together is left to it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use drover_manifest::{FieldPath, Finding, is_subdomain, printable};
use serde_json::Value;

use super::instance::POOLS_KEY;
use super::place::{MOST_CHARACTERS, NAME_RULE, is_name, is_project, region_of};
use super::spec::{Disk, Spec, TECHNOLOGIES, fields_under};
use crate::context::{CLUSTER_MARK, MACHINE_MARK};

const API_VERSIONS: [&str; 2] = ["machine.openshift.io/v1beta1", "gcpprovider.openshift.io/v1beta1"];
const SWITCH: [&str; 2] = ["Enabled", "Disabled"];

/// OpenShift's bounds.
const DISK_GIGABYTES: RangeInclusive<u64> = 16..=65536;

/// Compute Engine's 64, less the three that every resource gets.
const MOST_LABELS: usize = 61;
const MOST_RESOURCE_TAGS: usize = 50;
const METADATA_KEY_BYTES: RangeInclusive<usize> = 1..=128;

#[derive(Default)]
struct Findings(Vec<Finding>);

pub(crate) fn validate(value: &Value, at: &FieldPath) -> Vec<Finding> {
    let mut findings = Findings::default();
    findings.unknown_fields(value, None, at);
    match crate::spec::parse::<Spec>(value, at) {
        Ok(spec) => {
            findings.place(&spec, at);
            findings.disks(&spec.disks, &at.key("disks"));
            findings.network(&spec, at);
            findings.identity(&spec, at);
            findings.metadata(&spec, at);
            findings.scheduling(&spec, at);
            findings.protection(&spec, at);
        }
        Err(finding) => findings.0.push(finding),
    }
    findings.0
}

impl Findings {
    fn place(&mut self, spec: &Spec, at: &FieldPath) {
        if !spec.api_version.is_empty() && !API_VERSIONS.contains(&spec.api_version.as_str()) {
            self.warn(at.key("apiVersion"), format!("the spec is read as {}", API_VERSIONS[0]));
        }
        self.project(at, &spec.project_id);
        // The cloud's links have the ID, so with a number no operation or membership would be recognised.
        let is_number = spec.project_id.parse::<u64>().is_ok();
        self.require(!is_number, at.key("projectID"), "must be the project's ID, and not its number");
        self.name(at.key("region"), &spec.region);
        self.name(at.key("zone"), &spec.zone);
        if is_name(&spec.region) && is_name(&spec.zone) && region_of(&spec.zone) != spec.region {
            self.error(at.key("zone"), format!("{} is not in the region {}", spec.zone, spec.region));
        }
        self.optional_name(at.key("machineType"), &spec.machine_type);
    }

    fn disks(&mut self, disks: &[Disk], at: &FieldPath) {
        self.require(!disks.is_empty(), at.clone(), "a boot disk is required");
        for (index, disk) in disks.iter().enumerate() {
            let at = at.index(index);
            self.require(
                disk.boot == (index == 0),
                at.key("boot"),
                "the first disk, and no other, must boot",
            );
            self.require(!disk.boot || !disk.image.is_empty(), at.key("image"), "a boot disk needs an image");
            if disk.size_gb != 0 && !DISK_GIGABYTES.contains(&disk.size_gb) {
                let (least, most) = DISK_GIGABYTES.into_inner();
                self.error(at.key("sizeGb"), format!("must be from {least} to {most}"));
            }
            if disk.auto_delete.is_none() {
                self.warn(at.key("autoDelete"), "is not set, so the disk outlives its machine");
            }
            self.optional_name(at.key("type"), &disk.r#type);
            self.labels(&disk.labels, at.key("labels"));

            let at = at.key("encryptionKey").key("kmsKey");
            let Some(key) = &disk.encryption_key.kms_key else {
                let is_unused = disk.encryption_key.kms_key_service_account.is_empty();
                self.require(is_unused, at, "is required with kmsKeyServiceAccount");
                continue;
            };
            self.project(&at, &key.project_id);
            for (field, text) in
                [("name", &key.name), ("keyRing", &key.key_ring), ("location", &key.location)]
            {
                self.segment(at.key(field), text);
            }
        }
    }

    fn network(&mut self, spec: &Spec, at: &FieldPath) {
        for (index, interface) in spec.network_interfaces.iter().enumerate() {
            let at = at.key("networkInterfaces").index(index);
            self.project(&at, &interface.project_id);
            self.name(at.key("network"), &interface.network);
            self.name(at.key("subnetwork"), &interface.subnetwork);
        }
        for (field, names) in [("tags", &spec.tags), ("targetPools", &spec.target_pools)] {
            names.iter().enumerate().for_each(|(index, name)| self.name(at.key(field).index(index), name));
        }
    }

    fn identity(&mut self, spec: &Spec, at: &FieldPath) {
        let secrets =
            [("userDataSecret", &spec.user_data_secret), ("credentialsSecret", &spec.credentials_secret)];
        for (field, secret) in secrets {
            let is_named = secret.as_ref().is_none_or(|secret| is_subdomain(&secret.name));
            self.require(is_named, at.key(field).key("name"), "must name a Secret");
        }
        let at = at.key("serviceAccounts");
        match &spec.service_accounts[..] {
            [] => self.warn(at, "with no service account, the node may be unable to join"),
            [account] => {
                self.require(!account.email.is_empty(), at.index(0).key("email"), "is required");
                self.require(!account.scopes.is_empty(), at.index(0).key("scopes"), "is required");
            }
            _ => self.error(at, "an instance has at most one service account"),
        }
    }

    fn metadata(&mut self, spec: &Spec, at: &FieldPath) {
        self.labels(&spec.labels, at.key("labels"));
        let mut keys = BTreeSet::new();
        for (index, item) in spec.gcp_metadata.iter().enumerate() {
            let at = at.key("gcpMetadata").index(index).key("key");
            let is_key = METADATA_KEY_BYTES.contains(&item.key.len())
                && item.key.chars().all(|each| each.is_ascii_alphanumeric() || "-_".contains(each));
            self.require(is_key, at.clone(), "must be 1 to 128 letters, digits, hyphens and underscores");
            self.require(item.key != POOLS_KEY, at.clone(), "is drover's own key");
            self.require(keys.insert(&item.key), at, "is given twice");
        }
        let at = at.key("resourceManagerTags");
        if spec.resource_manager_tags.len() > MOST_RESOURCE_TAGS {
            self.error(at.clone(), format!("a resource has at most {MOST_RESOURCE_TAGS} tags"));
        }
        let mut keys = BTreeSet::new();
        for (index, tag) in spec.resource_manager_tags.iter().enumerate() {
            for (field, text) in [("parentID", &tag.parent_id), ("key", &tag.key), ("value", &tag.value)] {
                self.segment(at.index(index).key(field), text);
            }
            self.require(
                keys.insert((&tag.parent_id, &tag.key)),
                at.index(index).key("key"),
                "is given twice",
            );
        }
    }

    fn scheduling(&mut self, spec: &Spec, at: &FieldPath) {
        self.choice(at.key("provisioningModel"), &spec.provisioning_model, &["Spot"]);
        self.choice(at.key("onHostMaintenance"), &spec.on_host_maintenance, &["Migrate", "Terminate"]);
        self.choice(at.key("restartPolicy"), &spec.restart_policy, &["Always", "Never"]);
        if spec.preemptible && spec.is_spot() {
            self.error(at.key("provisioningModel"), "Spot cannot go with preemptible");
        }
        if spec.is_interruptible() && spec.restart_policy == "Always" {
            self.error(at.key("restartPolicy"), "a spot or preemptible instance cannot be restarted");
        }
        if spec.cannot_migrate() && spec.on_host_maintenance == "Migrate" {
            self.error(at.key("onHostMaintenance"), "a spot, preemptible or GPU instance cannot migrate");
        }
        self.require(spec.gpus.len() <= 1, at.key("gpus"), "an instance has at most one type of GPU");
        for (index, gpu) in spec.gpus.iter().enumerate() {
            self.name(at.key("gpus").index(index).key("type"), &gpu.r#type);
        }
    }

    fn protection(&mut self, spec: &Spec, at: &FieldPath) {
        let choices = [&SWITCH[..], &TECHNOLOGIES.map(|(name, _)| name)].concat();
        self.choice(at.key("confidentialCompute"), &spec.confidential_compute, &choices);
        if spec.is_confidential() && spec.on_host_maintenance != "Terminate" {
            self.error(at.key("onHostMaintenance"), "must be Terminate with confidentialCompute");
        }
        let (shielding, at) = (&spec.shielded_instance_config, at.key("shieldedInstanceConfig"));
        let module = &shielding.virtualized_trusted_platform_module;
        self.choice(at.key("secureBoot"), &shielding.secure_boot, &SWITCH);
        self.choice(at.key("virtualizedTrustedPlatformModule"), module, &SWITCH);
        self.choice(at.key("integrityMonitoring"), &shielding.integrity_monitoring, &SWITCH);
        if module == "Disabled" && shielding.integrity_monitoring != "Disabled" {
            self.error(at.key("integrityMonitoring"), "must be Disabled without a trusted platform module");
        }
    }

    fn labels(&mut self, labels: &BTreeMap<String, String>, at: FieldPath) {
        // Letters of scripts that have no case are allowed too.
        let is_allowed = |each: char| (each.is_alphanumeric() && !each.is_uppercase()) || "-_".contains(each);
        let fits = |text: &str| text.chars().count() <= MOST_CHARACTERS && text.chars().all(is_allowed);
        for (key, value) in labels {
            let rule = "a label's key and value are at most 63 lower-case letters, digits, hyphens and \
                        underscores, and its key begins with a letter";
            self.require(key.starts_with(char::is_alphabetic) && fits(key) && fits(value), at.key(key), rule);
            if [CLUSTER_MARK, MACHINE_MARK].contains(&key.as_str()) {
                self.warn(at.key(key), "is replaced by drover's own mark");
            }
        }
        if labels.len() > MOST_LABELS {
            self.error(at, format!("there is room for {MOST_LABELS} labels"));
        }
    }

    fn unknown_fields(&mut self, value: &Value, under: Option<&str>, at: &FieldPath) {
        let Some(known) = fields_under(under) else { return };
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            self.unknown_fields(item, under, &at.index(index));
        }
        for (key, field) in value.as_object().into_iter().flatten() {
            if known.split(' ').any(|each| each == key) {
                self.unknown_fields(field, Some(key), &at.key(key));
            } else {
                self.0.push(Finding::unknown_field(at, key, known.split(' ')));
            }
        }
    }

    fn project(&mut self, parent: &FieldPath, project: &str) {
        self.require(
            project.is_empty() || is_project(project),
            parent.key("projectID"),
            "is not a project's ID",
        );
    }

    fn name(&mut self, at: FieldPath, name: &str) {
        self.require(!name.is_empty(), at.clone(), "is required");
        self.optional_name(at, name);
    }

    fn optional_name(&mut self, at: FieldPath, name: &str) {
        if !name.is_empty() && !is_name(name) {
            self.error(at, format!("`{}` is not a name: use {NAME_RULE}", printable(name)));
        }
    }

    /// One part of a longer name.
    fn segment(&mut self, at: FieldPath, text: &str) {
        self.require(!text.is_empty(), at.clone(), "is required");
        self.require(!text.contains('/'), at, "cannot hold a slash");
    }

    fn choice(&mut self, at: FieldPath, value: &str, allowed: &[&str]) {
        if !value.is_empty() && !allowed.contains(&value) {
            self.0.push(Finding::not_one_of(at, "value", value, allowed));
        }
    }

    fn require(&mut self, holds: bool, at: FieldPath, otherwise: &str) {
        if !holds {
            self.error(at, otherwise);
        }
    }

    fn error(&mut self, at: FieldPath, message: impl Into<String>) {
        self.0.push(Finding::error(at, message));
    }

    fn warn(&mut self, at: FieldPath, message: impl Into<String>) {
        self.0.push(Finding::warning(at, message));
    }
}
