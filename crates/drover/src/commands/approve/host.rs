//! `drover approve baremetalhost/NAME`: lets a host that may be in service boot its image.

use std::io::{self, IsTerminal};

use anyhow::{Context, bail};
use drover_api::application::Hold;
use drover_api::site::BareMetalHost;
use drover_kubernetes::holds::APPROVAL;
use drover_kubernetes::{Cluster, Kind, Step};
use drover_manifest::is_subdomain;
use drover_sites::host::hold;
use k8s_openapi::NamespaceResourceScope;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::{Arguments, Format, Outcome, is_confirmed, shown};
use crate::terminal::{self, tamed};

/// As kubectl takes them.
pub(super) fn is_kind(kind: &str) -> bool {
    ["baremetalhost", "baremetalhosts", "bmh", "bmhost"]
        .contains(&kind.to_lowercase().trim_end_matches(".metal3.io"))
}

pub(super) async fn run(arguments: &Arguments, name: &str) -> anyhow::Result<Outcome> {
    let (cluster, host, name) = find::<BareMetalHost>(arguments, name).await?;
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
    approve(&cluster, &host, &hold).await?;
    tracing::info!("baremetalhost/{name}: approved its image");
    Ok(Outcome::Success)
}

/// The digest says what is approved, so a status that has been written meanwhile does not matter.
pub(super) async fn approve<K>(cluster: &Cluster, owner: &K, hold: &Hold) -> anyhow::Result<()>
where
    K: Kind<Scope = NamespaceResourceScope>,
{
    let (api, name) =
        (Api::<K>::namespaced(cluster.client(), &owner.namespace().unwrap_or_default()), owner.name_any());
    let patch = Patch::Merge(json!({"metadata": {"annotations": {APPROVAL: hold.digest}}}));
    let step = || format!("update {}/{name}", K::kind(&()).to_lowercase());
    Ok(api.patch(&name, &PatchParams::default(), &patch).await.map(drop).step(step)?)
}

/// `name` may be `NAMESPACE/NAME`, and is given back without that namespace.
pub(super) async fn find<'a, K>(arguments: &Arguments, name: &'a str) -> anyhow::Result<(Cluster, K, &'a str)>
where
    K: Kind<Scope = NamespaceResourceScope>,
{
    let (given, kind) = (arguments.place.namespace.as_deref(), K::kind(&()));
    let (namespace, name) =
        name.split_once('/').map_or((given, name), |(namespace, name)| (Some(namespace), name));
    if let Some(wrong) = namespace.into_iter().chain([name]).find(|each| !is_subdomain(each)) {
        bail!("`{}` is not the name of a host or a namespace", tamed(wrong));
    }
    let cluster = arguments.place.target.open().await?;
    let api =
        namespace.map_or_else(|| cluster.all(), |namespace| Api::namespaced(cluster.client(), namespace));
    let named = ListParams::default().fields(&format!("metadata.name={name}"));
    let mut found = api.list(&named).await.step(|| format!("list {kind}s"))?.items;
    if found.len() > 1 {
        bail!("more than one namespace has a {kind} {name}; say which with -n");
    }
    let found = found.pop().with_context(|| format!("there is no {kind} {name}"))?;
    Ok((cluster, found, name))
}
