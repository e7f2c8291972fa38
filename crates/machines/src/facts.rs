//! What several controllers ask of machines and their nodes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_api::machine::{Machine, Phase};
use drover_kubernetes::{Cluster, Error, Step};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use kube::api::ListParams;

/// A message names this many machines, and counts the rest.
pub(crate) const MOST_NAMED: usize = 5;

pub(crate) fn node_name(machine: &Machine) -> Option<&str> {
    machine.status.as_ref()?.node_ref.as_ref()?.name.as_deref()
}

pub(crate) fn controller_of(machine: &Machine) -> Option<&OwnerReference> {
    machine.owner_references().iter().find(|owner| owner.controller == Some(true))
}

pub(crate) fn is_deleting(machine: &Machine) -> bool {
    machine.metadata.deletion_timestamp.is_some()
}

/// Why the machine has failed, if it has.
pub(crate) fn failure(machine: &Machine) -> Option<&str> {
    let status = machine.status.as_ref().filter(|status| status.phase == Some(Phase::Failed))?;
    Some(status.error_message.as_deref().unwrap_or("no cause is given"))
}

/// What is left of a timeout that began at `since`. `None` once it has run out.
pub(crate) fn time_left(since: Timestamp, timeout: Duration, now: Timestamp) -> Option<Duration> {
    let elapsed = Duration::try_from(now.duration_since(since)).unwrap_or_default();
    timeout.checked_sub(elapsed).filter(|left| !left.is_zero())
}

/// Every node by its name, as the API server has them now.
pub(crate) async fn live_nodes(cluster: &Cluster) -> Result<HashMap<String, Arc<Node>>, Error> {
    let nodes = cluster.all::<Node>().list(&ListParams::default()).await.step(|| "list the nodes".into())?;
    Ok(nodes.into_iter().map(|node| (node.name_any(), Arc::new(node))).collect())
}

/// Lays an edit over a test's object. A null replaces what was there, like any other value.
#[cfg(test)]
pub(crate) fn overlay(base: &mut serde_json::Value, edit: &serde_json::Value) {
    match edit.as_object().filter(|_| base.is_object()) {
        Some(fields) => fields.iter().for_each(|(key, field)| overlay(&mut base[key], field)),
        None => base.clone_from(edit),
    }
}
