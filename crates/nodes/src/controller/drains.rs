//! Drains and uncordons nodes when their agents ask, so that an agent needs no rights over pods.

use std::sync::Arc;
use std::time::Duration;

use drover_api::machine_config::MachineConfigPool;
use drover_kubernetes::drain::{self, CORDON_ANNOTATION, Purpose};
use drover_kubernetes::{Cluster, Error, Key, Next, Queue, Step, node};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::node_state::annotation::{
    DESIRED_DRAIN, DRAIN_SKIPPED, DRAIN_STARTED, DRAIN_STATUS, LAST_APPLIED_DRAIN,
};
use crate::node_state::{Drain, NodeState};
use crate::pools::{Membership, Memberships};

const NODES_AT_ONCE: usize = 16;

pub(super) async fn run(cluster: &Cluster) {
    let (nodes, queue) = (cluster.cache::<Node>(), Queue::default());
    // Half a list could make a cluster look like a single node.
    nodes.listed().await;
    let asking = queue.clone();
    nodes.on_change(move |node| {
        if node.annotations().contains_key(DESIRED_DRAIN) {
            asking.add(Key::of(node));
        }
    });
    queue.run(NODES_AT_ONCE, |key| pass(cluster, key)).await;
}

async fn pass(cluster: &Cluster, key: Key) -> Result<Next, Error> {
    let Some(node) = cluster.cache::<Node>().get(&key) else { return Ok(Next::OnChange) };
    let state = NodeState::of(&node);
    let annotate = |annotations: Value| json!({"metadata": {"annotations": annotations}});
    let mut confirmation = annotate(json!({
        LAST_APPLIED_DRAIN: node.annotations().get(DESIRED_DRAIN),
        DRAIN_STATUS: null,
        DRAIN_SKIPPED: null,
        DRAIN_STARTED: null,
    }));
    match state.drain {
        Drain::Idle | Drain::Done => {}
        // Cordoning first would make the old confirmation look true while pods are still there.
        Drain::Undone => drop(cluster.update(&*node, annotate(json!({LAST_APPLIED_DRAIN: null}))).await?),
        // Its pods have nowhere to go, and a cordon would keep those that the reboot ends from coming back.
        Drain::Requested if node::is_control_plane(&node) && cluster.cache::<Node>().list().len() == 1 => {
            confirmation["metadata"]["annotations"][DRAIN_SKIPPED] = "the cluster has no other node".into();
            cluster.update(&*node, confirmation).await?;
            cluster.announce(&*node, "DrainSkipped", "not drained, since the cluster has no other node");
        }
        Drain::Requested => {
            let (node, remaining) = drain::drain(cluster, &node, Purpose::ConfigUpdate).await?;
            if remaining.is_empty() {
                cluster.update(&node, confirmation).await?;
                cluster.announce(&node, "Drain", "drained");
                return Ok(Next::OnChange);
            }
            if let Some(timeout) = timeout_of(cluster, &node) {
                let started = node.annotations().get(DRAIN_STARTED).and_then(|text| text.parse().ok());
                let Some(started) = started else {
                    cluster.update(&node, annotate(json!({DRAIN_STARTED: Timestamp::now()}))).await?;
                    return Ok(Next::After(Duration::ZERO));
                };
                if Duration::try_from(Timestamp::now().duration_since(started))
                    .is_ok_and(|taken| taken >= timeout)
                {
                    cluster.update(&node, confirmation).await?;
                    cluster.warn(&node, "DrainTimeout", &format!("its drain has timed out: {remaining}"));
                    return Ok(Next::OnChange);
                }
            }
            let blocker = remaining.is_blocked().then(|| remaining.to_string());
            if blocker != state.drain_blocker {
                cluster.update(&node, annotate(json!({DRAIN_STATUS: blocker}))).await?;
                blocker.iter().for_each(|blocker| cluster.warn(&node, "DrainBlocked", blocker));
            }
            return Ok(Next::After(remaining.retry_after()));
        }
        Drain::Releasing if Purpose::ConfigUpdate.holds(&node) => {
            let fresh = cluster.all::<Node>().get(&key.name).await.step(|| format!("read node/{key}"))?;
            confirmation["metadata"]["annotations"][CORDON_ANNOTATION] = Value::Null;
            if drain::is_cordon_shared(&fresh) {
                cluster.update(&*node, confirmation).await?;
                cluster.announce(
                    &*node,
                    "CordonKept",
                    "left cordoned, since someone else has cordoned it too",
                );
            } else {
                confirmation["spec"] = json!({"unschedulable": null});
                cluster.update(&*node, confirmation).await?;
                cluster.announce(&*node, "Uncordon", "uncordoned");
            }
        }
        Drain::Releasing => drop(cluster.update(&*node, confirmation).await?),
    }
    Ok(Next::OnChange)
}

fn timeout_of(cluster: &Cluster, node: &Node) -> Option<Duration> {
    let pools = cluster.cache::<MachineConfigPool>();
    let memberships = Memberships::new(pools.list().iter().map(Arc::as_ref));
    let Membership::Pool(name) = memberships.of(node.labels()) else { return None };
    drain::timeout(pools.get(&Key::named(&name))?.annotations()).ok()?
}
