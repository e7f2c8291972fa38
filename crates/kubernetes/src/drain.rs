//! Cordons a node and moves its pods off it, through the Eviction API.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{DeleteParams, EvictParams, ListParams, Preconditions};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::selector::Selector;
use crate::{Cluster, Error, Key, Step, duration, node};

/// Says that drover cordoned a node, and why. A cordon without it is an administrator's, and stays.
pub const CORDON_ANNOTATION: &str = "drover.dev/cordoned-for";

/// On a Machine or a pool: how long a drain may take, after which the pods that remain go down with their node.
pub const TIMEOUT_ANNOTATION: &str = "drover.dev/drain-timeout";

const EVICTIONS_AT_ONCE: usize = 8;

/// Pods that a status names, of those that block and of those that are only stopping. The rest are counted.
const BLOCKERS_NAMED: usize = 50;
const STOPPING_NAMED: usize = 5;

/// A value of [`TIMEOUT_ANNOTATION`] that is no length of time.
#[derive(Debug, thiserror::Error)]
#[error("the annotation {TIMEOUT_ANNOTATION} must be a length of time, as in 10m, or 0 for none")]
pub struct InvalidTimeout;

/// The timeout that these annotations set. Without one, a drain waits for ever.
pub fn timeout(annotations: &BTreeMap<String, String>) -> Result<Option<Duration>, InvalidTimeout> {
    let parsed = annotations.get(TIMEOUT_ANNOTATION).map(|text| duration::parse(text).ok_or(InvalidTimeout));
    Ok(parsed.transpose()?.filter(|timeout| !timeout.is_zero()))
}

/// Why a node is drained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// It is about to be reconfigured, and will come back.
    ConfigUpdate,
    /// It is going for good.
    MachineDeletion,
}

impl Purpose {
    fn mark(self) -> &'static str {
        match self {
            Self::ConfigUpdate => "config-update",
            Self::MachineDeletion => "machine-deletion",
        }
    }

    /// Whether the node is cordoned for this purpose.
    pub fn holds(self, node: &Node) -> bool {
        node.annotations().get(CORDON_ANNOTATION).is_some_and(|mark| mark == self.mark())
    }
}

/// The pods that are still on a node, each with the API server's reason if it refused the eviction.
#[derive(Debug, Default)]
pub struct Remaining(Vec<(Key, Option<String>)>);

impl Remaining {
    /// Whether the drain is complete.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether an eviction was refused, so that the drain may need a person.
    pub fn is_blocked(&self) -> bool {
        self.0.iter().any(|(_, refusal)| refusal.is_some())
    }

    /// How soon another look is worth its requests.
    pub fn retry_after(&self) -> Duration {
        Duration::from_millis(if self.is_blocked() { 2000 } else { 500 })
    }
}

impl fmt::Display for Remaining {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |(pod, refusal): &(Key, Option<String>)| match refusal {
            Some(refusal) => format!("pod {pod} cannot be evicted: {refusal}"),
            None => format!("pod {pod} is stopping"),
        };
        let blockers = self.0.iter().filter(|(_, refusal)| refusal.is_some()).count();
        let named = blockers.clamp(STOPPING_NAMED, BLOCKERS_NAMED);
        f.write_str(&self.0.iter().take(named).map(describe).collect::<Vec<_>>().join("; "))?;
        match self.0.len().saturating_sub(named) {
            0 => Ok(()),
            more => write!(f, "; and {more} more"),
        }
    }
}

/// Cordons the node and asks for each pod's eviction, once. Call it again until nothing remains.
///
/// It also gives the node as it is once cordoned.
pub async fn drain(cluster: &Cluster, node: &Node, purpose: Purpose) -> Result<(Node, Remaining), Error> {
    let mut node = node.clone();
    // A deletion takes over an update's cordon, so that the update's end does not lift it.
    if !node::is_cordoned(&node) || (purpose == Purpose::MachineDeletion && !purpose.holds(&node)) {
        let patch = json!({"metadata": {"annotations": {CORDON_ANNOTATION: purpose.mark()}}, "spec": {"unschedulable": true}});
        node = cluster.update(&node, patch).await?;
        cluster.announce(&node, "Cordon", "cordoned, and draining");
    }
    let on_node = ListParams::default().fields(&format!("spec.nodeName={}", node.name_any()));
    let pods = cluster
        .all::<Pod>()
        .list(&on_node)
        .await
        .step(|| format!("list the pods of node/{}", node.name_any()))?;
    // A dead kubelet never confirms that a pod has stopped. Deleting its instance settles that.
    let abandon = purpose == Purpose::MachineDeletion && node::is_unreachable(&node);
    // Only the controller lifts the cordon, and its replacement may fit nowhere else. It comes back with the node.
    let spared = own_pod(cluster).filter(|_| purpose == Purpose::ConfigUpdate);
    let leaves = |pod: &Pod| must_move(pod) && Some(Key::of(pod)) != spared;
    let moves = pods.items.into_iter().filter(leaves).map(|pod| async move {
        let refusal = if pod.metadata.deletion_timestamp.is_some() {
            None
        } else {
            evict(cluster, &pod, abandon).await?
        };
        Ok((refusal.is_some() || !abandon).then(|| (Key::of(&pod), refusal)))
    });
    let remaining: Vec<_> = stream::iter(moves).buffered(EVICTIONS_AT_ONCE).try_collect().await?;
    let mut remaining: Vec<_> = remaining.into_iter().flatten().collect();
    remaining.sort_by_key(|(_, refusal)| refusal.is_none());
    Ok((node, Remaining(remaining)))
}

