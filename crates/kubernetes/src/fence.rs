//! Keeps a process from acting once its term as leader is over.
//!
//! A timer cannot do that: when a frozen process thaws, its controllers wake together with the timer, and may run
//! first. So the clock is read before each step of every controller, pass and request to an API server.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::{Duration, Instant, SystemTime};

use futures::future::{BoxFuture, FutureExt};
use parking_lot::Mutex;
use tower::Service;

/// This process's fence. It is open for ever unless the process becomes a leader.
pub static FENCE: Fence = Fence::new();

/// A reading of two clocks. The steady one counts while a process is stopped, but not while its machine is
/// suspended. The wall clock counts then too, but may be set back.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    steady: Instant,
    wall: SystemTime,
}

impl Moment {
    /// The present.
    pub fn now() -> Self {
        Self { steady: Instant::now(), wall: SystemTime::now() }
    }

    /// The time since then, by whichever clock has gone further.
    pub fn elapsed(self) -> Duration {
        self.steady.elapsed().max(self.wall.elapsed().unwrap_or_default())
    }
}

/// Whether work may go on. Once it has shut, it never opens again.
pub struct Fence(Mutex<State>);

enum State {
    Open,
    Term { start: Moment, length: Duration },
    Shut,
}

impl Fence {
    const fn new() -> Self {
        Self(Mutex::new(State::Open))
    }

    /// Lets work go on until `length` after `start`, unless the last term has ended.
    pub fn extend(&self, start: Moment, length: Duration) {
        let mut state = self.0.lock();
        if !state.remaining().is_zero() {
            *state = State::Term { start, length };
        }
    }

    /// Ends the term now.
    pub fn shut(&self) {
        *self.0.lock() = State::Shut;
    }

    /// How much longer work may go on.
    pub fn remaining(&self) -> Duration {
        self.0.lock().remaining()
    }

    /// `work`, which takes no further step and never ends once the term is over.
    pub fn guard<F: Future>(&self, work: F) -> impl Future<Output = F::Output> {
        let mut work = Box::pin(work);
        poll_fn(move |context| match self.remaining().is_zero() {
            true => Poll::Pending,
            false => work.as_mut().poll(context),
        })
    }
}

impl State {
    fn remaining(&mut self) -> Duration {
        let remaining = match self {
            Self::Open => Duration::MAX,
            Self::Term { start, length } => length.saturating_sub(start.elapsed()),
            Self::Shut => Duration::ZERO,
        };
        if remaining.is_zero() {
            *self = Self::Shut;
        }
        remaining
    }
}

/// Among a request's extensions, lets it through a fence that has shut. It is for giving the Lease back.
#[derive(Clone, Copy, Debug)]
pub struct Exempt;

/// A client's requests, behind [`FENCE`].
pub(crate) struct Fenced<S>(pub S);

impl<B, S: Service<http::Request<B>, Future: Send + 'static>> Service<http::Request<B>> for Fenced<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: http::Request<B>) -> Self::Future {
        match request.extensions().get::<Exempt>() {
            Some(Exempt) => self.0.call(request).boxed(),
            None => FENCE.guard(self.0.call(request)).boxed(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn work_that_is_ready_takes_no_step_after_the_term_and_a_late_renewal_does_not_revive_it() {
        let fence = Fence::new();
        assert_eq!(fence.guard(async { 1 }).now_or_never(), Some(1));
        fence.extend(Moment::now(), HOUR);
        assert_eq!(fence.guard(async { 2 }).now_or_never(), Some(2));
        let begun = fence.guard(async { 3 });
        fence.extend(Moment::now(), Duration::ZERO);
        fence.extend(Moment::now(), HOUR);
        assert_eq!(begun.now_or_never(), None);
    }

    #[test]
    fn a_suspended_machine_ends_the_term_and_a_clock_that_is_set_back_does_not_lengthen_it() {
        let now = Moment::now();
        let left = |wall| State::Term { start: Moment { wall, ..now }, length: HOUR }.remaining();
        assert_eq!(left(now.wall - HOUR), Duration::ZERO);
        assert!((HOUR / 2..=HOUR).contains(&left(now.wall + HOUR)));
    }
}
