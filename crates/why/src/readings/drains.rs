//! What keeps pods on a node that is being drained.

use drover_manifest::some_of;
use drover_workload::{is_spent, selects};
use serde_json::Value;

use super::{MOST_NAMED, Reading, Scene};
use crate::json::{annotation, condition, is_deleted, name, namespace, owners, text};
use crate::{Cause, Class, Subject};

/// Adds each budget that blocks the drain as a cause, and follows the pods that use it up or will not stop.
pub(super) fn explain(scene: &Scene<'_>, node: &str, reading: &mut Reading) {
    let mut pods = scene.snapshot.list("Pod", None);
    pods.retain(|pod| pod["spec"]["nodeName"] == node && must_move(pod));
    reading.follow(pods.iter().copied().filter(|pod| is_deleted(pod)));
    for budget in scene.snapshot.list("PodDisruptionBudget", None) {
        let kept = Vec::from_iter(pods.iter().filter(|pod| keeps(budget, pod)).map(|pod| name(pod)));
        if kept.is_empty() {
            continue;
        }
        let [healthy, needed] = ["currentHealthy", "desiredHealthy"]
            .map(|count| budget["status"][count].as_u64().unwrap_or_default());
        let (place, subject) = (namespace(budget), Subject::of(budget));
        let pods = some_of(kept.iter().map(|pod| format!("{place}/{pod}")), MOST_NAMED);
        reading.causes.push(Cause::new(
            Class::BlockedDrain,
            format!("PodDisruptionBudget {place}/{} blocks the drain of {node}", subject.name),
            format!("pod {pods} cannot be evicted; the budget needs {needed} healthy, and has {healthy}"),
            format!(
                "Run or repair another replica, or loosen the budget with `kubectl edit {}`. The drain then goes on.",
                subject.arguments()
            ),
        ));
        let covered = scene.snapshot.list("Pod", Some(place)).into_iter();
        reading.follow(covered.filter(|pod| covers(budget, pod) && !is_spent(pod)));
    }
}

fn must_move(pod: &Value) -> bool {
    !owners(pod).iter().any(|owner| owner["kind"] == "DaemonSet")
        && annotation(pod, "kubernetes.io/config.mirror").is_empty()
}

/// Unlike a workload's, a budget's selector with no terms picks every pod.
fn covers(budget: &Value, pod: &Value) -> bool {
    let is_empty = budget["spec"]["selector"].as_object().is_some_and(|terms| terms.is_empty());
    selects(budget, pod) || (is_empty && namespace(budget) == namespace(pod))
}

/// Whether the Eviction API refuses this pod for this budget's sake.
fn keeps(budget: &Value, pod: &Value) -> bool {
    let status = &budget["status"];
    let is_exempt =
        is_deleted(pod) || matches!(text(&pod["status"]["phase"]), "Pending" | "Succeeded" | "Failed");
    let may_go_unready = budget["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow"
        || status["currentHealthy"].as_u64() >= status["desiredHealthy"].as_u64().max(Some(1));
    let is_ready = condition(pod, "Ready", "True").is_some();
    status["disruptionsAllowed"] == 0 && !is_exempt && (is_ready || !may_go_unready) && covers(budget, pod)
}
