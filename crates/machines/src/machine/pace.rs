//! How often a provider is asked about a machine.
//!
//! Passes follow every change to a machine or its node, our own too, so the queue's timers cannot spare a cloud.

use std::collections::HashMap;
use std::time::Duration;

use drover_api::machine::Machine;
use drover_kubernetes::Key;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Sighting;
use crate::ProviderError;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Pace {
    machines: Mutex<HashMap<Key, Last>>,
    /// By scope: until when a cloud has asked for no requests.
    silences: Mutex<HashMap<String, Instant>>,
}

struct Last {
    uid: Option<String>,
    /// A change of spec, or a deletion, makes a sighting worthless.
    generation: Option<i64>,
    sighting: Sighting,
    failures: u32,
    good_until: Instant,
}

/// It is too soon to ask again.
pub(super) struct Rest {
    pub sighting: Option<Sighting>,
    pub wait: Duration,
}

impl Pace {
    pub fn rest(&self, machine: &Machine, scope: Option<&str>) -> Option<Rest> {
        let machines = self.machines.lock();
        let last = machines.get(&Key::of(machine)).filter(|last| {
            (&last.uid, last.generation) == (&machine.metadata.uid, machine.metadata.generation)
        });
        let silence = scope.and_then(|scope| self.silences.lock().get(scope).copied());
        let until = last.map(|last| last.good_until).max(silence)?;
        let wait = until.checked_duration_since(Instant::now()).filter(|wait| !wait.is_zero())?;
        Some(Rest { sighting: last.map(|last| last.sighting.clone()), wait })
    }

    /// Notes a round of calls, and gives the least wait before the next: `rest`, or longer after a failure.
    pub fn note(
        &self,
        machine: &Machine,
        scope: Option<&str>,
        sighting: Sighting,
        error: Option<&ProviderError>,
        rest: Duration,
    ) -> Duration {
        let (key, uid) = (Key::of(machine), machine.metadata.uid.clone());
        let mut machines = self.machines.lock();
        let earlier = machines.remove(&key).filter(|last| last.uid == uid).map_or(0, |last| last.failures);
        let (failures, wait) = match error {
            None | Some(ProviderError::Pending(_)) => (0, rest),
            Some(_) => (earlier.saturating_add(1), back_off(earlier)),
        };
        let mut good_until = Instant::now() + wait;
        if let Some(ProviderError::Throttled(_, Some(asked))) = error {
            let until = Instant::now() + *asked.min(&LONGEST_RETRY);
            good_until = good_until.max(until);
            self.silences.lock().extend(scope.map(|scope| (scope.to_owned(), until)));
        }
        if !wait.is_zero() {
            machines.insert(
                key,
                Last { uid, generation: machine.metadata.generation, sighting, failures, good_until },
            );
        }
        good_until.saturating_duration_since(Instant::now())
    }

    pub fn forget(&self, key: &Key) {
        self.machines.lock().remove(key);
    }
}

/// It doubles, and is spread so that machines that failed together do not return together.
pub(crate) fn back_off(earlier_failures: u32) -> Duration {
    let longest = FIRST_RETRY.saturating_mul(2u32.saturating_pow(earlier_failures)).min(LONGEST_RETRY);
    longest.mul_f64(0.75 + fastrand::f64() / 4.0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn machine(name: &str, generation: i64) -> Machine {
        let metadata = json!({"name": name, "uid": name, "generation": generation});
        serde_json::from_value(json!({"metadata": metadata, "spec": {}})).unwrap()
    }

    #[test]
    fn failures_wait_longer_up_to_a_cap_until_a_success_or_a_change_of_spec() {
        let (pace, failure) = (Pace::default(), ProviderError::Unavailable(String::new()));
        let note = |error| pace.note(&machine("a", 1), None, Sighting::Absent, error, Duration::ZERO);
        let waits: Vec<_> = (0..40).map(|_| note(Some(&failure))).collect();
        assert!(
            waits[0] <= FIRST_RETRY && (LONGEST_RETRY / 2..=LONGEST_RETRY).contains(&waits[39]),
            "{waits:?}"
        );
        assert!(pace.rest(&machine("a", 1), None).is_some());
        assert!(pace.rest(&machine("a", 2), None).is_none());
        assert_eq!(note(None), Duration::ZERO);
        assert!(note(Some(&failure)) <= FIRST_RETRY);
    }

    #[test]
    fn a_request_for_silence_covers_every_machine_of_its_scope_and_has_a_limit() {
        let (pace, throttled) = (Pace::default(), ProviderError::Throttled(String::new(), Some(HOUR)));
        pace.note(&machine("a", 1), Some("east"), Sighting::Absent, Some(&throttled), Duration::ZERO);
        let rest = pace.rest(&machine("b", 1), Some("east")).unwrap();
        assert!(rest.sighting.is_none() && rest.wait <= LONGEST_RETRY);
        assert!(pace.rest(&machine("b", 1), Some("west")).is_none());
    }
}
