//! Pods, and the kinds that make them.

use drover_api::application::HealthCode;
use drover_kubernetes::conditions::{find, holding};
use serde_json::Value;

use super::{
    Assessment, conditions, count, degraded, healthy, items, progressing, text, unobserved, unreported,
    verdict, with_cause, with_detail,
};

fn is_unobserved(object: &Value) -> bool {
    count(&object["metadata"]["generation"]) > count(&object["status"]["observedGeneration"])
}

/// Progressing, if fewer pods than wanted have reached a state.
fn shortfall(have: &Value, wanted: i64, state: &str) -> Option<Assessment> {
    let have = count(have);
    (have < wanted).then(|| progressing(format!("{have} of {wanted} pods are {state}")))
}

pub(super) fn deployment(object: &Value) -> Assessment {
    let (spec, status) = (&object["spec"], &object["status"]);
    if spec["paused"] == true {
        return verdict(HealthCode::Suspended, "its rollout is paused");
    }
    if is_unobserved(object) {
        return unobserved();
    }
    if let Some(late) =
        find(&conditions(status), "Progressing").filter(|c| c.reason == "ProgressDeadlineExceeded")
    {
        return degraded(with_detail("its rollout missed the deadline", &late.message));
    }
    let updated = count(&status["updatedReplicas"]);
    let old = count(&status["replicas"]).saturating_sub(updated);
    shortfall(&status["updatedReplicas"], count(&spec["replicas"]), "updated")
        .or_else(|| (old > 0).then(|| progressing(format!("old pods have yet to stop: {old}"))))
        .or_else(|| shortfall(&status["availableReplicas"], updated, "available"))
        .unwrap_or_else(healthy)
}

pub(super) fn stateful_set(object: &Value) -> Assessment {
    let (spec, status) = (&object["spec"], &object["status"]);
    if count(&status["observedGeneration"]) == 0 || is_unobserved(object) {
        return unobserved();
    }
    let (wanted, strategy) = (count(&spec["replicas"]), &spec["updateStrategy"]);
    let rollout = || {
        if strategy["type"] == "RollingUpdate" && strategy["rollingUpdate"].is_object() {
            let partition = strategy["rollingUpdate"]["partition"].as_i64()?;
            return shortfall(&status["updatedReplicas"], wanted.saturating_sub(partition), "updated");
        }
        (strategy["type"] != "OnDelete" && status["updateRevision"] != status["currentRevision"]).then(|| {
            progressing(format!("its pods are moving to revision {}", text(&status["updateRevision"])))
        })
    };
    shortfall(&status["readyReplicas"], wanted, "ready").or_else(rollout).unwrap_or_else(healthy)
}

pub(super) fn daemon_set(object: &Value) -> Assessment {
    if is_unobserved(object) {
        return unobserved();
    }
    if object["spec"]["updateStrategy"]["type"] == "OnDelete" {
        return healthy();
    }
    let status = &object["status"];
    let wanted = count(&status["desiredNumberScheduled"]);
    shortfall(&status["updatedNumberScheduled"], wanted, "updated")
        .or_else(|| shortfall(&status["numberAvailable"], wanted, "available"))
        .unwrap_or_else(healthy)
}

pub(super) fn replica_set(object: &Value) -> Assessment {
    if is_unobserved(object) {
        return unobserved();
    }
    let status = &object["status"];
    holding(&conditions(status), "ReplicaFailure")
        .map(|failure| degraded(with_cause("it cannot make or delete a pod", failure)))
        .or_else(|| shortfall(&status["availableReplicas"], count(&object["spec"]["replicas"]), "available"))
        .unwrap_or_else(healthy)
}

pub(super) fn deployment_config(object: &Value) -> Assessment {
    let status = &object["status"];
    if status["conditions"].is_null() || status["replicas"].is_null() {
        return unreported();
    }
    let all = conditions(status);
    let is_rolled_out =
        holding(&all, "Progressing").is_some_and(|c| c.reason == "NewReplicationControllerAvailable");
    match (holding(&all, "Available").is_some(), is_rolled_out) {
        _ if status["replicas"] == 0 => healthy(),
        (true, true) => healthy(),
        (true, false) => progressing("its rollout has not finished"),
        (false, true) => progressing("too few of its pods are available"),
        (false, false) => {
            let detail = find(&all, "Progressing").map_or("", |c| &c.message);
            degraded(with_detail("it is neither available nor rolled out", detail))
        }
    }
}

