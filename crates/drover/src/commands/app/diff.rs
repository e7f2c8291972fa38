//! `drover app diff`: what a sync would change.

use std::io;
use std::sync::Arc;

use anyhow::{Context, bail};
use drover_gitops::{Difference, Preview, Settings};
use kube::ResourceExt;
use serde_json::json;

use super::{Handle, Place};
use crate::commands::{Format, Outcome};
use crate::gitops::Rendering;
use crate::terminal::{self, Style, tamed};
use crate::working_tree::{self, WorkingTree};

#[derive(clap::Args)]
pub struct Arguments {
    /// The Application
    name: String,
    /// A branch, tag or commit in place of the source's own
    #[arg(long, value_name = "REV")]
    revision: Option<String>,
    /// Accepted for argocd's sake: the repository is always fetched and rendered afresh
    #[arg(long, alias = "hard-refresh", hide = true)]
    refresh: bool,
    /// Whether a difference gives the exit status 1
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value = "true", default_missing_value = "true", action = clap::ArgAction::Set)]
    exit_code: bool,
    /// Where projects and their Secrets are [default: the Application's namespace]
    #[arg(long, value_name = "NAME")]
    gitops_namespace: Option<String>,
    /// How the differences are printed
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    rendering: Rendering,
    #[command(flatten)]
    place: Place,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    let Handle { cluster, application, .. } = arguments.place.open(&arguments.name).await?;
    let cache =
        tempfile::TempDir::with_prefix("drover-diff-").context("cannot make a temporary directory")?;
    // A cluster elsewhere must not choose which of this machine's files are read and sent to it.
    let reads_local_files = cluster.is_on_loopback();
    let tree = application.annotations().get(working_tree::ANNOTATION).filter(|_| reads_local_files);
    if tree.is_some() && arguments.revision.is_some() {
        bail!("its source is a directory, which has no revisions");
    }
    let tree =
        tree.map(|path| WorkingTree::open(path.as_ref(), arguments.rendering.options())).transpose()?;
    let settings = Settings {
        namespace: arguments.gitops_namespace.or(application.namespace()).unwrap_or_default(),
        reads_local_files,
        working_tree: tree.map(|tree| Arc::new(tree) as _),
        ..arguments.rendering.settings(cache.path().to_owned(), 0)
    };
    let Preview { differences, errors } =
        drover_gitops::preview(&cluster, settings, application, arguments.revision.as_slice()).await?;
    errors.iter().for_each(|error| tracing::warn!("{error}"));
    let change = |each: &Difference| match (&each.live, &each.synced) {
        (None, _) => "create",
        (_, None) => "prune",
        _ => "change",
    };
    let diff = |each: &Difference| drover_plan::diff::objects(each.live.as_ref(), each.synced.as_ref());
    if arguments.output == Format::Json {
        let entry = |each: &Difference| {
            let id = &each.id;
            json!({"group": *id.group, "kind": *id.kind, "namespace": *id.namespace, "name": *id.name, "action": change(each), "diff": diff(each), "refusal": each.refusal})
        };
        terminal::print_json(
            &json!({"objects": differences.iter().map(entry).collect::<Vec<_>>(), "errors": errors}),
        )?;
    } else {
        let colour = terminal::takes_colour(&io::stdout());
        terminal::print_with(|out| {
            for each in &differences {
                writeln!(
                    out,
                    "{}",
                    Style::Heading
                        .paint(&tamed(&format!("===== {} {} =====", change(each), each.id)), colour)
                )?;
                each.refusal.iter().try_for_each(|cause| {
                    writeln!(out, "The API server would refuse this: {}", tamed(cause))
                })?;
                let text = Some(diff(each)).filter(|text| !text.is_empty());
                for line in text
                    .as_deref()
                    .unwrap_or("Only the marks of its Application and its source file are set.")
                    .lines()
                {
                    let style = [('+', Style::Good), ('-', Style::Bad)]
                        .into_iter()
                        .find(|(sign, _)| line.starts_with(*sign));
                    writeln!(
                        out,
                        "{}",
                        style.map_or_else(|| tamed(line), |(_, style)| style.paint(&tamed(line), colour))
                    )?;
                }
            }
            Ok(())
        })?;
    }
    Ok(Outcome::finding_if(arguments.exit_code && !(differences.is_empty() && errors.is_empty())))
}
