//! The health of placements, sets and upgrades. An Application assesses its Policies itself, as Argo CD does.

use drover_api::Condition;
use drover_api::policy::Policy;
use drover_kubernetes::conditions::{find, holding};
use drover_kubernetes::{Health, Id, Key};
use serde::Deserialize;
use serde_json::Value;

/// A health, and the cause in a controller's words. `None` is for a status that says nothing yet.
type Verdict<'a> = Option<(Health, &'a str)>;

type Assessor = for<'a> fn(&'a Value, &'a [Condition]) -> Verdict<'a>;

/// Whether objects of this kind have a health.
///
/// A PlacementRule has none: one that chooses no cluster looks like one that no controller has seen.
pub fn assesses(group: &str, kind: &str) -> bool {
    assessor(group, kind).is_some()
}

/// How a live object is doing and why, if its kind is one that this [`assesses`].
pub fn assess(object: &Value) -> Option<(Health, String)> {
    let id = Id::of(object);
    let assessor = assessor(&id.group, &id.kind)?;
    let status = &object["status"];
    let all = Vec::deserialize(&status["conditions"]).unwrap_or_default();
    let (health, cause) =
        assessor(status, &all).unwrap_or((Health::Progressing, "no controller has reported on it"));
    Some((health, cause.to_owned()))
}

/// How an original Policy is doing, and why on its worst cluster. `copy` finds a cluster's copy of it.
pub fn explain<'a>(root: &Policy, copy: impl Fn(&Key) -> Option<&'a Policy>) -> (Health, String) {
    let Some(status) = &root.status else {
        return (Health::Progressing, "no controller has reported on it".to_owned());
    };
    let worst =
        status.status.iter().find(|each| each.compliant == status.compliant && each.compliant != "Compliant");
    let Some(cluster) = worst.map(|each| &each.clustername) else {
        return (Health::Healthy, status.notices.join("; "));
    };
    let details =
        copy(&crate::replica::key(root, cluster)).and_then(|own| own.status.as_ref()).map(|own| &own.details);
    let latest = details
        .into_iter()
        .flatten()
        .find(|each| each.compliant == status.compliant)
        .and_then(|each| each.history.first());
    let message = latest.map_or("it has yet to be evaluated", |latest| &latest.message);
    let violations = message.split("; notification - ").next().unwrap_or(message);
    let health = if status.compliant == "NonCompliant" { Health::Degraded } else { Health::Progressing };
    (health, format!("{cluster}: {violations}"))
}

fn assessor(group: &str, kind: &str) -> Option<Assessor> {
    Some(match (group, kind) {
        ("cluster.open-cluster-management.io", "ManagedClusterSet") => cluster_set,
        ("cluster.open-cluster-management.io", "ManagedClusterSetBinding") => set_binding,
        ("cluster.open-cluster-management.io", "Placement") => placement,
        ("policy.open-cluster-management.io", "PolicySet") => policy_set,
        ("ran.openshift.io", "ClusterGroupUpgrade") => upgrade,
        _ => return None,
    })
}

fn cause(condition: &Condition) -> &str {
    if condition.message.is_empty() { &condition.reason } else { &condition.message }
}

fn placement<'a>(_: &'a Value, all: &'a [Condition]) -> Verdict<'a> {
    if let Some(fault) = holding(all, "PlacementMisconfigured") {
        return Some((Health::Degraded, cause(fault)));
    }
    let satisfied = find(all, "PlacementSatisfied")?;
    Some(match satisfied.reason.as_str() {
        _ if satisfied.status == "True" => (Health::Healthy, ""),
        // Policies are commonly written before the sites that they are for.
        "NoManagedClusterMatched" | "AllManagedClusterSetsEmpty" => {
            (Health::Healthy, "it chooses no cluster")
        }
        "NoManagedClusterSetBindings" | "NoIntersection" => (Health::Degraded, cause(satisfied)),
        _ => (Health::Progressing, cause(satisfied)),
    })
}

fn cluster_set<'a>(_: &'a Value, all: &'a [Condition]) -> Verdict<'a> {
    find(all, "ClusterSetEmpty")
        .map(|empty| (Health::Healthy, if empty.status == "True" { "it is empty" } else { "" }))
}

fn set_binding<'a>(_: &'a Value, all: &'a [Condition]) -> Verdict<'a> {
    let bound = find(all, "Bound")?;
    Some(if bound.status == "True" { (Health::Healthy, "") } else { (Health::Degraded, cause(bound)) })
}

