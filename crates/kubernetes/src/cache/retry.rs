//! When a watch that has failed is tried again.

use std::time::{Duration, Instant};

/// Controllers are blind for this long after an outage, so the cap is low. Each wait is cut at random by up to half,
/// so that a fleet's agents do not come back together.
const FIRST_WAIT: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_secs(6);

/// Failures this far apart are not one outage. A long one is also mentioned in the log this often.
const CALM: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Retry {
    wait: Duration,
    last_failure: Option<Instant>,
    has_expired: bool,
    last_warning: Option<Instant>,
}

impl Retry {
    /// The wait after a failure. An outage mostly ends with an expired watch, which shows that the server is back.
    pub fn after(&mut self, is_expired: bool, now: Instant) -> Duration {
        let is_new = self.last_failure.replace(now).is_none_or(|last| now.duration_since(last) >= CALM);
        let is_back = !std::mem::replace(&mut self.has_expired, is_expired) && is_expired;
        self.wait = if is_new || is_back { FIRST_WAIT } else { (2 * self.wait).min(LONGEST_WAIT) };
        self.wait.mul_f64(1.0 - fastrand::f64() / 2.0)
    }

    pub fn may_warn(&mut self, now: Instant) -> bool {
        let is_due = self.last_warning.is_none_or(|last| now.duration_since(last) >= CALM);
        if is_due {
            self.last_warning = Some(now);
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_to_a_cap_and_are_short_again_after_a_calm_or_once_the_server_is_back() {
        let (mut retry, now) = (Retry::default(), Instant::now());
        let is_long = |wait: Duration| (LONGEST_WAIT / 2..=LONGEST_WAIT).contains(&wait);
        assert!(is_long((0..20).map(|_| retry.after(false, now)).collect::<Vec<_>>()[19]));
        assert!(retry.after(true, now) <= FIRST_WAIT);
        assert!(is_long((0..20).map(|_| retry.after(true, now)).collect::<Vec<_>>()[19]));
        assert!(retry.after(true, now + CALM) <= FIRST_WAIT);
        assert_eq!([now, now, now + CALM].map(|at| retry.may_warn(at)), [true, false, true]);
    }
}
