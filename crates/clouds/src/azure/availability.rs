//! The availability set that a MachineSet's machines share where there are no zones.

use drover_machines::ProviderError;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::creation::Creation;
use super::id::{self, Id};
use super::resource::{Resource, items};
use super::spec::given;
use super::target::{Target, cluster_name, text};
use super::{marks, sku};
use crate::context::{CLUSTER_MARK, MACHINE_MARK};

const SET_LABEL: &str = "machine.openshift.io/cluster-api-machineset";

/// Azure allows 80 characters, and `-as` takes three.
const LONGEST_STEM: usize = 77;

/// Every region with availability sets has at least one fault domain, and most have two or three.
const USUAL_FAULT_DOMAINS: u32 = 2;
const UPDATE_DOMAINS: u32 = 5;

/// The set that the VM is to be in, which is made if it is due and missing.
pub async fn choose(creation: &Creation<'_>) -> Result<Option<Id>, ProviderError> {
    let Creation { target, spec, location, .. } = creation;
    if let Some(name) = given(&spec.availability_set) {
        return Ok(Some(target.group.id(id::AVAILABILITY_SET, name)));
    }
    let Some(set) = automatic(target).filter(|_| spec.spot.is_none()) else { return Ok(None) };
    let skus = target.arm.skus(&target.group.subscription, location).await?;
    // Azure will have its own words for a size that it does not list.
    if sku::find(&skus, id::VM, spec.size()).is_none_or(has_zones) {
        return Ok(None);
    }
    if target.arm.get(&set).await?.is_none() {
        let faults = sku::find(&skus, set.kind, "Aligned")
            .and_then(|aligned| sku::capability(aligned, "MaximumPlatformFaultDomainCount"))
            .unwrap_or(USUAL_FAULT_DOMAINS);
        let updates = if faults == 1 { 1 } else { UPDATE_DOMAINS };
        let mut tags = creation.tags.clone();
        tags.remove(MACHINE_MARK);
        let properties = json!({"platformFaultDomainCount": faults, "platformUpdateDomainCount": updates});
        let body =
            json!({"location": location, "tags": tags, "sku": {"name": "Aligned"}, "properties": properties});
        target.arm.put(&set, &body).await?;
    }
    Ok(Some(set))
}

/// The machine's set, if this cluster made it and no VM is left in it. A sibling that was just about to join it
/// is refused, and makes it again.
pub async fn abandoned(target: &Target<'_>) -> Result<Option<(Id, Resource)>, ProviderError> {
    let Some(id) = automatic(target) else { return Ok(None) };
    let Some(set) = target.arm.get(&id).await? else { return Ok(None) };
    let cluster = target.arm.context.cluster_id().await?;
    let is_inherited =
        target.has_claim && marks::owners(&set).any(|name| Some(name) == cluster_name(target.machine));
    let is_own = is_inherited || set.tag(CLUSTER_MARK) == Some(&cluster);
    Ok((is_own && set.list("/virtualMachines").is_empty()).then_some((id, set)))
}

fn automatic(target: &Target<'_>) -> Option<Id> {
    let machine = target.machine;
    if text(machine, "/zone").or(text(machine, "/availabilitySet")).is_some() {
        return None;
    }
    let (set, cluster) = (machine.labels().get(SET_LABEL)?, cluster_name(machine).unwrap_or_default());
    let stem = if set.starts_with(cluster) { set.clone() } else { format!("{cluster}_{set}") };
    let name = stem.chars().take(LONGEST_STEM).collect::<String>() + "-as";
    id::is_plain_name(&name, usize::MAX).then(|| target.group.id(id::AVAILABILITY_SET, &name))
}

fn has_zones(sku: &Value) -> bool {
    items(&sku["locationInfo"]).iter().any(|place| !items(&place["zones"]).is_empty())
}
