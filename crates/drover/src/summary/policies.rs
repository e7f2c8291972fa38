//! The policies and upgrades of a summary.

use std::collections::HashMap;
use std::sync::Arc;

use drover_api::policy::{ClusterGroupUpgrade, Policy};
use drover_kubernetes::{Cluster, Error, Health, Key};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::json;

use super::{Verdict, list_if_allowed};

pub struct Governance {
    policies: Vec<Arc<Policy>>,
    upgrades: Vec<Arc<ClusterGroupUpgrade>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PolicyRow {
    pub namespace: String,
    pub name: String,
    pub action: Option<String>,
    pub clusters: usize,
    pub compliant: usize,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct UpgradeRow {
    pub namespace: String,
    pub name: String,
    pub state: Option<String>,
    #[serde(flatten)]
    pub verdict: Verdict,
}

impl Governance {
    pub async fn live(hub: &Cluster) -> Result<Self, Error> {
        let (policies, upgrades) = tokio::try_join!(list_if_allowed(hub), list_if_allowed(hub))?;
        Ok(Self { policies, upgrades })
    }

    pub fn cached(hub: &Cluster) -> Self {
        Self { policies: hub.cache().list(), upgrades: hub.cache().list() }
    }

    pub fn policy_rows(&self) -> Vec<PolicyRow> {
        let all: HashMap<_, _> = self.policies.iter().map(|each| (Key::of(&**each), &**each)).collect();
        let row = |root: &Arc<Policy>| {
            let clusters = root.status.as_ref().map_or(&[][..], |status| &status.status);
            PolicyRow {
                namespace: root.namespace().unwrap_or_default(),
                name: root.name_any(),
                action: Some(root.spec.remediation_action.clone()).filter(|action| !action.is_empty()),
                clusters: clusters.len(),
                compliant: clusters.iter().filter(|each| each.compliant == "Compliant").count(),
                verdict: drover_policies::health::explain(root, |key| all.get(key).copied()).into(),
            }
        };
        self.policies.iter().filter(|each| drover_policies::is_root(each)).map(row).collect()
    }

    pub fn upgrade_rows(&self) -> Vec<UpgradeRow> {
        let row = |upgrade: &Arc<ClusterGroupUpgrade>| UpgradeRow {
            namespace: upgrade.namespace().unwrap_or_default(),
            name: upgrade.name_any(),
            state: upgrade.status.as_ref().and_then(|status| Some(status.conditions.last()?.reason.clone())),
            verdict: drover_policies::health::assess(&json!(**upgrade))
                .unwrap_or((Health::Progressing, String::new()))
                .into(),
        };
        self.upgrades.iter().map(row).collect()
    }
}
