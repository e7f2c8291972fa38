//! Decides what a sync does next, from how far each of its tasks has come.

use std::collections::HashSet;

use drover_kubernetes::Id;

use crate::marks::Stage;

/// Within a wave, objects are applied in the order of their ranks, and then pruned in the opposite order.
const LAST_RANK: u8 = 6;

/// What other objects refer to, and may fail without.
const FOUNDATIONS: [&str; 15] = [
    "AppProject",
    "ClusterRole",
    "ClusterRoleBinding",
    "ConfigMap",
    "LimitRange",
    "NetworkPolicy",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "PriorityClass",
    "ResourceQuota",
    "Role",
    "RoleBinding",
    "Secret",
    "ServiceAccount",
    "StorageClass",
];

pub fn apply_rank(id: &Id) -> u8 {
    match &*id.kind {
        "Namespace" => 0,
        "CustomResourceDefinition" => 1,
        kind if FOUNDATIONS.contains(&kind) => 2,
        "Service" => 3,
        // A new machine should find its pool and its configs there.
        "Machine" | "MachineSet" => 5,
        // These would turn requests away until what serves them is running.
        "APIService" | "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => LAST_RANK,
        _ => 4,
    }
}

pub fn prune_rank(id: &Id) -> u8 {
    2 * LAST_RANK + 1 - apply_rank(id)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    Pending,
    /// A hook, or a deletion, that must end before the sync can.
    Running(String),
    /// Applied and not yet healthy. That matters only to later waves.
    Settling(String),
    /// Applied and degraded. That too matters only to later waves.
    Ailing(String),
    Failed(String),
    Done,
}

#[derive(Clone, Debug)]
pub struct Task<'a, T> {
    pub stage: Stage,
    pub wave: i64,
    pub rank: u8,
    /// The file of the site that it is part of. One site's failure does not stop the others.
    pub site: Option<&'a str>,
    pub progress: Progress,
    pub work: T,
}

impl<T> Task<'_, T> {
    pub fn slot(&self) -> (Stage, i64) {
        (self.stage, self.wave)
    }

    fn is_prune(&self) -> bool {
        self.rank > LAST_RANK
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    /// Start these tasks, in any order.
    Run(Vec<usize>),
    Wait {
        causes: Vec<String>,
        is_for_hook: bool,
    },
    /// It is over, and has succeeded if there are no failures.
    Finish(Vec<String>),
}

