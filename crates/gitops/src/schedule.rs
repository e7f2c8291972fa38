//! Decides when a sync starts by itself, and when a failed one is tried again.

use std::time::Duration;

use drover_api::application::{
    Automated, Initiator, NamedValue, Operation, OperationState, Phase, ResourceName, Retry, SyncRequest,
};
use drover_kubernetes::Id;
use drover_kubernetes::duration;
use jiff::Timestamp;

/// In an operation's `info`: why the controller started it, where that limits what it does.
const REASON: &str = "Reason";
const PRUNE_ONLY: &str = "Only deletions are left";
const EDITS_ONLY: &str = "Only edited objects are applied";

/// Tries after the first, for an automated sync whose policy does not say.
const AUTOMATED_RETRIES: i64 = 5;
const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(180);

/// A fight with another controller must not become a busy loop, so each repair in a row waits twice as long.
const LONGEST_HEALING_WAIT: Duration = Duration::from_secs(300);

/// Repairs are no longer "in a row" once an object has stayed as it is for this much longer than the wait.
const CALM: Duration = Duration::from_secs(30);

/// Which tasks a sync has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope<'a> {
    Everything,
    /// Hooks, deletions, and objects that the repository has changed.
    Edits,
    Selected(&'a [ResourceName]),
    /// Objects that were changed in the cluster.
    Healing,
    Deletions,
}

impl<'a> Scope<'a> {
    pub fn of(operation: &'a Operation) -> Self {
        let is_for = |reason| operation.info.iter().any(|note| note.name == REASON && note.value == reason);
        match &operation.sync {
            _ if is_for(PRUNE_ONLY) => Self::Deletions,
            _ if is_for(EDITS_ONLY) => Self::Edits,
            Some(sync) if !sync.resources.is_empty() => Self::Selected(&sync.resources),
            Some(sync) if sync.auto_heal_attempts_count.is_some_and(|count| count > 0) => Self::Healing,
            _ => Self::Everything,
        }
    }

    /// Whether it brings the cluster to a revision, with hooks and a place in the history.
    pub fn is_whole(self) -> bool {
        matches!(self, Self::Everything | Self::Edits)
    }
}

/// Whether a sync that names these objects, or none, includes this one.
pub fn selects(resources: &[ResourceName], id: &Id) -> bool {
    resources.is_empty()
        || resources.iter().any(|each| {
            id.is(&each.group, &each.kind)
                && *each.name == *id.name
                && (each.namespace.is_empty() || *each.namespace == *id.namespace)
        })
}

/// An Application with no sync running, as it is now.
#[derive(Clone, Copy, Default)]
pub struct Facts<'a> {
    pub automated: Option<&'a Automated>,
    pub retry: Option<&'a Retry>,
    pub last: Option<&'a OperationState>,
    /// Whether this revision has had a sync, or has been found in sync.
    pub is_attempted: bool,
    /// Whether that sync failed.
    pub has_failed: bool,
    /// Whether objects differ or are missing, and whether any of those is not another Application's.
    pub differs: bool,
    pub can_heal: bool,
    /// Whether objects may be deleted now, and whether that is by an approval.
    pub can_prune: bool,
    pub is_approved: bool,
    /// Whether the repository gives nothing, while the cluster still has something.
    pub is_emptied: bool,
    /// Whether a new revision leaves changes made in the cluster to other objects alone.
    pub keeps_live_edits: bool,
}

#[derive(Debug, PartialEq)]
pub enum Decision {
    Start(Box<Operation>),
    After(Duration),
    RefuseEmpty,
    Nothing,
}

pub fn decide(facts: &Facts<'_>, now: Timestamp) -> Decision {
    let prune = facts.automated.is_some_and(|automated| automated.prune == Some(true));
    let start = |sync: SyncRequest, info: Option<&str>| {
        let retry =
            facts.retry.cloned().unwrap_or(Retry { limit: Some(AUTOMATED_RETRIES), ..Retry::default() });
        Decision::Start(Box::new(Operation {
            sync: Some(sync),
            initiated_by: Initiator { automated: true, username: String::new() },
            info: info
                .into_iter()
                .map(|value| NamedValue { name: REASON.into(), value: value.into() })
                .collect(),
            retry,
        }))
    };
    let request = SyncRequest { prune, ..SyncRequest::default() };
    let last = facts.last.and_then(|last| last.operation.sync.as_ref());
    match facts.automated {
        _ if facts.has_failed => Decision::Nothing,
        Some(automated) if prune && facts.is_emptied && automated.allow_empty != Some(true) => {
            Decision::RefuseEmpty
        }
        Some(_) if !facts.is_attempted && (facts.differs || (prune && facts.can_prune)) => {
            start(request, facts.keeps_live_edits.then_some(EDITS_ONLY))
        }
        Some(_) if prune && facts.can_prune => start(request, Some(PRUNE_ONLY)),
        // A person's `sync --prune` was held, and this is the rest of it.
        _ if facts.can_prune && facts.is_approved => {
            let resources = last.map(|last| last.resources.clone()).unwrap_or_default();
            start(SyncRequest { prune: true, resources, ..request }, Some(PRUNE_ONLY))
        }
        Some(automated) if automated.self_heal == Some(true) && facts.can_heal => {
            let count = last.and_then(|last| last.auto_heal_attempts_count).unwrap_or(0).clamp(0, 30);
            let wait = Duration::from_secs((1 << count) - 1).min(LONGEST_HEALING_WAIT);
            let rested = facts.last.map_or(Duration::MAX, |last| since_finished(last, now));
            match wait.checked_sub(rested).filter(|left| !left.is_zero()) {
                Some(left) => Decision::After(left),
                None => {
                    let count = if rested > wait + CALM { 1 } else { count + 1 };
                    start(SyncRequest { auto_heal_attempts_count: Some(count), ..request }, None)
                }
            }
        }
        _ => Decision::Nothing,
    }
}

