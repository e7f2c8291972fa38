//! Keeps the cluster's MachineConfiguration there, and shows in its status the policy that nodes follow.

use drover_api::machine_configuration::{MachineConfiguration, NAME};
use drover_kubernetes::{Cluster, Error, Key, Next, Queue, conditions, crds};
use drover_manifest::listed;
use jiff::Timestamp;

use crate::policy::{self, Policy};

/// False while a part of the spec has no effect.
const EFFECTIVE: &str = "drover.dev/Effective";

/// Findings that the condition spells out. The rest are counted.
const FINDINGS_NAMED: usize = 10;

pub(super) async fn run(cluster: &Cluster) {
    crds::served::<MachineConfiguration>(cluster).await;
    let (cache, queue) = (cluster.cache::<MachineConfiguration>(), Queue::default());
    cache.listed().await;
    let changed = queue.clone();
    cache.on_change(move |configuration| changed.add(Key::of(configuration)));
    queue.add(Key::named(NAME));
    queue.run(1, |key| pass(cluster, key)).await;
}

async fn pass(cluster: &Cluster, key: Key) -> Result<Next, Error> {
    let Some(stored) = cluster.cache::<MachineConfiguration>().get(&key) else {
        if key.name == NAME {
            cluster.create(&policy::built_in()).await?;
        }
        return Ok(Next::OnChange);
    };
    let mut status = stored.status.clone().unwrap_or_default();
    status.observed_generation = stored.metadata.generation.unwrap_or_default();
    if key.name == NAME {
        status.node_disruption_policy_status.cluster_policies = Policy::of(&stored).entries().clone();
    }
    let findings = policy::validate(&stored);
    let reason = if findings.is_empty() { "AsExpected" } else { "PartsIgnored" };
    let message = listed(&findings, FINDINGS_NAMED);
    conditions::set(
        &mut status.conditions,
        EFFECTIVE,
        Some(findings.is_empty()),
        reason,
        &message,
        Timestamp::now(),
    );
    if stored.status.as_ref() != Some(&status) {
        cluster.update_status(&MachineConfiguration { status: Some(status), ..(*stored).clone() }).await?;
    }
    Ok(Next::OnChange)
}
