//! Keeps each orphan's report true, and deletes its instance once that is approved.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_api::machine::{Machine, OrphanPhase, OrphanedInstance, OrphanedInstanceStatus};
use drover_kubernetes::drain::{self, Purpose};
use drover_kubernetes::{Cluster, Error, Key, Next, Queue, Step, holds, node};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::api::ListParams;
use parking_lot::Mutex;

use super::{digest, exists, ghost, is_claimed};
use crate::machine::{back_off, is_same_id, queued_behind};
use crate::{Provider, ProviderError, Providers};

const ORPHANS_AT_ONCE: usize = 4;

const POLL: Duration = Duration::from_secs(2);

/// Someone may delete the instance by hand.
const RESYNC: Duration = Duration::from_secs(600);

/// A report's message and the wait until its next pass, which is `None` after a failure.
type Progress = (String, Option<Duration>);

/// How many passes in a row have failed, by report.
type Failures = Mutex<HashMap<Key, u32>>;

pub(super) async fn run(cluster: &Cluster, providers: &Providers) {
    let (orphans, queue) = (cluster.cache::<OrphanedInstance>(), Queue::default());
    cluster.cache::<Node>().listed().await;
    let (changed, claimed) = (queue.clone(), queue.clone());
    // A cloud's errors differ from one try to the next, so a pass for each new status would never rest.
    let seen = Mutex::new(HashMap::new());
    orphans.on_change(move |orphan| {
        let input =
            (orphan.uid(), orphan.metadata.generation, orphan.annotations().get(holds::APPROVAL).cloned());
        if seen.lock().insert(Key::of(orphan), input.clone()) != Some(input) {
            changed.add(Key::of(orphan));
        }
    });
    cluster.cache::<Machine>().on_change(move |machine| {
        let found = orphans.list().into_iter().filter(|orphan| is_claimed(&orphan.spec, [machine]));
        found.for_each(|orphan| claimed.add(Key::of(&*orphan)));
    });
    let failures = Failures::default();
    queue.run(ORPHANS_AT_ONCE, |key| pass(cluster, providers, &failures, key)).await;
}

async fn pass(
    cluster: &Cluster,
    providers: &Providers,
    failures: &Failures,
    key: Key,
) -> Result<Next, Error> {
    let failed = failures.lock().remove(&key).unwrap_or_default();
    let Some(orphan) = cluster.cache::<OrphanedInstance>().get(&key) else { return Ok(Next::OnChange) };
    let (ghost, digest) = (ghost(&orphan), digest(&orphan));
    let is_approved = holds::is_approved(orphan.annotations(), &digest);
    let live =
        cluster.all::<Machine>().list(&ListParams::default()).await.step(|| "list the machines".into())?;
    let is_its_node =
        |node: &Arc<Node>| node::provider_id(node).is_some_and(|id| is_same_id(id, &orphan.spec.provider_id));
    let node = cluster.cache::<Node>().list().into_iter().find(is_its_node);
    let progress = match providers.of(&ghost) {
        _ if is_claimed(&orphan.spec, &live.items) => None,
        Err(reason) => Some((reason, Some(RESYNC))),
        Ok(provider) => match exists(provider, &ghost).await {
            Err(error) => Some((format!("Cannot look for the instance: {error}"), None)),
            Ok(true) if is_approved => Some(remove(cluster, provider, &ghost, node.as_deref()).await?),
            Ok(true) => Some((held(&orphan, node.as_deref()), Some(RESYNC))),
            Ok(false) => {
                if let Some(node) = node.filter(|node| is_approved && Purpose::MachineDeletion.holds(node)) {
                    cluster.delete(&*node).await?;
                }
                None
            }
        },
    };
    let Some((message, wait)) = progress else {
        cluster.delete(&*orphan).await?;
        cluster.announce(&*orphan, "Resolved", "its instance is gone, or has a Machine again");
        return Ok(Next::OnChange);
    };
    if orphan.status.is_none() {
        cluster.warn(&*orphan, "Orphaned", &message);
    }
    let phase = if is_approved { OrphanPhase::Deleting } else { OrphanPhase::Held };
    let status = Some(OrphanedInstanceStatus { phase, message, digest });
    if status != orphan.status {
        cluster.update_status(&OrphanedInstance { status, ..(*orphan).clone() }).await?;
    }
    Ok(Next::After(wait.unwrap_or_else(|| {
        failures.lock().insert(key, failed.saturating_add(1));
        back_off(failed)
    })))
}

fn held(orphan: &OrphanedInstance, node: Option<&Node>) -> String {
    let in_service =
        node.map(|node| format!(", and it is the node {}, which would be drained", node.name_any()));
    format!(
        "The instance {} has no Machine{}; `drover approve -n {} orphanedinstance/{}` deletes it with its disks",
        orphan.spec.provider_id,
        in_service.unwrap_or_default(),
        orphan.namespace().unwrap_or_default(),
        orphan.name_any(),
    )
}

async fn remove(
    cluster: &Cluster,
    provider: &dyn Provider,
    ghost: &Machine,
    node: Option<&Node>,
) -> Result<Progress, Error> {
    if let Some(node) = node {
        let other = queued_behind(ghost, node, &cluster.cache().list(), &cluster.cache().list());
        if let Some(other) = other.filter(|_| node::is_control_plane(node)) {
            return Ok((format!("Waiting for the control-plane node {other} to leave first"), Some(POLL)));
        }
        let (_, remaining) = drain::drain(cluster, node, Purpose::MachineDeletion).await?;
        if !remaining.is_empty() {
            return Ok((format!("Draining: {remaining}"), Some(POLL)));
        }
    }
    Ok(match provider.delete(ghost).await {
        Ok(()) | Err(ProviderError::Pending(_)) => ("Deleting the instance".to_owned(), Some(POLL)),
        Err(error) => (format!("Cannot delete the instance yet: {error}"), None),
    })
}
