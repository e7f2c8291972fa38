//! `drover app sync`, `wait` and `terminate-op`.

use anyhow::bail;
use drover_api::application::{Application, HealthCode, OperationState, Phase, ResourceName, SyncCode};
use drover_gitops::OPERATION_ID;
use drover_gitops::summary::is_skipped;
use drover_manifest::counted;
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::show::{self, Format};
use super::{Handle, Place};
use crate::commands::Outcome;
use crate::screen::columns;

#[derive(clap::Args)]
pub struct Arguments {
    /// The Applications, which are synced one after another
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    /// Delete what has left the repository, unless that is held
    #[arg(long)]
    prune: bool,
    /// Only ask the API server what it would do
    #[arg(long)]
    dry_run: bool,
    /// A branch, tag or commit in place of the source's own
    #[arg(long, value_name = "REV")]
    revision: Option<String>,
    /// Only this object, and no hooks
    #[arg(long, value_name = "GROUP:KIND:[NAMESPACE/]NAME", value_parser = resource)]
    resource: Vec<ResourceName>,
    /// Replace objects instead of applying them
    #[arg(long)]
    replace: bool,
    /// How often to try again if it fails
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    retry_limit: Option<i64>,
    /// Ask for the sync, and do not wait
    #[arg(long = "async")]
    is_async: bool,
    /// Stop waiting after this long; the sync goes on [default: never]
    #[arg(long, value_name = "SECONDS", default_value_t = 0, hide_default_value = true)]
    timeout: u32,
    /// How the result is printed
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct Wait {
    /// The Application
    name: String,
    /// Wait until it is synced. With none of these three flags, all apply
    #[arg(long)]
    sync: bool,
    /// Wait until it is healthy
    #[arg(long)]
    health: bool,
    /// Wait until no sync is running
    #[arg(long)]
    operation: bool,
    /// Give up after this long [default: never]
    #[arg(long, value_name = "SECONDS", default_value_t = 0, hide_default_value = true)]
    timeout: u32,
    /// How the result is printed
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
pub struct Terminate {
    /// The Application
    name: String,
    #[command(flatten)]
    place: Place,
}

fn resource(text: &str) -> Result<ResourceName, &'static str> {
    let [group, kind, name] = text.splitn(3, ':').collect::<Vec<_>>()[..] else {
        return Err("write GROUP:KIND:NAME, as in apps:Deployment:web or :Service:web");
    };
    let (namespace, name) = name.split_once('/').unwrap_or(("", name));
    Ok(ResourceName {
        group: group.into(),
        kind: kind.into(),
        namespace: namespace.into(),
        name: name.into(),
    })
}

pub async fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    let mut handles = Vec::new();
    for name in &arguments.names {
        let handle = arguments.place.open(name).await?;
        if is_skipped(&handle.application) || handle.application.metadata.deletion_timestamp.is_some() {
            bail!(
                "application/{} is being deleted or is skipped, so no controller would sync it",
                handle.application.name_any()
            );
        }
        handles.push(handle);
    }
    let mut is_finding = false;
    for handle in &mut handles {
        is_finding |= !sync(handle, &arguments).await?;
    }
    Ok(Outcome::finding_if(is_finding))
}

