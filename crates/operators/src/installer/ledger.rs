//! What is recorded of one owner, and how an upgrade moves it on. Nothing is applied before it is in here.

use std::collections::{BTreeSet, HashSet};

use drover_api::operator::BundleMetadata;
use drover_kubernetes::Health;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};

use super::sync::Synced;
use crate::fips::Assurance;
use crate::owner::{Owner, RETRY};
use crate::place::Place;

/// A container with no probe counts as ready for a moment before it crashes.
const SOAK: SignedDuration = SignedDuration::from_secs(5);

/// A stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Ledger {
    pub installed: Option<Revision>,
    pub attempt: Option<Attempt>,
    pub failure: Option<Failure>,
    /// Objects of earlier revisions, which may still be there.
    pub leftovers: BTreeSet<Place>,
    /// The UIDs of those whose deletion is approved.
    pub approved: BTreeSet<String>,
}

/// One bundle, as it was rendered for one owner.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Revision {
    /// Tells it from any other. It is made from the inputs, since a chart may render differently each time.
    pub key: String,
    /// The digest of the request, which a moving tag or branch may answer with several revisions.
    pub request: String,
    /// The last [`Owner::asked`] that led to it.
    pub asked: String,
    pub package: String,
    pub bundle: BundleMetadata,
    /// The image's digest, or the commit.
    pub resolved: String,
    /// The digest of its packed content, and in how many chunks that is.
    pub content: String,
    pub chunks: usize,
    /// Whether it has ever been healthy. If not, it is nothing to go back to.
    pub is_proven: bool,
    pub fips: Option<Assurance>,
}

/// A revision on its way in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Attempt {
    pub revision: Revision,
    /// When it began, and then when all its objects had been applied.
    pub since: Time,
    pub is_applied: bool,
    pub healthy_since: Option<Time>,
}

/// An upgrade that was rolled back, and is not tried again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub key: String,
    /// What the annotation [`RETRY`] was then.
    pub retry: String,
    pub message: String,
}

impl Revision {
    /// For messages.
    pub fn title(&self) -> &str {
        if self.bundle.name.is_empty() { &self.resolved } else { &self.bundle.name }
    }
}

impl Ledger {
    /// The revision whose objects belong in the cluster now.
    pub fn target(&self) -> Option<&Revision> {
        self.revisions().last()
    }

    pub fn revisions(&self) -> impl Iterator<Item = &Revision> {
        self.installed.iter().chain(self.attempt.as_ref().map(|attempt| &attempt.revision))
    }

    /// Why the revision with this key is not to be tried.
    pub fn failure_of(&self, key: &str, owner: &Owner) -> Option<&Failure> {
        self.failure.as_ref().filter(|failure| failure.key == key && failure.retry == owner.annotation(RETRY))
    }

    /// Starts on a revision, in place of any other that is on its way.
    ///
    /// `places` are its own and the installed one's. All are noted now, so that whichever revision wins, and
    /// wherever this is interrupted, no object is forgotten.
    pub fn begin(&mut self, revision: Revision, places: impl Iterator<Item = Place>, now: Timestamp) {
        self.attempt = Some(Attempt { revision, since: Time(now), is_applied: false, healthy_since: None });
        self.leftovers.extend(places);
        self.failure = None;
        self.approved.clear();
    }

    /// The owner wants what is installed.
    pub fn settle(&mut self, owner: &Owner) {
        (self.attempt, self.failure) = (None, None);
        self.installed.iter_mut().for_each(|installed| installed.asked.clone_from(&owner.asked));
    }

    /// Forgets the leftovers that the installed revision has, in whichever API version.
    pub fn keep(&mut self, places: impl Iterator<Item = Place>) {
        let used: HashSet<_> = places.map(|place| place.id()).collect();
        self.leftovers.retain(|place| !used.contains(&place.id()));
    }

