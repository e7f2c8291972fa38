//! The cluster's own operators, and those that are installed from bundles.

use drover_kubernetes::Health;
use drover_workload::is_spent;
use serde_json::Value;

use super::workloads::LASTING;
use super::{Reading, Scene, held};
use crate::json::{condition, is_owned_by, items, label, name, text, words};
use crate::kinds;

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
    by_conditions(operator, "Degraded").or_look("", |reading| {
        let mut namespaces = Vec::new();
        for related in items(&operator["status"]["relatedObjects"]) {
            let [group, resource, within, name] =
                ["group", "resource", "namespace", "name"].map(|key| text(&related[key]));
            let kind = kinds::ALL.iter().find(|kind| kind.group == group && kind.plural() == resource);
            match kind.filter(|kind| kind.read.is_some()) {
                None if resource == "namespaces" && !name.is_empty() => namespaces.push(name),
                None => {}
                Some(kind) => {
                    let within = Some(within).filter(|within| kind.is_namespaced && !within.is_empty());
                    let all = scene.snapshot.list(kind.name, within).into_iter();
                    reading
                        .follow(all.filter(|object| name.is_empty() || object["metadata"]["name"] == name));
                }
            }
        }
        // Pods come last, so that each is shown under its workload if it has one.
        for kind in LASTING.into_iter().chain(["Pod"]) {
            let all = namespaces.iter().flat_map(|within| scene.snapshot.list(kind, Some(within)));
            reading.follow(all.filter(|object| !is_spent(object) && object["status"]["phase"] != "Failed"));
        }
    })
}

/// A ClusterExtension or a BundleDeployment.
pub(crate) fn extension(scene: &Scene<'_>, extension: &Value) -> Reading {
    scene.verdict(extension).or_look("", |reading| {
        reading.causes.extend(held(extension));
        let is_marked = |workload: &Value, prefix: &str| {
            label(workload, &format!("{prefix}/owner-name")) == name(extension)
                && extension["kind"] == label(workload, &format!("{prefix}/owner-kind"))
        };
        let all = LASTING.iter().flat_map(|kind| scene.snapshot.list(kind, None));
        reading.follow(all.filter(|workload| {
            is_owned_by(workload, extension) || OWNER_LABELS.iter().any(|prefix| is_marked(workload, prefix))
        }));
        if extension["kind"] == "ClusterExtension" && reading.message.contains("catalog") {
            reading.follow(scene.snapshot.list("ClusterCatalog", None));
        }
    })
}

pub(crate) fn catalog(scene: &Scene<'_>, catalog: &Value) -> Reading {
    scene
        .verdict(catalog)
        .or_look("Check its image's name, the pull secret, and the registry or its mirror.", |_| {})
}
