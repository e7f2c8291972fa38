//! The tasks of one try at a sync, each with how far it has come.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use drover_api::application::{HealthCode, Phase, ResourceResult};
use drover_kubernetes::{Id, holds};

use crate::compare::{Comparison, Row, State};
use crate::live::Entry;
use crate::marks::{Marks, Stage};
use crate::order::{Progress, Task, apply_rank, prune_rank};
use crate::schedule::{Scope, selects};
use crate::target::{Desired, Target};
use crate::{health, text};

/// Of plain results, and again of failures, that a status lists.
const MOST_RESULTS: usize = 150;

#[derive(Clone, Debug)]
pub enum Work<'a> {
    Apply(&'a Row),
    Prune(&'a Row),
    Hook(HookRun),
}

/// One hook in one stage.
#[derive(Clone, Debug)]
pub struct HookRun {
    pub id: Id,
    pub desired: Arc<Desired>,
    pub stage: Stage,
    /// What marks the object as this run's.
    pub run: String,
    /// Whether an earlier run's object must be deleted first.
    pub is_in_the_way: bool,
}

impl Work<'_> {
    pub fn id(&self) -> &Id {
        match self {
            Self::Apply(row) | Self::Prune(row) => &row.id,
            Self::Hook(hook) => &hook.id,
        }
    }
}

/// What one try has done. All but its hooks' results can be lost at no cost, since the cluster shows it too.
#[derive(Default)]
pub struct Attempt {
    /// Tells this try from every other.
    pub run: String,
    /// An object that another controller changes back at once is still applied only once.
    pub done: HashSet<Id>,
    pub failed: HashMap<Id, String>,
    pub applied: usize,
    pub pruned: usize,
    pub has_namespace: bool,
    hooks: Vec<ResourceResult>,
    failures: Vec<ResourceResult>,
    successes: Vec<ResourceResult>,
}

impl Attempt {
    /// `stored` has the results of this same try, from before a restart.
    pub fn new(run: String, stored: &[ResourceResult]) -> Self {
        Self {
            run,
            hooks: stored.iter().filter(|result| !result.hook_type.is_empty()).cloned().collect(),
            ..Self::default()
        }
    }

    pub fn results(&self) -> Vec<ResourceResult> {
        [&self.hooks[..], &self.failures, &self.successes].concat()
    }

    /// Notes how an apply or a prune went.
    pub fn note(&mut self, row: &Row, version: &str, outcome: Result<String, String>) {
        let is_prune = row.state == State::Extra;
        let (results, status, phase) = match &outcome {
            Ok(_) => {
                self.done.insert(row.id.clone());
                *if is_prune { &mut self.pruned } else { &mut self.applied } += 1;
                (&mut self.successes, if is_prune { "Pruned" } else { "Synced" }, Phase::Succeeded)
            }
            Err(cause) => {
                let subject =
                    row.desired.as_ref().map_or_else(|| row.id.to_string(), |desired| desired.describe());
                self.failed.insert(row.id.clone(), text::clipped(&format!("{subject}: {cause}")));
                (&mut self.failures, "SyncFailed", Phase::Failed)
            }
        };
        if results.len() < MOST_RESULTS {
            let message = outcome.unwrap_or_else(|cause| cause);
            results.push(ResourceResult {
                status: status.into(),
                ..result(&row.id, version, Stage::Sync, phase, &message)
            });
        }
    }

    pub fn note_hook(&mut self, hook: &HookRun, phase: Phase, message: &str) {
        let noted = ResourceResult {
            hook_type: format!("{:?}", hook.stage),
            ..result(&hook.id, &hook.desired.version, hook.stage, phase, message)
        };
        match self.hooks.iter_mut().find(|each| is_of(each, hook)) {
            Some(earlier) => *earlier = noted,
            None => self.hooks.push(noted),
        }
    }

    pub fn hook(&self, hook: &HookRun) -> Option<(Phase, &str)> {
        self.hooks
            .iter()
            .find(|each| is_of(each, hook))
            .and_then(|found| Some((found.hook_phase?, found.message.as_str())))
    }
}

