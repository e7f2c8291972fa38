//! What a region offers: its sizes of VM, and its availability sets.

use std::str::FromStr;

use drover_machines::{Capacity, ProviderError};
use drover_manifest::printable;
use serde_json::Value;

use super::id::{self, Kind};
use super::resource::items;
use super::spec::USUAL_SIZE;
use super::target::{Target, text};

/// Azure's gigabytes of memory are binary.
const MIB_IN_GB: f64 = 1024.0;

pub fn find<'a>(skus: &'a [Value], kind: Kind, name: &str) -> Option<&'a Value> {
    let is_named = |sku: &Value| sku["name"].as_str().is_some_and(|each| each.eq_ignore_ascii_case(name));
    skus.iter().find(|sku| sku["resourceType"] == kind.collection && is_named(sku))
}

pub fn capability<T: FromStr>(sku: &Value, name: &str) -> Option<T> {
    items(&sku["capabilities"]).iter().find(|each| each["name"] == name)?["value"].as_str()?.parse().ok()
}

pub async fn capacity(target: &Target<'_>) -> Result<Capacity, ProviderError> {
    let (size, location) = (text(target.machine, "/vmSize").unwrap_or(USUAL_SIZE), target.location()?);
    let skus = target.arm.skus(&target.group.subscription, location).await?;
    let shown = printable(size);
    let unlisted = || ProviderError::Invalid(format!("Azure lists no size {shown} in {location}"));
    let untold = || ProviderError::Unavailable(format!("Azure does not say how large {shown} is"));
    capacity_of(find(&skus, id::VM, size).ok_or_else(unlisted)?).ok_or_else(untold)
}

fn capacity_of(sku: &Value) -> Option<Capacity> {
    let architecture = match capability::<String>(sku, "CpuArchitectureType").as_deref() {
        Some("x64") => Some("amd64"),
        Some("Arm64") => Some("arm64"),
        _ => None,
    };
    Some(Capacity {
        // A constrained size, such as Standard_M8-2ms, has fewer than its `vCPUs`.
        cpus: capability(sku, "vCPUsAvailable").or(capability(sku, "vCPUs"))?,
        memory_mib: (capability::<f64>(sku, "MemoryGB")? * MIB_IN_GB) as u64,
        gpus: capability(sku, "GPUs").unwrap_or_default(),
        architecture: architecture.map(str::to_owned),
    })
}
