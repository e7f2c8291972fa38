//! The part of each resource's description that the mock knows. It refuses any other field.
//!
//! A text is a type, or choices joined by `|`. A key that ends in `!` is required, and `*` is any key.

use serde_json::{Value, json};

use super::store::{Outcome, refusal, text};

const STORAGE: &str =
    "Standard_LRS|Premium_LRS|StandardSSD_LRS|UltraSSD_LRS|Premium_ZRS|StandardSSD_ZRS|PremiumV2_LRS";
const CACHING: &str = "None|ReadOnly|ReadWrite";

pub fn check(value: &Value, shape: &Value, at: &str) -> Outcome<()> {
    let wrong = |what: &str| Err(refusal(400, "InvalidRequestContent", &format!("{at} {what}.")));
    match (value, shape) {
        (Value::Object(fields), Value::Object(known)) => {
            let mut required = known.keys().filter_map(|key| key.strip_suffix('!'));
            if let Some(key) = required.find(|key| !fields.contains_key(*key)) {
                return wrong(&format!("lacks {key}"));
            }
            fields.iter().try_for_each(|(key, field)| {
                match known.get(key).or(known.get(&format!("{key}!"))).or(known.get("*")) {
                    Some(shape) => check(field, shape, &format!("{at}.{key}")),
                    None => wrong(&format!("has no member {key}")),
                }
            })
        }
        (Value::Array(items), Value::Array(shape)) => {
            items.iter().try_for_each(|item| check(item, &shape[0], at))
        }
        (Value::String(given), _) if shape == "any" || (shape == "text" && !given.is_empty()) => Ok(()),
        (Value::String(given), _)
            if !given.is_empty() && text(shape).split('|').any(|choice| choice == given) =>
        {
            Ok(())
        }
        (Value::Number(number), _) if shape == "number" || (shape == "integer" && number.is_i64()) => Ok(()),
        (Value::Bool(_), _) if shape == "boolean" => Ok(()),
        _ => wrong(&format!("is not {shape}")),
    }
}

fn resource(mut shape: Value) -> Value {
    shape["location!"] = "text".into();
    shape["tags"] = json!({"*": "any"});
    shape
}

pub fn address() -> Value {
    resource(json!({"sku": {"name": "Basic|Standard"}, "properties!": {
        "publicIPAddressVersion": "IPv4|IPv6",
        "publicIPAllocationMethod": "Static|Dynamic",
        "dnsSettings": {"domainNameLabel": "text"},
    }}))
}

pub fn nic() -> Value {
    let reference = json!({"id!": "text"});
    resource(json!({"properties!": {
        "enableAcceleratedNetworking": "boolean",
        "networkSecurityGroup": reference,
        "ipConfigurations!": [{"name!": "text", "properties!": {
            "primary": "boolean",
            "subnet!": reference,
            "privateIPAddressVersion": "IPv4|IPv6",
            "privateIPAllocationMethod": "Static|Dynamic",
            "publicIPAddress": reference,
            "loadBalancerBackendAddressPools": [reference],
            "loadBalancerInboundNatRules": [reference],
            "applicationSecurityGroups": [reference],
        }}],
    }}))
}

pub fn availability_set() -> Value {
    let properties = json!({"platformFaultDomainCount": "integer", "platformUpdateDomainCount": "integer"});
    resource(json!({"sku": {"name": "Aligned|Classic"}, "properties": properties}))
}

pub fn disk_update() -> Value {
    json!({"tags": {"*": "any"}})
}

pub fn vm() -> Value {
    let reference = json!({"id!": "text"});
    resource(json!({
        "zones": ["text"],
        "plan": {"name!": "text", "publisher!": "text", "product!": "text"},
        "identity": {"type!": "SystemAssigned|UserAssigned|None", "userAssignedIdentities": {"*": {}}},
        "properties!": {
            "hardwareProfile!": {"vmSize!": "text"},
            "storageProfile!": storage_profile(&reference),
            "osProfile!": os_profile(),
            "networkProfile!": {"networkInterfaces!": [{"id!": "text", "properties": {"primary": "boolean"}}]},
            "securityProfile": {
                "encryptionAtHost": "boolean",
                "securityType": "TrustedLaunch|ConfidentialVM",
                "uefiSettings": {"secureBootEnabled": "boolean", "vTpmEnabled": "boolean"},
            },
            "diagnosticsProfile": {"bootDiagnostics": {"enabled": "boolean", "storageUri": "text"}},
            "additionalCapabilities": {"ultraSSDEnabled": "boolean"},
            "availabilitySet": reference,
            "capacityReservation": {"capacityReservationGroup": reference},
            "priority": "Regular|Low|Spot",
            "evictionPolicy": "Deallocate|Delete",
            "billingProfile": {"maxPrice": "number"},
        },
    }))
}

fn storage_profile(reference: &Value) -> Value {
    let encryption = "VMGuestStateOnly|DiskWithVMGuestState|NonPersistedTPM";
    let disk = json!({
        "name!": "text",
        "createOption!": "FromImage|Empty|Attach",
        "deleteOption": "Delete|Detach",
        "diskSizeGB": "integer",
        "caching": CACHING,
        "managedDisk!": {
            "id": "text",
            "storageAccountType": STORAGE,
            "diskEncryptionSet": reference,
            "securityProfile": {"securityEncryptionType": encryption, "diskEncryptionSet": reference},
        },
    });
    let (mut os_disk, mut data_disk) = (disk.clone(), disk);
    os_disk["osType"] = "Linux|Windows".into();
    os_disk["diffDiskSettings"] = json!({"option": "Local"});
    data_disk["lun!"] = "integer".into();
    let image = json!({"id": "text", "publisher": "text", "offer": "text", "sku": "text", "version": "text"});
    json!({"imageReference!": image, "osDisk!": os_disk, "dataDisks": [data_disk]})
}

fn os_profile() -> Value {
    json!({
        "computerName!": "text",
        "adminUsername!": "text",
        "adminPassword": "text",
        "customData": "text",
        "linuxConfiguration": {
            "disablePasswordAuthentication": "boolean",
            "ssh": {"publicKeys": [{"path!": "text", "keyData!": "text"}]},
        },
        "windowsConfiguration": {"enableAutomaticUpdates": "boolean", "additionalUnattendContent": [{
            "passName": "OobeSystem",
            "componentName": "Microsoft-Windows-Shell-Setup",
            "settingName": "AutoLogon|FirstLogonCommands",
            "content": "text",
        }]},
    })
}
