//! What a comparison or an error means for an Application's status, and whether a sync follows from it.

use std::time::Duration;

use drover_api::application::{
    Application, ComparedTo, HealthCode, HealthStatus, Phase, SyncCode, SyncRequest, SyncStatus,
};
use jiff::Timestamp;
use kube::ResourceExt;

use super::operation;
use super::record::Record;
use crate::compare::{Comparison, State};
use crate::context::Context;
use crate::pruning::{self, Pruning, Terms};
use crate::schedule::{self, Decision, Facts, Scope};
use crate::target::Target;
use crate::text::listed;
use crate::{Error, project, status, summary};

/// Sync windows open and close on the minute.
pub const WINDOW_CHECK: Duration = Duration::from_secs(20);

/// Records an error that stopped a pass.
pub fn give_up(record: &mut Record, error: &Error) {
    let application = record.application.clone();
    record.status.conditions.clear();
    unknown(record, error);
    let asked = application.operation.clone().filter(|_| record.takes_operation);
    let is_passing = asked.is_none() && matches!(error, Error::Watch { .. } | Error::Request(_));
    if let Some(asked) = asked {
        operation::start(&mut record.status, &application.spec, asked, &[]);
    }
    match operation::running(&mut record.status) {
        Some(state) if is_passing => state.message = format!("Waiting for the destination: {error}"),
        _ => operation::abandon(&mut record.status, Phase::Error, error.to_string()),
    }
}

pub fn unknown(record: &mut Record, error: &Error) {
    let kind = match () {
        () if record.application.metadata.deletion_timestamp.is_some() => "DeletionError",
        () if error.is_in_spec() => "InvalidSpecError",
        () => "ComparisonError",
    };
    record.notice(kind, error.to_string());
    record.status.sync = Some(compared(&record.application, SyncCode::Unknown, &[]));
    record.status.health = Some(HealthStatus { status: HealthCode::Unknown, ..HealthStatus::default() });
    // An approval of it could not be checked.
    record.status.hold = None;
}

fn compared(application: &Application, status: SyncCode, revisions: &[String]) -> SyncStatus {
    let spec = &application.spec;
    let ((revision, revisions), (source, sources)) =
        (operation::one_or_several(spec, revisions), operation::one_or_several(spec, spec.all_sources()));
    let compared_to =
        Some(ComparedTo { source, sources, destination: spec.destination.clone(), ..ComparedTo::default() });
    SyncStatus { status, revision: revision.unwrap_or_default(), revisions, compared_to }
}

pub fn describe(context: &Context, record: &mut Record, target: &Target, comparison: &Comparison) {
    let spec = &context.application.spec;
    let code = match status::report(&mut record.status, comparison, |id| context.is_itself(id)) {
        SyncCode::Synced if !target.broken.is_empty() => SyncCode::Unknown,
        code => code,
    };
    record.status.sync = Some(compared(&context.application, code, &target.revisions));
    let (kind, kinds) = operation::one_or_several(spec, &target.types);
    (record.status.source_type, record.status.source_types) =
        (kind.unwrap_or_default().into(), kinds.into_iter().map(Into::into).collect());
    if !target.broken.is_empty() {
        let (files, errors) = (listed(&target.broken), listed(&target.errors));
        record.notice(
            "ComparisonError",
            format!("These files are left as they were, and nothing is pruned: {files}. {errors}"),
        );
    }
    record.notice("InvalidSpecError", listed(&comparison.refusals));
    record.notice("RenderWarning", listed(&target.warnings));
    record.notice(
        "RepeatedResourceWarning",
        listed(comparison.repeats.iter().map(|repeat| format!("{repeat} is replaced by a later one"))),
    );
    let shared = comparison.rows.iter().filter_map(|row| {
        Some(format!("{} belongs to the Application {}", row.id, row.rival(&context.owner)?))
    });
    record.notice("SharedResourceWarning", listed(shared));
    if spec.source_hydrator.is_some() {
        record.notice("UnsupportedFieldWarning", "`sourceHydrator` is stored, but not acted on".into());
    }
}

/// What may be pruned of a comparison, with the hold on the rest put in the status.
pub fn weigh(
    context: &Context,
    record: &mut Record,
    comparison: &Comparison,
    option: &'static str,
    request: &SyncRequest,
) -> Pruning {
    let options = [&context.options[..], &request.sync_options].concat();
    let inventory = record.status.inventory.get_or_insert_default();
    let occasion = Some(inventory.held_since.clone()).filter(|since| !since.is_empty());
    let occasion = occasion.or(context.application.resource_version()).unwrap_or_default();
    let terms = Terms {
        option,
        options: &options,
        limits: context.limits,
        annotations: context.application.annotations(),
        approved: &inventory.approved,
        occasion: &occasion,
    };
    let pruning = pruning::decide(&comparison.rows, &terms, |row| {
        schedule::selects(&request.resources, &row.id) && !context.is_itself(&row.id)
    });
    if !request.dry_run {
        inventory.approved.clone_from(&pruning.approved);
        inventory.held_since = if pruning.hold.is_some() { occasion } else { String::new() };
        record.status.hold.clone_from(&pruning.hold);
        record.notice(
            "DeletionHeld",
            pruning.hold.iter().map(|hold| summary::held(&context.application, hold)).collect(),
        );
    }
    pruning
}

