//! `drover plan`: what a change would do, against a directory, a git revision or a cluster.

mod live;
mod offline;
mod revision;
mod source;
mod subsystems;
mod sync;

use std::io;
use std::path::PathBuf;

use clap::ValueEnum;
use drover_kubernetes::{Cluster, Id};
use drover_plan::{Diffs, Gate, Report, Store, output};
use drover_render::shown;

use super::Outcome;
use super::render::Repository;
use crate::connection::Target;
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    repository: Repository,
    /// Compare with this directory or git revision [default: the live cluster]
    #[arg(long, value_name = "DIR|REV", conflicts_with_all = ["kubeconfig", "context"])]
    from: Option<PathBuf>,
    /// The Application that syncs PATH, which knows what would be deleted
    #[arg(long, value_name = "[NAMESPACE/]NAME", conflicts_with_all = ["from", "expand"])]
    app: Option<String>,
    /// The namespace of objects that name none [default: default]
    #[arg(short, long, value_name = "NAME", conflicts_with_all = ["from", "app"])]
    namespace: Option<String>,
    /// Exit with 1 if the change does any of these; give a list, or repeat the flag
    #[arg(long, value_name = "EFFECT", value_delimiter = ',')]
    fail_on: Vec<FailOn>,
    /// Which objects are shown with a diff
    #[arg(long, value_name = "WHICH", default_value = "changed")]
    diffs: Shown,
    /// How the plan is printed; Markdown fits a comment on a pull request
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, ValueEnum)]
enum FailOn {
    /// Nodes reboot, or may
    Reboot,
    /// Machines, hosts, clusters, namespaces or volumes are lost, even if that is held
    Destroy,
    /// Nodes are drained, with or without a reboot
    Drain,
    /// A part of the change cannot be made
    Refused,
}

#[derive(Clone, Copy, ValueEnum)]
enum Shown {
    None,
    Changed,
    All,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Outcome> {
    let store = Store::default();
    let sides = match &arguments.from {
        Some(from) => offline::sides(&arguments.repository, from, &store)?,
        None => tokio::runtime::Runtime::new()?.block_on(live::sides(arguments, &store))?,
    };
    let (mut report, comparison) = sync::report(sides, &store);
    report.path = arguments.repository.paths.iter().map(|path| shown(path)).collect::<Vec<_>>().join(" ");
    let gate = |effect: &FailOn| match effect {
        FailOn::Reboot => Gate::Reboot,
        FailOn::Destroy => Gate::Destroy,
        FailOn::Drain => Gate::Drain,
        FailOn::Refused => Gate::Refused,
    };
    let diffs = match arguments.diffs {
        Shown::None => Diffs::None,
        Shown::Changed => Diffs::Changed,
        Shown::All => Diffs::All,
    };
    report.conclude(&comparison, diffs, &arguments.fail_on.iter().map(gate).collect::<Vec<_>>());
    match arguments.output {
        Format::Text => terminal::print(&output::terminal(&report, terminal::takes_colour(&io::stdout()))),
        Format::Json => terminal::print_json(&report),
        Format::Markdown => terminal::print(&output::markdown(&report)),
    }?;
    // The process is about to end, and freeing a fleet object by object would only delay that.
    std::mem::forget(comparison);
    Ok(Outcome::finding_if(!report.failed_on.is_empty()))
}

/// What applying these objects, and deleting none, would do to a cluster.
pub async fn against_cluster(objects: &[serde_json::Value], cluster: &Cluster) -> anyhow::Result<Report> {
    let store = Store::default();
    let objects = objects.iter().map(|object| store.pack(Id::of(object), None, object)).collect();
    let mut sides = live::sides_of(objects, cluster, None, None, &store).await?;
    sides.deletions_known = true;
    sides.notes.retain(|note| note != live::NO_APPLICATION);
    let (mut report, comparison) = sync::report(sides, &store);
    report.conclude(&comparison, Diffs::Changed, &[]);
    Ok(report)
}
