//! `drover approve`: releases a hold.

mod host;

use std::io::{self, IsTerminal};

use anyhow::{Context, bail};
use drover_api::application::Hold;
use drover_kubernetes::holds::APPROVAL;
use drover_manifest::counted;
use kube::ResourceExt;
use serde_json::json;

use super::app::Place;
use super::{Format, Outcome};
use crate::screen::columns;
use crate::terminal::{self, tamed};

#[derive(clap::Args)]
pub struct Arguments {
    /// What is held, as in application/clusters or baremetalhost/node-1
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

pub async fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    let (kind, name) =
        arguments.owner.split_once('/').context("write KIND/NAME, as in application/clusters")?;
    if host::is_kind(kind) {
        return host::run(&arguments, name).await;
    }
    if !["app", "apps", "application", "applications"]
        .contains(&kind.to_lowercase().trim_end_matches(".argoproj.io"))
    {
        bail!(
            "only an Application or a BareMetalHost is held, so write application/{0} or baremetalhost/{0}",
            tamed(name)
        );
    }
    let mut handle = arguments.place.open(name).await?;
    let name = handle.application.name_any();
    let hold = handle
        .application
        .status
        .hold
        .clone()
        .with_context(|| format!("application/{name} holds nothing"))?;
    if arguments.digest.is_some_and(|digest| digest != hold.digest) {
        bail!("what application/{name} holds has changed, so nothing was approved; --dry-run shows it");
    }
    match arguments.output {
        Format::Text => terminal::print(&shown(&hold)),
        Format::Json => terminal::print_json(&hold),
    }?;
    if arguments.dry_run {
        return Ok(Outcome::Success);
    }
    let count = counted(hold.total as usize, "object");
    if !arguments.yes && io::stdin().is_terminal() && !is_confirmed(&format!("Delete {count}?"))? {
        terminal::tell("Nothing was approved.\n");
        return Ok(Outcome::Finding);
    }
    handle.patch(json!({"metadata": {"annotations": {APPROVAL: hold.digest}}})).await?;
    tracing::info!("application/{name}: approved the deletion of {count}");
    Ok(Outcome::Success)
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