pub fn is_emptied(comparison: &Comparison) -> bool {
    !comparison.rows.is_empty() && comparison.rows.iter().all(|row| row.state == State::Extra)
}

pub fn closed_window(context: &Context, is_manual: bool) -> Option<String> {
    let (application, known) = (&context.application, &context.known);
    let namespace = &application.spec.destination.namespace;
    project::window_refusal(
        &context.project,
        &application.name_any(),
        &known.server,
        &known.name,
        namespace,
        is_manual,
        Timestamp::now(),
    )
}

/// Starts a sync, if none is running and one is called for.
pub fn consider(
    context: &Context,
    record: &mut Record,
    target: &Target,
    comparison: &Comparison,
) -> Duration {
    record.status.hold = None;
    if operation::running(&mut record.status).is_some() {
        return Duration::MAX;
    }
    let (spec, rows) = (&context.application.spec, &comparison.rows);
    let last = record.status.operation_state.clone();
    let is_current = |last: &&_| {
        operation::revisions(last) == target.revisions
            && operation::sources(last) == spec.all_sources()
            && !operation::request(last).dry_run
    };
    let current = last.as_ref().filter(is_current);
    let automated =
        spec.automated().filter(|automated| automated.prune == Some(true)).map(|_| Default::default());
    let by_hand = current.filter(|last| {
        last.phase == Phase::Succeeded
            && (!last.operation.initiated_by.automated || Scope::of(&last.operation) == Scope::Deletions)
    });
    let asked = automated
        .or(by_hand.map(operation::request).filter(|request| request.prune))
        .filter(|_| target.broken.is_empty());
    if asked.is_none() {
        let inventory = record.status.inventory.get_or_insert_default();
        (inventory.approved, inventory.held_since) = Default::default();
    }
    let pruning =
        asked.map(|request| weigh(context, record, comparison, "Prune", &request)).unwrap_or_default();

    let (fingerprint, attempted) = (
        operation::fingerprint(spec, &target.revisions),
        &mut record.status.inventory.get_or_insert_default().attempted,
    );
    let failure = current.filter(|last| {
        *attempted == fingerprint
            && last.phase == Phase::Failed
            && Scope::of(&last.operation) != Scope::Healing
    });
    let facts = Facts {
        automated: spec.automated(),
        retry: spec.sync_policy.as_ref().and_then(|policy| policy.retry.as_ref()),
        last: last.as_ref(),
        is_attempted: *attempted == fingerprint,
        has_failed: failure.is_some(),
        differs: rows.iter().any(|row| row.needs_applying()),
        can_heal: rows.iter().any(|row| row.needs_applying() && row.rival(&context.owner).is_none()),
        can_prune: pruning.going.iter().any(|index| !status::is_tolerated(&rows[*index])),
        is_approved: !pruning.approved.is_empty(),
        is_emptied: is_emptied(comparison),
        keeps_live_edits: summary::keeps_live_edits(&context.application),
    };
    // A later change in the cluster is then drift, and no reason to sync this revision.
    if !facts.differs
        && !facts.can_prune
        && failure.is_none()
        && current.is_none_or(|last| last.phase != Phase::Failed)
    {
        *attempted = fingerprint;
    }
    let unhealed = current.filter(|last| last.phase == Phase::Failed && facts.differs);
    record.notice("SyncError", failure.or(unhealed).map(|last| last.message.clone()).unwrap_or_default());
    match schedule::decide(&facts, Timestamp::now()) {
        Decision::Start(_) if !comparison.refusals.is_empty() => {}
        Decision::Start(asked) => match closed_window(context, false) {
            Some(cause) => {
                record.notice("SyncWindowWarning", cause);
                return WINDOW_CHECK;
            }
            None => {
                record
                    .status
                    .conditions
                    .retain(|notice| !["DeletionHeld", "SyncError"].contains(&notice.kind.as_str()));
                operation::start(&mut record.status, spec, *asked, &target.revisions);
            }
        },
        Decision::After(wait) => return wait,
        Decision::RefuseEmpty => {
            record.status.hold = None;
            record.status.conditions.retain(|notice| notice.kind != "DeletionHeld");
            record.notice("SyncError", summary::EMPTY.into());
        }
        Decision::Nothing => {}
    }
    Duration::MAX
}