fn is_of(result: &ResourceResult, hook: &HookRun) -> bool {
    hook.id == Id::new(&result.group, &result.kind, &result.namespace, &result.name)
        && result.sync_phase == format!("{:?}", hook.stage)
}

fn result(id: &Id, version: &str, stage: Stage, phase: Phase, message: &str) -> ResourceResult {
    let [group, kind, namespace, name] =
        [&id.group, &id.kind, &id.namespace, &id.name].map(ToString::to_string);
    let (version, message, sync_phase) = (version.to_owned(), text::clipped(message), format!("{stage:?}"));
    ResourceResult {
        group,
        version,
        kind,
        namespace,
        name,
        message,
        hook_phase: Some(phase),
        sync_phase,
        ..ResourceResult::default()
    }
}

/// What a sync has been asked to do.
pub struct Brief<'a> {
    pub owner: &'a str,
    pub target: &'a Target,
    pub comparison: &'a Comparison,
    pub scope: Scope<'a>,
    pub options: Vec<String>,
    /// The rows to prune.
    pub going: &'a [usize],
    pub runs_hooks: bool,
    pub is_dry_run: bool,
}

impl<'a> Brief<'a> {
    /// Also notes how hooks have ended, since their objects may be deleted before the sync is over.
    pub fn tasks(&self, attempt: &mut Attempt) -> Vec<Task<'a, Work<'a>>> {
        let mut tasks: Vec<_> =
            self.comparison.rows.iter().filter_map(|row| self.applying(row, attempt)).collect();
        let hooks = self.comparison.hooks.iter().filter(|_| self.runs_hooks);
        for (id, desired) in hooks {
            for stage in desired.marks.hook.iter().flat_map(|hook| &hook.stages) {
                tasks.push(self.hook(id, desired, *stage, attempt));
            }
        }
        let last_wave = self.target.objects.iter().map(|object| object.marks.wave).max().unwrap_or_default();
        let rows = self.comparison.rows.iter().enumerate();
        let leaving = rows.filter(|(index, row)| {
            row.state == State::Extra
                && (self.going.binary_search(index).is_ok() || attempt.done.contains(&row.id))
        });
        tasks.extend(deletions(
            &leaving.map(|(_, row)| row).collect::<Vec<_>>(),
            &self.options,
            last_wave,
            |row| match attempt.failed.get(&row.id) {
                Some(cause) => Progress::Failed(cause.clone()),
                None if !attempt.done.contains(&row.id) => Progress::Pending,
                None if self.is_dry_run => Progress::Done,
                None => Progress::Settling(format!("{} is being deleted", row.id)),
            },
        ));
        tasks
    }

    fn applying(&self, row: &'a Row, attempt: &Attempt) -> Option<Task<'a, Work<'a>>> {
        let (desired, is_done) = (row.desired.as_ref()?, attempt.done.contains(&row.id));
        let is_wanted = match self.scope {
            Scope::Everything => true,
            Scope::Edits => row.is_edited(self.owner),
            Scope::Selected(resources) => selects(resources, &row.id),
            // Two Applications that both have an object would take it from each other for ever.
            Scope::Healing => row.rival(self.owner).is_none(),
            Scope::Deletions => false,
        };
        let progress = match attempt.failed.get(&row.id) {
            Some(cause) => Progress::Failed(cause.clone()),
            None if is_wanted && row.needs_applying() && !is_done => Progress::Pending,
            None if self.is_dry_run
                || !(is_done || self.scope.is_whole())
                || !health::gates(&row.id.group, &row.id.kind) =>
            {
                return None;
            }
            None => {
                let health = row.live.as_ref()?.health.as_ref()?;
                let cause = format!("{} is {:?}: {}", row.id, health.code, health.message);
                match health.code {
                    HealthCode::Healthy => return None,
                    HealthCode::Degraded => Progress::Ailing(cause),
                    _ => Progress::Settling(cause),
                }
            }
        };
        let site = self.target.sites.get(&desired.file).map(|file| &**file);
        Some(Task {
            stage: Stage::Sync,
            wave: desired.marks.wave,
            rank: apply_rank(&row.id),
            site,
            progress,
            work: Work::Apply(row),
        })
    }

