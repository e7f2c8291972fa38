//! Approvals for ClusterInstances, which hold the deletion of what they have made.

use anyhow::{Context, ensure};
use drover_api::application::Hold;
use drover_api::site::ClusterInstance;
use drover_kubernetes::holds::{self, APPROVAL};
use drover_kubernetes::{Cluster, Id, Step};
use drover_manifest::is_subdomain;
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::commands::app::Handle;
use crate::terminal::tamed;

/// An instance is usually in the namespace of its own name.
pub async fn find(cluster: &Cluster, namespace: Option<&str>, name: &str) -> anyhow::Result<ClusterInstance> {
    let (namespace, name) = name.split_once('/').unwrap_or((namespace.unwrap_or(name), name));
    let title = tamed(&format!("ClusterInstance {namespace}/{name}"));
    ensure!(is_subdomain(namespace) && is_subdomain(name), "there can be no {title}");
    let found = Api::namespaced(cluster.client(), namespace).get_opt(name).await;
    found.step(|| format!("read the {title}"))?.with_context(|| format!("there is no {title}"))
}

/// Whoever approves the loss of an Application's ClusterInstance has approved that of its cluster.
///
/// An instance that this misses only asks for an approval of its own.
pub async fn pass_on(application: &Handle, hold: &Hold) {
    let cluster = &application.cluster;
    for held in hold.objects.iter().filter(|held| held.kind == "ClusterInstance") {
        let approve = async {
            let found = find(cluster, Some(&held.namespace), &held.name).await?;
            let owner = drover_kubernetes::tracking::owner(&Id::of(&json!(found)), found.annotations());
            // The Application may sync to another cluster, and this be a namesake.
            if owner.and_then(|owner| owner.rsplit('_').next())
                == application.application.metadata.name.as_deref()
            {
                let digest = holds::digest(found.uid().as_deref());
                cluster.update(&found, json!({"metadata": {"annotations": {APPROVAL: digest}}})).await?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = approve.await {
            tracing::warn!("clusterinstance/{} may need an approval of its own: {error}", tamed(&held.name));
        }
    }
}
