//! The names of disks, and those that a failed creation left.

use aws_lc_rs::digest::{SHA256, digest};
use drover_api::machine::Machine;
use drover_machines::ProviderError;
use reqwest::Method;
use serde_json::Value;

use super::compute::{Compute, entries};
use super::operations::{Change, History};
use super::place::{MOST_CHARACTERS, Place, spec_of};
use crate::context::MACHINE_MARK;

/// An insert attaches any disk that already has the name it asks for, so no other machine may have this one.
pub(super) fn name(place: &Place, index: usize) -> String {
    let hash = hex::encode(digest(&SHA256, place.owner.as_bytes()));
    let suffix = format!("-{}-{index}", &hash[..10]);
    place.name.chars().take(MOST_CHARACTERS - suffix.len()).chain(suffix.chars()).collect()
}

/// The disks that were made to go with an instance, and have none.
///
/// Once a creation has succeeded, the cloud deletes such disks itself. One that is left then was detached or kept
/// by someone, on purpose.
pub(super) async fn stranded(
    compute: &Compute<'_>,
    place: &Place,
    machine: &Machine,
) -> Result<Vec<String>, ProviderError> {
    if place.is_recorded {
        return Ok(Vec::new());
    }
    let mark = format!("labels.{MACHINE_MARK}");
    let marked: Vec<Value> = match compute.list(&place.zonal(&["disks"]), (&mark, &place.owner)).await {
        Ok(marked) => marked,
        // OpenShift's own credentials lack this permission, and their machines must still be deletable.
        Err(refusal) if refusal.is_forbidden() => {
            tracing::warn!(machine = place.name, "without compute.disks.list, no stranded disk can be found");
            return Ok(Vec::new());
        }
        Err(refusal) => return Err(refusal.passing("listing disks")),
    };
    let is_stranded = |name: &String| {
        marked.iter().any(|disk| {
            disk["name"] == *name
                && disk["labels"][MACHINE_MARK] == place.owner
                && entries(&disk["users"]).is_empty()
        })
    };
    let wanted = entries(&spec_of(machine)["disks"]).iter().enumerate();
    let disposable =
        wanted.filter(|(_, disk)| disk["autoDelete"] == true).map(|(index, _)| name(place, index));
    Ok(disposable.filter(is_stranded).collect())
}

pub(super) async fn delete_stranded(
    compute: &Compute<'_>,
    place: &Place,
    machine: &Machine,
) -> Result<(), ProviderError> {
    let Some(name) = stranded(compute, place, machine).await?.pop() else { return Ok(()) };
    let disk = place.zonal(&["disks", &name]);
    let history = History::of(compute, place, &disk).await?;
    Err(history
        .next(Change::Delete, format!("deleting the disk {name}"))?
        .send(Method::DELETE, &disk, None)
        .await)
}
