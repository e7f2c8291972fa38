//! Classic OLM, which drover does not serve: so all verdicts but a Subscription's are made here.

use drover_kubernetes::Health;
use drover_manifest::listed;
use drover_workload::is_spent;
use serde_json::Value;

use super::{MOST_NAMED, Reading, Scene, title};
use crate::json::{condition, items, label, name, namespace, text, words};
use crate::{Cause, Class, Subject};

/// Its operator is followed even if it says that it is up to date, as it does while its operator is down.
pub(crate) fn subscription(scene: &Scene<'_>, subscription: &Value) -> Reading {
    let (mut reading, status) = (scene.verdict(subscription), &subscription["status"]);
    let (spec, here) = (&subscription["spec"], namespace(subscription));
    if reading.health != Health::Healthy {
        reading.follow_named("CatalogSource", text(&spec["sourceNamespace"]), text(&spec["source"]));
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
        reading.follow_named("ClusterServiceVersion", here, text(&status[version]));
    }
    reading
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
        "Succeeded" => return Reading::healthy(),
        "Failed" => Health::Degraded,
        _ => Health::Progressing,
    };
    let advice = match text(&status["reason"]).contains("OperatorGroup") {
        true => "Its namespace needs exactly one OperatorGroup, with targets that the operator supports.",
        false => "",
    };
    let message =
        Some(words(status)).filter(|it| !it.is_empty()).unwrap_or("no controller has reported on it");
    Reading::new(health, message).or_look(advice, |reading| {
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
        for deployment in items(&version["spec"]["install"]["spec"]["deployments"]) {
            reading.follow_named("Deployment", namespace(version), text(&deployment["name"]));
        }
    })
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
