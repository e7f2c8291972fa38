//! The steps to a VM: its public address, its network interface, the VM, and the marks on its disks.
//!
//! Each call reads what exists and starts at most the next thing, so it may be cut off anywhere.

use drover_machines::{Instance, ProviderError};
use kube::ResourceExt;
use reqwest::Method;
use serde_json::Value;

use super::arm::Sight;
use super::id::{self, Id};
use super::marks::{self, KEEP_MARK, Tags};
use super::refusal::{self, Purpose};
use super::resource::{Progress, Resource};
use super::spec::Spec;
use super::target::{Target, cluster_name, taken};
use super::{availability, deletion, instance, network, vm};
use crate::context::MACHINE_MARK;

pub struct Creation<'a> {
    pub target: Target<'a>,
    pub spec: Spec,
    pub location: String,
    pub tags: Tags,
}

impl<'a> Creation<'a> {
    pub async fn new(target: Target<'a>, spec: Spec) -> Result<Self, ProviderError> {
        let location = target.location()?.to_owned();
        let cluster = target.arm.context.cluster_id().await?;
        let mut tags = marks::shared(&spec.tags, cluster_name(target.machine), &cluster);
        marks::set(&mut tags, MACHINE_MARK, &target.machine.uid().unwrap_or_default());
        Ok(Self { target, spec, location, tags })
    }

    pub async fn advance(&self) -> Result<Instance, ProviderError> {
        let (target, id) = (&self.target, self.target.vm());
        let Some(vm) = target.own_or_free(&id).await? else {
            self.make_vm(&id).await?;
            return Err(started(&id));
        };
        let has_failed = match vm.progress() {
            Progress::Working | Progress::Deleting => return Err(waiting(&id, &vm)),
            Progress::Succeeded => false,
            Progress::Failed => !is_running(&vm),
        };
        self.mark_disks(&vm, has_failed).await?;
        if !has_failed {
            return instance::describe(target, &vm).await;
        }
        let (code, words) = vm.failure();
        let error = refusal::of_code(&format!("creating {id}"), code, words, Purpose::Making);
        // Azure does not try again, and a VM's user data cannot be sent twice, so this one makes way for another.
        if !matches!(error, ProviderError::Invalid(_)) && !target.has_claim {
            target.arm.delete(&id).await?;
        }
        Err(error)
    }

    async fn make_vm(&self, id: &Id) -> Result<(), ProviderError> {
        // First, so that nothing is made and billed while the user data is missing.
        let os_profile = vm::os_profile(self).await?;
        self.make_network().await?;
        let kept = self.clear_disk_names().await?;
        let set = availability::choose(self).await?;
        self.target.arm.put(id, &vm::describe(self, &os_profile, set.as_ref(), &kept)).await
    }

    async fn make_network(&self) -> Result<(), ProviderError> {
        let nic_id = self.target.nic();
        let nic = self.target.own_or_free(&nic_id).await?;
        if is_ready(&nic_id, nic.as_ref())? {
            return Ok(());
        }
        if let Some(id) = self.target.address() {
            let address = self.target.own_or_free(&id).await?;
            if !is_ready(&id, address.as_ref())? {
                return self.start(&id, &network::address(self, &id), address.is_some()).await;
            }
        }
        self.start(&nic_id, &network::interface(self).await?, nic.is_some()).await
    }

    /// Always an error: that the resource is not there yet, or that it had failed. Describing it again is how
    /// a failed one is repaired.
    async fn start(&self, id: &Id, body: &Value, had_failed: bool) -> Result<(), ProviderError> {
        let failure = self.target.arm.failure(Method::PUT, id).await;
        self.target.arm.put(id, body).await?;
        Err(match failure {
            Some(failure) => failure,
            None if had_failed => {
                ProviderError::Unavailable(format!("Azure failed to create {id}, and is trying again"))
            }
            None => started(id),
        })
    }

