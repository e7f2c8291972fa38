//! A BMC's inventory, in the shape of `status.hardware`.

use drover_redfish::{Drive, Interface, Inventory};
use serde_json::{Value, json};

pub(super) fn details(inventory: &Inventory) -> Value {
    let architecture = match inventory.instruction_set.as_deref() {
        Some("x86-64") => Some("x86_64"),
        Some("ARM-A64") => Some("aarch64"),
        _ => None,
    };
    let interface = |each: &Interface| json!({"name": each.name, "mac": each.mac, "speedGbps": each.megabits.map(|speed| speed / 1000)});
    let drive = |each: &Drive| {
        json!({
            "name": each.name,
            "sizeBytes": each.bytes,
            "vendor": each.manufacturer,
            "model": each.model,
            "serialNumber": each.serial_number,
            "rotational": each.is_rotational,
        })
    };
    let mut details = json!({
        "hostname": inventory.host_name,
        "systemVendor": {
            "manufacturer": inventory.manufacturer,
            "productName": inventory.model,
            "serialNumber": inventory.serial_number,
        },
        "firmware": {"bios": {"version": inventory.bios_version}},
        "ramMebibytes": inventory.memory_mebibytes,
        "cpu": {"arch": architecture, "model": inventory.processor_model, "count": inventory.threads},
        "nics": Value::from_iter(inventory.interfaces.iter().map(interface)),
        "storage": inventory.drives.as_ref().map(|drives| Value::from_iter(drives.iter().map(drive))),
    });
    drop_unknown(&mut details);
    details
}

fn drop_unknown(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_unknown);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_unknown),
        _ => {}
    }
}