pub(super) fn job(object: &Value) -> Assessment {
    let all = conditions(&object["status"]);
    if let Some(failure) = find(&all, "Failed") {
        degraded(with_cause("it failed", failure))
    } else if holding(&all, "Suspended").is_some() {
        verdict(HealthCode::Suspended, "it is suspended")
    } else if find(&all, "Complete").is_some() {
        healthy()
    } else {
        // Argo CD takes a resumed job for a finished one, which would start the next wave too soon.
        progressing("it has not finished")
    }
}

pub(super) fn cron_job(object: &Value) -> Assessment {
    let status = &object["status"];
    if object["spec"]["suspend"] == true {
        return verdict(HealthCode::Healthy, "it is suspended");
    }
    if status.is_null() {
        return unreported();
    }
    // The API server writes times in UTC and at one width, so they sort as text.
    match (status["lastScheduleTime"].as_str(), status["lastSuccessfulTime"].as_str()) {
        (Some(started), Some(succeeded)) if succeeded < started && items(&status["active"]).is_empty() => {
            degraded(format!("its run of {started} did not succeed"))
        }
        _ => healthy(),
    }
}

pub(super) fn workflow(object: &Value) -> Assessment {
    let (code, summary) = match text(&object["status"]["phase"]) {
        "" | "Pending" | "Running" => (HealthCode::Progressing, "it has not finished"),
        "Succeeded" => return healthy(),
        "Failed" | "Error" => (HealthCode::Degraded, "it failed"),
        _ => (HealthCode::Unknown, "its phase is not a known one"),
    };
    verdict(code, with_detail(summary, text(&object["status"]["message"])))
}

pub(super) fn pod(object: &Value) -> Assessment {
    let (status, annotations) = (&object["status"], &object["metadata"]["annotations"]);
    let is_hook = annotations["argocd.argoproj.io/hook"].as_str().is_some_and(|hook| hook != "Skip")
        || annotations["helm.sh/hook"].as_str().is_some_and(|hook| hook != "crd-install");
    // A pod that is meant to end is given time, since an image that is late must not fail a hook.
    let runs_for_ever = object["spec"]["restartPolicy"] == "Always"
        || (annotations["argocd.argoproj.io/ignore-restart-policy"] == "true" && !is_hook);
    let containers = items(&status["containerStatuses"]);
    let stuck: Vec<_> = containers.iter().filter_map(why_stuck).collect();
    if runs_for_ever && !stuck.is_empty() {
        return degraded(stuck.join("; "));
    }
    let message = text(&status["message"]);
    match text(&status["phase"]) {
        "Pending" => {
            progressing(with_detail("it has not started", stuck.first().map_or(message, String::as_str)))
        }
        "Succeeded" => healthy(),
        "Failed" => {
            let mut all = items(&status["initContainerStatuses"]).iter().chain(containers);
            let ending =
                all.find_map(|c| ending(c, "state").filter(|_| c["state"]["terminated"]["exitCode"] != 0));
            degraded(with_detail(
                "it failed",
                ending.as_deref().filter(|_| message.is_empty()).unwrap_or(message),
            ))
        }
        "Running" if !runs_for_ever => progressing("it has not finished"),
        "Running" if holding(&conditions(status), "Ready").is_some() => healthy(),
        "Running" => match containers.iter().find_map(|container| ending(container, "lastState")) {
            Some(ending) => degraded(with_detail("it is not ready after a restart", &ending)),
            None => progressing("it is not ready"),
        },
        _ => verdict(HealthCode::Unknown, with_detail("its state is not known", message)),
    }
}

fn why_stuck(container: &Value) -> Option<String> {
    let waiting = &container["state"]["waiting"];
    let reason = text(&waiting["reason"]);
    (reason.starts_with("Err") || reason.ends_with("Error") || reason.ends_with("BackOff")).then(|| {
        with_detail(
            &format!("container {} is in {reason}", text(&container["name"])),
            text(&waiting["message"]),
        )
    })
}

/// A container's termination message is left out, as it may be the end of its log.
fn ending(container: &Value, state: &str) -> Option<String> {
    let end = container[state].get("terminated").filter(|end| end.is_object())?;
    let summary =
        format!("container {} exited with status {}", text(&container["name"]), count(&end["exitCode"]));
    Some(with_detail(&summary, text(&end["reason"])))
}
