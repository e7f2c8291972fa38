//! Classic OLM, which drover does not serve: so all verdicts but a Subscription's are made here.

use drover_kubernetes::Health;
use drover_manifest::listed;
use drover_workload::is_spent;
use serde_json::Value;

use super::{MOST_NAMED, Reading, Scene, title};
use crate::json::{condition, items, label, name, namespace, text, words};
use crate::{Cause, Class, Subject};

const VERSION: &str = "ClusterServiceVersion";

/// Its catalog and operator are followed even if it says that it is up to date, as it does while they are down.
pub(crate) fn subscription(scene: &Scene<'_>, subscription: &Value) -> Reading {
    let (mut reading, status) = (scene.verdict(subscription), &subscription["status"]);
    let (spec, here) = (&subscription["spec"], namespace(subscription));
    if let Some(failure) = condition(subscription, "BundleUnpackFailed", "True") {
        let next = "Check that nodes can pull the bundle's image. Then delete its unpacking Job, and the ConfigMap \
                    of the same name, in the catalog's namespace.";
        reading.degrade(Cause::new(
            Class::FailedInstall,
            "a bundle cannot be unpacked",
            words(failure),
            next,
        ));
    }
    check_installed(scene, subscription, &mut reading);
    reading.follow_named("CatalogSource", text(&spec["sourceNamespace"]), text(&spec["source"]));
    if reading.health != Health::Healthy {
        // Resolution asks every catalog in sight, and fails if any does not answer.
        for catalog in items(&status["catalogHealth"]).iter().map(|each| &each["catalogSourceRef"]) {
            reading.follow_named("CatalogSource", text(&catalog["namespace"]), text(&catalog["name"]));
        }
        reading.follow_named("InstallPlan", here, text(&status["installPlanRef"]["name"]));
    }
    let failure = condition(subscription, "ResolutionFailed", "True");
    if let Some(failure) = failure.filter(|failure| failure["reason"] != "ErrorPreventedResolution") {
        let next = "Check the package, channel and source in its spec, and remove any ClusterServiceVersion that \
                    the message says no Subscription refers to.";
        reading.causes.push(Cause::new(
            Class::Unresolved,
            "a Subscription cannot be resolved",
            words(failure),
            next,
        ));
    }
    for version in ["installedCSV", "currentCSV"] {
        reading.follow_named(VERSION, here, text(&status[version]));
    }
    reading
}

/// A Subscription goes on naming a ClusterServiceVersion that has been deleted.
fn check_installed(scene: &Scene<'_>, subscription: &Value, reading: &mut Reading) {
    let here = namespace(subscription);
    let [installed, current] = ["installedCSV", "currentCSV"].map(|key| text(&subscription["status"][key]));
    let exists = |version: &str| scene.snapshot.get(&Subject::new(VERSION, here, version)).is_some();
    // An upgrade deletes the one that it replaces.
    if installed.is_empty() || exists(installed) || exists(current) {
        return;
    }
    if scene.snapshot.has_listed(VERSION, Some(here)) {
        let next = format!(
            "To install it again, save the Subscription, run `kubectl delete {}`, and make it again.",
            Subject::of(subscription).arguments()
        );
        let message = format!("there is no {VERSION} {installed} in {here}");
        reading.degrade(Cause::new(Class::FailedInstall, "an installed operator is gone", message, next));
    } else if scene.snapshot.has_listed(VERSION, None) {
        reading.gap = Some(format!("has installed {installed}, which is not among what could be read"));
    }
}

pub(crate) fn plan(_: &Scene<'_>, plan: &Value) -> Reading {
    let status = &plan["status"];
    let versions =
        Vec::from_iter(items(&plan["spec"]["clusterServiceVersionNames"]).iter().map(text)).join(", ");
    match text(&status["phase"]) {
        "Complete" => Reading::healthy(),
        "RequiresApproval" => Reading::new(Health::Paused, "it waits for approval").or_look("", |reading| {
            let next = format!(
                "If that is wanted, run `kubectl patch {} --type merge -p '{{\"spec\":{{\"approved\":true}}}}'`.",
                Subject::of(plan).arguments()
            );
            reading.causes.push(Cause::new(Class::Hold, "an InstallPlan waits for approval", versions, next));
        }),
        "Failed" => {
            let message = words(condition(plan, "Installed", "False").unwrap_or(status));
            let advice = "A failed plan is never retried. Remove the cause, then delete the plan and make its Subscription again.";
            Reading::new(Health::Degraded, message).or_look(advice, |_| {})
        }
        _ => {
            let lookups = items(&status["bundleLookups"]).iter().flat_map(|each| items(&each["conditions"]));
            let pending = lookups.filter(|each| each["status"] == "True").map(words).next();
            Reading::new(Health::Progressing, pending.map_or(format!("it is installing {versions}"), str::to_owned))
        }
    }
}

pub(crate) fn version(_: &Scene<'_>, version: &Value) -> Reading {
    let status = &version["status"];
    let health = match text(&status["phase"]) {
        _ if status["reason"] == "Copied" => return Reading::healthy(),
        "Succeeded" => Health::Healthy,
        "Failed" => Health::Degraded,
        _ => Health::Progressing,
    };
    let advice = match text(&status["reason"]).contains("OperatorGroup") {
        true => "Its namespace needs exactly one OperatorGroup, with targets that the operator supports.",
        false => "",
    };
    let message = match words(status) {
        _ if health == Health::Healthy => "",
        "" => "no controller has reported on it",
        message => message,
    };
    let mut reading = Reading::new(health, message).or_look(advice, |reading| {
        let unmet = items(&status["requirementStatus"]).iter().filter(|each| each["status"] != "Present");
        let unmet = listed(unmet.map(|each| format!("{}: {}", title(each), words(each))), MOST_NAMED);
        if status["reason"] == "RequirementsNotMet" && !unmet.is_empty() {
            let next = "Install what is missing. Its InstallPlan makes its own CRDs, accounts and roles.";
            reading.causes.push(Cause::new(
                Class::Unresolved,
                "an operator's requirements are not met",
                unmet,
                next,
            ));
        }
    });
    // Its phase lags behind a pod that keeps crashing.
    for deployment in items(&version["spec"]["install"]["spec"]["deployments"]) {
        reading.follow_named("Deployment", namespace(version), text(&deployment["name"]));
    }
    reading
}

pub(crate) fn catalog(scene: &Scene<'_>, catalog: &Value) -> Reading {
    let status = &catalog["status"];
    let reading = match text(&status["connectionState"]["lastObservedState"]) {
        "READY" | "IDLE" => Reading::healthy(),
        "" if words(status).is_empty() => {
            Reading::new(Health::Progressing, "no controller has reported on it")
        }
        "" => Reading::new(Health::Degraded, words(status)),
        "CONNECTING" => Reading::new(Health::Progressing, "OLM is connecting to it"),
        state => Reading::new(Health::Degraded, format!("OLM's connection to it is in {state}")),
    };
    reading.or_look("Check its image or address, and that OLM's pods can reach it.", |reading| {
        let pods = scene.snapshot.list("Pod", Some(namespace(catalog))).into_iter();
        reading.follow(pods.filter(|pod| label(pod, "olm.catalogSource") == name(catalog) && !is_spent(pod)));
    })
}
