//! The faults that a spec shows by itself.

use std::collections::BTreeSet;

use drover_api::machine::NAMESPACE;
use drover_manifest::{FieldPath, Finding, printable};
use serde_json::Value;

use super::id::{is_name, is_plain_name};
use super::marks;
use super::spec::{Spec, ULTRA};

const API_VERSIONS: [&str; 2] = ["machine.openshift.io/v1beta1", "azureproviderconfig.openshift.io/v1beta1"];
const CACHING: [&str; 3] = ["None", "ReadOnly", "ReadWrite"];
const SWITCH: [&str; 2] = ["Enabled", "Disabled"];
const STORAGE: [&str; 7] = [
    "Standard_LRS",
    "StandardSSD_LRS",
    "StandardSSD_ZRS",
    "Premium_LRS",
    "Premium_ZRS",
    "PremiumV2_LRS",
    ULTRA,
];

/// Azure allows 50, and the rest are kept for marks.
const MOST_TAGS: usize = 45;
const LONGEST_TAG_NAME: usize = 512;
const LONGEST_TAG_VALUE: usize = 256;
pub const LONGEST_DISK_NAME: usize = 80;

struct Report {
    at: FieldPath,
    findings: Vec<Finding>,
}

pub(crate) fn validate(value: &Value, at: &FieldPath) -> Vec<Finding> {
    let spec: Spec = match crate::spec::parse(value, at) {
        Ok(spec) => spec,
        Err(finding) => return vec![finding],
    };
    let mut report = Report { at: at.clone(), findings: Vec::new() };
    unknown_fields(value, &serde_json::to_value(&spec).unwrap_or_default(), at, &mut report.findings);
    for check in [references, placement, image, os_disk, data_disks, security, diagnostics, tags] {
        check(&spec, &mut report);
    }
    report.findings
}

/// Whatever was not read is missing from the spec when that is written out again.
fn unknown_fields(given: &Value, read: &Value, at: &FieldPath, findings: &mut Vec<Finding>) {
    match (given, read) {
        (Value::Object(given), Value::Object(read)) => {
            for (key, field) in given.iter().filter(|(_, field)| !field.is_null()) {
                match read.get(key) {
                    Some(known) => unknown_fields(field, known, &at.key(key), findings),
                    None => findings.push(Finding::unknown_field(at, key, read.keys().map(String::as_str))),
                }
            }
        }
        (Value::Array(given), Value::Array(read)) => {
            for (index, (item, known)) in given.iter().zip(read).enumerate() {
                unknown_fields(item, known, &at.index(index), findings);
            }
        }
        _ => {}
    }
}

fn references(spec: &Spec, report: &mut Report) {
    if !spec.api_version.is_empty() && !API_VERSIONS.contains(&spec.api_version.as_str()) {
        report.warn("apiVersion", &format!("this is read as {}", API_VERSIONS[0]));
    }
    for (field, secret) in
        [("credentialsSecret", &spec.credentials_secret), ("userDataSecret", &spec.user_data_secret)]
    {
        let is_name = secret.name.is_empty() || drover_manifest::is_subdomain(&secret.name);
        report.require(is_name, &format!("{field}.name"), "this is no Secret's name");
        if !["", NAMESPACE].contains(&secret.namespace.as_str()) {
            report
                .warn(&format!("{field}.namespace"), "Secrets are read only in the Machine's own namespace");
        }
    }
    let names = [
        ("resourceGroup", &spec.resource_group),
        ("networkResourceGroup", &spec.network_resource_group),
        ("vnet", &spec.vnet),
        ("subnet", &spec.subnet),
        ("securityGroup", &spec.security_group),
        ("publicLoadBalancer", &spec.public_load_balancer),
        ("internalLoadBalancer", &spec.internal_load_balancer),
        ("availabilitySet", &spec.availability_set),
        ("location", &spec.location),
    ];
    for (field, name) in names.into_iter().filter(|(_, name)| !name.is_empty()) {
        report.name(field, name);
    }
    for (index, name) in spec.application_security_groups.iter().enumerate() {
        report.name(&format!("applicationSecurityGroups.{index}"), name);
    }
    match spec.managed_identity.as_str() {
        path if path.is_empty() || path.starts_with('/') => report.path("managedIdentity", path),
        name => report.name("managedIdentity", name),
    }
    report.require(spec.vnet.is_empty() || !spec.subnet.is_empty(), "subnet", "a vnet needs a subnet");
    report.require(spec.subnet.is_empty() || !spec.vnet.is_empty(), "vnet", "a subnet needs a vnet");
    if spec.nat_rule.is_some() && spec.public_load_balancer.is_empty() {
        report.warn("natRule", "this is ignored without a publicLoadBalancer");
    }
    let is_key = spec.ssh_public_key.is_empty() || spec.ssh_key().is_some();
    report.require(is_key, "sshPublicKey", "this must be a public key, encoded in base64");
    if spec.is_windows() && !spec.ssh_public_key.is_empty() {
        report.warn("sshPublicKey", "this is ignored for Windows");
    }
}

