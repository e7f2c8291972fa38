//! Ties a Machine to its instance and its Node.

use std::collections::BTreeMap;

use drover_api::machine::Machine;
use drover_kubernetes::{Key, node};
use k8s_openapi::api::core::v1::{Node, NodeAddress};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::Instance;

/// On a Node: the namespace and name of its Machine.
const MACHINE_ANNOTATION: &str = "machine.openshift.io/machine";

/// On a Machine and its Node, if the cloud may take the instance back.
const INTERRUPTIBLE_LABEL: &str = "machine.openshift.io/interruptible-instance";

/// The condition that is present, and False, while the node is gone or the API server refuses its labels or taints.
pub(super) const NODE_LINKED: &str = "NodeLinked";

/// The machine that a node has been linked to.
pub(crate) fn machine_of(node: &Node) -> Option<Key> {
    let (namespace, name) = node.annotations().get(MACHINE_ANNOTATION)?.split_once('/')?;
    Some(Key { namespace: namespace.to_owned(), name: name.to_owned() })
}

/// Addresses are reused, so they count only where there are no provider IDs to compare.
pub(super) fn is_node_of(node: &Node, machine: &Machine) -> bool {
    let is_free = machine_of(node).is_none_or(|key| key == Key::of(machine));
    if let Some((node_id, machine_id)) = node::provider_id(node).zip(machine.spec.provider_id.as_deref()) {
        return is_free && is_same_id(node_id, machine_id);
    }
    let is_internal = |address: &&NodeAddress| address.type_ == "InternalIP";
    let own = machine.status.as_ref().map(|status| status.addresses.as_slice()).unwrap_or_default();
    let mut addresses =
        node.status.iter().flat_map(|status| status.addresses.iter().flatten()).filter(is_internal);
    is_free && addresses.any(|address| own.contains(address))
}

/// A copy of a Machine has the original's provider ID too. Its status shows that it never had the instance.
pub(super) fn has_claim(machine: &Machine, node: &Node) -> bool {
    let had_instance = machine.status.as_ref().is_some_and(|status| {
        status.node_ref.is_some() || status.last_operation.is_some() || !status.addresses.is_empty()
    });
    had_instance || machine_of(node).is_some()
}

/// A node and its machine have one of these in common.
pub(super) fn node_terms(node: &Node) -> Vec<String> {
    terms(node::provider_id(node), node.status.iter().flat_map(|status| status.addresses.iter().flatten()))
}

pub(super) fn machine_terms(machine: &Machine) -> Vec<String> {
    terms(machine.spec.provider_id.as_deref(), machine.status.iter().flat_map(|status| &status.addresses))
}

fn terms<'a>(provider_id: Option<&str>, addresses: impl Iterator<Item = &'a NodeAddress>) -> Vec<String> {
    let internal = addresses.filter(|address| address.type_ == "InternalIP").map(|each| each.address.clone());
    internal.chain(provider_id.map(str::to_ascii_lowercase)).collect()
}

/// Azure's IDs come in whichever case each program was given.
pub(crate) fn is_same_id(one: &str, other: &str) -> bool {
    one == other || (one.starts_with("azure:") && one.eq_ignore_ascii_case(other))
}

/// The patch that records an instance on its machine, if it is not yet recorded.
pub(super) fn machine_patch(machine: &Machine, instance: &Instance) -> Option<Value> {
    let facts =
        [("instance-type", &instance.instance_type), ("region", &instance.region), ("zone", &instance.zone)];
    let labels = facts
        .into_iter()
        .filter_map(|(key, value)| Some((format!("machine.openshift.io/{key}"), value.clone()?)));
    let spot = instance.is_interruptible.then(|| (INTERRUPTIBLE_LABEL.to_owned(), String::new()));
    let labels = missing(machine.labels(), labels.chain(spot));
    let annotations = missing(
        machine.annotations(),
        [("machine.openshift.io/instance-state".into(), instance.state.clone())],
    );
    let is_recorded = machine.spec.provider_id.as_ref() == Some(&instance.provider_id);
    (!is_recorded || !labels.is_empty() || !annotations.is_empty()).then(|| {
        json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": {"providerID": instance.provider_id}})
    })
}

/// The patch that gives a node what its machine asks for. It only adds, since others label and taint nodes too.
pub(super) fn node_patch(machine: &Machine, node: &Node) -> Option<Value> {
    let wanted = machine.spec.metadata.clone();
    let spot =
        machine.labels().get_key_value(INTERRUPTIBLE_LABEL).map(|(key, value)| (key.clone(), value.clone()));
    let labels = missing(node.labels(), wanted.labels.into_iter().chain(spot));
    let mut annotations = wanted.annotations;
    annotations.insert(MACHINE_ANNOTATION.to_owned(), Key::of(machine).to_string());
    let annotations = missing(node.annotations(), annotations);
    let mut taints = node.spec.as_ref().and_then(|spec| spec.taints.clone()).unwrap_or_default();
    let had = taints.len();
    for taint in &machine.spec.taints {
        if !taints.iter().any(|known| (&known.key, &known.effect) == (&taint.key, &taint.effect)) {
            taints.push(taint.clone());
        }
    }
    (taints.len() > had || !labels.is_empty() || !annotations.is_empty()).then(
        || json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": {"taints": taints}}),
    )
}

fn missing(
    present: &BTreeMap<String, String>,
    wanted: impl IntoIterator<Item = (String, String)>,
) -> BTreeMap<String, String> {
    wanted.into_iter().filter(|(key, value)| present.get(key) != Some(value)).collect()
}
