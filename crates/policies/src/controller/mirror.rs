//! Shows a cluster's policies in the cluster itself, for `oc get policies -A` there. Nothing acts on these copies.

use std::sync::Arc;

use drover_api::policy::Policy;
use drover_kubernetes::crds::{self, Ownership};
use drover_kubernetes::{Cluster, spoke};
use drover_plan::text;
use kube::{CustomResourceExt, Resource, ResourceExt};
use serde_json::{Value, json};

use super::objects::{Failure, Objects};
use crate::replica::MIRROR_LABEL;

/// Makes the copies in the cluster's namespace there agree with those on the hub. It writes only what differs.
pub(super) async fn mirror(spoke: &Cluster, name: &str, copies: &[Arc<Policy>]) -> Result<(), Failure> {
    let prepared = tokio::time::timeout(spoke::ANSWER_TIMEOUT, prepare(spoke, !copies.is_empty())).await;
    match prepared.map_err(|_| Failure::Unreachable("the cluster does not answer".to_owned()))? {
        Ok(Ownership::Ours) => {}
        Ok(_) if copies.is_empty() => return Ok(()),
        // Upstream's agent would evaluate our copies, and might enforce them.
        Ok(_) => return Err(Failure::Faulty("something else installed its Policy CRD".to_owned())),
        Err(error) if error.is_refusal() => return Err(Failure::Faulty(error.to_string())),
        Err(error) => return Err(Failure::Unanswered(error.to_string())),
    }
    let objects = Objects::new(spoke, None);
    // A new kind takes a moment to be listed.
    let served = objects
        .served(&Policy::api_version(&()), "Policy")
        .await
        .map_err(|failure| Failure::Unanswered(failure.to_string()))?;
    let mut existing = objects.list(&served, name, "").await?;
    if existing.is_empty() && !copies.is_empty() {
        let namespaces = objects.served("v1", "Namespace").await?;
        if objects.get(&namespaces, "", name).await?.is_none() {
            objects
                .create(
                    &namespaces,
                    &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
                )
                .await?;
        }
    }
    for copy in copies {
        let place = existing.iter().position(|each| text(&each["metadata"]["name"]) == copy.name_any());
        let mut stored = match place.map(|at| existing.swap_remove(at)) {
            // On a hub that manages itself, this is the hub's own copy.
            Some(found) if !is_mirror(&found) => continue,
            Some(found) if with_content(found.clone(), copy) == found => found,
            Some(found) => objects.update(&served, &with_content(found, copy)).await?,
            None => {
                let metadata = json!({"name": copy.name_any(), "namespace": name});
                let blank =
                    json!({"apiVersion": Policy::api_version(&()), "kind": "Policy", "metadata": metadata});
                objects.create(&served, &with_content(blank, copy)).await?
            }
        };
        let mut status = copy.status.clone().unwrap_or_default();
        status.observed_generation = None;
        if stored["status"] != json!(status) {
            stored["status"] = json!(status);
            objects.update_status(&served, &stored).await?;
        }
    }
    for surplus in existing.iter().filter(|each| is_mirror(each)) {
        objects.delete(&served, surplus).await?;
    }
    Ok(())
}

async fn prepare(spoke: &Cluster, is_needed: bool) -> Result<Ownership, drover_kubernetes::Error> {
    let crds = [Policy::crd()];
    match crds::ownership(spoke, &crds).await? {
        Ownership::Missing(_) if is_needed => crds::install(spoke, &crds).await.map(|()| Ownership::Ours),
        found => Ok(found),
    }
}

fn is_mirror(policy: &Value) -> bool {
    policy["metadata"]["labels"][MIRROR_LABEL] == "true"
}

fn with_content(mut mirror: Value, copy: &Policy) -> Value {
    let mut labels = copy.labels().clone();
    labels.insert(MIRROR_LABEL.to_owned(), "true".to_owned());
    let content = json!({"labels": labels, "annotations": copy.annotations()});
    if let Some((metadata, content)) = mirror["metadata"].as_object_mut().zip(content.as_object()) {
        metadata.extend(content.clone());
    }
    mirror["spec"] = json!(copy.spec);
    mirror
}