fn placement(spec: &Spec, report: &mut Report) {
    let has_both = !spec.zone.is_empty() && !spec.availability_set.is_empty();
    report.require(!has_both, "availabilitySet", "a VM in a zone cannot be in an availability set");
    report.path("capacityReservationGroupID", spec.capacity_reservation_group.trim_start_matches("azure://"));
    if let Some(spot) = spec.spot.as_ref().filter(|spot| spot.max_price.is_some()) {
        let is_price = spot.price().is_some_and(|price| price > 0.0 || price == -1.0);
        report.require(is_price, "spotVMOptions.maxPrice", "this must be a price above 0, or -1");
    }
}

fn image(spec: &Spec, report: &mut Report) {
    let image = &spec.image;
    let has_id = !image.resource_id.is_empty();
    let parts = [
        ("publisher", &image.publisher),
        ("offer", &image.offer),
        ("sku", &image.sku),
        ("version", &image.version),
    ];
    if !has_id && parts.iter().all(|(_, part)| part.is_empty()) {
        return report.require(false, "image", "give a resourceID, or a publisher, offer, sku and version");
    }
    let rule =
        if has_id { "this cannot be set with a resourceID" } else { "this is required without a resourceID" };
    for (field, part) in parts {
        report.require(part.is_empty() == has_id, &format!("image.{field}"), rule);
    }
    let sources: &[&str] = if has_id { &["ID"] } else { &["MarketplaceNoPlan", "MarketplaceWithPlan"] };
    report.choice("image.type", &image.source, sources);
    report.require(
        !has_id || image.resource_id.starts_with('/'),
        "image.resourceID",
        "this must start with /",
    );
}

fn os_disk(spec: &Spec, report: &mut Report) {
    let disk = &spec.os_disk;
    report.require((1..32768).contains(&disk.size), "osDisk.diskSizeGB", "this must be from 1 to 32767");
    report.choice("osDisk.osType", &disk.os_type, &["Linux", "Windows"]);
    report.choice("osDisk.cachingType", &disk.caching_type, &CACHING);
    report.choice("osDisk.managedDisk.storageAccountType", &disk.managed_disk.storage_account_type, &STORAGE);
    report.path("osDisk.managedDisk.diskEncryptionSet.id", &disk.managed_disk.disk_encryption_set.id);
    let ephemeral = &disk.disk_settings.ephemeral_storage_location;
    report.choice("osDisk.diskSettings.ephemeralStorageLocation", ephemeral, &["Local"]);
    let is_cached_well = ephemeral.is_empty() || disk.caching_type == "ReadOnly";
    report.require(is_cached_well, "osDisk.cachingType", "an ephemeral disk needs ReadOnly");
}

fn data_disks(spec: &Spec, report: &mut Report) {
    report.choice("ultraSSDCapability", &spec.ultra_ssd_capability, &SWITCH);
    let is_barred = spec.has_ultra_disk() && spec.ultra_ssd_capability == "Disabled";
    report.require(!is_barred, "ultraSSDCapability", "an UltraSSD_LRS data disk needs this");
    let (mut suffixes, mut luns) = (BTreeSet::from(["osdisk".to_owned()]), BTreeSet::new());
    for (index, disk) in spec.data_disks.iter().enumerate() {
        let field = |name: &str| format!("dataDisks.{index}.{name}");
        let rule = "this must be letters, digits, `_`, `.` and `-`, with a letter or digit at each end";
        report.require(is_plain_name(&disk.name_suffix, LONGEST_DISK_NAME), &field("nameSuffix"), rule);
        report.require(
            suffixes.insert(disk.name_suffix.to_lowercase()),
            &field("nameSuffix"),
            "another disk has this",
        );
        report.require(disk.size >= 4, &field("diskSizeGB"), "this must be at least 4");
        report.require((0..64).contains(&disk.lun), &field("lun"), "this must be from 0 to 63");
        report.require(luns.insert(disk.lun), &field("lun"), "another disk has this");
        report.require(!disk.deletion_policy.is_empty(), &field("deletionPolicy"), "give Delete or Detach");
        report.choice(&field("deletionPolicy"), &disk.deletion_policy, &["Delete", "Detach"]);
        let storage = &disk.managed_disk.storage_account_type;
        report.choice(&field("managedDisk.storageAccountType"), storage, &STORAGE);
        report.choice(
            &field("cachingType"),
            &disk.caching_type,
            if storage == ULTRA { &["None"] } else { &CACHING },
        );
        report.path(&field("managedDisk.diskEncryptionSet.id"), &disk.managed_disk.disk_encryption_set.id);
    }
}

