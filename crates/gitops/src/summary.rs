//! An Application in a word and a sentence, from its status alone.

use drover_api::application::{Application, HealthCode, Hold, Phase, SKIP_ANNOTATION, SyncCode};
use drover_kubernetes::Health;
use drover_manifest::counted;
use kube::ResourceExt;

use crate::health::Assessment;
use crate::text::listed;

/// How the message of a sync starts while it has something to do, and need not wait.
pub(crate) const APPLYING: &str = "Applying";

pub(crate) const EMPTY: &str = "The source gives no objects, so automated sync deletes nothing; set allowEmpty, or sync by hand with --prune";

/// Whether a sync is about to start, or is getting on without waiting for anything.
pub fn is_applying(application: &Application) -> bool {
    let running = application.status.operation_state.as_ref().filter(|state| !state.phase.is_final());
    application.operation.is_some() || running.is_some_and(|state| state.message.starts_with(APPLYING))
}

/// Whether automated sync has stopped because the source gives nothing.
pub fn is_refused_as_empty(application: &Application) -> bool {
    application.status.conditions.iter().any(|notice| notice.message == EMPTY)
}

/// Whether its controller has been told to leave it alone.
pub fn is_skipped(application: &Application) -> bool {
    application.annotations().get(SKIP_ANNOTATION).is_some_and(|value| value == "true")
}

/// Whether a new revision applies only the objects that it changes.
pub fn keeps_live_edits(application: &Application) -> bool {
    application.annotations().get(crate::KEEP_LIVE_EDITS).is_some_and(|value| value == "true")
}

/// How its syncing is going, however its objects are doing.
pub fn progress(application: &Application) -> (Health, String) {
    let status = &application.status;
    let errors: Vec<_> = status
        .conditions
        .iter()
        .filter(|each| each.kind.ends_with("Error"))
        .map(|each| each.message.as_str())
        .collect();
    let running = status.operation_state.as_ref().filter(|state| !state.phase.is_final());
    match (running, &status.sync, &status.hold) {
        _ if is_skipped(application) => (Health::Paused, format!("It has the annotation {SKIP_ANNOTATION}")),
        _ if application.operation.is_some() => (Health::Progressing, "A sync has been asked for".into()),
        (Some(state), ..) if state.phase == Phase::Running && state.retry_count > Some(0) => {
            (Health::Degraded, state.message.clone())
        }
        (Some(state), ..) => (Health::Progressing, state.message.clone()),
        _ if !errors.is_empty() => (Health::Degraded, errors.join("; ")),
        (_, None, _) => (Health::Progressing, "Waiting for the controller".into()),
        (.., Some(hold)) => (Health::Paused, held(application, hold)),
        (_, Some(sync), _) if sync.status != SyncCode::Synced => (Health::Paused, "It is out of sync".into()),
        _ => (Health::Healthy, String::new()),
    }
}

/// The worse of its [`progress`] and its objects' health.
pub fn assess(application: &Application) -> (Health, String) {
    let objects =
        application.status.health.as_ref().map(|health| (verdict(health.status), health.message.clone()));
    let own = progress(application);
    objects.filter(|(verdict, _)| *verdict > own.0).unwrap_or(own)
}

/// The health of a live object of one of the kinds that hold up a wave, such as a Deployment.
pub fn assess_object(object: &serde_json::Value) -> Option<(Health, String)> {
    crate::health::assess(object).map(|Assessment { code, message }| (verdict(code), message))
}

fn verdict(code: HealthCode) -> Health {
    match code {
        HealthCode::Healthy => Health::Healthy,
        HealthCode::Suspended | HealthCode::Missing => Health::Paused,
        HealthCode::Progressing | HealthCode::Unknown => Health::Progressing,
        HealthCode::Degraded => Health::Degraded,
    }
}

/// What is held, and how to release it.
pub(crate) fn held(application: &Application, hold: &Hold) -> String {
    let named = hold.objects.iter().map(|object| {
        let id = drover_kubernetes::Id::new(&object.group, &object.kind, &object.namespace, &object.name);
        format!("{id} ({})", object.reason)
    });
    let unnamed =
        std::iter::repeat_n(String::new(), (hold.total as usize).saturating_sub(hold.objects.len()));
    format!(
        "{} would be deleted, and will stay until you delete them with kubectl or run `drover approve application/{}`: {}",
        counted(hold.total as usize, "object"),
        application.name_any(),
        listed(named.chain(unnamed))
    )
}

pub(crate) fn assessment((health, message): (Health, String)) -> Assessment {
    let code = match health {
        Health::Healthy => HealthCode::Healthy,
        Health::Paused => HealthCode::Suspended,
        Health::Progressing => HealthCode::Progressing,
        Health::Degraded => HealthCode::Degraded,
    };
    Assessment { code, message }
}
