//! The second half of a pass: one step of the running sync.

use std::sync::Arc;
use std::time::Duration;

use drover_api::application::{OperationState, Phase, SyncRequest};
use drover_kubernetes::duration;
use drover_kubernetes::rollout_lease::RolloutLease;
use drover_kubernetes::tracking;
use drover_manifest::counted;
use jiff::Timestamp;
use kube::ResourceExt;
use tokio::time::Instant;

use super::act::Actor;
use super::operation;
use super::record::Record;
use super::verdict::{WINDOW_CHECK, closed_window, is_emptied, weigh};
use super::worker::Worker;
use crate::compare::{Comparison, compare};
use crate::context::Context;
use crate::marks::NODE_CONFIGURATION;
use crate::order::{self, Next, Progress, Task};
use crate::pruning::Pruning;
use crate::schedule::{self, Scope};
use crate::summary::APPLYING;
use crate::target::Target;
use crate::tasks::{Attempt, Brief, Work};
use crate::text::{listed, short};
use crate::{Error, HOOK_GRACE, status};

/// Most hooks end within this, and one that is cut short may leave its work half done.
const DEFAULT_HOOK_GRACE: Duration = Duration::from_secs(30);

impl Worker {
    /// Ends the running sync if it is no longer what the Application asks for.
    pub(super) fn review(&mut self, context: &Context, record: &mut Record, head: Option<&Target>) {
        let spec = &context.application.spec;
        let destination =
            record.status.sync.as_ref().and_then(|sync| Some(sync.compared_to.as_ref()?.destination.clone()));
        let Some(state) = operation::running(&mut record.status) else { return };
        let is_automated = state.operation.initiated_by.automated;
        let newer = head.filter(|head| {
            head.revisions != operation::revisions(state)
                && operation::named_revisions(&state.operation).is_empty()
        });
        let newer = newer.filter(|head| {
            self.pinned.as_ref().is_none_or(|pinned| pinned.contents != head.contents)
                && self.grace_left(context).is_none()
        });
        let cause = match newer {
            _ if operation::sources(state) != spec.all_sources()
                || destination.is_some_and(|former| former != spec.destination) =>
            {
                "The Application's source or destination was changed".to_owned()
            }
            _ if is_automated
                && spec.automated().is_none()
                && Scope::of(&state.operation) != Scope::Deletions =>
            {
                "Automated sync was turned off".to_owned()
            }
            Some(head) if is_automated || spec.automated().is_some() => {
                format!("The newer revision {} replaced it", short(&head.revisions.join(", ")))
            }
            Some(head) if state.operation.retry.refresh && schedule::is_between_tries(state) => {
                let asked = state.operation.clone();
                return operation::start(&mut record.status, spec, asked, &head.revisions);
            }
            _ => return,
        };
        context.engine.cluster.announce(
            &*context.application,
            "OperationReplaced",
            &format!("its sync has ended: {cause}"),
        );
        operation::abandon(&mut record.status, Phase::Failed, cause);
    }

    fn grace_left(&self, context: &Context) -> Option<Duration> {
        let grace = context.application.annotations().get(HOOK_GRACE).and_then(|text| duration::parse(text));
        grace.unwrap_or(DEFAULT_HOOK_GRACE).checked_sub(self.hook_since?.elapsed())
    }