/// Whether it has done all that there was to do.
async fn sync(handle: &mut Handle, arguments: &Arguments) -> anyhow::Result<bool> {
    let (name, id) = (handle.application.name_any(), format!("{:x}", Timestamp::now().as_nanosecond()));
    if arguments.dry_run && is_running(&handle.application) {
        bail!(
            "application/{name} has a sync running, which a dry run would replace; `drover app diff` shows what is left"
        );
    }
    let retry = handle.application.spec.sync_policy.as_ref().and_then(|policy| policy.retry.clone());
    // Every field is given, since a merge would keep those of a request that no controller has taken.
    let request = json!({
        "prune": arguments.prune,
        "dryRun": arguments.dry_run,
        "revision": arguments.revision,
        "resources": arguments.resource,
        "syncOptions": arguments.replace.then_some(["Replace=true"]),
    });
    let retry = arguments.retry_limit.map_or(json!(retry), |limit| json!({"limit": limit}));
    let by = json!({"automated": Value::Null, "username": std::env::var("USER").ok()});
    handle.patch(json!({"operation": {"sync": request, "retry": retry, "initiatedBy": by, "info": [{"name": OPERATION_ID, "value": id}]}})).await?;
    tracing::info!("application/{name}: asked for a sync");
    if arguments.is_async {
        return Ok(true);
    }

    let is_ours = |state: &&OperationState| {
        state.operation.info.iter().any(|note| note.name == OPERATION_ID && note.value == id)
    };
    let mut said = String::new();
    let is_over =
        |application: &Application| match application.status.operation_state.as_ref().filter(is_ours) {
            Some(state) if !state.phase.is_final() => {
                if !state.message.is_empty() && std::mem::replace(&mut said, state.message.clone()) != said {
                    tracing::info!("application/{name}: {said}");
                }
                false
            }
            Some(_) => true,
            None => application.operation.is_none(),
        };
    let is_in_time = handle.until(arguments.timeout, is_over).await?;
    handle.application.metadata.managed_fields = None;
    let (application, status) = (&handle.application, &handle.application.status);
    let state = status.operation_state.as_ref().filter(is_ours);
    show::print(arguments.output, application, || {
        show::overview(application) + &state.map(results).unwrap_or_default()
    })?;
    let left = status.inventory.as_ref().map_or(0, |inventory| inventory.requires_pruning as usize);
    let is_whole = !arguments.dry_run && arguments.resource.is_empty() && arguments.revision.is_none();
    let complaint = match state {
        _ if !is_in_time => "it has not ended in time, and goes on".to_owned(),
        None => "another sync has replaced it".to_owned(),
        Some(state) if state.phase != Phase::Succeeded => state.message.clone(),
        Some(_) if status.hold.is_some() && is_whole => {
            format!("deletions are held; see `drover approve application/{name}`")
        }
        Some(_) if status.conditions.iter().any(|notice| notice.kind == "ComparisonError") && is_whole => {
            "broken files were left out".to_owned()
        }
        Some(_)
            if left > 0
                && !arguments.prune
                && is_whole
                && status.sync.as_ref().is_some_and(|sync| sync.status != SyncCode::Synced) =>
        {
            format!("{} no longer in the source; --prune deletes such objects", counted(left, "object"))
        }
        Some(_) => return Ok(true),
    };
    tracing::warn!("application/{name}: {complaint}");
    Ok(false)
}

fn results(state: &OperationState) -> String {
    let results = state.sync_result.as_ref().map_or(&[][..], |result| &result.resources);
    let rows = results.iter().map(|each| {
        let status = if each.hook_type.is_empty() {
            each.status.clone()
        } else {
            format!("{:?}", each.hook_phase.unwrap_or_default())
        };
        vec![
            each.group.clone(),
            each.kind.clone(),
            each.namespace.clone(),
            each.name.clone(),
            status,
            each.hook_type.clone(),
            each.message.clone(),
        ]
    });
    if results.is_empty() {
        String::new()
    } else {
        format!("\n{}", columns(&["GROUP", "KIND", "NAMESPACE", "NAME", "STATUS", "HOOK", "MESSAGE"], rows))
    }
}

fn is_running(application: &Application) -> bool {
    application.operation.is_some()
        || application.status.operation_state.as_ref().is_some_and(|state| !state.phase.is_final())
}

pub async fn wait(
    Wait { name, sync, health, operation, timeout, output, place }: Wait,
) -> anyhow::Result<Outcome> {
    let (mut handle, all) = (place.open(&name).await?, !(sync || health || operation));
    let is_there = |application: &Application| {
        let is_synced = application.status.sync.as_ref().is_some_and(|sync| sync.status == SyncCode::Synced);
        let is_healthy =
            application.status.health.as_ref().is_some_and(|health| health.status == HealthCode::Healthy);
        [(sync, is_synced), (health, is_healthy), (operation, !is_running(application))]
            .iter()
            .all(|(is_asked, holds)| *holds || !(all || *is_asked))
    };
    let is_in_time = handle.until(timeout, is_there).await?;
    show::print(output, &handle.application, || show::overview(&handle.application))?;
    Ok(Outcome::finding_if(!is_in_time))
}

pub async fn terminate(Terminate { name, place }: Terminate) -> anyhow::Result<Outcome> {
    let mut handle = place.open(&name).await?;
    if handle.application.status.operation_state.as_ref().is_none_or(|state| state.phase.is_final()) {
        bail!("application/{} has no sync running", handle.application.name_any());
    }
    handle.patch(json!({"status": {"operationState": {"phase": Phase::Terminating}}})).await?;
    tracing::info!("application/{}: asked for its sync to stop", handle.application.name_any());
    Ok(Outcome::Success)
}
