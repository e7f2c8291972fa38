//! What is remembered of a cluster from pass to pass. Losing it costs only requests.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use drover_api::policy::Policy;
use drover_kubernetes::Cluster;
use drover_kubernetes::spoke::Refusal;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use tokio::time::Instant;

use crate::compliance::Verdict;
use crate::controller::objects::Failure;
use crate::template::Document;

/// How long a cluster that did not answer is left alone.
const REST: Duration = Duration::from_secs(5);

/// How often the copies on a cluster are checked, and the hub's lookups repeated, when nothing is seen to change.
const RESYNC: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Memory {
    /// With the version of the Secret that it was made from.
    connection: Option<(Option<String>, Result<Cluster, Refusal>)>,
    /// By [`fingerprint`], each with when it lapses.
    verdicts: HashMap<u64, (Verdict, Instant)>,
    silence: Option<(Verdict, Instant)>,
    /// The versions of the hub's copies that were last shown on the cluster, and when to look again.
    mirror: Option<(Vec<Option<String>>, Instant)>,
    /// Why they cannot be shown.
    pub mirror_notice: Option<String>,
}

/// Differs whenever a rule must be evaluated afresh.
pub(super) fn fingerprint(copy: &Policy, index: usize, rule: &Document, is_upgrading: bool) -> u64 {
    let mut hasher = DefaultHasher::new();
    let trigger = copy.annotations().get("policy.open-cluster-management.io/trigger-update");
    (copy.uid(), copy.metadata.generation, trigger, index, rule.value.to_string(), is_upgrading)
        .hash(&mut hasher);
    hasher.finish()
}

fn versions(copies: &[Arc<Policy>]) -> Vec<Option<String>> {
    copies.iter().map(|copy| copy.resource_version()).collect()
}

impl Memory {
    /// A new credential may lead to another cluster, so all else is forgotten with the old one.
    pub fn connection(
        &mut self,
        secret: &Secret,
        connect: impl FnOnce() -> Result<Cluster, Refusal>,
    ) -> Result<Cluster, Refusal> {
        if self.connection.as_ref().is_some_and(|(version, _)| *version != secret.resource_version()) {
            *self = Self::default();
        }
        self.connection.get_or_insert_with(|| (secret.resource_version(), connect())).1.clone()
    }

    /// The verdict that saves a request: one that has not lapsed, or else the cluster's silence.
    pub fn standing(&mut self, mark: u64) -> Option<Verdict> {
        let is_current = |(_, until): &&(Verdict, Instant)| *until > Instant::now();
        let standing =
            self.verdicts.get(&mark).filter(is_current).or(self.silence.as_ref().filter(is_current))?.clone();
        self.verdicts.insert(mark, standing.clone());
        Some(standing.0)
    }

    pub fn remember(&mut self, mark: u64, verdict: Verdict, lasts: Duration) {
        self.verdicts.insert(mark, (verdict, Instant::now() + lasts));
    }

    pub fn fall_silent(&mut self, cause: &str) -> Verdict {
        self.silence.insert((Verdict::unknown(cause), Instant::now() + REST)).0.clone()
    }

    pub fn forget_verdicts(&mut self) {
        self.verdicts.clear();
        (self.silence, self.mirror) = (None, None);
    }

    pub fn keep_only(&mut self, marks: &HashSet<u64>) {
        self.verdicts.retain(|mark, _| marks.contains(mark));
    }

    pub fn is_mirror_due(&self, copies: &[Arc<Policy>]) -> bool {
        let is_silent = self.silence.as_ref().is_some_and(|(_, until)| *until > Instant::now());
        !is_silent
            && self
                .mirror
                .as_ref()
                .is_none_or(|(shown, until)| *shown != versions(copies) || *until <= Instant::now())
    }

    /// Takes the outcome of showing the copies, and says whether that changes the notice in their statuses.
    pub fn mirrored(&mut self, copies: &[Arc<Policy>], outcome: Result<(), Failure>) -> bool {
        let is_passing = |failure: &Failure| {
            failure.has_code(409) || matches!(failure, Failure::Unanswered(_) | Failure::Unreachable(_))
        };
        let (notice, lasts) = match outcome {
            Ok(()) => (None, RESYNC),
            Err(failure) if is_passing(&failure) => (self.mirror_notice.clone(), REST),
            Err(failure) => (Some(format!("it is not shown on the cluster itself: {failure}")), RESYNC),
        };
        self.mirror = Some((versions(copies), Instant::now() + lasts));
        std::mem::replace(&mut self.mirror_notice, notice) != self.mirror_notice
    }

    pub fn until_due(&self) -> Duration {
        let now = Instant::now();
        let lapses = self.verdicts.values().map(|(_, until)| until.saturating_duration_since(now));
        // A mirror that is overdue waits for the end of a silence, or for the cluster to come back.
        let others =
            self.silence.iter().map(|(_, until)| *until).chain(self.mirror.iter().map(|(_, until)| *until));
        lapses.chain(others.filter(|until| *until > now).map(|until| until - now)).fold(RESYNC, Duration::min)
    }
}
