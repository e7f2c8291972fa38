//! Applications, with drover's status or with Argo CD's.

use drover_kubernetes::{Health, Id, holds};
use drover_manifest::{listed, some_of};
use serde_json::Value;

use super::{MOST_NAMED, Reading, Scene, held, title};
use crate::json::{items, name, namespace, text, words};
use crate::kinds::Kind;
use crate::report::quoted;
use crate::{Cause, Class, Subject};

pub(crate) fn application(scene: &Scene<'_>, application: &Value) -> Reading {
    scene.verdict(application).or_look("", |reading| {
        let named = format!("{} -n {}", quoted(name(application)), quoted(namespace(application)));
        let (hold, failure) = (held(application), failure(application, &named));
        if hold.is_none() && failure.is_none() {
            reading.causes.extend(drift(application, &named));
        }
        reading.causes.extend(failure.into_iter().chain(hold));
        for resource in items(&application["status"]["resources"]) {
            follow(scene, application, resource, reading);
        }
    })
}

fn failure(application: &Value, named: &str) -> Option<Cause> {
    let (status, operation) = (&application["status"], &application["status"]["operationState"]);
    let errors = items(&status["conditions"]).iter().filter(|each| text(&each["type"]).ends_with("Error"));
    let unreadable = Vec::from_iter(errors.clone().filter(|each| each["type"] != "SyncError").map(words));
    if !unreadable.is_empty() {
        let next =
            "Correct the source, or the Application's spec. `drover check` on a checkout finds every fault.";
        let summary = "an Application cannot be compared with its source";
        return Some(Cause::new(Class::FailedSync, summary, listed(unreadable, MOST_NAMED), next));
    }
    let is_retrying = operation["phase"] == "Running" && operation["retryCount"].as_u64() > Some(0);
    let has_failed =
        matches!(text(&operation["phase"]), "Failed" | "Error") && status["sync"]["status"] != "Synced";
    let message = match errors.map(words).next() {
        _ if is_retrying || has_failed => {
            let is_failed = |each: &&Value| each["status"] == "SyncFailed" || each["hookPhase"] == "Failed";
            let failed = items(&operation["syncResult"]["resources"]).iter().filter(is_failed);
            let failed = listed(failed.map(|each| format!("{}: {}", title(each), words(each))), MOST_NAMED);
            if failed.is_empty() { words(operation).to_owned() } else { failed }
        }
        error => error?.to_owned(),
    };
    let next =
        format!("Correct what the message names and commit it, or try again with `drover app sync {named}`.");
    Some(Cause::new(Class::FailedSync, "a sync has failed", message, next))
}

fn drift(application: &Value, named: &str) -> Option<Cause> {
    let status = &application["status"];
    if status["sync"]["status"] != "OutOfSync" || status["operationState"]["phase"] == "Running" {
        return None;
    }
    let differing = items(&status["resources"]).iter().filter(|each| each["status"] == "OutOfSync");
    let is_site = |each: &Value| holds::is_site(&Id::new(text(&each["group"]), text(&each["kind"]), "", ""));
    let lost =
        Vec::from_iter(differing.clone().filter(|each| each["requiresPruning"] == true && is_site(each)));
    Some(match lost.is_empty() {
        true => Cause::new(
            Class::Drift,
            "objects differ from their Application's source",
            some_of(differing.map(title), MOST_NAMED),
            format!("See how with `drover app diff {named}`, and then sync."),
        ),
        false => Cause::new(
            Class::Drift,
            "a site is missing from git, and pruning would destroy it",
            some_of(lost.into_iter().map(title), MOST_NAMED),
            "Do not prune. Put its files back, or bring it back into git with `drover adopt`.",
        ),
    })
}

/// Goes on to an object if it can be seen from here, and else takes the Application's word for it.
fn follow(scene: &Scene<'_>, application: &Value, resource: &Value, reading: &mut Reading) {
    // Since 3.0, Argo CD keeps each object's health out of the status.
    let health = text(&resource["health"]["status"]);
    if matches!(health, "Healthy" | "Missing") {
        return;
    }
    let destination = &application["spec"]["destination"];
    let is_here = matches!(text(&destination["name"]), "" | "in-cluster")
        && matches!(
            text(&destination["server"]).trim_end_matches('/'),
            "" | "https://kubernetes.default.svc"
        );
    let kind = Kind::find(text(&resource["group"]), text(&resource["kind"]))
        .filter(|kind| is_here && kind.read.is_some());
    let subject = kind.map(|kind| {
        let namespace = if kind.is_namespaced { text(&resource["namespace"]) } else { "" };
        Subject::new(kind.name, namespace, text(&resource["name"]))
    });
    match subject.filter(|subject| scene.snapshot.get(subject).is_some()) {
        Some(subject) => reading.leads.push(subject),
        None if health == "Degraded" && reading.health == Health::Degraded => {
            let next = match is_here {
                true => "Look at that object with kubectl.",
                false => "It is in another cluster, so run `drover why` there.",
            };
            let summary = format!("{} is degraded", title(resource));
            reading.causes.push(Cause::new(Class::Reported, summary, words(&resource["health"]), next));
        }
        None => {}
    }
}
