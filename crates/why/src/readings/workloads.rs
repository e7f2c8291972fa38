//! Pods, the kinds that make them, and their volumes.

use drover_kubernetes::Health;
use drover_workload::{Evidence, Fault, is_spent, of_pod, refusal, selects};
use serde_json::Value;

use super::{Reading, Scene};
use crate::json::{condition, is_deleted, items, namespace, text, words};
use crate::report::quoted;
use crate::{Cause, Class, Subject};

/// The kinds that keep an operator's pods running.
pub(super) const LASTING: [&str; 3] = ["Deployment", "StatefulSet", "DaemonSet"];

pub(crate) fn workload(scene: &Scene<'_>, workload: &Value) -> Reading {
    let advice = "None of its pods that could be seen has a fault.";
    scene.verdict(workload).or_look(advice, |reading| {
        let mut pods = scene.snapshot.list("Pod", Some(namespace(workload)));
        pods.retain(|pod| selects(workload, pod) && (!is_spent(pod) || is_deleted(pod)));
        let subject = Subject::of(workload);
        if let Some(refused) = refusal(workload) {
            reading.causes.push(advised(refused, &subject));
        } else if pods.is_empty() {
            // Only Deployments and ReplicaSets put a refusal in their status.
            let events = scene.snapshot.warnings(workload);
            let event = events.iter().find(|event| event["reason"] == "FailedCreate");
            reading
                .causes
                .extend(event.map(|event| advised(drover_workload::refused(words(event)), &subject)));
        }
        reading.follow(pods);
    })
}

pub(crate) fn pod(scene: &Scene<'_>, pod: &Value) -> Reading {
    let mut causes = of_pod(pod, &Evidence::default());
    let phase = text(&pod["status"]["phase"]);
    let unready = condition(pod, "Ready", "False").filter(|_| phase != "Succeeded");
    let (health, message) = match phase {
        _ if is_deleted(pod) => (Health::Progressing, "it is being deleted"),
        "Failed" => (Health::Degraded, "it has failed"),
        "Unknown" => (Health::Degraded, "its node does not report on it"),
        "Pending" => (Health::Progressing, "it has not started"),
        _ if unready.is_some() || !causes.is_empty() => (Health::Progressing, "it is not ready"),
        _ if pod["status"].as_object().is_none_or(|fields| fields.is_empty()) => {
            (Health::Progressing, "it has no status")
        }
        _ => return Reading::healthy(),
    };
    let mut reading = Reading::new(health, message);
    causes = of_pod(pod, &Evidence { logs: last_logs(scene, pod), warnings: scene.snapshot.warnings(pod) });
    if let Some(gravest) = causes.iter().min_by_key(|cause| cause.fault) {
        reading.health = if gravest.fault.is_stuck() { Health::Degraded } else { health };
        reading.message = gravest.headline();
    }
    if phase == "Pending" {
        for volume in items(&pod["spec"]["volumes"]) {
            let claim = text(&volume["persistentVolumeClaim"]["claimName"]);
            reading.follow_named("PersistentVolumeClaim", namespace(pod), claim);
        }
    }
    // With a fault of its own, its node is beside the point.
    let node = Subject::new("Node", "", text(&pod["spec"]["nodeName"]));
    let is_down = |node: &&Value| condition(node, "Ready", "True").is_none();
    if reading.health != Health::Degraded || causes.is_empty() {
        reading.follow(
            Some(&node)
                .filter(|it| !it.name.is_empty())
                .and_then(|it| scene.snapshot.get(it))
                .filter(is_down),
        );
    }
    reading.causes.extend(causes.into_iter().map(|cause| advised(cause, &Subject::of(pod))));
    reading
}

/// The logs of the containers that ended with no last words in their status.
fn last_logs<'a>(scene: &Scene<'a>, pod: &'a Value) -> Vec<(&'a str, &'a str)> {
    let all = ["initContainerStatuses", "containerStatuses"]
        .into_iter()
        .flat_map(|list| items(&pod["status"][list]));
    let log = |container: &'a Value| {
        let (now, before) = (&container["state"]["terminated"], &container["lastState"]["terminated"]);
        let end = if now.is_object() { now } else { before };
        let is_wanted = container["ready"] != true && end.is_object() && text(&end["message"]).is_empty();
        let name = text(&container["name"]);
        is_wanted.then(|| (name, scene.snapshot.log(pod, name, !now.is_object())))
    };
    all.filter_map(log).collect()
}

pub(crate) fn claim(scene: &Scene<'_>, claim: &Value) -> Reading {
    scene.verdict(claim).or_look("Check its storage class, and that class's provisioner.", |reading| {
        if let Some(event) = scene.snapshot.warnings(claim).first() {
            reading.message = format!("{}: {}", reading.message, words(event));
        }
    })
}

fn advised(cause: drover_workload::Cause, subject: &Subject) -> Cause {
    let (object, image) = (subject.arguments(), quoted(&cause.image));
    let container = cause.containers.first().map(|name| format!(" -c {}", quoted(name))).unwrap_or_default();
    let next = match cause.fault {
        Fault::Fips => format!(
            "Replace the image with one that is built for FIPS mode; restarts will not help. \
             `drover fips scan {image}` says what this one lacks."
        ),
        Fault::CrashLoop => format!("Read its last run with `kubectl logs --previous {object}{container}`."),
        Fault::Failed => format!("Read `kubectl logs {object}{container}`, and delete the pod when you have."),
        Fault::OutOfMemory => "Raise the container's memory limit, or find what makes it grow.".to_owned(),
        Fault::Pull => "Check the image's name and tag, the pull secret, and that nodes reach the registry or its mirror.".to_owned(),
        Fault::Config => "Create what the message says is missing, or correct the container's spec.".to_owned(),
        Fault::Refused => "Change the pod template, or the quota, account or admission rule that the message names.".to_owned(),
        Fault::Unschedulable => "Add or uncordon a node that fits, or relax the pod's requests, selectors or tolerations.".to_owned(),
        Fault::Setup => "Create what the message says is missing, or repair the node's storage or network plugin.".to_owned(),
        Fault::Probe => format!("If it is not just starting, read `kubectl logs {object}{container}`."),
    };
    let summary = cause.headline();
    let drover_workload::Cause { fault, containers, image, message } = cause;
    Cause { class: Class::Workload(fault), summary, containers, image, message, next }
}
