//! What a template asks of a cluster, and what it may ask.

use std::collections::BTreeMap;

use serde_json::Value;

/// One object, or with no name a list.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Query {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub selector: String,
}

/// What was found, which is `None` for an object that does not exist, or why it cannot be read.
pub(crate) type Answers = BTreeMap<Query, Result<Option<Value>, String>>;

/// What a hub template may read without an account of its own. Whoever can write a Policy in a namespace must not
/// gain the hub's rights by it.
#[derive(Clone, Debug)]
pub(crate) struct Fence {
    /// The Policy's.
    pub namespace: String,
    /// The cluster that the copy is for.
    pub cluster: String,
}

impl Fence {
    /// The query as it may be asked, or why it may not.
    pub fn confine(&self, query: &Query, is_namespaced: bool) -> Result<Query, String> {
        let is_own_cluster = query.api_version.starts_with("cluster.open-cluster-management.io/")
            && query.kind == "ManagedCluster"
            && query.name == self.cluster;
        let is_at_home = query.namespace.is_empty() || query.namespace == self.namespace;
        if !is_at_home || !(is_namespaced || is_own_cluster) {
            return Err(format!(
                "a hub template reads only the namespace {} and its own ManagedCluster, unless \
                 spec.hubTemplateOptions.serviceAccountName is set",
                self.namespace
            ));
        }
        Ok(Query { namespace: self.namespace.clone(), ..query.clone() })
    }
}
