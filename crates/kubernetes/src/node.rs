//! What a Node says about itself.

use k8s_openapi::api::core::v1::{Node, NodeCondition};
use kube::ResourceExt;

/// The prefix of the labels that give a node its roles.
pub const ROLE_PREFIX: &str = "node-role.kubernetes.io/";

/// One of the node's conditions.
pub fn condition<'a>(node: &'a Node, kind: &str) -> Option<&'a NodeCondition> {
    node.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind)
}

/// Whether the node has this condition with status True.
pub fn has_condition(node: &Node, kind: &str) -> bool {
    condition(node, kind).is_some_and(|condition| condition.status == "True")
}

/// Whether its kubelet reports it ready.
pub fn is_ready(node: &Node) -> bool {
    has_condition(node, "Ready")
}

/// Whether its kubelet has stopped reporting.
pub fn is_unreachable(node: &Node) -> bool {
    condition(node, "Ready").is_some_and(|ready| ready.status == "Unknown")
}

/// Whether it is cordoned.
pub fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}

/// Whether it is part of the control plane.
pub fn is_control_plane(node: &Node) -> bool {
    ["master", "control-plane"].iter().any(|role| node.labels().contains_key(&format!("{ROLE_PREFIX}{role}")))
}

/// The instance behind it.
pub fn provider_id(node: &Node) -> Option<&str> {
    node.spec.as_ref()?.provider_id.as_deref().filter(|id| !id.is_empty())
}
