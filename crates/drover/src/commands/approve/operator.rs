//! `drover approve clusterextension/NAME` and `bundledeployment/NAME`: a deletion, or an install past the FIPS gate.

use anyhow::{Context, ensure};
use drover_api::application::Hold;
use drover_api::operator::{BundleDeployment, ClusterExtension};
use drover_kubernetes::holds::{self, APPROVAL};
use drover_kubernetes::{Id, Step};
use drover_manifest::{counted, is_subdomain};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use serde::Deserialize;
use serde_json::json;

use super::{Arguments, Outcome};
use crate::terminal::tamed;

/// The kind that kubectl would take this word for.
pub(super) fn kind(word: &str) -> Option<ApiResource> {
    match word
        .to_lowercase()
        .trim_end_matches(".olm.operatorframework.io")
        .trim_end_matches(".core.rukpak.io")
    {
        "clusterextension" | "clusterextensions" => Some(ApiResource::erase::<ClusterExtension>(&())),
        "bundledeployment" | "bundledeployments" | "bd" | "bds" => {
            Some(ApiResource::erase::<BundleDeployment>(&()))
        }
        _ => None,
    }
}

pub(super) async fn run(arguments: &Arguments, kind: &ApiResource, name: &str) -> anyhow::Result<Outcome> {
    let title = tamed(&format!("{}/{name}", kind.kind.to_lowercase()));
    ensure!(is_subdomain(name), "there can be no {title}");
    let api = Api::<DynamicObject>::all_with(arguments.place.target.open().await?.client(), kind);
    let owner = api.get_opt(name).await.step(|| format!("read {title}"))?;
    let owner = owner.with_context(|| format!("there is no {title}"))?;
    let hold = Hold::deserialize(&owner.data["status"]["hold"])
        .ok()
        .with_context(|| format!("{title} holds nothing"))?;
    // A held deletion always has a loss in it. The FIPS gate holds only workloads.
    let is_deletion =
        hold.objects.iter().any(|each| holds::loss(&Id::new(&each.group, &each.kind, "", "")).is_some());
    let (question, what) = match is_deletion {
        true => (format!("Delete {}?", counted(hold.total as usize, "object")), "the deletion"),
        false => ("Install what may not start in FIPS mode?".to_owned(), "the install"),
    };
    if let Some(outcome) = arguments.review(&title, &hold, &question)? {
        return Ok(outcome);
    }
    let patch = Patch::Merge(json!({"metadata": {"annotations": {APPROVAL: hold.digest}}}));
    api.patch(name, &PatchParams::default(), &patch).await.step(|| format!("update {title}"))?;
    tracing::info!("{title}: approved {what}");
    Ok(Outcome::Success)
}