fn policy_set<'a>(status: &'a Value, _: &'a [Condition]) -> Verdict<'a> {
    match status["compliant"].as_str().unwrap_or_default() {
        "Compliant" => Some((Health::Healthy, "")),
        "NonCompliant" => Some((Health::Degraded, "not all of its policies are complied with")),
        "Pending" => Some((Health::Progressing, "some of its policies wait for their dependencies")),
        _ => status["statusMessage"].as_str().map(|message| (Health::Progressing, message)),
    }
}

fn upgrade<'a>(_: &'a Value, all: &'a [Condition]) -> Verdict<'a> {
    let latest = all.last()?;
    let health = match (latest.kind.as_str(), latest.status.as_str(), latest.reason.as_str()) {
        ("Succeeded", "True", _) => return Some((Health::Healthy, "")),
        ("Succeeded", ..) | (.., "NotSupported") => Health::Degraded,
        (.., "NotEnabled") => Health::Paused,
        _ => Health::Progressing,
    };
    Some((health, cause(latest)))
}

#[cfg(test)]
mod tests {
    use drover_kubernetes::Health::{Degraded, Healthy, Progressing};
    use serde_json::json;

    use super::*;

    fn assessed(group: &str, kind: &str, status: Value) -> Option<(Health, String)> {
        assess(&json!({"apiVersion": format!("{group}/v1"), "kind": kind, "status": status}))
    }

    #[test]
    fn every_kind_with_a_meaningful_status_is_progressing_until_it_has_one() {
        let mut without_health = Vec::new();
        for crd in drover_api::policy_crds() {
            let (group, kind) = (crd.spec.group, crd.spec.names.kind);
            let found = assessed(&group, &kind, Value::Null);
            assert_eq!(found.is_some(), assesses(&group, &kind));
            match found {
                Some(found) => assert_eq!(found, (Progressing, "no controller has reported on it".into())),
                None => without_health.push(kind),
            }
        }
        assert_eq!(
            without_health,
            ["ConfigurationPolicy", "PlacementBinding", "PlacementDecision", "PlacementRule", "Policy"]
        );
    }

    #[test]
    fn choosing_no_cluster_is_healthy_but_having_no_set_to_choose_from_is_not() {
        for (kind, condition, status, reason, expected) in [
            ("Placement", "PlacementSatisfied", "True", "AllDecisionsScheduled", Healthy),
            ("Placement", "PlacementSatisfied", "False", "NoManagedClusterMatched", Healthy),
            ("Placement", "PlacementSatisfied", "False", "NotAllDecisionsScheduled", Progressing),
            ("Placement", "PlacementSatisfied", "False", "NoManagedClusterSetBindings", Degraded),
            ("Placement", "PlacementMisconfigured", "True", "Misconfigured", Degraded),
            ("ManagedClusterSet", "ClusterSetEmpty", "True", "NoClusterMatched", Healthy),
            ("ManagedClusterSetBinding", "Bound", "True", "ClusterSetBound", Healthy),
            ("ManagedClusterSetBinding", "Bound", "False", "ClusterSetNotFound", Degraded),
        ] {
            let status = json!({"conditions": [{"type": condition, "status": status, "reason": reason}]});
            let (health, cause) = assessed("cluster.open-cluster-management.io", kind, status).unwrap();
            assert_eq!(health, expected, "{reason}");
            assert!(health == Healthy || cause == reason, "{cause}");
        }
    }

    #[test]
    fn an_upgrade_is_as_its_latest_condition_says() {
        for (kind, status, reason, expected) in [
            ("Progressing", "False", "NotEnabled", Health::Paused),
            ("Progressing", "True", "InProgress", Progressing),
            ("Validated", "False", "NotSupported", Degraded),
            ("Succeeded", "False", "TimedOut", Degraded),
            ("Succeeded", "True", "Completed", Healthy),
        ] {
            let status = json!({"conditions": [{"type": kind, "status": status, "reason": reason}]});
            assert_eq!(assessed("ran.openshift.io", "ClusterGroupUpgrade", status).unwrap().0, expected);
        }
    }

    #[test]
    fn a_policy_set_is_as_healthy_as_it_is_complied_with() {
        for (compliant, expected) in
            [("Compliant", Healthy), ("Pending", Progressing), ("NonCompliant", Degraded)]
        {
            let found =
                assessed("policy.open-cluster-management.io", "PolicySet", json!({"compliant": compliant}));
            assert_eq!(found.unwrap().0, expected);
        }
    }
}
