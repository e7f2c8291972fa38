//! The orphaned instances of a summary.

use drover_api::machine::OrphanedInstance;
use kube::ResourceExt;
use serde::Serialize;

use super::Verdict;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct OrphanRow {
    pub namespace: String,
    pub name: String,
    #[serde(rename = "providerID")]
    pub provider_id: String,
    #[serde(flatten)]
    pub verdict: Verdict,
}

impl OrphanRow {
    pub fn of(orphan: &OrphanedInstance) -> Self {
        Self {
            namespace: orphan.namespace().unwrap_or_default(),
            name: orphan.name_any(),
            provider_id: orphan.spec.provider_id.clone(),
            verdict: drover_machines::orphan::assess(orphan).into(),
        }
    }
}
