//! The mock's methods that make and delete instances and disks.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::engine::{Effect, Engine, effect, items, last, link, path_of, text};
use super::shapes::{self, check, invalid};
use super::{PROJECT, error};
use crate::server::Response;

/// No image fits it, which shows only once the disks are made.
pub(super) const ARM_TYPE: &str = "t2a-standard-4";
pub(super) const WRONG_ARCHITECTURE: &str = "boot disk architecture (X86_64) is not compatible";

const MACHINE_TYPES: [&str; 4] = ["n1-standard-4", "n2-standard-4", "n2d-standard-4", ARM_TYPE];
const DISK_TYPES: [&str; 3] = ["pd-standard", "pd-balanced", "pd-ssd"];

impl Engine {
    pub(super) fn offer_machine_types(&mut self, zone: &str) {
        for name in MACHINE_TYPES {
            let memory = if name.starts_with("n1-") { 15360 } else { 16384 };
            let architecture = if name == ARM_TYPE { "ARM64" } else { "X86_64" };
            let offer = json!({"guestCpus": 4, "memoryMb": memory, "architecture": architecture});
            self.put(&format!("projects/{PROJECT}/zones/{zone}/machineTypes/{name}"), offer);
        }
    }

    pub(super) fn insert_instance(
        &mut self,
        zone: &str,
        path: &str,
        body: Value,
    ) -> Result<Effect, Response> {
        self.check_instance(zone, &body)?;
        self.require_free(path)?;
        self.inserts.push(body.clone());
        let mut instance = body;
        instance.as_object_mut().unwrap().remove("params");
        instance["disks"] =
            items(&instance["disks"]).iter().map(|disk| self.attach(zone, path, disk)).collect();
        instance["machineType"] =
            link(&format!("projects/{PROJECT}/{}", text(&instance["machineType"]))).into();
        (instance["zone"], instance["status"]) = (link(zone).into(), "PROVISIONING".into());
        let is_arm = last(text(&instance["machineType"])) == ARM_TYPE;
        self.put(path, instance);

        let (path, number) = (path.to_owned(), self.inserts.len() % 250);
        Ok(Box::new(move |engine| {
            let mismatch =
                is_arm.then(|| (400, "INVALID_USAGE".into(), format!("The {WRONG_ARCHITECTURE}.")));
            if let Some(failure) = mismatch.or_else(|| engine.insert_failure.clone()) {
                match engine.resources.get_mut(&path) {
                    Some(instance) if engine.keeps_failed_instances => {
                        instance["status"] = "TERMINATED".into()
                    }
                    _ => engine.remove_instance(&path, false),
                }
                return Err(failure);
            }
            let Some(instance) = engine.resources.get_mut(&path) else { return Ok(()) };
            instance["status"] = "RUNNING".into();
            for (index, interface) in
                instance["networkInterfaces"].as_array_mut().unwrap().iter_mut().enumerate()
            {
                interface["networkIP"] = format!("10.0.{index}.{number}").into();
                if let Some(access) = interface.pointer_mut("/accessConfigs/0") {
                    access["natIP"] = format!("203.0.113.{number}").into();
                }
            }
            Ok(())
        }))
    }

