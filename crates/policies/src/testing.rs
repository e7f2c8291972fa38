//! Objects for tests. All are in the namespace `ztp`.

use std::sync::Arc;

use drover_api::policy::{PlacementBinding, Policy};
use drover_api::site::ManagedCluster;
use drover_kubernetes::Key;
use drover_plan::overlay;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::placement::{Clusters, by_name};

pub fn key(name: &str) -> Key {
    Key { namespace: "ztp".into(), name: name.into() }
}

pub fn minute(number: i64) -> Timestamp {
    Timestamp::from_second(number * 60).unwrap()
}

pub fn with(mut base: Value, more: &Value) -> Value {
    overlay(&mut base, more);
    base
}

pub fn object<K: DeserializeOwned>(name: &str, fields: Value) -> Arc<K> {
    let metadata = json!({"name": name, "namespace": "ztp", "uid": name, "generation": 1});
    Arc::new(serde_json::from_value(with(json!({"metadata": metadata}), &fields)).unwrap())
}

/// One that is available, unless `more` says otherwise.
pub fn cluster(name: &str, more: Value) -> Arc<ManagedCluster> {
    let status = json!({"conditions": [{"type": "ManagedClusterConditionAvailable", "status": "True"}]});
    object(name, with(json!({"spec": {"hubAcceptsClient": true}, "status": status}), &more))
}

pub fn fleet(names: &[&str]) -> Clusters {
    by_name(names.iter().map(|name| cluster(name, json!({"metadata": {"labels": {"name": name}}}))).collect())
}

pub fn policy(name: &str, more: Value) -> Arc<Policy> {
    let spec = json!({"disabled": false, "remediationAction": "inform", "policy-templates": []});
    object(name, with(json!({"spec": spec}), &more))
}

pub fn binding(rule: &str, policy: &str, more: Value) -> Arc<PlacementBinding> {
    let fields = json!({
        "apiVersion": "policy.open-cluster-management.io/v1",
        "kind": "PlacementBinding",
        "placementRef": {"apiGroup": "", "kind": "PlacementRule", "name": rule},
        "subjects": [{"apiGroup": "", "kind": "Policy", "name": policy}],
    });
    object(rule, with(fields, &more))
}