/// After a failure, the hooks for that run before the sync ends.
pub fn next<T>(tasks: &[Task<'_, T>]) -> Next {
    match advance(tasks, |task| task.stage != Stage::SyncFail) {
        Next::Finish(failures) if !failures.is_empty() => {
            match advance(tasks, |task| task.stage == Stage::SyncFail) {
                Next::Finish(more) => Next::Finish([failures, more].concat()),
                unfinished => unfinished,
            }
        }
        next => next,
    }
}

fn advance<T>(tasks: &[Task<'_, T>], is_included: impl Fn(&Task<'_, T>) -> bool) -> Next {
    let mut open: Vec<_> = tasks
        .iter()
        .enumerate()
        .filter(|(_, task)| task.progress != Progress::Done && is_included(task))
        .collect();
    open.sort_by_key(|(_, task)| (task.slot(), task.rank));
    let last_pending =
        open.iter().rfind(|(_, task)| task.progress == Progress::Pending).map(|(_, task)| task.slot());
    let (mut failures, mut stopped_sites) = (Vec::new(), HashSet::new());
    for wave in open.chunk_by(|(_, left), (_, right)| left.slot() == right.slot()) {
        let slot = wave[0].1.slot();
        if slot.0 == Stage::PostSync && !failures.is_empty() {
            break;
        }
        let is_awaited = last_pending > Some(slot);
        let (mut running, mut settling, mut failed) = (Vec::new(), Vec::new(), Vec::new());
        for (_, task) in wave {
            match &task.progress {
                Progress::Running(cause) => running.push(cause.clone()),
                Progress::Settling(cause) if is_awaited => settling.push(cause.clone()),
                Progress::Ailing(cause) if is_awaited => failed.push((task.site, cause)),
                Progress::Failed(cause) => failed.push((task.site, cause)),
                _ => {}
            }
        }
        // What replaces an object may be what was refused, so nothing is deleted after a failure.
        let may_prune = failures.is_empty() && failed.is_empty() && running.is_empty();
        let mut ready = wave.iter().filter(|(_, task)| {
            task.progress == Progress::Pending
                && (may_prune || !task.is_prune())
                && !stopped_sites.contains(&task.site)
        });
        if let Some((first, task)) = ready.next() {
            let alike = ready.take_while(|(_, other)| other.rank == task.rank).map(|(index, _)| *index);
            return Next::Run([*first].into_iter().chain(alike).collect());
        }
        failures.extend(failed.iter().map(|(_, cause)| (*cause).clone()));
        stopped_sites.extend(failed.iter().map(|(site, _)| *site));
        let is_stopped = stopped_sites.contains(&None);
        if !running.is_empty() || (!settling.is_empty() && !is_stopped) {
            return Next::Wait { is_for_hook: !running.is_empty(), causes: [running, settling].concat() };
        }
        if is_stopped {
            break;
        }
    }
    Next::Finish(failures)
}

#[cfg(test)]
mod tests {
    use Progress::{Done, Pending};

    use super::*;

    const PRUNE: u8 = LAST_RANK + 1;

    fn task(wave: i64, rank: u8, progress: Progress) -> Task<'static, ()> {
        Task { stage: Stage::Sync, wave, rank, site: None, progress, work: () }
    }

    fn hook(stage: Stage, progress: Progress) -> Task<'static, ()> {
        Task { stage, ..task(0, 4, progress) }
    }

    fn failed() -> Progress {
        Progress::Failed("refused".into())
    }

    fn waits(next: &Next) -> bool {
        matches!(next, Next::Wait { .. })
    }

    #[test]
    fn the_lowest_rank_of_the_earliest_wave_goes_first() {
        let tasks = [
            task(1, 0, Pending),
            task(-1, 4, Pending),
            task(-1, 2, Pending),
            task(-1, 2, Pending),
            task(-1, 0, Done),
        ];
        assert_eq!(next(&tasks), Next::Run(vec![2, 3]));
    }

    #[test]
    fn health_holds_up_later_work_and_never_the_end() {
        let (settling, ailing) =
            (task(0, 4, Progress::Settling("slow".into())), task(0, 4, Progress::Ailing("ill".into())));
        assert!(waits(&next(&[settling.clone(), task(1, 4, Pending)])));
        assert!(waits(&next(&[settling.clone(), hook(Stage::PostSync, Pending)])));
        assert_eq!(next(&[ailing.clone(), task(1, 4, Pending)]), Next::Finish(vec!["ill".into()]));
        assert_eq!(
            next(&[settling, ailing, task(1, 4, Done), hook(Stage::SyncFail, Pending)]),
            Next::Finish(vec![])
        );
    }

    #[test]
    fn a_failure_lets_its_wave_be_applied_and_stops_prunes_and_later_waves() {
        let mut tasks =
            [task(0, 2, failed()), task(0, 4, Pending), task(0, PRUNE, Pending), task(1, 4, Pending)];
        assert_eq!(next(&tasks), Next::Run(vec![1]));
        tasks[1].progress = Done;
        assert_eq!(next(&tasks), Next::Finish(vec!["refused".into()]));
    }

    #[test]
    fn a_sites_failure_stops_that_site_and_prunes_but_no_other_site() {
        let of = |site, task| Task { site: Some(site), ..task };
        let mut tasks = [
            of("a", task(1, 4, failed())),
            of("a", task(3, 4, Pending)),
            of("b", task(3, 4, Pending)),
            task(3, PRUNE, Pending),
            hook(Stage::PostSync, Pending),
        ];
        assert_eq!(next(&tasks), Next::Run(vec![2]));
        tasks[2].progress = Done;
        assert_eq!(next(&tasks), Next::Finish(vec!["refused".into()]));
    }

    #[test]
    fn a_hook_is_waited_for_and_its_failure_runs_the_hooks_for_that() {
        let mut tasks = [
            hook(Stage::PreSync, Progress::Running("job".into())),
            task(-5, 0, Pending),
            hook(Stage::SyncFail, Pending),
        ];
        assert_eq!(next(&tasks), Next::Wait { causes: vec!["job".into()], is_for_hook: true });
        tasks[0].progress = failed();
        assert_eq!(next(&tasks), Next::Run(vec![2]));
        tasks[2].progress = Done;
        assert_eq!(next(&tasks), Next::Finish(vec!["refused".into()]));
    }
}
