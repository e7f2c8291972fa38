//! Kinds whose operators make MachineConfigs or reboot nodes themselves, in ways that drover does not model.
//!
//! KubeletConfigs and the like come here only if [`super::generated`] cannot tell what they do.

use drover_kubernetes::Id;
use drover_plan::{Cause, Census, Change, Comparison, Consequence, Effect, Kind, Nodes, diff, labels};
use serde_json::{Value, json};

use super::{GROUP, among};

pub(super) const PERFORMANCE: &str = "performance.openshift.io";
pub(super) const SRIOV: &str = "sriovnetwork.openshift.io";
const CLUSTER_CONFIG: &str = "config.openshift.io";

const KINDS: [Kind; 18] = [
    (PERFORMANCE, "PerformanceProfile"),
    ("tuned.openshift.io", "Tuned"),
    (SRIOV, "SriovNetworkNodePolicy"),
    (SRIOV, "SriovNetworkPoolConfig"),
    (SRIOV, "SriovOperatorConfig"),
    (GROUP, "KubeletConfig"),
    (GROUP, "ContainerRuntimeConfig"),
    (GROUP, "MachineOSConfig"),
    ("operator.openshift.io", "ImageContentSourcePolicy"),
    (CLUSTER_CONFIG, "ImageDigestMirrorSet"),
    (CLUSTER_CONFIG, "ImageTagMirrorSet"),
    (CLUSTER_CONFIG, "Image"),
    (CLUSTER_CONFIG, "Node"),
    (CLUSTER_CONFIG, "Proxy"),
    (CLUSTER_CONFIG, "FeatureGate"),
    (CLUSTER_CONFIG, "ClusterVersion"),
    ("lca.openshift.io", "ImageBasedUpgrade"),
    ("kataconfiguration.openshift.io", "KataConfig"),
];

pub(super) fn may_reboot(id: &Id) -> bool {
    KINDS.iter().any(|(group, kind)| id.is(group, kind))
}

pub(super) fn of(comparison: &Comparison, census: &Census) -> Vec<Consequence> {
    let consequence = |change: &Change| {
        let sides = change.values();
        // A PerformanceProfile takes kubelet settings from an annotation.
        let substance = |value: &Value| {
            let mut annotations = labels(&value["metadata"]["annotations"]);
            annotations.retain(|key, _| {
                !["argocd.", "drover.dev/", "kubectl.", "ran."].iter().any(|own| key.starts_with(own))
            });
            json!({"metadata": {"annotations": annotations}, "spec": value["spec"]})
        };
        let (fields, how) = match sides.each_ref().map(|side| side.as_ref().map(substance)) {
            [Some(old), Some(new)] if old == new => return None,
            [Some(old), Some(new)] => (diff::fields(&old, &new), "changes"),
            [None, _] => (vec!["spec".to_owned()], "is new"),
            [_, None] => (vec!["spec".to_owned()], "is deleted"),
        };
        let from = Vec::from_iter(change.object.source().map(str::to_owned));
        let causes = fields.into_iter().map(|field| Cause { from: from.clone(), ..Cause::new(field, how) });
        let summary = "its operator may drain and reboot nodes, which drover does not model";
        let found = Consequence::on(&change.object, Effect::MayReboot, summary).because(causes);

        // A Tuned picks nodes by rules of its own, and the rest by pools or not at all.
        let selectors: Option<Vec<_>> =
            sides.iter().flatten().map(|side| side["spec"].get("nodeSelector").map(labels)).collect();
        let is_picked = |nodes: &&Nodes| {
            selectors
                .iter()
                .flatten()
                .any(|selector| selector.iter().all(|(key, value)| nodes.new.get(key) == Some(value)))
        };
        let picked: Vec<_> = census.nodes.iter().filter(is_picked).collect();
        let mut found = if picked.is_empty() { found } else { among(found, &picked) };
        // Labels that a site does not show may bring in nodes of its other clusters.
        found.clusters.clear();
        Some(found)
    };
    comparison.changes.iter().filter(|change| may_reboot(change.id())).filter_map(consequence).collect()
}
