//! The MachineHealthChecks of a summary.

use drover_api::machine::MachineHealthCheck;
use kube::ResourceExt;
use serde::Serialize;

use super::Verdict;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct HealthCheckRow {
    pub namespace: String,
    pub name: String,
    pub machines: i32,
    pub healthy: i32,
    #[serde(flatten)]
    pub verdict: Verdict,
}

pub fn row(check: &MachineHealthCheck) -> HealthCheckRow {
    let status = check.status.clone().unwrap_or_default();
    HealthCheckRow {
        namespace: check.namespace().unwrap_or_default(),
        name: check.name_any(),
        machines: status.expected_machines.unwrap_or_default(),
        healthy: status.current_healthy.unwrap_or_default(),
        verdict: drover_machines::health::assess(check).into(),
    }
}
