//! An Agent's spec, from its BareMetalHost.

use std::collections::BTreeMap;

use drover_api::site::BareMetalHost;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::Host;
use crate::site::for_agent;

/// On an Agent: the name of its BareMetalHost.
const HOST_LABEL: &str = "agent-install.openshift.io/bmh";

const NODE_LABEL_PREFIX: &str = "bmac.agent-install.openshift.io.node-label.";
const LONGEST_LABEL: usize = 63;

/// The patch that approves an Agent as its BareMetalHost's, and makes it go when that does.
///
/// Of two that claim one MAC address, neither gets it.
pub(crate) fn patch(host: &Host<'_>, all: &[Host<'_>]) -> Option<Value> {
    let (metal, spec) = (host.metal.filter(|metal| !is_contested(metal, all))?, &host.agent.spec);
    let (mut wanted, owners) = (spec.clone(), Vec::from_iter(metal.owner_ref(&())));
    wanted.approved = true;
    for (field, name) in [
        (&mut wanted.hostname, "hostname"),
        (&mut wanted.role, "role"),
        (&mut wanted.ignition_config_overrides, "ignition-config-overrides"),
    ] {
        if !for_agent(metal, name).is_empty() {
            for_agent(metal, name).clone_into(field);
        }
    }
    let labels = metal
        .annotations()
        .iter()
        .filter_map(|(key, value)| Some((key.strip_prefix(NODE_LABEL_PREFIX)?, value)));
    wanted.node_labels.extend(labels.map(|(key, value)| (key.to_owned(), value.clone())));
    let label =
        Some(metal.name_any()).filter(|name| name.len() <= LONGEST_LABEL).map(|name| (HOST_LABEL, name));
    (wanted != *spec || host.agent.owner_references() != owners).then(|| {
        json!({"metadata": {"labels": BTreeMap::from_iter(label), "ownerReferences": owners}, "spec": wanted})
    })
}

pub(crate) fn is_contested(metal: &BareMetalHost, all: &[Host<'_>]) -> bool {
    all.iter().filter(|each| each.is(metal)).count() > 1
}