    /// `head` is the latest revision with its comparison, unless that cannot be rendered.
    pub(super) async fn advance(
        &mut self,
        context: &Context,
        record: &mut Record,
        head: Option<(Arc<Target>, Comparison)>,
    ) -> Result<Duration, Error> {
        let Some(mut state) = operation::running(&mut record.status).cloned() else {
            return Ok(Duration::MAX);
        };
        let (request, revisions) = (operation::request(&state), operation::revisions(&state));
        let latest = head.as_ref().map(|(target, _)| target.contents);
        let (target, comparison) = match head.filter(|(target, _)| target.revisions == revisions) {
            Some(head) => head,
            None => {
                let target = match self.pinned.take().filter(|pinned| pinned.revisions == revisions) {
                    Some(pinned) => pinned,
                    None => context.render(revisions).await?,
                };
                let comparison = compare(context, Some(&target), &mut self.knowledge).await?;
                self.watches.extend(comparison.served.values().cloned());
                status::record_kinds(&mut record.status, &comparison);
                (target, comparison)
            }
        };
        if !comparison.refusals.is_empty() {
            // Not a failure of the revision, which automated sync takes up once the project allows it.
            operation::abandon(&mut record.status, Phase::Error, listed(&comparison.refusals));
            return Ok(Duration::MAX);
        }
        self.pinned = Some(target.clone());
        let is_stale = latest != Some(target.contents) && state.operation.initiated_by.automated;
        let may_prune = request.prune
            && target.broken.is_empty()
            && !is_stale
            && policy_allows_pruning(context, &state, &comparison, record);
        let pruning = if may_prune {
            weigh(context, record, &comparison, "Prune", &request)
        } else {
            Pruning::default()
        };

        let wait = match self.hindrance(context, &mut state, &request) {
            Some(wait) => wait,
            None => {
                let asked = state.operation.clone();
                let scope = Scope::of(&asked);
                let is_apply_only =
                    request.sync_strategy.as_ref().is_some_and(|strategy| !strategy["apply"].is_null());
                let brief = Brief {
                    owner: &context.owner,
                    target: &target,
                    comparison: &comparison,
                    scope,
                    options: [&context.options[..], &request.sync_options].concat(),
                    going: &pruning.going,
                    runs_hooks: scope.is_whole() && !request.dry_run && !is_apply_only,
                    is_dry_run: request.dry_run,
                };
                return self.step(context, record, state, &brief, &pruning).await;
            }
        };
        record.status.operation_state = Some(state);
        Ok(wait)
    }

    /// How long the sync must wait before it does anything, if it must.
    fn hindrance(
        &mut self,
        context: &Context,
        state: &mut OperationState,
        request: &SyncRequest,
    ) -> Option<Duration> {
        let is_manual = !state.operation.initiated_by.automated;
        if let Some(cause) = closed_window(context, is_manual).filter(|_| !request.dry_run) {
            match is_manual {
                true => operation::end(state, Phase::Error, cause),
                false => state.message = cause,
            }
            return Some(WINDOW_CHECK);
        }
        if schedule::is_between_tries(state) {
            let wait = schedule::retry_wait(state, Timestamp::now());
            if !wait.is_zero() {
                return Some(wait);
            }
            state.finished_at = None;
            state.sync_result.iter_mut().for_each(|result| result.resources.clear());
        }
        let run = operation::run(state);
        if self.attempt.run != run {
            self.attempt =
                Attempt::new(run, state.sync_result.as_ref().map_or(&[], |result| &result.resources));
            self.hook_since = None;
        }
        None
    }

    async fn step(
        &mut self,
        context: &Context,
        record: &mut Record,
        mut state: OperationState,
        brief: &Brief<'_>,
        pruning: &Pruning,
    ) -> Result<Duration, Error> {
        let tasks = brief.tasks(&mut self.attempt);
        let faults = objections(brief, &tasks);
        let next = if faults.is_empty() { order::next(&tasks) } else { Next::Finish(faults) };
        let is_for_hook = matches!(next, Next::Wait { is_for_hook: true, .. });
        self.hook_since = is_for_hook.then(|| self.hook_since.unwrap_or_else(Instant::now));
        state.sync_result.get_or_insert_default().resources = self.attempt.results();
        match &next {
            // Through a retry, the message stays the last failure.
            Next::Run(batch) if state.retry_count.is_none() => {
                state.message =
                    format!("{APPLYING} wave {} of {:?}", tasks[batch[0]].wave, tasks[batch[0]].stage)
            }
            Next::Wait { causes, .. } => state.message = format!("Waiting, because {}", listed(causes)),
            _ => {}
        }
        let former_message = state.message.clone();
        record.status.operation_state = Some(state);
        let actor = Actor { context, brief };
        // The kinds, the approvals and the hooks' results must be stored before anything is done that relies on them.
        if matches!(next, Next::Run(_)) || actor.has_hooks_to_delete(&tasks) {
            record.save().await?;
        }
        match needs_lease(&tasks, &next) && !brief.is_dry_run {
            true if self.lease.is_none() => {
                self.lease = RolloutLease::take(&context.live.cluster, &context.owner).await?
            }
            true => {}
            false => self.release_lease().await,
        }
        let failures = match next {
            Next::Run(batch) => match actor.ensure_namespace(&mut self.attempt).await {
                Ok(()) => {
                    actor
                        .run(
                            batch.iter().map(|index| &tasks[*index].work),
                            &mut self.attempt,
                            &mut self.knowledge,
                        )
                        .await;
                    return Ok(Duration::ZERO);
                }
                Err(cause) => vec![cause],
            },
            Next::Wait { .. } => return Ok(self.grace_left(context).unwrap_or(Duration::MAX)),
            Next::Finish(failures) if failures.is_empty() => {
                actor.ensure_namespace(&mut self.attempt).await.err().into_iter().collect()
            }
            Next::Finish(failures) => failures,
        };
        actor.delete_hooks(&tasks).await;
        let (cluster, application) = (&context.engine.cluster, &*context.application);
        match operation::running(&mut record.status).filter(|_| !failures.is_empty()) {
            Some(state) => {
                operation::fail(state, &listed(&failures));
                if state.phase == Phase::Running && state.message != former_message {
                    cluster.warn(application, "OperationFailed", &state.message);
                }
            }
            None => {
                let message = outcome(&self.attempt, brief, pruning);
                cluster.announce(application, "OperationCompleted", &message);
                operation::succeed(&mut record.status, &application.spec, message);
            }
        }
        Ok(Duration::ZERO)
    }
}