fn since_finished(state: &OperationState, now: Timestamp) -> Duration {
    let since = state.finished_at.as_ref().map(|finished| now.duration_since(finished.0));
    since.map_or(Duration::MAX, |since| since.try_into().unwrap_or_default())
}

/// Whether a sync whose try has just failed gets another.
pub fn may_retry(state: &OperationState) -> bool {
    let limit = state.operation.retry.limit.unwrap_or(0);
    limit < 0 || state.retry_count.unwrap_or(0) < limit
}

/// Whether its last try failed, and the next has not started.
pub fn is_between_tries(state: &OperationState) -> bool {
    state.phase == Phase::Running && state.finished_at.is_some()
}

/// How much longer until its next try.
pub fn retry_wait(state: &OperationState, now: Timestamp) -> Duration {
    let backoff = state.operation.retry.backoff.clone().unwrap_or_default();
    let first = duration::parse(&backoff.duration).unwrap_or(FIRST_RETRY);
    let longest = duration::parse(&backoff.max_duration).unwrap_or(LONGEST_RETRY);
    let factor = u32::try_from(backoff.factor.unwrap_or(2).max(1)).unwrap_or(u32::MAX);
    let earlier = u32::try_from(state.retry_count.unwrap_or(1).max(1) - 1).unwrap_or(u32::MAX);
    // Times are stored in whole seconds, so anything shorter would be no wait at all.
    let wait = first.saturating_mul(factor.saturating_pow(earlier)).min(longest).max(Duration::from_secs(1));
    wait.saturating_sub(since_finished(state, now))
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(seconds).unwrap()
    }

    fn outcome(facts: &Facts<'_>, seconds: i64) -> String {
        match decide(facts, at(seconds)) {
            Decision::Start(operation) => format!("{:?}", Scope::of(&operation)),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn each_policy_starts_only_what_it_allows() {
        let (plain, pruning) =
            (Automated::default(), Automated { prune: Some(true), ..Automated::default() });
        let (healing, emptying) = (
            Automated { self_heal: Some(true), ..plain.clone() },
            Automated { allow_empty: Some(true), ..pruning.clone() },
        );
        let edited = Facts { differs: true, can_heal: true, ..Facts::default() };
        let (drifted, left) =
            (Facts { is_attempted: true, ..edited }, Facts { can_prune: true, ..Facts::default() });
        let cases = [
            (None, edited, "Nothing"),
            (Some(&plain), edited, "Everything"),
            (Some(&plain), drifted, "Nothing"),
            (Some(&healing), drifted, "Healing"),
            (Some(&healing), Facts { can_heal: false, ..drifted }, "Nothing"),
            (Some(&healing), Facts { has_failed: true, ..drifted }, "Nothing"),
            (Some(&plain), left, "Nothing"),
            (Some(&pruning), left, "Everything"),
            (Some(&pruning), Facts { can_prune: true, ..drifted }, "Deletions"),
            (None, Facts { is_approved: true, ..left }, "Deletions"),
            (Some(&pruning), Facts { is_emptied: true, ..left }, "RefuseEmpty"),
            (Some(&emptying), Facts { is_emptied: true, ..left }, "Everything"),
        ];
        for (index, (automated, facts, expected)) in cases.into_iter().enumerate() {
            assert_eq!(outcome(&Facts { automated, ..facts }, 0), expected, "case {index}");
        }
    }

    #[test]
    fn repairs_in_a_row_wait_longer_until_there_is_calm() {
        let sync = Some(SyncRequest { auto_heal_attempts_count: Some(4), ..SyncRequest::default() });
        let last = OperationState {
            operation: Operation { sync, ..Operation::default() },
            finished_at: Some(Time(at(0))),
            ..OperationState::default()
        };
        let automated = Automated { self_heal: Some(true), ..Automated::default() };
        let facts = Facts {
            automated: Some(&automated),
            last: Some(&last),
            is_attempted: true,
            can_heal: true,
            ..Facts::default()
        };
        assert_eq!(outcome(&facts, 5), "After(10s)");
        for (seconds, count) in [(15, 5), (60, 1)] {
            let Decision::Start(operation) = decide(&facts, at(seconds)) else { unreachable!() };
            assert_eq!(operation.sync.unwrap().auto_heal_attempts_count, Some(count));
        }
    }

    #[test]
    fn retries_back_off_up_to_a_cap() {
        let waits = [1, 2, 3, i64::MAX].map(|count| {
            retry_wait(
                &OperationState {
                    retry_count: Some(count),
                    finished_at: Some(Time(at(0))),
                    ..OperationState::default()
                },
                at(0),
            )
            .as_secs()
        });
        assert_eq!(waits, [5, 10, 20, 180]);
    }
}
