//! The ConfigurationPolicies that report violations of Gatekeeper constraints and Kyverno policies.

use serde_json::{Value, json};

use crate::config::Settings;
use crate::{POLICY_API_VERSION, identity};

/// What Kyverno's newer policies do. Each is a kind with `Policy` after it, and with or without `Namespaced` before.
const KYVERNO_ACTIONS: [&str; 4] = ["Validating", "Mutating", "Generating", "ImageValidating"];

/// The ConfigurationPolicies that watch these objects: Gatekeeper's, then Kyverno's.
pub(crate) fn expand<'a>(objects: impl Iterator<Item = &'a Value>, settings: &Settings) -> Vec<Value> {
    let watcher = |prefix: &str, name: &str, templates: Value| {
        json!({
            "apiVersion": POLICY_API_VERSION,
            "kind": "ConfigurationPolicy",
            "metadata": { "name": format!("inform-{prefix}-{name}") },
            "spec": {
                "namespaceSelector": { "exclude": ["kube-*"], "include": ["*"] },
                "object-templates": templates,
                "remediationAction": "inform",
                "severity": settings.options.severity,
            },
        })
    };
    let (mut gatekeeper, mut kyverno) = (Vec::new(), Vec::new());
    for [api_version, kind, name] in objects.map(identity).filter(|parts| !parts.contains(&"")) {
        if settings.inform_gatekeeper && api_version == "constraints.gatekeeper.sh/v1beta1" {
            let clean = json!({
                "apiVersion": api_version,
                "kind": kind,
                "metadata": { "name": name },
                "status": { "totalViolations": 0 },
            });
            let denial = json!({
                "apiVersion": "v1",
                "kind": "Event",
                "annotations": {
                    "constraint_action": "deny",
                    "constraint_kind": kind,
                    "constraint_name": name,
                    "event_type": "violation",
                },
            });
            gatekeeper.push(watcher("gatekeeper-audit", name, json!([template("musthave", clean)])));
            gatekeeper.push(watcher("gatekeeper-admission", name, json!([template("mustnothave", denial)])));
        }
        if settings.inform_kyverno && is_kyverno_policy(api_version, kind) {
            let failures = ["ClusterPolicyReport", "PolicyReport"].map(|kind| {
                let results = json!([{ "policy": name, "result": "fail" }]);
                template(
                    "mustnothave",
                    json!({ "apiVersion": "wgpolicyk8s.io/v1alpha2", "kind": kind, "results": results }),
                )
            });
            kyverno.push(watcher("kyverno", name, json!(failures)));
        }
    }
    gatekeeper.append(&mut kyverno);
    gatekeeper
}

/// An item of `object-templates`.
pub(crate) fn template(compliance_type: &str, object: Value) -> Value {
    Value::from_iter([("complianceType", compliance_type.into()), ("objectDefinition", object)])
}

fn is_kyverno_policy(api_version: &str, kind: &str) -> bool {
    match api_version {
        "kyverno.io/v1" => matches!(kind, "ClusterPolicy" | "Policy"),
        "policies.kyverno.io/v1" => {
            let action = kind.strip_prefix("Namespaced").unwrap_or(kind).strip_suffix("Policy");
            action.is_some_and(|action| KYVERNO_ACTIONS.contains(&action))
        }
        _ => false,
    }
}