    /// Takes in how the target is doing: an attempt goes on, is installed, or is rolled back.
    pub fn conclude(&mut self, owner: &Owner, synced: &Synced, now: Timestamp) {
        let is_healthy = synced.fault.is_none() && synced.health <= Health::Paused;
        let Some(mut attempt) = self.attempt.take() else {
            self.installed.iter_mut().for_each(|installed| installed.is_proven |= is_healthy);
            return;
        };
        if synced.fault.is_none() && !attempt.is_applied {
            (attempt.since, attempt.is_applied) = (Time(now), true);
        }
        attempt.healthy_since = is_healthy.then(|| attempt.healthy_since.take().unwrap_or(Time(now)));
        let has_soaked =
            attempt.healthy_since.as_ref().is_some_and(|since| now.duration_since(since.0) >= SOAK);
        let has_fallback = self.installed.as_ref().is_some_and(|installed| installed.is_proven);
        if has_soaked || (synced.fault.is_none() && !has_fallback) {
            self.installed = Some(Revision { is_proven: is_healthy, ..attempt.revision });
            return;
        }
        let is_late = now.duration_since(attempt.since.0) > owner.deadline;
        let cause = match &synced.fault {
            Some(fault) if fault.is_refusal || is_late => Some(fault.message.clone()),
            None if synced.has_failed => Some(synced.message.clone()),
            None if is_late && !is_healthy => Some(format!(
                "it was not healthy after {} minutes: {}",
                owner.deadline.as_mins(),
                synced.message
            )),
            _ => None,
        };
        match cause.filter(|_| self.installed.is_some()) {
            Some(cause) => {
                let message = format!(
                    "the upgrade to {} failed and was rolled back: {cause}",
                    attempt.revision.title()
                );
                let (key, retry) = (attempt.revision.key, owner.annotation(RETRY).to_owned());
                self.failure = Some(Failure { key, retry, message: drover_bundle::fit(&message) });
            }
            None => self.attempt = Some(attempt),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::installer::sync::Fault;
    use crate::testing::{at, owner, revision, synced};

    fn upgrading(is_proven: bool) -> Ledger {
        let mut ledger =
            Ledger { installed: Some(Revision { is_proven, ..revision("old") }), ..Ledger::default() };
        ledger.begin(revision("new"), std::iter::empty(), at(0));
        ledger
    }

    fn faulty(is_refusal: bool) -> Synced {
        Synced { fault: Some(Fault { message: "no".into(), is_refusal }), ..synced(Health::Progressing) }
    }

    /// What is installed, whether an attempt goes on, and whether one has failed.
    fn after<const N: usize>(mut ledger: Ledger, looks: [(i64, Synced); N]) -> (String, bool, bool) {
        looks.iter().for_each(|(second, synced)| ledger.conclude(&owner(), synced, at(*second)));
        (ledger.installed.unwrap_or_default().key, ledger.attempt.is_some(), ledger.failure.is_some())
    }

    #[test]
    fn an_upgrade_is_installed_only_once_it_has_stayed_healthy() {
        let [up, down] = [Health::Healthy, Health::Progressing].map(|health| move || synced(health));
        assert_eq!(after(upgrading(true), [(1, up()), (6, up())]), ("new".into(), false, false));
        assert_eq!(after(upgrading(true), [(1, up()), (3, down()), (6, up())]), ("old".into(), true, false));
    }

    #[test]
    fn a_refusal_a_failed_rollout_or_the_deadline_rolls_back_and_a_crash_alone_does_not() {
        let (rolled_back, going_on) = (("old".to_owned(), false, true), ("old".to_owned(), true, false));
        let crashing = || synced(Health::Degraded);
        assert_eq!(after(upgrading(true), [(1, faulty(true))]), rolled_back);
        assert_eq!(after(upgrading(true), [(1, faulty(false))]), going_on);
        assert_eq!(after(upgrading(true), [(601, faulty(false))]), rolled_back);
        assert_eq!(after(upgrading(true), [(1, Synced { has_failed: true, ..crashing() })]), rolled_back);
        assert_eq!(after(upgrading(true), [(1, crashing()), (601, crashing())]), going_on);
        assert_eq!(after(upgrading(true), [(1, crashing()), (602, crashing())]), rolled_back);
    }

    #[test]
    fn time_in_which_the_controller_was_down_does_not_fail_an_upgrade() {
        assert_eq!(
            after(upgrading(true), [(9000, synced(Health::Progressing))]),
            ("old".into(), true, false)
        );
        let looks = [(1, synced(Health::Progressing)), (9000, synced(Health::Healthy))];
        assert_eq!(after(upgrading(true), looks), ("old".into(), true, false));
    }

    #[test]
    fn with_nothing_healthy_to_go_back_to_a_revision_is_installed_once_it_is_applied() {
        assert_eq!(after(upgrading(false), [(1, synced(Health::Degraded))]), ("new".into(), false, false));
        let first = Ledger { installed: None, ..upgrading(false) };
        assert_eq!(after(first, [(9000, faulty(true))]), (String::new(), true, false));
    }

    #[test]
    fn a_failed_upgrade_is_not_tried_again_until_someone_asks() {
        let (mut ledger, mut owner) = (upgrading(true), owner());
        ledger.conclude(&owner, &faulty(true), at(1));
        assert!(ledger.failure_of("new", &owner).is_some() && ledger.failure_of("newer", &owner).is_none());
        owner.annotations.insert(RETRY.into(), "1".into());
        assert_eq!(ledger.failure_of("new", &owner), None);
    }
}
