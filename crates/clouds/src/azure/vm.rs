//! The description of a machine's VM.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use drover_machines::ProviderError;
use serde_json::{Value, json};

use super::creation::Creation;
use super::id::{self, Id};
use super::spec::{DataDisk, Spec, given};

/// The account that Azure insists on, under upstream's name for it.
const ADMINISTRATOR: &str = "capi";

/// Azure's limit on custom data.
const MOST_USER_DATA_BYTES: usize = 65535;

/// Windows only stores custom data, so the first logon runs it as a script.
const WINDOWS_COMMANDS: [&str; 2] = [
    r"cmd /c copy C:\AzureData\CustomData.bin C:\init.ps1",
    r"powershell.exe -NonInteractive -ExecutionPolicy Bypass -File C:\init.ps1",
];

/// `kept` are the data disks that an earlier VM of this machine left, which are attached and not made.
pub fn describe(creation: &Creation<'_>, os_profile: &Value, set: Option<&Id>, kept: &[Id]) -> Value {
    let Creation { target, spec, .. } = creation;
    let image = &spec.image;
    let plan = (image.source == "MarketplaceWithPlan")
        .then(|| json!({"publisher": image.publisher, "product": image.offer, "name": image.sku}));
    let identity = given(&spec.managed_identity).map(|name| {
        let path =
            if name.starts_with('/') { name.to_owned() } else { target.group.id(id::IDENTITY, name).path() };
        json!({"type": "UserAssigned", "userAssignedIdentities": {path: {}}})
    });
    let ultra = given(&spec.ultra_ssd_capability).map(|switch| switch == "Enabled");
    let ultra = ultra.or(spec.has_ultra_disk().then_some(true));
    let diagnostics = spec.diagnostics.boot.as_ref().map(
        |boot| json!({"bootDiagnostics": {"enabled": true, "storageUri": given(&boot.customer_managed.uri)}}),
    );
    let reservation = reference(spec.capacity_reservation_group.trim_start_matches("azure://"));
    let data_disks =
        spec.data_disks.iter().map(|disk| data_disk(disk, &target.disk(&disk.name_suffix), kept));
    let spot = spec.spot.as_ref();
    json!({
        "location": creation.location,
        "zones": given(&spec.zone).map(|zone| [zone]),
        "tags": creation.tags,
        "plan": plan,
        "identity": identity,
        "properties": {
            "hardwareProfile": {"vmSize": spec.size()},
            "storageProfile": {
                "imageReference": image_reference(spec, &target.group.subscription),
                "osDisk": os_disk(spec, &target.os_disk()),
                "dataDisks": data_disks.collect::<Vec<_>>(),
            },
            "osProfile": os_profile,
            "networkProfile": {"networkInterfaces": [{"id": target.nic().path(), "properties": {"primary": true}}]},
            "securityProfile": security_profile(spec),
            "diagnosticsProfile": diagnostics,
            "additionalCapabilities": ultra.map(|is_on| json!({"ultraSSDEnabled": is_on})),
            "availabilitySet": set.map(|set| json!({"id": set.path()})),
            "capacityReservation": reservation.map(|group| json!({"capacityReservationGroup": group})),
            "priority": spot.map(|_| "Spot"),
            "evictionPolicy": spot.map(|_| "Delete"),
            "billingProfile": spot.and_then(|spot| spot.price()).map(|price| json!({"maxPrice": price})),
        },
    })
}

/// The host's name, its account and its user data.
pub async fn os_profile(Creation { target, spec, .. }: &Creation<'_>) -> Result<Value, ProviderError> {
    let secret = target.arm.context.secret(target.machine, spec.user_data()).await?;
    let user_data = secret.bytes("userData")?;
    if user_data.len() > MOST_USER_DATA_BYTES {
        return Err(secret.fault(&format!("has more userData than Azure's {MOST_USER_DATA_BYTES} bytes")));
    }
    let mut profile = json!({
        "computerName": target.vm().name,
        "adminUsername": ADMINISTRATOR,
        "customData": given(&STANDARD.encode(user_data)),
    });
    if let Some(key) = spec.ssh_key().filter(|_| !spec.is_windows()) {
        let key = json!({"path": format!("/home/{ADMINISTRATOR}/.ssh/authorized_keys"), "keyData": key});
        profile["linuxConfiguration"] =
            json!({"disablePasswordAuthentication": true, "ssh": {"publicKeys": [key]}});
        return Ok(profile);
    }
    let password = throwaway_password()?;
    if spec.is_windows() {
        profile["windowsConfiguration"] = windows_configuration(&password);
    }
    profile["adminPassword"] = password.into();
    Ok(profile)
}