    /// Deletes the disks of an earlier VM of this machine, and gives those that must be kept.
    async fn clear_disk_names(&self) -> Result<Vec<Id>, ProviderError> {
        let target = &self.target;
        let data_disks = self.spec.data_disks.iter().map(|disk| target.disk(&disk.name_suffix));
        let mut kept = Vec::new();
        for id in std::iter::once(target.os_disk()).chain(data_disks).collect::<Vec<_>>() {
            // Azure itself makes no disk over another.
            let Sight::Found(disk) = target.arm.disk(&id).await? else { continue };
            if disk.progress() == Progress::Deleting
                || disk.holder().is_some_and(|holder| target.vm().is(holder))
            {
                return Err(ProviderError::Pending(format!("{id} is in use or being deleted")));
            } else if !target.has_marked(&disk) {
                return Err(taken(&id));
            } else if disk.tag(KEEP_MARK).is_none() {
                deletion::remove(target, &id, &disk).await?;
                return Err(ProviderError::Pending(format!("Azure is deleting {id}, of an earlier attempt")));
            }
            kept.push(id);
        }
        Ok(kept)
    }

    /// A disk that a VM makes may not get the VM's tags. A VM that failed may not have made them all.
    async fn mark_disks(&self, vm: &Resource, has_failed: bool) -> Result<(), ProviderError> {
        let target = &self.target;
        let mut awaited = None;
        for (name, is_kept) in disks_made_by(vm) {
            let id = target.group.id(id::DISK, name);
            let disk = match target.arm.disk(&id).await? {
                Sight::Found(disk) => disk,
                Sight::Barred => return Ok(()),
                Sight::Absent => {
                    awaited = awaited.or((!has_failed).then_some(id));
                    continue;
                }
            };
            let is_marked = target.has_marked(&disk) && (!is_kept || disk.tag(KEEP_MARK).is_some());
            // One that failed with its VM goes with it, and must not hold up the next attempt.
            let is_doomed = has_failed && !is_kept && disk.progress() == Progress::Failed;
            if is_marked || is_doomed || !disk.holder().is_some_and(|holder| target.vm().is(holder)) {
                continue;
            }
            let mut tags = disk.tags.clone().unwrap_or_default();
            self.tags.iter().for_each(|(name, value)| marks::set(&mut tags, name, value));
            if is_kept {
                marks::set(&mut tags, KEEP_MARK, "true");
            }
            let failure = target.arm.failure(Method::PATCH, &id).await;
            if disk.progress() == Progress::Working || target.arm.tag(&id, &tags).await? {
                failure.map_or(Ok(()), Err)?;
                awaited = Some(id);
            }
        }
        awaited.map_or(Ok(()), |id| Err(ProviderError::Pending(format!("Azure is tagging {id}"))))
    }
}

/// Each one's name, and whether it outlives the VM. An ephemeral disk is no resource.
fn disks_made_by(vm: &Resource) -> Vec<(&str, bool)> {
    let os_disk =
        vm.properties.pointer("/storageProfile/osDisk").filter(|disk| disk["diffDiskSettings"].is_null());
    let data_disks =
        vm.list("/storageProfile/dataDisks").iter().filter(|disk| disk["createOption"] == "Empty");
    let disks = os_disk.into_iter().chain(data_disks);
    disks.filter_map(|disk| Some((disk["name"].as_str()?, disk["deleteOption"] == "Detach"))).collect()
}

/// Such a host may be a node, or become one, whatever failed: its report to Azure while Ignition waits, or an
/// extension that a policy added.
fn is_running(vm: &Resource) -> bool {
    matches!(vm.status("PowerState/"), Some(("running", _)))
}

/// False if it must be described to Azure, for the first time or again.
fn is_ready(id: &Id, found: Option<&Resource>) -> Result<bool, ProviderError> {
    let Some(resource) = found else { return Ok(false) };
    match resource.progress() {
        Progress::Working | Progress::Deleting => Err(waiting(id, resource)),
        Progress::Succeeded => Ok(true),
        Progress::Failed => Ok(false),
    }
}

fn started(id: &Id) -> ProviderError {
    ProviderError::Pending(format!("Azure is creating {id}"))
}

fn waiting(id: &Id, resource: &Resource) -> ProviderError {
    match resource.progress() {
        Progress::Deleting => {
            ProviderError::Pending(format!("Azure is deleting {id}, which will be made again"))
        }
        _ => started(id),
    }
}
