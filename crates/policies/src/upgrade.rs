//! What a ClusterGroupUpgrade does next.
//!
//! Its status is the only record of what it enforces, so one write moves it on, and deleting it stops it at once.

pub(crate) mod first;
mod plan;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use drover_api::Reference;
use drover_api::policy::{
    ClusterGroupUpgrade, ClusterGroupUpgradeStatus, ClusterMarks, ClusterOutcome, ClusterProgress,
    UpgradeProgress,
};
use drover_api::site::ManagedCluster;
use drover_kubernetes::{Key, conditions};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::assignments::{Assignment, Assignments};
use crate::placement::is_available;

const SOAK: &str = "ran.openshift.io/soak-seconds";

/// The UID under which an upgrade started. A backup keeps this, and loses the UID and the status.
pub(crate) const STARTED: &str = "drover.dev/started";

const AWAY: [&str; 2] =
    ["cluster.open-cluster-management.io/unavailable", "cluster.open-cluster-management.io/unreachable"];
const USUAL_MINUTES: i64 = 240;

/// No clock is asked to wait longer, whatever a timeout says.
const LONGEST_WAIT: i64 = 3600;

pub(crate) const PROGRESSING: &str = "Progressing";
const SUCCEEDED: &str = "Succeeded";
const IN_PROGRESS: &str = "InProgress";
const COMPLETED: &str = "Completed";
const COMPLETE: &str = "complete";
const TIMED_OUT: &str = "timedout";

pub(crate) struct Observed<'a> {
    pub assignments: &'a Assignments,
    /// Whether a cluster is known to comply with a policy as it now is.
    pub complies: &'a dyn Fn(&str, &Assignment) -> bool,
    pub upgrade: &'a dyn Fn(&Key) -> Option<Arc<ClusterGroupUpgrade>>,
    pub now: Timestamp,
}

pub(crate) struct Decision {
    pub status: ClusterGroupUpgradeStatus,
    /// To be made, in order, before the status is written. Making one twice does no harm.
    pub marks: Vec<(String, ClusterMarks)>,
    /// Whether [`STARTED`] must be written, before all else.
    pub is_unmarked: bool,
    pub look_again: Option<Duration>,
}

pub(crate) fn decide(upgrade: &ClusterGroupUpgrade, observed: &Observed<'_>) -> Decision {
    let status = upgrade.status.clone().unwrap_or_default();
    let is_over = conditions::find(&status.conditions, SUCCEEDED).is_some();
    let has_started = conditions::holding(&status.conditions, PROGRESSING).is_some();
    let decision = Decision { status, marks: Vec::new(), is_unmarked: false, look_again: None };
    let mut run = Run { upgrade, observed, decision };
    if upgrade.metadata.deletion_timestamp.is_none() && (is_over || has_started || run.start()) {
        run.decision.is_unmarked = upgrade.annotations().get(STARTED) != upgrade.metadata.uid.as_ref();
        if !is_over {
            run.advance();
        }
    }
    run.decision
}

/// The clusters on which it enforces something now.
pub(crate) fn active_clusters(upgrade: &ClusterGroupUpgrade) -> impl Iterator<Item = &String> {
    let progress = upgrade.status.iter().filter_map(|status| status.status.as_ref());
    progress.flat_map(|progress| progress.current_batch_remediation_progress.keys())
}

/// The policies that it enforces on a cluster: the one that the cluster is at, and those before it.
pub(crate) fn enforced(upgrade: &ClusterGroupUpgrade, cluster: &str) -> Vec<Key> {
    let reached = || {
        let status = upgrade.status.as_ref().filter(|_| upgrade.metadata.deletion_timestamp.is_none())?;
        conditions::holding(&status.conditions, PROGRESSING)?;
        let index = status.status.as_ref()?.current_batch_remediation_progress.get(cluster)?.policy_index?;
        status.managed_policies_for_upgrade.get(..=usize::try_from(index).ok()?)
    };
    reached().unwrap_or_default().iter().map(key).collect()
}

/// The merge patch that makes some marks, unless the cluster has them.
pub(crate) fn patch(cluster: &ManagedCluster, marks: &ClusterMarks) -> Option<Value> {
    let changes = |own: &drover_plan::Labels, added: &drover_plan::Labels, removed: Vec<&String>| {
        let removed_now =
            removed.iter().filter(|key| own.contains_key(**key)).map(|key| ((*key).clone(), Value::Null));
        let added =
            added.iter().filter(|(key, value)| own.get(*key) != Some(value) && !removed.contains(key));
        added
            .map(|(key, value)| (key.clone(), json!(value)))
            .chain(removed_now)
            .collect::<serde_json::Map<_, _>>()
    };
    let removed = marks.remove_cluster_labels.iter().chain(marks.delete_cluster_labels.keys()).collect();
    let labels = changes(cluster.labels(), &marks.add_cluster_labels, removed);
    let annotations = changes(
        cluster.annotations(),
        &marks.add_cluster_annotations,
        marks.remove_cluster_annotations.iter().collect(),
    );
    (!labels.is_empty() || !annotations.is_empty())
        .then(|| json!({"metadata": {"labels": labels, "annotations": annotations}}))
}

