//! `drover app list`, `get` and `history`.

use anyhow::bail;
use clap::ValueEnum;
use drover_api::application::{Application, ApplicationSpec, REFRESH_ANNOTATION, Source};
use drover_gitops::{short, shown_url};
use kube::ResourceExt;
use kube::api::ListParams;
use serde::Serialize;
use serde_json::json;

use super::Place;
use crate::commands::Outcome;
use crate::screen::columns;
use crate::terminal::{self, tamed};

/// A first clone of a large repository may take this long.
const REFRESH_SECONDS: u32 = 300;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[value(alias = "wide")]
    Text,
    Json,
    Yaml,
}

#[derive(clap::Args)]
pub struct List {
    /// Only those of these projects
    #[arg(short, long, value_name = "NAME")]
    project: Vec<String>,
    /// Only those with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR", default_value = "")]
    selector: String,
    /// How they are printed
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct Get {
    /// The Application
    name: String,
    /// First have the controller look at the repository
    #[arg(long)]
    refresh: bool,
    /// And render it again, even at the same revision
    #[arg(long)]
    hard_refresh: bool,
    /// How it is printed
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct History {
    /// The Application
    name: String,
    /// How it is printed
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    place: Place,
}

pub fn print(
    format: Format,
    value: &impl Serialize,
    text: impl FnOnce() -> String,
) -> anyhow::Result<Outcome> {
    match format {
        Format::Text => terminal::print(&text()),
        Format::Json => terminal::print_json(value),
        Format::Yaml => terminal::print(&drover_manifest::emit::to_string(
            &json!(value),
            drover_manifest::emit::Layout::Kubernetes,
        )),
    }?;
    Ok(Outcome::Success)
}

pub async fn list(List { project, selector, output, place }: List) -> anyhow::Result<Outcome> {
    let mut applications =
        place.list(&place.target.open().await?, None, &ListParams::default().labels(&selector)).await?;
    applications.retain(|application| {
        project.is_empty() || project.iter().any(|name| name == application.spec.project_name())
    });
    applications.iter_mut().for_each(|application| application.metadata.managed_fields = None);
    let row = |application: &Application| {
        let (spec, [sync, health]) = (&application.spec, verdicts(application));
        let conditions: Vec<_> =
            application.status.conditions.iter().map(|notice| notice.kind.as_str()).collect();
        let source = spec.all_sources().first().cloned().unwrap_or_default();
        let name = format!("{}/{}", application.namespace().unwrap_or_default(), application.name_any());
        let path = if source.chart.is_empty() { source.path } else { source.chart };
        vec![
            name,
            cluster(spec),
            spec.destination.namespace.clone(),
            spec.project_name().into(),
            sync,
            health,
            policy(spec),
            conditions.join(","),
            shown_url(&source.repo_url),
            path,
            source.target_revision,
        ]
    };
    let headings = [
        "NAME",
        "CLUSTER",
        "NAMESPACE",
        "PROJECT",
        "STATUS",
        "HEALTH",
        "SYNCPOLICY",
        "CONDITIONS",
        "REPO",
        "PATH",
        "TARGET",
    ];
    print(output, &applications, || columns(&headings, applications.iter().map(row)))
}

pub async fn get(Get { name, refresh, hard_refresh, output, place }: Get) -> anyhow::Result<Outcome> {
    let mut handle = place.open(&name).await?;
    if refresh || hard_refresh {
        handle.patch(json!({"metadata": {"annotations": {REFRESH_ANNOTATION: if hard_refresh { "hard" } else { "normal" }}}})).await?;
        if !handle
            .until(REFRESH_SECONDS, |application| !application.annotations().contains_key(REFRESH_ANNOTATION))
            .await?
        {
            bail!("no controller has refreshed it in {REFRESH_SECONDS} s");
        }
    }
    handle.application.metadata.managed_fields = None;
    print(output, &handle.application, || overview(&handle.application) + &resources(&handle.application))
}

pub async fn history(History { name, output, place }: History) -> anyhow::Result<Outcome> {
    let entries = place.open(&name).await?.application.status.history;
    let rows = entries.iter().map(|entry| {
        let by = if entry.initiated_by.automated { "automated sync" } else { &entry.initiated_by.username };
        let date = entry.deployed_at.as_ref().map(|time| time.0.to_string()).unwrap_or_default();
        vec![entry.id.to_string(), date, revisions(&entry.revision, &entry.revisions), by.to_owned()]
    });
    print(output, &entries, || columns(&["ID", "DATE", "REVISION", "BY"], rows))
}

fn revisions(one: &str, several: &[String]) -> String {
    if several.is_empty() {
        short(one).to_owned()
    } else {
        several.iter().map(|each| short(each)).collect::<Vec<_>>().join(", ")
    }
}

fn verdicts(application: &Application) -> [String; 2] {
    let status = &application.status;
    [
        format!("{:?}", status.sync.as_ref().map(|sync| sync.status).unwrap_or_default()),
        format!("{:?}", status.health.as_ref().map(|health| health.status).unwrap_or_default()),
    ]
}

fn cluster(spec: &ApplicationSpec) -> String {
    if spec.destination.server.is_empty() { &spec.destination.name } else { &spec.destination.server }.clone()
}

pub fn policy(spec: &ApplicationSpec) -> String {
    let Some(automated) = spec.automated() else { return "Manual".into() };
    let parts = [(Some(true), "Auto"), (automated.prune, "Prune"), (automated.self_heal, "SelfHeal")];
    parts
        .iter()
        .filter(|(is_on, _)| *is_on == Some(true))
        .map(|(_, name)| *name)
        .collect::<Vec<_>>()
        .join("-")
}

fn source(source: &Source) -> String {
    let revision = if source.target_revision.is_empty() { "HEAD" } else { &source.target_revision };
    format!("{} {}{} at {revision}", shown_url(&source.repo_url), source.path, source.chart)
}

/// All but its objects.
pub fn overview(application: &Application) -> String {
    let (spec, status, [sync, health]) = (&application.spec, &application.status, verdicts(application));
    let with = |start: String, joint: &str, rest: &str| {
        if rest.is_empty() { start } else { format!("{start}{joint}{rest}") }
    };
    let revision =
        status.sync.as_ref().map(|sync| revisions(&sync.revision, &sync.revisions)).unwrap_or_default();
    let mut lines = vec![
        ("Name", format!("{}/{}", application.namespace().unwrap_or_default(), application.name_any())),
        ("Project", spec.project_name().to_owned()),
        ("Destination", with(cluster(spec), ", namespace ", &spec.destination.namespace)),
    ];
    lines.extend(spec.all_sources().iter().map(|each| ("Source", source(each))));
    lines.extend([("Sync Policy", policy(spec)), ("Sync Status", with(sync, " at ", &revision))]);
    lines.push((
        "Health Status",
        with(health, ": ", status.health.as_ref().map_or("", |health| &health.message)),
    ));
    lines.extend(
        status
            .operation_state
            .iter()
            .map(|state| ("Last Sync", with(format!("{:?}", state.phase), ": ", &state.message))),
    );
    lines.extend(status.inventory.iter().map(|inventory| {
        (
            "Objects",
            format!(
                "{}, of which {} out of sync and {} no longer in the source",
                inventory.total, inventory.out_of_sync, inventory.requires_pruning
            ),
        )
    }));
    let mut text: String =
        lines.iter().map(|(label, value)| format!("{:16}{}\n", format!("{label}:"), tamed(value))).collect();
    for notice in &status.conditions {
        text += &format!("\n{}\n", tamed(&notice.kind));
        text.extend(
            notice.message.split_inclusive("; ").map(|part| format!("  {}\n", tamed(part.trim_end()))),
        );
    }
    text
}

fn resources(application: &Application) -> String {
    let status = &application.status;
    let rows = status.resources.iter().map(|each| {
        let (health, message) = each
            .health
            .as_ref()
            .map(|health| (format!("{:?}", health.status), health.message.clone()))
            .unwrap_or_default();
        let message = if each.requires_pruning { "It is no longer in the source".into() } else { message };
        let sync = each.status.map(|code| format!("{code:?}")).unwrap_or_default();
        vec![
            each.group.clone(),
            each.kind.clone(),
            each.namespace.clone(),
            each.name.clone(),
            sync,
            health,
            message,
        ]
    });
    let unlisted = status
        .inventory
        .as_ref()
        .map_or(0, |inventory| (inventory.total as usize).saturating_sub(status.resources.len()));
    let more =
        if unlisted > 0 { format!("and {unlisted} more, none in a worse state\n") } else { String::new() };
    if status.resources.is_empty() {
        String::new()
    } else {
        format!(
            "\n{}{more}",
            columns(&["GROUP", "KIND", "NAMESPACE", "NAME", "STATUS", "HEALTH", "MESSAGE"], rows)
        )
    }
}
