//! Open Cluster Management's policies, which are healthy when they are complied with.

use drover_api::application::HealthCode;
use drover_kubernetes::conditions::find;
use serde_json::Value;

use super::{
    Assessment, conditions, degraded, healthy, items, text, unobserved, unreported, verdict, with_cause,
    with_detail,
};

/// A policy can fail on thousands of clusters, and the message goes into an Application's status.
const MOST_NAMED: usize = 5;

fn compliance<'a>(status: &Value, summary: &str, offenders: impl Iterator<Item = &'a str>) -> Assessment {
    match status["compliant"].as_str() {
        None => unreported(),
        Some("Compliant") => healthy(),
        Some(_) => {
            let mut offenders = offenders.fuse();
            let named = offenders.by_ref().take(MOST_NAMED).collect::<Vec<_>>().join(", ");
            degraded(match offenders.count() {
                0 => with_detail(summary, &named),
                more => format!("{summary}: {named} and {more} more"),
            })
        }
    }
}

pub(super) fn policy(object: &Value) -> Assessment {
    let status = &object["status"];
    if object["spec"]["disabled"] == true {
        return verdict(HealthCode::Healthy, "it is disabled");
    }
    if status["compliant"].is_null() && status["status"].is_null() && !items(&status["placement"]).is_empty()
    {
        return verdict(HealthCode::Healthy, "it is placed on no cluster");
    }
    // A root policy lists clusters, and its copy for one cluster lists templates.
    let (list, name, summary) = match status["status"] {
        Value::Null => ("details", "/templateMeta/name", "not all of its templates are complied with"),
        _ => ("status", "/clustername", "not all of its clusters comply"),
    };
    let offenders = items(&status[list]).iter().filter(|entry| entry["compliant"] != "Compliant");
    compliance(status, summary, offenders.filter_map(|entry| entry.pointer(name)?.as_str()))
}

pub(super) fn configuration(object: &Value) -> Assessment {
    let status = &object["status"];
    if status["compliant"].is_null() || status["compliancyDetails"].is_null() {
        return unreported();
    }
    if status["lastEvaluatedGeneration"] != object["metadata"]["generation"] {
        return unobserved();
    }
    let violations = items(&status["compliancyDetails"])
        .iter()
        .flat_map(|template| items(&template["conditions"]))
        .filter(|condition| condition["type"] == "violation")
        .map(|condition| text(&condition["message"]));
    compliance(status, "the cluster does not comply", violations)
}

pub(super) fn certificate(object: &Value) -> Assessment {
    compliance(&object["status"], "not every certificate complies", std::iter::empty())
}

pub(super) fn operator(object: &Value) -> Assessment {
    let status = &object["status"];
    if status.get("observedGeneration").is_some_and(|seen| *seen != object["metadata"]["generation"]) {
        return unobserved();
    }
    match find(&conditions(status), "Compliant") {
        Some(compliant) if compliant.status == "True" => healthy(),
        Some(compliant) => degraded(with_cause("the operator does not comply", compliant)),
        None => unreported(),
    }
}
