//! `drover approve orphanedinstance/NAME`: deletes an instance that has no Machine.

use anyhow::{Context, ensure};
use drover_api::application::{HeldObject, Hold};
use drover_api::machine::{NAMESPACE, OrphanedInstance};
use drover_kubernetes::Step;
use drover_kubernetes::holds::APPROVAL;
use drover_manifest::is_subdomain;
use kube::Api;
use serde_json::json;

use super::{Arguments, Outcome};
use crate::terminal::tamed;

const KIND: &str = "Instance";

/// As kubectl takes them.
pub(super) fn is_kind(kind: &str) -> bool {
    ["orphanedinstance", "orphanedinstances", "orphan"]
        .contains(&kind.to_lowercase().trim_end_matches(".drover.dev"))
}

pub(super) async fn run(arguments: &Arguments, name: &str) -> anyhow::Result<Outcome> {
    let namespace = arguments.place.namespace.as_deref().unwrap_or(NAMESPACE);
    let title = tamed(&format!("orphanedinstance/{name}"));
    ensure!(is_subdomain(namespace) && is_subdomain(name), "there can be no {title} in {}", tamed(namespace));
    let cluster = arguments.place.target.open().await?;
    let found = Api::<OrphanedInstance>::namespaced(cluster.client(), namespace).get_opt(name).await;
    let orphan = found
        .step(|| format!("read {title}"))?
        .with_context(|| format!("there is no {title} in {namespace}"))?;
    let status = orphan.status.clone().with_context(|| format!("{title} has not been looked at yet"))?;
    let instance = HeldObject {
        kind: KIND.to_owned(),
        name: orphan.spec.provider_id.clone(),
        reason: "a machine would be lost, with its disks".to_owned(),
        ..HeldObject::default()
    };
    let hold = Hold {
        digest: status.digest,
        total: 1,
        kinds: [(KIND.to_owned(), 1)].into(),
        objects: vec![instance],
    };
    if let Some(outcome) = arguments.review(&title, &hold, "Delete that instance?")? {
        return Ok(outcome);
    }
    cluster.update(&orphan, json!({"metadata": {"annotations": {APPROVAL: hold.digest}}})).await?;
    tracing::info!("{title}: approved the deletion of its instance");
    Ok(Outcome::Success)
}
