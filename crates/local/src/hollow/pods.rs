//! What a kubelet does for its pods, without the containers.

use std::sync::Arc;

use drover_kubernetes::{Error, Key, Next, Queue, Step};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, Node, Pod, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::{Fleet, kubelet};

const PODS_AT_ONCE: usize = 16;

pub(super) async fn run(fleet: &Fleet) {
    let (pods, nodes) = (fleet.cluster.cache::<Pod>(), fleet.cluster.cache::<Node>());
    tokio::join!(pods.listed(), nodes.listed());
    let queue = Queue::default();
    let (on_pod, on_node, weak_pods) = (queue.clone(), queue.clone(), Arc::downgrade(&pods));
    pods.on_change(move |pod| on_pod.add(Key::of(pod)));
    nodes.on_change(move |node| {
        let all = weak_pods.upgrade().map(|pods| pods.list()).unwrap_or_default();
        let on_it = all.iter().filter(|pod| node_name(pod) == node.metadata.name.as_deref());
        on_it.for_each(|pod| on_node.add(Key::of(&**pod)));
    });
    queue.run(PODS_AT_ONCE, |key| pass(fleet, key)).await;
}

fn node_name(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

async fn pass(fleet: &Fleet, key: Key) -> Result<Next, Error> {
    let Some(pod) = fleet.cluster.cache::<Pod>().get(&key) else { return Ok(Next::OnChange) };
    let host = node_name(&pod).and_then(|name| fleet.get(name));
    let is_served = host.is_some_and(|host| host.is_up() && kubelet::is_powered(&fleet.cluster, &host));
    let pods = Api::<Pod>::namespaced(fleet.cluster.client(), &key.namespace);
    match (&pod.spec, pod.metadata.deletion_grace_period_seconds) {
        _ if !is_served => {}
        (_, Some(1..)) => {
            let same = Preconditions { uid: pod.uid(), resource_version: None };
            let now = DeleteParams::default().grace_period(0).preconditions(same);
            pods.delete(&key.name, &now).await.step(|| format!("finish deleting pod {key}"))?;
        }
        (Some(spec), None) if needs_starting(&pod) => {
            let patch = json!({"metadata": {"uid": pod.uid()}, "status": running(spec)});
            let written =
                pods.patch_status(&key.name, &PatchParams::default(), &Patch::Strategic(patch)).await;
            fleet.cluster.cache().record(written.step(|| format!("report pod {key} as running"))?);
        }
        _ => {}
    }
    Ok(Next::OnChange)
}

fn needs_starting(pod: &Pod) -> bool {
    let Some(status) = &pod.status else { return true };
    let is_ready =
        status.conditions.iter().flatten().any(|each| each.type_ == "Ready" && each.status == "True");
    !is_ready && !matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"))
}

fn running(spec: &PodSpec) -> Value {
    let now = Time(Timestamp::now());
    let conditions = ["PodReadyToStartContainers", "Initialized", "ContainersReady", "Ready"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now}));
    let status = |container: &Container, is_running: bool| {
        let state = match is_running {
            true => json!({"running": {"startedAt": now}}),
            false => json!({"terminated": {"exitCode": 0, "reason": "Completed"}}),
        };
        json!({
            "name": container.name, "image": container.image, "imageID": "", "restartCount": 0,
            "ready": true, "started": is_running, "state": state,
        })
    };
    let is_sidecar = |container: &Container| container.restart_policy.as_deref() == Some("Always");
    let init: Vec<_> =
        spec.init_containers.iter().flatten().map(|each| status(each, is_sidecar(each))).collect();
    let main: Vec<_> = spec.containers.iter().map(|each| status(each, true)).collect();
    json!({
        "phase": "Running", "startTime": now, "conditions": conditions,
        "initContainerStatuses": init, "containerStatuses": main,
    })
}