    fn check_instance(&self, zone: &str, body: &Value) -> Result<(), Response> {
        check(body, &shapes::instance(), "resource")?;
        let require = |holds: bool, field: &str, why: &str| {
            if holds { Ok(()) } else { Err(invalid(&format!("resource.{field}"), why)) }
        };
        let is_offered = |chosen: &Value, collection: &str, names: &[&str]| {
            names.iter().any(|name| *chosen == format!("zones/{}/{collection}/{name}", last(zone)))
        };
        require(body["name"].is_string(), "name", "It is required.")?;
        require(
            is_offered(&body["machineType"], "machineTypes", &MACHINE_TYPES),
            "machineType",
            "No such type.",
        )?;
        require(body["disks"][0]["boot"] == true, "disks", "The first disk must be the boot disk.")?;
        for disk in items(&body["disks"]).iter().map(|disk| &disk["initializeParams"]) {
            require(is_offered(&disk["diskType"], "diskTypes", &DISK_TYPES), "disks", "No such disk type.")?;
            if let Some(image) = disk.get("sourceImage") {
                self.get(path_of(image))?;
            }
        }
        require(!items(&body["networkInterfaces"]).is_empty(), "networkInterfaces", "One is required.")?;
        for interface in items(&body["networkInterfaces"]) {
            let exists =
                ["network", "subnetwork"].iter().all(|field| self.get(path_of(&interface[*field])).is_ok());
            require(exists, "networkInterfaces", "The referenced resource cannot be found.")?;
        }
        let mut keys = BTreeSet::new();
        let is_unique = items(&body["metadata"]["items"]).iter().all(|item| keys.insert(text(&item["key"])));
        require(is_unique, "metadata", "It has duplicate keys.")?;

        let (scheduling, gpus) = (&body["scheduling"], items(&body["guestAccelerators"]));
        let is_known =
            |gpu: &Value| is_offered(&gpu["acceleratorType"], "acceleratorTypes", &["nvidia-tesla-t4"]);
        require(gpus.iter().all(is_known), "guestAccelerators", "No such type.")?;
        require(
            gpus.is_empty() || scheduling["onHostMaintenance"] == "TERMINATE",
            "scheduling",
            "GPUs cannot migrate.",
        )?;
        let is_interruptible = scheduling["preemptible"] == true || scheduling["provisioningModel"] == "SPOT";
        require(
            !is_interruptible || scheduling["automaticRestart"] != true,
            "scheduling",
            "It cannot be restarted.",
        )
    }

    /// As the API describes, a disk that already has the name is attached in place of a new one.
    fn attach(&mut self, zone: &str, instance: &str, disk: &Value) -> Value {
        let wanted = &disk["initializeParams"];
        let path = format!("{zone}/disks/{}", wanted["diskName"].as_str().unwrap_or(last(instance)));
        if !self.resources.contains_key(&path) {
            self.put(&path, json!({"labels": wanted["labels"], "status": "READY"}));
        }
        self.edit_list(&path, "users", |users| users.push(link(instance).into()));
        json!({"source": link(&path), "boot": disk["boot"], "autoDelete": disk["autoDelete"]})
    }

    pub(super) fn delete_instance(&mut self, path: &str) -> Result<Effect, Response> {
        let instance = self.get(path)?;
        if instance["deletionProtection"] == true {
            return Err(error(400, "invalidResourceUsage", "It is protected against deletion."));
        }
        if instance["status"] == "PROVISIONING" {
            return Err(error(400, "resourceNotReady", &format!("The resource '{path}' is not ready")));
        }
        self.resources.get_mut(path).unwrap()["status"] = "STOPPING".into();
        Ok(effect(path, |engine, path| engine.remove_instance(path, true)))
    }

    /// It leaves its groups, but stays in its target pools.
    fn remove_instance(&mut self, path: &str, takes_disks: bool) {
        let instance = self.resources.remove(path).unwrap_or_default();
        for disk in items(&instance["disks"]) {
            self.edit_list(path_of(&disk["source"]), "users", Vec::clear);
            if takes_disks && disk["autoDelete"] == true {
                self.resources.remove(path_of(&disk["source"]));
            }
        }
        let groups: Vec<_> =
            self.resources.keys().filter(|each| each.contains("/instanceGroups/")).cloned().collect();
        for group in groups {
            self.edit_list(&group, "instances", |members| members.retain(|each| path_of(each) != path));
        }
    }

    pub(super) fn delete_disk(&self, path: &str) -> Result<Effect, Response> {
        if !items(&self.get(path)?["users"]).is_empty() {
            return Err(error(
                400,
                "resourceInUseByAnotherResource",
                &format!("The disk '{path}' is in use"),
            ));
        }
        Ok(effect(path, |engine, path| drop(engine.resources.remove(path))))
    }
}