fn security(spec: &Spec, report: &mut Report) {
    const ENCRYPTION: &str = "osDisk.managedDisk.securityProfile.securityEncryptionType";
    const KEYS: &str = "osDisk.managedDisk.securityProfile.diskEncryptionSet.id";
    let (settings, disk) = (&spec.security_profile.settings, &spec.os_disk.managed_disk.security_profile);
    let (kind, encryption) = (settings.security_type.as_str(), disk.security_encryption_type.as_str());
    report.choice("securityProfile.settings.securityType", kind, &["ConfidentialVM", "TrustedLaunch"]);
    report.choice(ENCRYPTION, encryption, &["VMGuestStateOnly", "DiskWithVMGuestState"]);
    let (is_confidential, encrypts_disk) = (kind == "ConfidentialVM", encryption == "DiskWithVMGuestState");
    let rule = "this and the securityType ConfidentialVM need each other";
    report.require(is_confidential != encryption.is_empty(), ENCRYPTION, rule);
    report.path(KEYS, &disk.disk_encryption_set.id);
    let has_idle_keys = encryption.is_empty() && !disk.disk_encryption_set.id.is_empty();
    report.require(!has_idle_keys, KEYS, "this needs a securityEncryptionType");
    let is_twice = encrypts_disk && spec.security_profile.encryption_at_host == Some(true);
    report.require(!is_twice, "securityProfile.encryptionAtHost", "this cannot go with DiskWithVMGuestState");

    let firmwares = [
        ("confidentialVM", "ConfidentialVM", &settings.confidential_vm),
        ("trustedLaunch", "TrustedLaunch", &settings.trusted_launch),
    ];
    for (name, own_kind, firmware) in firmwares {
        let field = format!("securityProfile.settings.{name}");
        let rule = format!("this and the securityType {own_kind} need each other");
        let Some(uefi) = firmware.as_ref().map(|firmware| &firmware.uefi_settings) else {
            report.require(kind != own_kind, &field, &rule);
            continue;
        };
        let switches = [
            ("secureBoot", &uefi.secure_boot, encrypts_disk),
            ("virtualizedTrustedPlatformModule", &uefi.tpm, is_confidential),
        ];
        report.require(kind == own_kind || switches.iter().all(|each| each.1 != "Enabled"), &field, &rule);
        for (switch, value, is_needed) in switches {
            let field = format!("{field}.uefiSettings.{switch}");
            report.choice(&field, value, &SWITCH);
            let is_lacking = kind == own_kind && is_needed && value != "Enabled";
            report.require(!is_lacking, &field, "the disk's securityEncryptionType needs this Enabled");
        }
    }
}

fn diagnostics(spec: &Spec, report: &mut Report) {
    const FIELD: &str = "diagnostics.boot.storageAccountType";
    let Some(boot) = &spec.diagnostics.boot else { return };
    report.require(!boot.storage_account_type.is_empty(), FIELD, "give AzureManaged or CustomerManaged");
    report.choice(FIELD, &boot.storage_account_type, &["AzureManaged", "CustomerManaged"]);
    report.require(
        (boot.storage_account_type == "CustomerManaged") != boot.customer_managed.uri.is_empty(),
        "diagnostics.boot.customerManaged.storageAccountURI",
        "this and the storageAccountType CustomerManaged need each other",
    );
}

fn tags(spec: &Spec, report: &mut Report) {
    report.require(spec.tags.len() <= MOST_TAGS, "tags", &format!("there may be at most {MOST_TAGS}"));
    let mut seen = BTreeSet::new();
    for (name, value) in &spec.tags {
        let field = report.at.key("tags").key(name);
        let is_name = (1..=LONGEST_TAG_NAME).contains(&name.chars().count())
            && !name.contains(|each: char| each.is_control() || "<>%&\\?/".contains(each));
        report.findings.push(if !is_name {
            let rule =
                format!("a tag's name has 1 to {LONGEST_TAG_NAME} characters, and none of < > % & \\ ? /");
            Finding::error(field, rule)
        } else if value.chars().count() > LONGEST_TAG_VALUE {
            Finding::error(field, format!("a tag's value has at most {LONGEST_TAG_VALUE} characters"))
        } else if !seen.insert(name.to_lowercase()) {
            Finding::error(field, "another tag has this name, since Azure ignores case")
        } else if marks::is_reserved(name) {
            Finding::warning(field, "this tag is drover's own, so it is ignored")
        } else {
            continue;
        });
    }
}

impl Report {
    /// For keys and indexes joined by dots.
    fn field(&self, dotted: &str) -> FieldPath {
        dotted.split('.').fold(self.at.clone(), |at, part| match part.parse() {
            Ok(index) => at.index(index),
            Err(_) => at.key(part),
        })
    }

    fn require(&mut self, holds: bool, field: &str, rule: &str) {
        if !holds {
            self.findings.push(Finding::error(self.field(field), rule));
        }
    }

    fn warn(&mut self, field: &str, message: &str) {
        self.findings.push(Finding::warning(self.field(field), message));
    }

    fn choice(&mut self, field: &str, value: &str, allowed: &[&str]) {
        if !value.is_empty() && !allowed.contains(&value) {
            self.findings.push(Finding::not_one_of(self.field(field), "choice", value, allowed));
        }
    }

    fn name(&mut self, field: &str, name: &str) {
        self.require(is_name(name), field, &format!("`{}` is no name in Azure", printable(name)));
    }

    fn path(&mut self, field: &str, path: &str) {
        let is_path = path.is_empty() || path.to_lowercase().starts_with("/subscriptions/");
        self.require(is_path, field, "this must be a resource's ID, which starts with /subscriptions/");
    }
}