    fn hook(
        &self,
        id: &Id,
        desired: &Arc<Desired>,
        stage: Stage,
        attempt: &mut Attempt,
    ) -> Task<'a, Work<'a>> {
        let run = format!("{}-{}", format!("{stage:?}").to_lowercase(), attempt.run);
        let name = if desired.is_prefix { format!("{}{run}", id.name).into() } else { id.name.clone() };
        let id = Id { name, ..id.clone() };
        let live = self.comparison.watched(&id).and_then(|watched| watched.get(&id));
        let is_this_run =
            |live: &&Entry| live.of(self.owner).is_some_and(|owned| owned.run.as_deref() == Some(&run));
        let (own, earlier) =
            (live.as_deref().filter(is_this_run), live.as_deref().filter(|live| !is_this_run(live)));
        let is_replaced = desired.marks.hook.as_ref().is_some_and(|hook| hook.is_deleted_before)
            && holds::loss(&id).is_none();
        let hook = HookRun {
            id,
            desired: desired.clone(),
            stage,
            run: run.clone(),
            is_in_the_way: earlier.is_some() && is_replaced,
        };
        match (attempt.hook(&hook), own) {
            (Some((phase, _)), _) if phase.is_final() => {}
            (_, Some(live)) => {
                match live.health.as_ref().filter(|_| health::gates(&hook.id.group, &hook.id.kind)) {
                    Some(health) if health.code == HealthCode::Degraded => {
                        attempt.note_hook(&hook, Phase::Failed, &health.message)
                    }
                    Some(health) if health.code != HealthCode::Healthy => {
                        attempt.note_hook(&hook, Phase::Running, &health.message)
                    }
                    _ => attempt.note_hook(&hook, Phase::Succeeded, "finished"),
                }
            }
            (Some(_), None) => {
                attempt.note_hook(&hook, Phase::Failed, "it was deleted before it was seen to finish")
            }
            (None, None) => {}
        }
        let progress = match attempt.hook(&hook) {
            Some((Phase::Succeeded, _)) => Progress::Done,
            Some((Phase::Running, _)) => {
                Progress::Running(format!("the {stage:?} hook {} is running", hook.id))
            }
            Some((_, cause)) => Progress::Failed(format!("the {stage:?} hook {} failed: {cause}", hook.id)),
            None if earlier.is_some_and(|live| live.is_terminating) => {
                Progress::Running(format!("the earlier {} is being deleted", hook.id))
            }
            None => Progress::Pending,
        };
        Task {
            stage,
            wave: desired.marks.wave,
            rank: apply_rank(&hook.id),
            site: None,
            progress,
            work: Work::Hook(hook),
        }
    }
}

/// What was applied last is deleted first, so the waves of these rows change places.
pub fn deletions<'a>(
    rows: &[&'a Row],
    options: &[String],
    last_wave: i64,
    progress: impl Fn(&Row) -> Progress,
) -> Vec<Task<'a, Work<'a>>> {
    let marked = || rows.iter().filter_map(|row| Some((*row, &row.live.as_ref()?.owned.as_ref()?.marks)));
    let waves: Vec<_> = marked().map(|(_, marks)| marks.wave).collect::<BTreeSet<_>>().into_iter().collect();
    let wave = |marks: &Marks| {
        let later = waves.len() - 1 - waves.partition_point(|wave| *wave < marks.wave);
        if marks.is_on(options, "PruneLast") {
            last_wave.max(waves[waves.len() - 1]) + 1 + later as i64
        } else {
            waves[later]
        }
    };
    let task = |(row, marks): (&'a Row, &Marks)| Task {
        stage: Stage::Sync,
        wave: wave(marks),
        rank: prune_rank(&row.id),
        site: None,
        progress: progress(row),
        work: Work::Prune(row),
    };
    marked().map(task).collect()
}