/// The pod that this process runs in, if it does. A pod's host name is its own name, unless it shares the node's.
fn own_pod(cluster: &Cluster) -> Option<Key> {
    let read = |variable| std::env::var(variable).ok();
    Some(Key {
        name: read("POD_NAME").or_else(|| read("HOSTNAME"))?,
        namespace: read("POD_NAMESPACE").unwrap_or_else(|| cluster.client().default_namespace().to_owned()),
    })
}

/// Whether someone else has cordoned a node since drover did. It must be fresh, since caches drop managed fields.
pub fn is_cordon_shared(node: &Node) -> bool {
    let mark = format!("f:{CORDON_ANNOTATION}");
    node.managed_fields().iter().filter_map(|entry| entry.fields_v1.as_ref()).any(|fields| {
        fields.0["f:spec"]["f:unschedulable"].is_object()
            && fields.0["f:metadata"]["f:annotations"][&mark].is_null()
    })
}

/// A DaemonSet's pod would come straight back, and a static pod is the kubelet's own.
fn must_move(pod: &Pod) -> bool {
    let is_daemon = pod
        .owner_references()
        .iter()
        .any(|owner| owner.controller == Some(true) && owner.kind == "DaemonSet");
    !is_daemon && !pod.annotations().contains_key("kubernetes.io/config.mirror")
}

/// Gives the API server's reason if it refuses.
async fn evict(cluster: &Cluster, pod: &Pod, hurry: bool) -> Result<Option<String>, Error> {
    let key = Key::of(pod);
    let options = DeleteParams {
        grace_period_seconds: hurry.then_some(1),
        preconditions: Some(Preconditions { uid: pod.uid(), resource_version: None }),
        ..DeleteParams::default()
    };
    let params = EvictParams { delete_options: Some(options), ..EvictParams::default() };
    let pods = Api::<Pod>::namespaced(cluster.client(), &key.namespace);
    match pods.evict(&key.name, &params).await.step(|| format!("evict pod {key}")) {
        Err(error) if !error.is_stale() => {
            let Some(status) = error.status() else { return Err(error) };
            if let Some(cause) = status.details.as_ref().and_then(|details| details.causes.first()) {
                return Ok(Some(cause.message.clone()));
            }
            // Of a pod with several budgets, the API server names none.
            Ok(Some(match &budgets_of(cluster, pod).await[..] {
                [] => status.message.clone(),
                names => format!("{} (its disruption budgets: {})", status.message, names.join(", ")),
            }))
        }
        _ => Ok(None),
    }
}

/// They only add to a message, so a failure to list them is none.
async fn budgets_of(cluster: &Cluster, pod: &Pod) -> Vec<String> {
    let api = Api::<PodDisruptionBudget>::namespaced(cluster.client(), &Key::of(pod).namespace);
    let covers = |budget: &PodDisruptionBudget| {
        let selector = budget.spec.as_ref().and_then(|spec| Selector::new(spec.selector.as_ref()?).ok());
        selector.is_some_and(|selector| selector.is_empty() || selector.picks(pod.labels()))
    };
    let budgets = api.list(&ListParams::default()).await.into_iter().flatten();
    budgets.filter(covers).map(|budget| budget.name_any()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_blocking_pod_is_named_and_the_rest_are_counted() {
        let pod =
            |number: usize| (Key::named(&number.to_string()), (number < 8).then(|| "a budget".to_owned()));
        let text = Remaining((0..20).map(pod).collect()).to_string();
        assert!(text.ends_with("pod 7 cannot be evicted: a budget; and 12 more"), "{text}");
    }

    #[test]
    fn a_timeout_of_zero_is_none_and_a_mistyped_one_is_an_error() {
        let read = |text: &str| timeout(&[(TIMEOUT_ANNOTATION.to_owned(), text.to_owned())].into()).ok();
        assert_eq!(["0", "2m", "soon"].map(read), [Some(None), Some(Some(Duration::from_secs(120))), None]);
    }
}