/// Turning prune off stops an automated sync's deletions at once, and not only the next one's.
fn policy_allows_pruning(
    context: &Context,
    state: &OperationState,
    comparison: &Comparison,
    record: &Record,
) -> bool {
    let automated = context.application.spec.automated().filter(|automated| automated.prune == Some(true));
    let is_approved =
        record.status.inventory.as_ref().is_some_and(|inventory| !inventory.approved.is_empty());
    !state.operation.initiated_by.automated
        || automated.is_some_and(|automated| automated.allow_empty == Some(true) || !is_emptied(comparison))
        || (automated.is_none() && is_approved && Scope::of(&state.operation) == Scope::Deletions)
}

/// What fails a sync before it does anything.
fn objections(brief: &Brief<'_>, tasks: &[Task<'_, Work<'_>>]) -> Vec<String> {
    let mut found = Vec::new();
    let fails_on_shared =
        tracking::option(brief.options.iter().map(String::as_str), "FailOnSharedResource") == Some("true");
    for task in tasks.iter().filter(|task| task.progress == Progress::Pending) {
        let (id, desired, rival) = match &task.work {
            Work::Apply(row) => (&row.id, row.desired.as_ref(), row.rival(brief.owner)),
            Work::Hook(hook) => (&hook.id, Some(&hook.desired), None),
            Work::Prune(_) => continue,
        };
        let Some(desired) = desired else { continue };
        if brief.comparison.watched(id).is_none()
            && !brief.target.defines(id)
            && !desired.marks.is_on(&brief.options, "SkipDryRunOnMissingResource")
        {
            let help = "install its CRD, or give it the option SkipDryRunOnMissingResource=true if an earlier wave does";
            found.push(format!("{}: the cluster has no such kind; {help}", desired.describe()));
        }
        found.extend(
            rival.filter(|_| fails_on_shared).map(|rival| format!("{id} belongs to the Application {rival}")),
        );
    }
    found
}

/// Rollouts wait while node configuration is half applied, but never while a wave waits for health.
fn needs_lease(tasks: &[Task<'_, Work<'_>>], next: &Next) -> bool {
    let mut open = tasks.iter().filter(|task| *task.work.id().group == *NODE_CONFIGURATION);
    match next {
        Next::Run(_) => open.any(|task| matches!(task.progress, Progress::Pending | Progress::Failed(_))),
        Next::Wait { .. } => false,
        // Until the next try, if there is one.
        Next::Finish(_) => open.any(|task| matches!(task.progress, Progress::Failed(_))),
    }
}

fn outcome(attempt: &Attempt, brief: &Brief<'_>, pruning: &Pruning) -> String {
    let (applied, pruned) =
        if brief.is_dry_run { ("would apply", "would prune") } else { ("applied", "pruned") };
    let mut parts = vec![format!("{applied} {}", counted(attempt.applied, "object"))];
    parts.extend((attempt.pruned > 0).then(|| format!("{pruned} {}", attempt.pruned)));
    parts.extend(
        pruning.hold.as_ref().map(|hold| format!("held {}", counted(hold.total as usize, "deletion"))),
    );
    parts.extend(
        (!brief.target.broken.is_empty())
            .then(|| format!("left out {}", counted(brief.target.broken.len(), "broken file"))),
    );
    let revisions: Vec<_> = brief.target.revisions.iter().map(|revision| short(revision)).collect();
    format!("At {}, {}", revisions.join(" and "), parts.join(", "))
}
