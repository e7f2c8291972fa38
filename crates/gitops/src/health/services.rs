//! What workloads rely on: networking, storage, scaling, APIs and operators.

use drover_api::Condition;
use drover_api::application::HealthCode;
use drover_kubernetes::conditions::{find, holding};
use serde_json::Value;

use super::{
    Assessment, conditions, degraded, healthy, items, progressing, text, unreported, verdict, with_cause,
};

pub(super) fn service(object: &Value) -> Assessment {
    if object["spec"]["type"] == "LoadBalancer" { load_balancer(object) } else { healthy() }
}

pub(super) fn load_balancer(object: &Value) -> Assessment {
    match items(&object["status"]["loadBalancer"]["ingress"]) {
        [] => progressing("no load balancer has given it an address"),
        _ => healthy(),
    }
}

pub(super) fn route(object: &Value) -> Assessment {
    let Some(routers) = object["status"]["ingress"].as_array() else { return unreported() };
    let answers: Vec<_> = routers.iter().flat_map(conditions).filter(|c| c.kind == "Admitted").collect();
    if answers.iter().filter(|answer| answer.status == "True").count() == routers.len() {
        return healthy();
    }
    match answers.iter().find(|answer| answer.status == "False") {
        Some(refusal) => degraded(with_cause("a router refused it", refusal)),
        None => progressing("not every router has admitted it"),
    }
}

pub(super) fn claim(object: &Value) -> Assessment {
    match text(&object["status"]["phase"]) {
        "Bound" => healthy(),
        "Pending" => progressing("it is not bound to a volume"),
        "Lost" => degraded("its volume is lost"),
        _ => verdict(HealthCode::Unknown, "its phase is not a known one"),
    }
}

pub(super) fn autoscaler(object: &Value) -> Assessment {
    let all = if object["apiVersion"] == "autoscaling/v1" {
        let annotation = &object["metadata"]["annotations"]["autoscaling.alpha.kubernetes.io/conditions"];
        match serde_json::from_str(annotation.as_str().unwrap_or("[]")) {
            Ok(all) => all,
            Err(_) => {
                return verdict(HealthCode::Unknown, "the annotation with its conditions cannot be read");
            }
        }
    } else {
        conditions(&object["status"])
    };
    let is_failure = |condition: &&Condition| {
        matches!(
            (condition.kind.as_str(), condition.reason.as_str()),
            ("AbleToScale", "FailedGetScale" | "FailedUpdateScale")
                | (
                    "ScalingActive",
                    "FailedGetResourceMetric"
                        | "FailedGetObjectMetric"
                        | "FailedGetPodsMetric"
                        | "FailedGetExternalMetric"
                        | "FailedComputeMetricsReplicas"
                        | "InvalidSelector"
                )
        )
    };
    if let Some(failure) = all.iter().find(is_failure) {
        degraded(with_cause("it cannot scale", failure))
    } else if holding(&all, "AbleToScale").or(holding(&all, "ScalingLimited")).is_some() {
        healthy()
    } else {
        progressing("it is not yet able to scale")
    }
}

pub(super) fn disruption_budget(object: &Value) -> Assessment {
    let all = conditions(&object["status"]);
    // A budget that allows no disruption may be meant that way.
    match all.iter().find(|c| c.status == "False" && c.reason != "InsufficientPods") {
        Some(failure) => degraded(with_cause("its budget cannot be worked out", failure)),
        None if all.is_empty() => unreported(),
        None => healthy(),
    }
}

pub(super) fn api_service(object: &Value) -> Assessment {
    match find(&conditions(&object["status"]), "Available") {
        Some(available) if available.status == "True" => healthy(),
        Some(available) => progressing(with_cause("it is not available", available)),
        None => unreported(),
    }
}

pub(super) fn definition(object: &Value) -> Assessment {
    let all = conditions(&object["status"]);
    let obstacle = all.iter().find_map(|c| match (c.kind.as_str(), c.status.as_str()) {
        ("Terminating", "True") => Some(progressing(with_cause("it is being deleted", c))),
        ("NamesAccepted", "False") => Some(degraded(with_cause("its names are refused", c))),
        ("NonStructuralSchema", "True") => Some(degraded(with_cause("its schema is not structural", c))),
        ("Established", "False" | "Unknown") if c.reason == "Installing" => {
            Some(progressing("it is not yet served"))
        }
        _ => None,
    });
    obstacle.unwrap_or_else(|| match holding(&all, "Established") {
        Some(_) => healthy(),
        None if all.is_empty() => unreported(),
        None => degraded("the API server does not serve it"),
    })
}

pub(super) fn subscription(object: &Value) -> Assessment {
    let status = &object["status"];
    if status["conditions"].is_null() {
        return unreported();
    }
    let all = conditions(status);
    let failure = all.iter().find(|c| match c.kind.as_str() {
        "InstallPlanMissing" => c.reason != "ReferencedInstallPlanNotFound",
        "CatalogSourcesUnhealthy" | "InstallPlanFailed" | "ResolutionFailed" => c.status == "True",
        _ => false,
    });
    if let Some(failure) = failure {
        return degraded(with_cause(&failure.kind, failure));
    }
    let pending = holding(&all, "InstallPlanPending");
    let is_held_upgrade = object["spec"]["installPlanApproval"] == "Manual"
        && !status["installedCSV"].is_null()
        && pending.is_some_and(|pending| pending.reason == "RequiresApproval");
    match (text(&status["state"]), pending) {
        ("UpgradeFailed", _) => degraded("its operator's upgrade failed"),
        (_, Some(pending)) if !is_held_upgrade => {
            progressing(with_cause("its install plan is pending", pending))
        }
        ("" | "UpgradeAvailable", _) => progressing("its operator is not at the latest version"),
        ("UpgradePending", None) => progressing("its operator is being installed"),
        (_, Some(_)) => verdict(HealthCode::Healthy, "an upgrade waits for approval"),
        (_, None) => healthy(),
    }
}
