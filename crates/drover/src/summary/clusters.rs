//! The managed clusters of a summary.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_api::site::{ClusterDeployment, ClusterInstance, ManagedCluster};
use drover_kubernetes::conditions::holding;
use drover_kubernetes::{Cluster, Error, Health, Kind};
use drover_sites::clusters::{AVAILABLE, JOINED};
use kube::ResourceExt;
use serde::Serialize;
use serde_json::json;

use super::{Verdict, list_if_allowed};

pub struct Sites {
    pub clusters: Vec<Arc<ManagedCluster>>,
    deployments: Vec<Arc<ClusterDeployment>>,
    instances: Vec<Arc<ClusterInstance>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ClusterRow {
    pub name: String,
    pub joined: bool,
    pub available: bool,
    pub version: Option<String>,
    pub url: Option<String>,
    /// It covers the cluster's ClusterDeployment and ClusterInstance too.
    #[serde(flatten)]
    pub verdict: Verdict,
}

impl Sites {
    pub async fn live(hub: &Cluster) -> Result<Self, Error> {
        let (clusters, deployments, instances) =
            tokio::try_join!(list_if_allowed(hub), list_if_allowed(hub), list_if_allowed(hub))?;
        Ok(Self { clusters, deployments, instances })
    }

    pub fn cached(hub: &Cluster) -> Self {
        Self { clusters: hub.cache().list(), deployments: hub.cache().list(), instances: hub.cache().list() }
    }

    pub fn rows(&self) -> Vec<ClusterRow> {
        let mut of_site = BTreeMap::<_, Vec<_>>::new();
        let deployments = self.deployments.iter().map(|each| (each.namespace(), assess(&**each)));
        for (namespace, verdict) in
            deployments.chain(self.instances.iter().map(|each| (each.namespace(), assess(&**each))))
        {
            of_site.entry(namespace).or_default().extend(verdict);
        }
        let row = |managed: &Arc<ManagedCluster>| {
            let others = of_site.remove(&managed.metadata.name).unwrap_or_default();
            let status = managed.status.clone().unwrap_or_default();
            ClusterRow {
                name: managed.name_any(),
                joined: holding(&status.conditions, JOINED).is_some(),
                available: holding(&status.conditions, AVAILABLE).is_some(),
                version: status.version.map(|version| version.kubernetes),
                url: managed.spec.managed_cluster_client_configs.first().map(|config| config.url.clone()),
                verdict: joined(assess(&**managed).into_iter().chain(others)),
            }
        };
        let mut rows: Vec<_> = self.clusters.iter().map(row).collect();
        note_twins(&mut rows);
        // An instance that cannot be rendered has made no ManagedCluster, and must still be seen.
        rows.extend(of_site.into_iter().map(|(namespace, verdicts)| ClusterRow {
            name: namespace.unwrap_or_default(),
            joined: false,
            available: false,
            version: None,
            url: None,
            verdict: joined(verdicts.into_iter()),
        }));
        rows
    }
}

/// Two names for one cluster bring it two sets of policies.
fn note_twins(rows: &mut [ClusterRow]) {
    let mut first_at = BTreeMap::new();
    for row in rows.iter_mut().filter(|row| row.joined) {
        let Some(url) = row.url.clone() else { continue };
        let first = first_at.entry(url).or_insert_with(|| row.name.clone());
        if *first != row.name {
            let message = &mut row.verdict.message;
            let between = if message.is_empty() { "" } else { "; " };
            *message =
                format!("{message}{between}it has the API server of {first}, so the two are one cluster");
        }
    }
}

fn assess(object: &impl Kind) -> Option<(Health, String)> {
    drover_sites::health::assess(&json!(object))
}

/// The worst health, with each cause once.
fn joined(verdicts: impl Iterator<Item = (Health, String)>) -> Verdict {
    let (mut worst, mut causes) = (Health::Healthy, Vec::<String>::new());
    for (health, cause) in verdicts {
        worst = worst.max(health);
        // Each kind puts its own summary before the words of a condition that they share.
        let words = cause.split_once(": ").map_or(&*cause, |(_, words)| words);
        if !cause.is_empty()
            && !causes.iter().any(|known| known.contains(&cause) || known.ends_with(&format!(": {words}")))
        {
            causes.push(cause);
        }
    }
    Verdict { health: worst, message: causes.join("; ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_second_name_of_one_cluster_is_pointed_out() {
        let mut rows = [("a", "east"), ("b", "west"), ("c", "east")].map(|(name, url)| ClusterRow {
            name: name.into(),
            joined: true,
            available: true,
            version: None,
            url: Some(url.into()),
            verdict: joined(std::iter::empty()),
        });
        note_twins(&mut rows);
        let said = rows.map(|row| row.verdict.message);
        assert_eq!(said, ["", "", "it has the API server of a, so the two are one cluster"]);
    }
}
