//! Approvals for ClusterInstances, which hold the deletion of what they have made.

use anyhow::{Context, ensure};
use drover_api::site::ClusterInstance;
use drover_kubernetes::{Cluster, Step};
use drover_manifest::is_subdomain;
use kube::Api;

use crate::terminal::tamed;

/// An instance is usually in the namespace of its own name.
pub async fn find(cluster: &Cluster, namespace: Option<&str>, name: &str) -> anyhow::Result<ClusterInstance> {
    let (namespace, name) = name.split_once('/').unwrap_or((namespace.unwrap_or(name), name));
    let title = tamed(&format!("ClusterInstance {namespace}/{name}"));
    ensure!(is_subdomain(namespace) && is_subdomain(name), "there can be no {title}");
    let found = Api::namespaced(cluster.client(), namespace).get_opt(name).await;
    found.step(|| format!("read the {title}"))?.with_context(|| format!("there is no {title}"))
}
