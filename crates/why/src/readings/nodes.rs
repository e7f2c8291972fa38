//! Pools and their nodes, with drover's agent or with upstream's daemon.

use drover_kubernetes::Health;
use serde_json::Value;

use super::{Reading, Scene, drains};
use crate::json::{annotation, condition, label, name, words};
use crate::{Cause, Class};

const DAEMON: &str = "machine-config-daemon";
const DAEMON_NAMESPACE: &str = "openshift-machine-config-operator";

/// How upstream's daemon starts a report of drift.
const UPSTREAM_DRIFT: &str = "unexpected on-disk state";

const MISMATCH: &str = "mismatch for file";

fn mark<'a>(node: &'a Value, key: &str) -> &'a str {
    annotation(node, &format!("machineconfiguration.openshift.io/{key}"))
}

pub(crate) fn pool(scene: &Scene<'_>, pool: &Value) -> Reading {
    let advice = match pool["spec"]["paused"] == true {
        true => "Set spec.paused to false when its nodes may be updated.",
        false => "",
    };
    scene.verdict(pool).or_look(advice, |reading| {
        if let Some(fault) = condition(pool, "RenderDegraded", "True") {
            let next =
                "Correct or delete the MachineConfig that the message names. `drover check` finds its line.";
            reading.causes.push(Cause::new(
                Class::InvalidConfig,
                "a pool's configs cannot be rendered",
                words(fault),
                next,
            ));
        }
        let mut nodes = scene.snapshot.list("Node", None);
        nodes.retain(|node| {
            scene.subsystems.pool_of(node, scene.snapshot).as_deref() == Some(name(pool))
                && !scene.verdict(node).message.is_empty()
        });
        reading.follow(nodes);
    })
}

pub(crate) fn node(scene: &Scene<'_>, node: &Value) -> Reading {
    let mut reading = scene.verdict(node);
    let state = mark(node, "state");
    let silence = ["False", "Unknown"].iter().find_map(|status| condition(node, "Ready", status));
    if let Some(ready) = silence.filter(|_| !matches!(state, "Working" | "Rebooting")) {
        // The subsystem has no view of a node that is in no pool.
        if reading.health == Health::Healthy {
            reading = Reading::new(Health::Degraded, "It is not ready");
        }
        let next =
            "Check that the host is on and reaches the API server, then read `journalctl -u kubelet` there.";
        reading.causes.push(Cause::new(Class::NodeDown, "a node is not ready", words(ready), next));
    }
    let advice = match state {
        "Degraded" | "Unreconcilable" => "Correct the MachineConfig, or what the message names on the host.",
        "Done" if node["spec"]["unschedulable"] == true => "Uncordon it when it may take work again.",
        _ => "",
    };
    reading.or_look(advice, |reading| {
        if reading.message.is_empty() {
            reading.message = "It waits for its pool".to_owned();
            let pool = scene.subsystems.pool_of(node, scene.snapshot).unwrap_or_default();
            reading.follow_named("MachineConfigPool", "", &pool);
        }
        if state == "Degraded" {
            reading.causes.extend(drift(scene, node));
        }
        if is_draining(node) {
            drains::explain(scene, name(node), reading);
        }
        if mark(node, "reason").is_empty() {
            reading.follow(daemon(scene, node));
        }
    })
}

fn is_draining(node: &Value) -> bool {
    match mark(node, "desiredDrain") {
        // Before 4.11 the daemon drained its own node, and left no request.
        "" => {
            node["spec"]["unschedulable"] == true
                && mark(node, "currentConfig") != mark(node, "desiredConfig")
        }
        request => request.starts_with("drain-") && request != mark(node, "lastAppliedDrain"),
    }
}

fn daemon<'a>(scene: &Scene<'a>, node: &Value) -> Option<&'a Value> {
    let pods = scene.snapshot.list("Pod", Some(DAEMON_NAMESPACE));
    pods.into_iter().find(|pod| pod["spec"]["nodeName"] == name(node) && label(pod, "k8s-app") == DAEMON)
}

fn drift(scene: &Scene<'_>, node: &Value) -> Option<Cause> {
    let mut message = mark(node, "reason").to_owned();
    // Our agent starts each difference with its path.
    if !message.starts_with('/') && !message.contains(UPSTREAM_DRIFT) && !message.contains(MISMATCH) {
        return None;
    }
    // Early releases name the file only in the daemon's log.
    if message.contains(UPSTREAM_DRIFT) && !message.contains(": ") {
        let log = daemon(scene, node).map_or("", |pod| scene.snapshot.log(pod, DAEMON, false));
        if let Some(line) = log.lines().rfind(|line| line.contains(MISMATCH)) {
            message = drover_workload::essence(line);
        }
    }
    let mut next = "Undo the change on the host, or have it written over by creating /run/machine-config-daemon-force there.".to_owned();
    if are_modes_alike(&message) {
        next = format!(
            "The modes differ in a bit that the message hides: setuid, setgid or sticky. Compare `stat -c %a` with the \
             MachineConfig, where a mode typed as 644 is decimal, and means 1204. {next}"
        );
    }
    Some(Cause::new(Class::Drift, "a node's files differ from its config", message, next))
}

fn are_modes_alike(message: &str) -> bool {
    let mode = |key| Some(message.split_once(key)?.1.split([';', ' ', '"']).next().unwrap_or_default());
    mode("expected: ").is_some_and(|expected| Some(expected) == mode("received: "))
}
