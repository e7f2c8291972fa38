//! The cluster's own operators, and those that are installed from bundles.

use drover_kubernetes::Health;
use drover_workload::is_spent;
use serde_json::Value;

use super::workloads::{self, LASTING};
use super::{Reading, Scene};
use crate::json::{condition, is_owned_by, items, label, name, text, words};
use crate::{Cause, Class, Subject, kinds};

/// What OLM v1 and rukpak put before `owner-kind` and `owner-name`, in the labels of what they install.
const OWNER_LABELS: [&str; 2] = ["olm.operatorframework.io", "core.rukpak.io"];

/// `failing` is the condition that is True when the object is degraded.
fn by_conditions(object: &Value, failing: &str) -> Reading {
    let faults = [("Available", "False"), ("Available", "Unknown"), (failing, "True")];
    let mut faults =
        Vec::from_iter(faults.iter().filter_map(|(kind, status)| condition(object, kind, status)).map(words));
    faults.dedup();
    if !faults.is_empty() {
        Reading::new(Health::Degraded, faults.join("; "))
    } else if let Some(progress) = condition(object, "Progressing", "True") {
        Reading::new(Health::Progressing, words(progress))
    } else if condition(object, "Available", "True").is_none() {
        Reading::new(Health::Progressing, "no controller has reported on it")
    } else {
        Reading::healthy()
    }
}

pub(crate) fn version(scene: &Scene<'_>, version: &Value) -> Reading {
    by_conditions(version, "Failing")
        .or_look("", |reading| reading.follow(scene.snapshot.list("ClusterOperator", None)))
}

pub(crate) fn operator(scene: &Scene<'_>, operator: &Value) -> Reading {
    let related = items(&operator["status"]["relatedObjects"]);
    let namespaces = related.iter().filter(|each| each["resource"] == "namespaces");
    let namespaces =
        Vec::from_iter(namespaces.map(|each| text(&each["name"])).filter(|name| !name.is_empty()));
    let current = |kind: &'static str| {
        let all = namespaces.iter().flat_map(|within| scene.snapshot.list(kind, Some(within)));
        Vec::from_iter(all.filter(|object| !is_spent(object) && object["status"]["phase"] != "Failed"))
    };
    let mut reading = by_conditions(operator, "Degraded");
    if reading.health == Health::Healthy {
        // Pods come and go under a sound operator, so only a broken one counts against its word.
        let pods = current("Pod").into_iter();
        reading.follow(pods.filter(|pod| workloads::pod(scene, pod).health == Health::Degraded));
        return reading;
    }
    for each in related {
        let [group, resource, within, name] =
            ["group", "resource", "namespace", "name"].map(|key| text(&each[key]));
        let kind = kinds::ALL.iter().find(|kind| kind.group == group && kind.plural() == resource);
        if let Some(kind) = kind.filter(|kind| kind.read.is_some()) {
            let within = Some(within).filter(|within| kind.is_namespaced && !within.is_empty());
            let all = scene.snapshot.list(kind.name, within).into_iter();
            reading.follow(all.filter(|object| name.is_empty() || object["metadata"]["name"] == name));
        }
    }
    // Pods come last, so that each is shown under its workload if it has one.
    reading.follow(LASTING.into_iter().chain(["Pod"]).flat_map(current));
    reading
}

/// A ClusterExtension or a BundleDeployment.
pub(crate) fn extension(scene: &Scene<'_>, extension: &Value) -> Reading {
    scene.verdict(extension).or_look("", |reading| {
        if extension["kind"] == "ClusterExtension" && reading.message.contains("catalog") {
            let catalogs = scene.snapshot.list("ClusterCatalog", None).into_iter();
            reading.follow(catalogs.filter(|catalog| scene.verdict(catalog).health != Health::Healthy));
        }
        if reading.leads.is_empty() {
            reading.causes.extend(obstacle(extension));
        }
        let is_marked = |workload: &Value, prefix: &str| {
            label(workload, &format!("{prefix}/owner-name")) == name(extension)
                && extension["kind"] == label(workload, &format!("{prefix}/owner-kind"))
        };
        let all = LASTING.iter().flat_map(|kind| scene.snapshot.list(kind, None));
        reading.follow(all.filter(|workload| {
            is_owned_by(workload, extension) || OWNER_LABELS.iter().any(|prefix| is_marked(workload, prefix))
        }));
    })
}

/// What stops an install, an upgrade or a removal, whatever the workloads do.
fn obstacle(extension: &Value) -> Option<Cause> {
    let progress = ["True", "False"].iter().find_map(|status| condition(extension, "Progressing", status))?;
    let approve = format!("`drover approve {}`", Subject::of(extension).arguments());
    let (class, summary, next) = match text(&progress["reason"]) {
        "Succeeded" | "RollingOut" => return None,
        _ if extension["status"]["hold"].is_object() => {
            let is_fips = condition(extension, "FIPSCompatible", "False").is_some();
            match is_fips && words(progress).contains("FIPS") {
                true => (
                    Class::Hold,
                    "an operator is held, because it would not start in FIPS mode",
                    format!(
                        "Use a bundle whose images are built for FIPS mode. {approve} installs this one anyway."
                    ),
                ),
                false => (
                    Class::Hold,
                    "a change to an operator is held",
                    format!("If it is wanted, run {approve}."),
                ),
            }
        }
        "Confined" => {
            (Class::Reported, "a bundle is beyond this machine", "Start `up` with --live.".to_owned())
        }
        "Retrying" => (
            Class::FailedInstall,
            "an operator's install keeps failing",
            "Correct what the message names. It is tried again by itself.".to_owned(),
        ),
        _ => (
            Class::FailedInstall,
            "an operator's install has stopped",
            "Correct what the message names, or choose another version.".to_owned(),
        ),
    };
    Some(Cause::new(class, summary, words(progress), next))
}

pub(crate) fn catalog(scene: &Scene<'_>, catalog: &Value) -> Reading {
    scene
        .verdict(catalog)
        .or_look("Check its image's name, the pull secret, and the registry or its mirror.", |_| {})
}
