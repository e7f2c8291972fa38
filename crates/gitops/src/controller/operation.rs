//! How a sync starts, fails and ends, as changes to a status.

use drover_api::application::{
    ApplicationSpec, ApplicationStatus, HistoryEntry, NamedValue, Operation, OperationState, Phase, Source,
    SyncRequest, SyncResult,
};
use jiff::Timestamp;

use super::record::now;
use crate::OPERATION_ID;
use crate::schedule::{self, Scope};
use crate::text::digest_of;

const HISTORY_LIMIT: i64 = 10;

/// Upstream keeps one value in a field of its own, and several in a list beside it.
pub fn one_or_several<T: Clone>(spec: &ApplicationSpec, values: &[T]) -> (Option<T>, Vec<T>) {
    if spec.sources.is_empty() { (values.first().cloned(), Vec::new()) } else { (None, values.to_vec()) }
}

fn joined(one: &str, several: &[String]) -> Vec<String> {
    if several.is_empty() && !one.is_empty() { vec![one.to_owned()] } else { several.to_vec() }
}

pub fn request(state: &OperationState) -> SyncRequest {
    state.operation.sync.clone().unwrap_or_default()
}

/// The revisions that an operation names in place of the spec's.
pub fn named_revisions(operation: &Operation) -> Vec<String> {
    operation.sync.as_ref().map(|sync| joined(&sync.revision, &sync.revisions)).unwrap_or_default()
}

pub fn revisions(state: &OperationState) -> Vec<String> {
    state.sync_result.as_ref().map(|result| joined(&result.revision, &result.revisions)).unwrap_or_default()
}

pub fn sources(state: &OperationState) -> &[Source] {
    state.sync_result.as_ref().map_or(&[], |result| {
        if result.sources.is_empty() { result.source.as_slice() } else { &result.sources }
    })
}

/// Sums up all that a sync of these revisions depends on, so that it is not started twice.
pub fn fingerprint(spec: &ApplicationSpec, revisions: &[String]) -> String {
    let options: Vec<_> = spec.options().collect();
    hex::encode(digest_of(
        serde_json::json!([revisions, spec.all_sources(), spec.destination, options]).to_string(),
    ))
}

/// Tells one try of one sync from every other, and stays the same over a restart.
pub fn run(state: &OperationState) -> String {
    hex::encode(
        &digest_of(
            serde_json::json!([state.operation.info, state.started_at, state.retry_count]).to_string(),
        )[..5],
    )
}

pub fn running(status: &mut ApplicationStatus) -> Option<&mut OperationState> {
    status.operation_state.as_mut().filter(|state| !state.phase.is_final())
}

pub fn start(
    status: &mut ApplicationStatus,
    spec: &ApplicationSpec,
    mut operation: Operation,
    revisions: &[String],
) {
    if !operation.info.iter().any(|note| note.name == OPERATION_ID) {
        operation.info.push(NamedValue {
            name: OPERATION_ID.into(),
            value: format!("{:x}", Timestamp::now().as_nanosecond()),
        });
    }
    if Scope::of(&operation).is_whole() && !operation.sync.as_ref().is_some_and(|sync| sync.dry_run) {
        status.inventory.get_or_insert_default().attempted = fingerprint(spec, revisions);
    }
    let ((revision, revisions), (source, sources)) =
        (one_or_several(spec, revisions), one_or_several(spec, spec.all_sources()));
    let result = SyncResult {
        revision: revision.unwrap_or_default(),
        revisions,
        source,
        sources,
        ..SyncResult::default()
    };
    status.operation_state = Some(OperationState {
        operation,
        started_at: Some(now()),
        sync_result: Some(result),
        ..OperationState::default()
    });
}

pub fn end(state: &mut OperationState, phase: Phase, message: String) {
    (state.phase, state.message, state.finished_at) = (phase, message, Some(now()));
}

/// Ends a sync through no fault of its revision, so that automated sync may try that again.
pub fn abandon(status: &mut ApplicationStatus, phase: Phase, message: String) {
    let Some(state) = running(status) else { return };
    end(state, phase, message);
    if Scope::of(&state.operation).is_whole() && !request(state).dry_run {
        status.inventory.iter_mut().for_each(|inventory| inventory.attempted.clear());
    }
}

/// Ends a try. The sync goes on if it has more.
pub fn fail(state: &mut OperationState, causes: &str) {
    if schedule::may_retry(state) && !request(state).dry_run {
        state.retry_count = Some(state.retry_count.unwrap_or(0).saturating_add(1));
        end(state, Phase::Running, format!("The sync failed, and will be tried again: {causes}"));
    } else {
        end(state, Phase::Failed, format!("The sync failed: {causes}"));
    }
}

pub fn succeed(status: &mut ApplicationStatus, spec: &ApplicationSpec, message: String) {
    let Some(state) = running(status) else { return };
    end(state, Phase::Succeeded, message);
    if !Scope::of(&state.operation).is_whole() || request(state).dry_run {
        return;
    }
    let SyncResult { revision, revisions, source, sources, .. } =
        state.sync_result.clone().unwrap_or_default();
    let (deploy_started_at, deployed_at, initiated_by) =
        (state.started_at.clone(), state.finished_at.clone(), state.operation.initiated_by.clone());
    let id = status.history.last().map_or(0, |last| last.id.saturating_add(1));
    status.history.push(HistoryEntry {
        id,
        revision,
        revisions,
        source,
        sources,
        deploy_started_at,
        deployed_at,
        initiated_by,
    });
    let limit = spec.revision_history_limit.unwrap_or(HISTORY_LIMIT).try_into().unwrap_or_default();
    status.history.drain(..status.history.len().saturating_sub(limit));
}
