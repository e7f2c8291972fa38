//! The steps away from a VM. Azure deletes nothing that is attached, so the VM goes first, then its disks and
//! network interface, and then its public address.

use drover_machines::ProviderError;
use reqwest::Method;

use super::arm::Sight;
use super::availability;
use super::id::{self, Id};
use super::marks::KEEP_MARK;
use super::resource::{Progress, Resource};
use super::target::Target;
use crate::context::MACHINE_MARK;

/// All of the machine's that is to be deleted, but for its VM.
pub struct Remains {
    pub seen: Vec<(Id, Resource)>,
    is_os_disk_hidden: bool,
}

pub async fn advance(target: &Target<'_>) -> Result<(), ProviderError> {
    if let Some(vm) = target.own(&target.vm()).await? {
        return remove(target, &target.vm(), &vm).await;
    }
    let Remains { seen, is_os_disk_hidden } = remains(target).await?;
    // Upstream's OS disks outlive their VMs. Where only a deletion's answer can tell that one is gone, the
    // network interface stays until then, and so keeps the machine.
    if is_os_disk_hidden && target.has_claim && !target.arm.delete(&target.os_disk()).await? {
        return Ok(());
    }
    let has_nic = seen.iter().any(|(id, _)| id.kind == id::NIC);
    // One that cannot be deleted, as under a lock, must not keep the others on the bill.
    let mut outcome = Ok(());
    for (id, resource) in &seen {
        if !(has_nic && id.kind == id::ADDRESS) {
            let removed = remove(target, id, resource).await;
            if matches!(removed, Err(ProviderError::Throttled(..))) {
                return removed;
            }
            outcome = outcome.and(removed);
        }
    }
    outcome
}

pub async fn remains(target: &Target<'_>) -> Result<Remains, ProviderError> {
    let mut remains = Vec::new();
    let os_disk = target.arm.disk(&target.os_disk()).await?;
    let is_os_disk_hidden = matches!(os_disk, Sight::Barred);
    if let Sight::Found(disk) = os_disk
        && target.owns(&disk)
    {
        remains.push((target.os_disk(), *disk));
    }
    for id in target.disposable_data_disks() {
        let Sight::Found(disk) = target.arm.disk(&id).await? else { continue };
        // One without marks goes with its VM, or else was meant to stay.
        if target.owns(&disk) && disk.tag(MACHINE_MARK).is_some() && disk.tag(KEEP_MARK).is_none() {
            remains.push((id, *disk));
        }
    }
    for id in [Some(target.nic()), target.address()].into_iter().flatten() {
        remains.extend(target.own(&id).await?.map(|resource| (id, resource)));
    }
    // An orphan, or a machine whose spec was edited, may have an address that its spec does not tell of.
    if remains.iter().all(|(id, _)| id.kind != id::ADDRESS) {
        let listed = target.arm.list(&target.group, id::ADDRESS).await?;
        let marked = listed.into_iter().filter(|address| target.has_marked(address));
        remains.extend(marked.map(|address| (target.group.id(id::ADDRESS, &address.name), address)));
    }
    remains.extend(availability::abandoned(target).await?);
    Ok(Remains { seen: remains, is_os_disk_hidden })
}

/// Starts a deletion, unless one is under way. One that failed is started again, and its reason is the error.
pub async fn remove(target: &Target<'_>, id: &Id, resource: &Resource) -> Result<(), ProviderError> {
    if resource.progress() == Progress::Deleting {
        return Ok(());
    }
    let failure = target.arm.failure(Method::DELETE, id).await;
    target.arm.delete(id).await?;
    failure.map_or(Ok(()), Err)
}
