//! The rules for VMs, and for the disks that they make.

use std::time::Instant;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::fixtures::{REGION, SIZES, VENDOR};
use super::store::{Outcome, Store, Work, require, text};
use crate::server::Request;

pub fn put_vm(store: &mut Store, request: &Request, mut body: Value) -> Outcome<()> {
    let path = request.path.as_str();
    let is_new = store.get(path).is_none();
    require(is_new || request.header("if-none-match") != "*", 412, "PreconditionFailed", "The VM exists.")?;
    require(is_new, 409, "PropertyChangeNotAllowed", "A VM's osProfile cannot be changed.")?;
    let nic = text(&body["properties"]["networkProfile"]["networkInterfaces"][0]["id"]).to_owned();
    if let Err(refusal) = check(store, path, &nic, &body) {
        store.reserved.insert(nic.to_lowercase(), Instant::now() + store.lag);
        return Err(refusal);
    }
    let storage = &mut body["properties"]["storageProfile"];
    make_disk(store, path, &mut storage["osDisk"]);
    let data_disks = storage.get_mut("dataDisks").and_then(Value::as_array_mut);
    data_disks.into_iter().flatten().for_each(|disk| make_disk(store, path, disk));
    if storage["imageReference"]["publisher"] == VENDOR && body["plan"].is_null() {
        store.doomed.push((path.to_lowercase(), "VMMarketplaceInvalidInput".to_owned()));
    }
    let properties = &mut body["properties"];
    properties["osProfile"]
        .as_object_mut()
        .unwrap()
        .retain(|key, _| key != "adminPassword" && key != "customData");
    properties["instanceView"] = json!({"statuses": [{"code": "ProvisioningState/creating"}]});
    if properties.get("availabilitySet").is_some() {
        properties["instanceView"]["platformFaultDomain"] = 1.into();
    }
    store.put(path, body);
    Ok(())
}

fn check(store: &Store, path: &str, nic: &str, body: &Value) -> Outcome<()> {
    let invalid = |holds: bool, message: &str| require(holds, 400, "InvalidParameter", message);
    let (properties, os) = (&body["properties"], &body["properties"]["osProfile"]);
    let size = text(&properties["hardwareProfile"]["vmSize"]);
    invalid(SIZES.iter().any(|each| each.0.eq_ignore_ascii_case(size)), "No such vmSize.")?;
    invalid(
        STANDARD.decode(text(&os["customData"])).is_ok_and(|data| data.len() <= 65535),
        "Bad customData.",
    )?;
    let has_only_keys = os["linuxConfiguration"]["disablePasswordAuthentication"] == true;
    invalid(has_only_keys || (8..=72).contains(&text(&os["adminPassword"]).len()), "Bad adminPassword.")?;
    invalid(body["zones"].is_null() || properties["availabilitySet"].is_null(), "A zone excludes a set.")?;
    let is_in_zone = body["zones"].is_null() || body["location"] == REGION;
    require(is_in_zone, 400, "LocationNotSupportAvailabilityZones", "The region has no zones.")?;
    store.require_references(properties, 404, "NotFound")?;
    let mut identities = body["identity"]["userAssignedIdentities"].as_object().into_iter().flatten();
    require(
        identities.all(|(id, _)| store.get(id).is_some()),
        400,
        "FailedIdentityOperation",
        "No such identity.",
    )?;

    let interface = &store.get(nic).unwrap()["properties"];
    require(
        interface["provisioningState"] == "Succeeded",
        429,
        "RetryableError",
        "The interface is not ready.",
    )?;
    require(
        store.user_of(nic, "virtualMachines").is_none(),
        400,
        "NicInUse",
        "Another VM has the interface.",
    )?;
    let is_too_small = interface["enableAcceleratedNetworking"] == true && size == SIZES[1].0;
    require(
        !is_too_small,
        400,
        "VMSizeIsNotPermittedToEnableAcceleratedNetworking",
        "The size is too small.",
    )?;
    let is_clash =
        |disk: &Value| disk["createOption"] != "Attach" && store.get(&disk_path(path, disk)).is_some();
    require(!disks(body).any(is_clash), 409, "ConflictingUserInput", "A disk of this name exists.")
}

/// It gets none of the VM's tags.
fn make_disk(store: &mut Store, vm: &str, disk: &mut Value) {
    if disk["createOption"] != "Attach" && disk.get("diffDiskSettings").is_none() {
        let path = disk_path(vm, disk);
        store.plant(&path, json!({"diskSizeGB": disk["diskSizeGB"]}));
        disk["managedDisk"]["id"] = path.into();
    }
}

/// Writes an operation's outcome into the instance view.
pub fn report(vm: &mut Value, error: Option<&Value>) {
    let mut statuses = vec![match error {
        Some(error) => {
            let code = format!("ProvisioningState/failed/{}", text(&error["code"]));
            json!({"code": code, "level": "Error", "message": error["message"]})
        }
        None => json!({"code": "ProvisioningState/succeeded", "level": "Info"}),
    }];
    let after_start = ["OSProvisioningTimedOut", "VMExtensionProvisioningError"];
    if error.is_none_or(|error| after_start.contains(&text(&error["code"]))) {
        statuses.push(json!({"code": "PowerState/running", "level": "Info"}));
    }
    vm["properties"]["instanceView"]["statuses"] = statuses.into();
}

/// Removes a VM, and starts to delete the disks that go with it.
pub fn dismantle(store: &mut Store, path: &str) {
    let vm = store.body(path).clone();
    store.remove(path);
    for disk in disks(&vm).filter(|disk| disk["deleteOption"] == "Delete") {
        if let Some(path) = disk["managedDisk"]["id"].as_str() {
            store.begin(path, Work::Delete);
        }
    }
}

fn disks(vm: &Value) -> impl Iterator<Item = &Value> {
    let storage = &vm["properties"]["storageProfile"];
    std::iter::once(&storage["osDisk"]).chain(storage["dataDisks"].as_array().into_iter().flatten())
}

fn disk_path(vm: &str, disk: &Value) -> String {
    format!("{}/disks/{}", vm.rsplitn(3, '/').last().unwrap(), text(&disk["name"]))
}