/// Azure wants a key or a password. The prefix meets its rule on kinds of characters.
fn throwaway_password() -> Result<String, ProviderError> {
    let mut random = [0; 24];
    aws_lc_rs::rand::fill(&mut random)
        .map_err(|_| ProviderError::Unavailable("there are no random numbers for a password".to_owned()))?;
    Ok(format!("Aa0-{}", hex::encode(random)))
}

fn windows_configuration(password: &str) -> Value {
    let logon = format!(
        "<AutoLogon><Enabled>true</Enabled><LogonCount>1</LogonCount><Username>{ADMINISTRATOR}</Username>\
         <Password><Value>{password}</Value></Password></AutoLogon>"
    );
    let commands = WINDOWS_COMMANDS.iter().zip(11..).map(|(line, order)| {
        format!(
            "<SynchronousCommand><CommandLine>{line}</CommandLine><Order>{order}</Order></SynchronousCommand>"
        )
    });
    let commands = format!("<FirstLogonCommands>{}</FirstLogonCommands>", commands.collect::<String>());
    let settings = [("AutoLogon", logon), ("FirstLogonCommands", commands)].map(|(name, content)| {
        json!({
            "passName": "OobeSystem",
            "componentName": "Microsoft-Windows-Shell-Setup",
            "settingName": name,
            "content": content,
        })
    });
    json!({"enableAutomaticUpdates": false, "additionalUnattendContent": settings})
}

/// OpenShift's installer leaves the subscription out of an image's ID.
fn image_reference(Spec { image, .. }: &Spec, subscription: &str) -> Value {
    match given(&image.resource_id) {
        Some(path) if path.to_lowercase().starts_with("/subscriptions/") => json!({"id": path}),
        Some(path) => json!({"id": format!("/subscriptions/{subscription}{path}")}),
        None => {
            json!({"publisher": image.publisher, "offer": image.offer, "sku": image.sku, "version": image.version})
        }
    }
}

fn os_disk(Spec { os_disk: disk, .. }: &Spec, id: &Id) -> Value {
    let (managed, security) = (&disk.managed_disk, &disk.managed_disk.security_profile);
    let security = given(&security.security_encryption_type).map(|kind| {
        json!({"securityEncryptionType": kind, "diskEncryptionSet": reference(&security.disk_encryption_set.id)})
    });
    json!({
        "name": id.name,
        "createOption": "FromImage",
        // So it cannot be left behind in the time before it has its marks.
        "deleteOption": "Delete",
        "osType": given(&disk.os_type),
        "diskSizeGB": disk.size,
        "caching": given(&disk.caching_type),
        "diffDiskSettings": given(&disk.disk_settings.ephemeral_storage_location).map(|place| json!({"option": place})),
        "managedDisk": {
            "storageAccountType": given(&managed.storage_account_type),
            "diskEncryptionSet": reference(&managed.disk_encryption_set.id),
            "securityProfile": security,
        },
    })
}

fn data_disk(disk: &DataDisk, id: &Id, kept: &[Id]) -> Value {
    let is_kept = kept.iter().any(|each| each.name == id.name);
    let managed = json!({
        "storageAccountType": given(&disk.managed_disk.storage_account_type).unwrap_or("Premium_LRS"),
        "diskEncryptionSet": reference(&disk.managed_disk.disk_encryption_set.id),
    });
    json!({
        "name": id.name,
        "lun": disk.lun,
        "createOption": if is_kept { "Attach" } else { "Empty" },
        "deleteOption": disk.deletion_policy,
        "diskSizeGB": (!is_kept).then_some(disk.size),
        "caching": given(&disk.caching_type),
        "managedDisk": if is_kept { json!({"id": id.path()}) } else { managed },
    })
}

fn security_profile(Spec { security_profile: profile, .. }: &Spec) -> Option<Value> {
    let uefi = profile.settings.uefi().map(
        |uefi| json!({"secureBootEnabled": uefi.secure_boot == "Enabled", "vTpmEnabled": uefi.tpm == "Enabled"}),
    );
    // Azure refuses even `false` in a subscription that has not turned the feature on.
    let at_host = profile.encryption_at_host.filter(|is_on| *is_on);
    (uefi.is_some() || at_host.is_some()).then(|| {
        json!({
            "encryptionAtHost": at_host,
            "securityType": given(&profile.settings.security_type),
            "uefiSettings": uefi,
        })
    })
}

fn reference(path: &str) -> Option<Value> {
    given(path).map(|path| json!({"id": path}))
}
