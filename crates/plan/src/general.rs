//! The consequences that belong to Kubernetes itself, and to no subsystem.

use drover_kubernetes::holds;
use serde_json::Value;

use crate::{Cause, Change, Comparison, Consequence, Effect, Kind};

/// Kinds, each with fields that an update may not change, as JSON pointers.
pub type Fixed = [(Kind, &'static [&'static str])];

const RBAC: &str = "rbac.authorization.k8s.io";

const FIXED: &Fixed = &[
    (("apps", "Deployment"), &["/spec/selector"]),
    (("apps", "DaemonSet"), &["/spec/selector"]),
    (("apps", "ReplicaSet"), &["/spec/selector"]),
    (
        ("apps", "StatefulSet"),
        &["/spec/selector", "/spec/serviceName", "/spec/volumeClaimTemplates", "/spec/podManagementPolicy"],
    ),
    (("batch", "Job"), &["/spec/selector", "/spec/template", "/spec/completionMode"]),
    (("", "Service"), &["/spec/clusterIP"]),
    (("", "Secret"), &["/type"]),
    (
        ("", "PersistentVolumeClaim"),
        &["/spec/accessModes", "/spec/storageClassName", "/spec/volumeMode", "/spec/volumeName"],
    ),
    ((RBAC, "RoleBinding"), &["/roleRef"]),
    ((RBAC, "ClusterRoleBinding"), &["/roleRef"]),
    (
        ("storage.k8s.io", "StorageClass"),
        &["/provisioner", "/parameters", "/reclaimPolicy", "/volumeBindingMode"],
    ),
    (("scheduling.k8s.io", "PriorityClass"), &["/value", "/preemptionPolicy"]),
    (("apiextensions.k8s.io", "CustomResourceDefinition"), &["/spec/scope", "/spec/names/kind"]),
];

/// Losses of namespaces, CRDs, nodes and volumes, and changes to immutable fields.
pub fn consequences(comparison: &Comparison) -> Vec<Consequence> {
    let loss = |change: &Change| {
        let is_general = ["", "apiextensions.k8s.io"].contains(&&*change.id().group);
        let lost = holds::loss(change.id()).filter(|_| is_general && change.new.is_none())?;
        Some(Consequence::on(&change.object, Effect::Destroy, format!("deleted, and {lost} is lost")))
    };
    let mut found: Vec<_> = comparison.changes.iter().filter_map(loss).collect();
    let summary = "a field that is immutable changes, so the update fails";
    found.extend(fixed_fields(comparison, FIXED, Effect::Refused, summary));
    for change in ["ConfigMap", "Secret"].into_iter().flat_map(|kind| comparison.changes_to(("", kind))) {
        if let [Some(old), Some(new)] = change.values().map(|side| side.map(crate::diff::essence))
            && old["immutable"] == true
            && ["data", "binaryData", "immutable"].iter().any(|field| old[field] != new[field])
        {
            found.push(Consequence::on(
                &change.object,
                Effect::Refused,
                "it is immutable, so the update fails",
            ));
        }
    }
    found
}

/// One consequence for each object in which any of the table's fields changes.
///
/// A field that only one side sets does not count, since the other may have the same value by default.
pub fn fixed_fields(
    comparison: &Comparison,
    table: &Fixed,
    effect: Effect,
    summary: &str,
) -> Vec<Consequence> {
    let examine = |change: &Change, pointers: &[&str]| {
        let [old, new] = [change.old.as_ref()?.value(), change.new.as_ref()?.value()];
        let is_changed = |pointer: &&&str| match (old.pointer(pointer), new.pointer(pointer)) {
            (Some(old), Some(new)) => old != new && ![old, new].contains(&&Value::Null),
            _ => false,
        };
        let cause = |pointer: &&str| Cause::new(pointer[1..].replace('/', "."), "changes");
        let causes: Vec<_> = pointers.iter().filter(is_changed).map(cause).collect();
        (!causes.is_empty()).then(|| Consequence::on(&change.object, effect, summary).because(causes))
    };
    let changes = table
        .iter()
        .flat_map(|(kind, pointers)| comparison.changes_to(*kind).map(move |each| (each, pointers)));
    changes.filter_map(|(change, pointers)| examine(change, pointers)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn immutable_fields_are_refused_and_a_namespace_is_a_loss() {
        let object = |version: &str, kind: &str, mut fields: Value| {
            crate::overlay(
                &mut fields,
                &json!({"apiVersion": version, "kind": kind, "metadata": {"name": "a"}}),
            );
            vec![fields]
        };
        let deployment = |app: &str, count: u8| {
            object("apps/v1", "Deployment", json!({"spec": {"selector": app, "replicas": count}}))
        };
        let map = |value: &str, fixed: bool| {
            object("v1", "ConfigMap", json!({"immutable": fixed, "data": {"a": value}}))
        };
        for (old, new, expected) in [
            (deployment("a", 1), deployment("a", 2), None),
            (deployment("a", 1), deployment("b", 1), Some(Effect::Refused)),
            (map("a", false), map("b", true), None),
            (map("a", true), map("b", true), Some(Effect::Refused)),
            (map("a", true), vec![], None),
            (object("v1", "Namespace", json!({})), vec![], Some(Effect::Destroy)),
        ] {
            let found = consequences(&Comparison::of(&old, &new));
            assert_eq!(
                found.iter().map(|each| each.effect).collect::<Vec<_>>(),
                Vec::from_iter(expected),
                "{new:?}"
            );
        }
    }
}
