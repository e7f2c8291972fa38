//! `drover approve`: releases a hold.

mod agent;
mod host;
mod instance;
mod operator;
mod orphan;

use std::io::{self, IsTerminal};

use anyhow::{Context, bail};
use drover_api::application::Hold;
use drover_api::site::ClusterInstance;
use drover_kubernetes::Cluster;
use drover_kubernetes::holds::APPROVAL;
use drover_manifest::counted;
use kube::ResourceExt;
use serde_json::json;

use super::app::{Handle, Place};
use super::{Format, Outcome};
use crate::screen::columns;
use crate::terminal::{self, tamed};

#[derive(clap::Args)]
pub struct Arguments {
    /// What is held, as in application/clusters, clusterinstance/edge-1, baremetalhost/node-1, agent/UUID, orphan/worker-1 or clusterextension/argocd
    #[arg(value_name = "KIND/NAME")]
    owner: String,
    /// Approve only if what is held still has this digest
    #[arg(long, value_name = "DIGEST")]
    digest: Option<String>,
    /// Show what is held, and approve nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask, even on a terminal
    #[arg(short, long)]
    yes: bool,
    /// How what is held is printed
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    place: Place,
}

enum Owner {
    Application(Box<Handle>),
    Instance(Cluster, Box<ClusterInstance>),
}

pub async fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    let (kind, name) =
        arguments.owner.split_once('/').context("write KIND/NAME, as in application/clusters")?;
    if host::is_kind(kind) {
        return host::run(&arguments, name).await;
    }
    if agent::is_kind(kind) {
        return agent::run(&arguments, name).await;
    }
    if orphan::is_kind(kind) {
        return orphan::run(&arguments, name).await;
    }
    if let Some(resource) = operator::kind(kind) {
        return operator::run(&arguments, &resource, name).await;
    }
    let kind = kind.to_lowercase();
    let owner = match kind
        .trim_end_matches(".argoproj.io")
        .trim_end_matches(".siteconfig.open-cluster-management.io")
    {
        "app" | "apps" | "application" | "applications" => {
            Owner::Application(arguments.place.open(name).await?.into())
        }
        "clusterinstance" | "clusterinstances" => {
            let cluster = arguments.place.target.open().await?;
            let found = instance::find(&cluster, arguments.place.namespace.as_deref(), name).await?;
            Owner::Instance(cluster, found.into())
        }
        _ => bail!(
            "only an Application, a ClusterInstance, a BareMetalHost, an Agent, an OrphanedInstance, a ClusterExtension or a BundleDeployment is held, so write application/{}",
            tamed(name)
        ),
    };
    let (title, hold) = match &owner {
        Owner::Application(handle) => {
            (format!("application/{}", handle.application.name_any()), handle.application.status.hold.clone())
        }
        Owner::Instance(_, found) => (
            format!("clusterinstance/{}", found.name_any()),
            found.status.clone().and_then(|status| status.hold),
        ),
    };
    let hold = hold.with_context(|| format!("{title} holds nothing"))?;
    let count = counted(hold.total as usize, "object");
    if let Some(outcome) = arguments.review(&title, &hold, &format!("Delete {count}?"))? {
        return Ok(outcome);
    }
    let approval = json!({"metadata": {"annotations": {APPROVAL: hold.digest}}});
    match owner {
        Owner::Application(mut handle) => handle.patch(approval).await?,
        Owner::Instance(cluster, found) => drop(cluster.update(&*found, approval).await?),
    }
    tracing::info!("{title}: approved the deletion of {count}");
    Ok(Outcome::Success)
}

impl Arguments {
    /// Shows what is held, and asks about it. It gives an outcome if nothing is to be approved.
    fn review(&self, title: &str, hold: &Hold, question: &str) -> anyhow::Result<Option<Outcome>> {
        if self.digest.as_ref().is_some_and(|digest| *digest != hold.digest) {
            bail!("what {title} holds has changed, so nothing was approved; --dry-run shows it");
        }
        match self.output {
            Format::Text => terminal::print(&shown(hold)),
            Format::Json => terminal::print_json(hold),
        }?;
        if self.dry_run {
            return Ok(Some(Outcome::Success));
        }
        if !self.yes && io::stdin().is_terminal() && !is_confirmed(question)? {
            terminal::tell("Nothing was approved.\n");
            return Ok(Some(Outcome::Finding));
        }
        Ok(None)
    }
}

fn is_confirmed(question: &str) -> io::Result<bool> {
    terminal::tell(&format!("\n{question} This cannot be undone. Type yes to go on: "));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim() == "yes")
}

fn shown(hold: &Hold) -> String {
    let rows = hold
        .objects
        .iter()
        .map(|each| vec![each.kind.clone(), each.namespace.clone(), each.name.clone(), each.reason.clone()]);
    let unlisted = (hold.total as usize).saturating_sub(hold.objects.len());
    let more = if unlisted > 0 {
        format!("and {unlisted} more, which `drover app diff` shows\n")
    } else {
        String::new()
    };
    let kinds: Vec<_> = hold.kinds.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    let sum = tamed(&format!("Held: {}. Digest: {}", kinds.join(", "), hold.digest));
    format!("{}{more}\n{sum}\n", columns(&["KIND", "NAMESPACE", "NAME", "WHY IT IS HELD"], rows))
}
