//! When a Lease may be claimed, and what a claim writes.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

/// Empty if it has none.
pub(super) fn holder(lease: &Lease) -> &str {
    lease.spec.as_ref().and_then(|spec| spec.holder_identity.as_deref()).unwrap_or_default()
}

/// A standby's memory of the Lease.
#[derive(Default)]
pub(super) struct Observer(Option<Sighting>);

struct Sighting {
    /// `None` once the Lease has been deleted.
    version: Option<String>,
    since: Instant,
    lasts: Duration,
}

impl Observer {
    /// Whether no other replica's term can still be running. `now` must be from after the Lease was read.
    pub fn is_free(&mut self, lease: Option<&Lease>, identity: &str, now: Instant) -> bool {
        let lasts = match (lease, &self.0) {
            // Our own is from a claim whose answer was lost.
            (Some(lease), _) if ["", identity].contains(&holder(lease)) => return true,
            (Some(lease), _) => {
                let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
                Duration::from_secs(seconds.unwrap_or_default().unsigned_abs().into())
            }
            // Deleting a Lease does not stop its holder.
            (None, Some(last)) => last.lasts,
            (None, None) => return true,
        };
        let version = lease.and_then(|lease| lease.metadata.resource_version.clone());
        self.0.take_if(|last| last.version != version);
        now.duration_since(self.0.get_or_insert(Sighting { version, since: now, lasts }).since) >= lasts
    }
}

/// The Lease as `identity` takes or renews it. Its timestamps are only for people.
pub(super) fn claimed(mut lease: Lease, identity: &str, seconds: u16, now: Timestamp) -> Lease {
    let is_renewal = holder(&lease) == identity;
    let spec = lease.spec.get_or_insert_default();
    if !is_renewal {
        spec.holder_identity = Some(identity.to_owned());
        spec.acquire_time = Some(MicroTime(now));
        spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count.saturating_add(1)));
    }
    (spec.renew_time, spec.lease_duration_seconds) = (Some(MicroTime(now)), Some(seconds.into()));
    lease
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its timestamps are decades old, which must not count.
    fn lease(holder: &str, version: u32) -> Option<Lease> {
        let mut lease = claimed(Lease::default(), holder, 30, Timestamp::UNIX_EPOCH);
        lease.metadata.resource_version = Some(version.to_string());
        Some(lease)
    }

    fn verdicts<const N: usize>(sightings: [(u64, Option<Lease>); N]) -> [bool; N] {
        let (mut observer, start) = (Observer::default(), Instant::now());
        sightings.map(|(second, lease)| {
            observer.is_free(lease.as_ref(), "me", start + Duration::from_secs(second))
        })
    }

    #[test]
    fn a_held_lease_is_free_only_after_its_whole_duration_with_no_renewal_seen() {
        let sightings = [(0, lease("a", 1)), (29, lease("a", 1)), (99, lease("a", 2)), (128, lease("a", 2))];
        assert_eq!(verdicts(sightings), [false; 4]);
        assert_eq!(verdicts([(0, lease("a", 1)), (30, lease("a", 1))]), [false, true]);
    }

    #[test]
    fn a_new_or_released_lease_and_our_own_are_free_at_once() {
        assert_eq!(verdicts([(0, None), (0, lease("a", 1)), (1, lease("", 2))]), [true, false, true]);
        assert_eq!(verdicts([(0, lease("me", 1))]), [true]);
    }

    #[test]
    fn a_lease_that_is_deleted_under_its_holder_is_waited_out() {
        assert_eq!(
            verdicts([(0, lease("a", 1)), (20, None), (49, None), (50, None)]),
            [false, false, false, true]
        );
    }

    #[test]
    fn only_a_change_of_holder_counts_as_a_transition() {
        let later = Timestamp::from_second(9).unwrap();
        let after = |identity| claimed(lease("a", 1).unwrap(), identity, 30, later).spec.unwrap();
        let summary =
            [after("a"), after("b")].map(|spec| (spec.lease_transitions, spec.acquire_time.unwrap().0));
        assert_eq!(summary, [(Some(0), Timestamp::UNIX_EPOCH), (Some(1), later)]);
    }
}
