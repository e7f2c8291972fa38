//! What an instance of a machine type offers.

use drover_machines::{Capacity, ProviderError};
use reqwest::Method;
use serde::Deserialize;

use super::compute::{Compute, Path};
use super::spec::Spec;

/// As in OpenShift, for a type whose architecture the cloud leaves out.
const ARM_SERIES: [&str; 3] = ["c4a-", "n4a-", "t2a-"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct MachineType {
    guest_cpus: u32,
    /// The API's megabytes are binary.
    memory_mb: u64,
    #[serde(default)]
    accelerators: Vec<Accelerator>,
    #[serde(default)]
    architecture: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Accelerator {
    guest_accelerator_count: u32,
}

/// The spec must be valid.
pub(super) async fn of(compute: &Compute<'_>, project: &str, spec: &Spec) -> Result<Capacity, ProviderError> {
    let name = spec.machine_type();
    let path = Path::of(&["projects", project, "zones", &spec.zone, "machineTypes", name]);
    let found: MachineType = compute.call(Method::GET, &path, &[], None).await.map_err(|refusal| {
        let what = format!("reading the machine type {name}");
        if refusal.is_permanent() { refusal.fatal(&what) } else { refusal.passing(&what) }
    })?;
    let built_in = found.accelerators.first().map(|each| each.guest_accelerator_count);
    let is_arm = match found.architecture.as_str() {
        "ARM64" => true,
        "X86_64" => false,
        _ => ARM_SERIES.iter().any(|series| name.starts_with(series)),
    };
    Ok(Capacity {
        cpus: found.guest_cpus,
        memory_mib: found.memory_mb,
        gpus: spec.gpus.first().map(|gpu| gpu.count.max(1)).or(built_in).unwrap_or_default(),
        architecture: Some(if is_arm { "arm64" } else { "amd64" }.to_owned()),
    })
}
