//! Policies, their copies for each cluster, and the upgrades that enforce them.

use serde_json::Value;

use super::{Reading, Scene};
use crate::json::{condition, items, label, name, namespace, text, words};
use crate::{Cause, Class};

const ROOT: &str = "policy.open-cluster-management.io/root-policy";

pub(crate) fn policy(scene: &Scene<'_>, policy: &Value) -> Reading {
    scene.verdict(policy).or_look("", |reading| {
        let status = &policy["status"];
        for cluster in items(&status["status"]).iter().filter(|each| each["compliant"] != "Compliant") {
            let copy = format!("{}.{}", namespace(policy), name(policy));
            reading.follow_named("Policy", text(&cluster["clustername"]), &copy);
        }
        let violated = items(&status["details"]).iter().filter(|each| each["compliant"] == "NonCompliant");
        reading.causes.extend(violated.map(|template| violation(policy, template)));
        // A cluster that does not answer is not evaluated. One that does is no excuse for a violation.
        if reading.causes.is_empty() && !label(policy, ROOT).is_empty() {
            reading.follow_named("ManagedCluster", "", namespace(policy));
        }
    })
}

fn violation(policy: &Value, template: &Value) -> Cause {
    let latest = words(&template["history"][0]);
    let latest = latest.strip_prefix("NonCompliant; ").unwrap_or(latest);
    let parts = latest.split("; notification - ").next().unwrap_or(latest);
    let next = match text(&policy["spec"]["remediationAction"]).eq_ignore_ascii_case("enforce") {
        true => {
            "It is enforced, so if this lasts the cluster refuses the change, or a status has yet to follow."
        }
        false => "Correct the cluster, or enforce the policy with a ClusterGroupUpgrade.",
    };
    let summary = format!("the policy's template {} is violated", text(&template["templateMeta"]["name"]));
    Cause::new(Class::Violation, summary, parts, next)
}

pub(crate) fn placement(scene: &Scene<'_>, placement: &Value) -> Reading {
    let advice = "Check its selectors, and that a ManagedClusterSetBinding in its namespace names a set.";
    scene.verdict(placement).or_look(advice, |_| {})
}

pub(crate) fn upgrade(scene: &Scene<'_>, upgrade: &Value) -> Reading {
    let advice = match condition(upgrade, "Succeeded", "False") {
        Some(_) => "An upgrade runs once. Delete it and make it again to retry.",
        None if upgrade["spec"]["enable"] == false => "Set spec.enable to true when it may start.",
        None => "",
    };
    scene.verdict(upgrade).or_look(advice, |reading| {
        let status = &upgrade["status"];
        let policies = items(&status["managedPoliciesForUpgrade"]);
        let ended =
            items(&status["clusters"]).iter().filter(|each| each["state"] != "complete").map(|each| {
                let policy = policies.iter().find(|policy| policy["name"] == each["currentPolicy"]["name"]);
                (text(&each["name"]), policy)
            });
        let batch = status["status"]["currentBatchRemediationProgress"].as_object().into_iter().flatten();
        let running =
            batch.filter(|(_, progress)| progress["state"] == "InProgress").map(|(cluster, progress)| {
                (cluster.as_str(), progress["policyIndex"].as_u64().and_then(|at| policies.get(at as usize)))
            });
        for (cluster, policy) in ended.chain(running) {
            let copy =
                policy.map(|policy| format!("{}.{}", text(&policy["namespace"]), text(&policy["name"])));
            reading.follow_named("Policy", cluster, &copy.unwrap_or_default());
            reading.follow_named("ManagedCluster", "", cluster);
        }
        for blocker in items(&upgrade["spec"]["blockingCRs"]) {
            reading.follow_named("ClusterGroupUpgrade", text(&blocker["namespace"]), text(&blocker["name"]));
        }
    })
}
