//! What one subsystem knows and another needs: the nodes and the clusters that a change can reach.

use std::collections::BTreeMap;

use serde_json::Value;

/// An object's labels.
pub type Labels = BTreeMap<String, String>;

/// The entries of a mapping, as labels. A number or a boolean counts as its text.
pub fn labels(mapping: &Value) -> Labels {
    let text = |value: &Value| match value {
        Value::Null | Value::String(_) => crate::text(value).to_owned(),
        other => other.to_string(),
    };
    mapping.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), text(value))).collect()
}

/// Nodes that are alike, and that exist both before and after a change.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Nodes {
    /// How many.
    pub count: usize,
    /// The name, where this is one known node.
    pub name: Option<String>,
    /// The managed cluster that they are in.
    pub cluster: Option<String>,
    /// Their labels before the change.
    pub old: Labels,
    /// Their labels after it.
    pub new: Labels,
}

/// The nodes of a cluster, or of several that get the same change.
#[derive(Clone, Debug, Default)]
pub struct Census {
    /// Those that are known.
    pub nodes: Vec<Nodes>,
    /// Whether there are no others.
    pub is_whole: bool,
}

/// A managed cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cluster {
    /// What placements pick it by.
    pub labels: Labels,
    /// Empty if they are not known.
    pub nodes: Vec<Nodes>,
}

/// Managed clusters by name.
pub type Clusters = BTreeMap<String, Cluster>;