fn key(reference: &Reference) -> Key {
    Key { namespace: reference.namespace.clone(), name: reference.name.clone() }
}

struct Run<'a> {
    upgrade: &'a ClusterGroupUpgrade,
    observed: &'a Observed<'a>,
    decision: Decision,
}

impl Run<'_> {
    /// Goes through as many batches as are over.
    fn advance(&mut self) {
        let spec = &self.upgrade.spec;
        loop {
            let number = self.progress().current_batch.unwrap_or(1).max(1);
            let plan = &self.decision.status.remediation_plan;
            let batch = usize::try_from(number - 1).ok().and_then(|at| plan.get(at)).cloned();
            let (Some(batch), count) = (batch, i64::try_from(plan.len()).unwrap_or(i64::MAX)) else {
                return self.conclude();
            };
            let waits: Vec<_> = batch.iter().filter_map(|cluster| self.advance_cluster(cluster)).collect();
            if let Some(first) = waits.first() {
                let (left, left_in_all) = self.seconds_left(count - number + 1);
                if left > 0 {
                    let others = if waits.len() > 1 {
                        format!(", and {} more are under way", waits.len() - 1)
                    } else {
                        String::new()
                    };
                    self.set(
                        PROGRESSING,
                        true,
                        IN_PROGRESS,
                        &format!("batch {number} of {count}: {first}{others}"),
                    );
                    return self.wait(left);
                }
                self.give_up_on_batch();
                if batch.iter().any(|cluster| spec.remediation_strategy.canaries.contains(cluster)) {
                    return self.end(
                        false,
                        &format!("a canary ran out of time, so no other cluster was started: {first}"),
                    );
                }
                if left_in_all <= 0 || spec.batch_timeout_action.eq_ignore_ascii_case("abort") {
                    return self.end(false, &format!("batch {number} of {count} ran out of time: {first}"));
                }
            }
            self.begin_batch(number + 1);
        }
    }

    /// Of this batch, which has an equal share of what was left at its start, and of the whole upgrade.
    fn seconds_left(&mut self, batches_left: i64) -> (i64, i64) {
        let now = self.observed.now.as_second();
        let allowed =
            self.upgrade.spec.remediation_strategy.timeout.unwrap_or(USUAL_MINUTES).clamp(0, i32::MAX.into())
                * 60;
        let second = |time: &Option<Time>| time.as_ref().map_or(now, |time| time.0.as_second());
        let progress = self.progress();
        let (end, batch_start) =
            (second(&progress.started_at) + allowed, second(&progress.current_batch_started_at));
        (batch_start + (end - batch_start) / batches_left.max(1) - now, end - now)
    }

    /// Moves a cluster past each policy that it complies with, and says what it then waits for.
    fn advance_cluster(&mut self, cluster: &str) -> Option<String> {
        let mut own = self.progress().current_batch_remediation_progress.remove(cluster).unwrap_or_default();
        let wait = if own.state == COMPLETED { None } else { self.next_policy(cluster, &mut own) };
        if wait.is_none() {
            own = ClusterProgress { state: COMPLETED.to_owned(), ..ClusterProgress::default() };
            self.complete(cluster);
        }
        self.progress().current_batch_remediation_progress.insert(cluster.to_owned(), own);
        wait
    }

    fn next_policy(&mut self, cluster: &str, own: &mut ClusterProgress) -> Option<String> {
        IN_PROGRESS.clone_into(&mut own.state);
        // A cluster that is lost may drop out of its placements, which must not pass for compliance.
        if !self.is_available(cluster) {
            own.first_compliant_at = None;
            return Some(format!("{cluster} is not available"));
        }
        let (observed, policies) = (self.observed, self.decision.status.managed_policies_for_upgrade.clone());
        let from = own.policy_index.unwrap_or(0);
        for (index, policy) in (0..).zip(&policies).filter(|(index, _)| *index >= from) {
            own.policy_index = Some(index);
            let since = own.first_compliant_at.take().unwrap_or(Time(observed.now));
            let Some(assignment) = observed.assignments.get(cluster, &key(policy)) else { continue };
            if !(observed.complies)(cluster, assignment) {
                return Some(format!("{cluster} does not comply with {}", policy.name));
            }
            let soak =
                assignment.root.annotations().get(SOAK).and_then(|seconds| seconds.parse::<u32>().ok());
            let left = since.0.as_second() + i64::from(soak.unwrap_or(0)) - observed.now.as_second();
            if left > 0 {
                own.first_compliant_at = Some(since);
                self.wait(left);
                return Some(format!("{cluster} is soaking with {}", policy.name));
            }
        }
        None
    }

    fn is_available(&self, cluster: &str) -> bool {
        // The taints of a cluster that was away go a moment after it is back, and its placements return only then.
        let is_back = |found: &ManagedCluster| {
            !found.spec.taints.iter().any(|taint| AWAY.contains(&taint.key.as_str()))
        };
        self.observed
            .assignments
            .clusters
            .get(cluster)
            .is_some_and(|found| is_available(found) && is_back(found))
    }

    /// Whether a cluster needs none of the policies.
    fn is_done(&self, cluster: &str) -> bool {
        let mut policies = self.decision.status.managed_policies_for_upgrade.iter();
        self.is_available(cluster) && policies.all(|policy| self.is_met(cluster, policy))
    }

    fn is_met(&self, cluster: &str, policy: &Reference) -> bool {
        self.observed
            .assignments
            .get(cluster, &key(policy))
            .is_none_or(|own| (self.observed.complies)(cluster, own))
    }

    fn complete(&mut self, cluster: &str) {
        let outcomes = &mut self.decision.status.clusters;
        if outcomes.iter().any(|each| each.name == cluster && each.state == COMPLETE) {
            return;
        }
        outcomes.retain(|each| each.name != cluster);
        outcomes.push(ClusterOutcome {
            name: cluster.to_owned(),
            state: COMPLETE.to_owned(),
            ..ClusterOutcome::default()
        });
        let marks = self.upgrade.spec.actions.as_ref().and_then(|actions| actions.after_completion.clone());
        self.decision.marks.extend(marks.map(|marks| (cluster.to_owned(), marks)));
    }

    fn give_up_on_batch(&mut self) {
        let batch = std::mem::take(&mut self.progress().current_batch_remediation_progress);
        let status = &mut self.decision.status;
        for (name, own) in batch.into_iter().filter(|(_, own)| own.state != COMPLETED) {
            let index = own.policy_index.and_then(|index| usize::try_from(index).ok());
            let current_policy =
                index.and_then(|index| status.managed_policies_for_upgrade.get(index)).cloned();
            status.clusters.push(ClusterOutcome {
                name,
                state: TIMED_OUT.to_owned(),
                current_policy,
                ..ClusterOutcome::default()
            });
        }
    }

    fn begin_batch(&mut self, number: i64) {
        let now = Some(Time(self.observed.now));
        let progress = self.progress();
        (progress.current_batch, progress.current_batch_started_at) = (Some(number), now);
        progress.current_batch_remediation_progress.clear();
    }

    /// After the last batch. A cluster that ran out of time may have got there since.
    fn conclude(&mut self) {
        let late = self.decision.status.clusters.iter().filter(|each| each.state == TIMED_OUT);
        let (done, late): (Vec<_>, Vec<_>) =
            late.map(|each| each.name.clone()).partition(|name| self.is_done(name));
        done.iter().for_each(|cluster| self.complete(cluster));
        match late.len() {
            0 => self.end(true, "every cluster complies with every policy"),
            count => {
                self.end(false, &format!("{} ran out of time", drover_manifest::counted(count, "cluster")))
            }
        }
    }

    fn end(&mut self, has_succeeded: bool, message: &str) {
        let reason = if has_succeeded { COMPLETED } else { "TimedOut" };
        self.set(PROGRESSING, false, reason, message);
        self.set(SUCCEEDED, has_succeeded, reason, message);
        let (started_at, completed_at) = (self.progress().started_at.take(), Some(Time(self.observed.now)));
        *self.progress() = UpgradeProgress { started_at, completed_at, ..UpgradeProgress::default() };
        self.decision.look_again = None;
    }

    fn wait(&mut self, seconds: i64) {
        let wait = Duration::from_secs(seconds.clamp(1, LONGEST_WAIT).unsigned_abs());
        self.decision.look_again = Some(self.decision.look_again.map_or(wait, |earlier| earlier.min(wait)));
    }

    fn progress(&mut self) -> &mut UpgradeProgress {
        self.decision.status.status.get_or_insert_default()
    }

    fn set(&mut self, kind: &str, holds: bool, reason: &str, message: &str) {
        conditions::set(
            &mut self.decision.status.conditions,
            kind,
            Some(holds),
            reason,
            message,
            self.observed.now,
        );
    }
}
