//! `drover approve baremetalhost/NAME`: lets a host that may be in service boot its image.

use std::io::{self, IsTerminal};

use anyhow::{Context, bail};
use drover_api::site::BareMetalHost;
use drover_kubernetes::holds::APPROVAL;
use drover_kubernetes::{Cluster, Step};
use drover_manifest::is_subdomain;
use drover_sites::host::hold;
use kube::Api;
use kube::api::{ListParams, Patch, PatchParams};
use serde_json::json;

use super::{Arguments, Format, Outcome, is_confirmed, shown};
use crate::terminal::{self, tamed};

/// As kubectl takes them.
pub(super) fn is_kind(kind: &str) -> bool {
    ["baremetalhost", "baremetalhosts", "bmh", "bmhost"]
        .contains(&kind.to_lowercase().trim_end_matches(".metal3.io"))
}

/// `name` may be `NAMESPACE/NAME`.
pub(super) async fn run(arguments: &Arguments, name: &str) -> anyhow::Result<Outcome> {
    let given = arguments.place.namespace.as_deref();
    let (namespace, name) =
        name.split_once('/').map_or((given, name), |(namespace, name)| (Some(namespace), name));
    if let Some(wrong) = namespace.into_iter().chain([name]).find(|each| !is_subdomain(each)) {
        bail!("`{}` is not the name of a host or a namespace", tamed(wrong));
    }
    let cluster = arguments.place.target.open().await?;
    let host = find(&cluster, namespace, name).await?;
    let hold = hold::shown(&host).with_context(|| format!("baremetalhost/{name} is not held"))?;
    if arguments.digest.as_ref().is_some_and(|digest| *digest != hold.digest) {
        bail!("baremetalhost/{name} or its image has changed, so nothing was approved; --dry-run shows it");
    }
    let image = tamed(host.spec.image.as_ref().map_or("", |image| &image.url));
    match arguments.output {
        Format::Text => terminal::print(&format!("{}Image: {image}\n", shown(&hold))),
        Format::Json => terminal::print_json(&hold),
    }?;
    if arguments.dry_run {
        return Ok(Outcome::Success);
    }
    let question = format!("Cut the power of {name}, and boot that image?");
    if !arguments.yes && io::stdin().is_terminal() && !is_confirmed(&question)? {
        terminal::tell("Nothing was approved.\n");
        return Ok(Outcome::Finding);
    }
    let api =
        Api::<BareMetalHost>::namespaced(cluster.client(), &host.metadata.namespace.unwrap_or_default());
    let patch = Patch::Merge(json!({"metadata": {"annotations": {APPROVAL: hold.digest}}}));
    api.patch(name, &PatchParams::default(), &patch).await.step(|| format!("update baremetalhost/{name}"))?;
    tracing::info!("baremetalhost/{name}: approved its image");
    Ok(Outcome::Success)
}

async fn find(cluster: &Cluster, namespace: Option<&str>, name: &str) -> anyhow::Result<BareMetalHost> {
    let api =
        namespace.map_or_else(|| cluster.all(), |namespace| Api::namespaced(cluster.client(), namespace));
    let named = ListParams::default().fields(&format!("metadata.name={name}"));
    let mut found = api.list(&named).await.step(|| "list BareMetalHosts".into())?.items;
    if found.len() > 1 {
        bail!("more than one namespace has a BareMetalHost {name}; say which with -n");
    }
    found.pop().with_context(|| format!("there is no BareMetalHost {name}"))
}
