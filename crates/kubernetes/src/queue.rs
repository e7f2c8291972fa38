//! The loop of every controller.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use crate::fence::FENCE;
use crate::tally::{Account, Ending};
use crate::{Error, Key};

/// A pass is abandoned after this long, so that a request that hangs cannot hold its object for ever.
const PASS_TIMEOUT: Duration = Duration::from_secs(120);

/// The wait after a failure starts short, because most failures are conflicts, and doubles up to a cap.
const FIRST_RETRY: Duration = Duration::from_millis(20);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// When an object needs its next pass, if nothing changes before then.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Never.
    OnChange,
    /// After this long.
    After(Duration),
}

/// The objects that need a pass. A key is queued at most once, and never has two passes at a time.
#[derive(Clone, Default)]
pub struct Queue(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    wake: Notify,
}

#[derive(Default)]
struct State {
    ready: VecDeque<Key>,
    wanted: HashSet<Key>,
    running: HashSet<Key>,
    failures: HashMap<Key, u32>,
    deadlines: HashMap<Key, Instant>,
    timers: BTreeSet<(Instant, Key)>,
}

impl Queue {
    /// Asks for a pass. If one is running, another follows it.
    pub fn add(&self, key: Key) {
        self.0.state.lock().add(key);
        self.0.wake.notify_one();
    }

    /// Runs passes for ever, `width` at a time. A pass must be safe to interrupt.
    pub async fn run<F>(&self, width: usize, pass: impl Fn(Key) -> F)
    where
        F: Future<Output = Result<Next, Error>>,
    {
        let (mut passes, mut account) = (FuturesUnordered::new(), Account::of::<F>());
        loop {
            let (starting, deadline) = self.0.state.lock().start(width - passes.len());
            for key in starting {
                let (pass, started) = (timeout(PASS_TIMEOUT, FENCE.guard(pass(key.clone()))), Instant::now());
                passes.push(async move { (key, pass.await, started.elapsed()) });
            }
            let waiting = self.0.state.lock().ready.len();
            account.show(waiting, passes.len());
            tokio::select! {
                Some((key, outcome, took)) = passes.next() => {
                    let ending = match &outcome {
                        Ok(Ok(next)) => Ending::Done(*next),
                        Ok(Err(error)) if error.is_stale() => Ending::Stale,
                        Ok(Err(error)) => {
                            tracing::warn!("{error}");
                            Ending::Failed
                        }
                        Err(_) => {
                            tracing::warn!("{key}: no answer in {} s; starting again", PASS_TIMEOUT.as_secs());
                            Ending::Failed
                        }
                    };
                    account.count(&ending, took);
                    self.0.state.lock().finish(key, outcome.ok().and_then(Result::ok));
                }
                () = self.0.wake.notified() => {}
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {}
            }
        }
    }
}

impl State {
    fn add(&mut self, key: Key) {
        if self.wanted.insert(key.clone()) && !self.running.contains(&key) {
            self.ready.push_back(key);
        }
    }

    /// Up to `room` keys to work on, and when the next timer is due.
    fn start(&mut self, room: usize) -> (Vec<Key>, Option<Instant>) {
        while self.timers.first().is_some_and(|(due, _)| *due <= Instant::now()) {
            self.timers.pop_first().into_iter().for_each(|(_, key)| self.add(key));
        }
        let starting: Vec<_> = self.ready.drain(..room.min(self.ready.len())).collect();
        for key in &starting {
            self.wanted.remove(key);
            self.running.insert(key.clone());
            if let Some(due) = self.deadlines.remove(key) {
                self.timers.remove(&(due, key.clone()));
            }
        }
        (starting, self.timers.first().map(|(due, _)| *due))
    }

    /// `next` is `None` after a failure.
    fn finish(&mut self, key: Key, next: Option<Next>) {
        self.running.remove(&key);
        let failures = self.failures.remove(&key).unwrap_or(0);
        let next = next.unwrap_or_else(|| {
            self.failures.insert(key.clone(), failures.saturating_add(1));
            Next::After(FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures)).min(LONGEST_RETRY))
        });
        if self.wanted.contains(&key) {
            self.ready.push_back(key);
        } else if let Next::After(wait) = next {
            let due = Instant::now() + wait;
            self.deadlines.insert(key.clone(), due);
            self.timers.insert((due, key));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_during_a_pass_earns_exactly_one_more_pass() {
        let (mut state, key) = (State::default(), Key::named("a"));
        state.add(key.clone());
        assert_eq!(state.start(4).0.len(), 1);
        state.add(key.clone());
        state.add(key.clone());
        assert_eq!(state.start(4).0, []);
        state.finish(key.clone(), Some(Next::OnChange));
        assert_eq!(state.start(4).0.len(), 1);
        state.finish(key, Some(Next::OnChange));
        assert_eq!(state.start(4), (vec![], None));
    }

    #[test]
    fn failures_wait_longer_up_to_a_cap_and_a_change_cuts_the_wait_short() {
        let (mut state, key) = (State::default(), Key::named("a"));
        let mut before = Instant::now();
        for _ in 0..40 {
            state.add(key.clone());
            assert_eq!(state.start(1), (vec![key.clone()], None));
            before = Instant::now();
            state.finish(key.clone(), None);
        }
        assert!((before + LONGEST_RETRY..=Instant::now() + LONGEST_RETRY).contains(&state.deadlines[&key]));
    }
}
