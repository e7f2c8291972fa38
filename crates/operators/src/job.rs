//! Slow work, such as a pull or a scan, which must not hold up the repair of what is installed.

use std::time::Duration;

use drover_kubernetes::{Key, Queue};
use tokio::sync::{Semaphore, oneshot};
use tokio::task::AbortHandle;
use tokio::time::Instant;

use crate::obstacle::{Obstacle, Reason};

const SHORTEST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// A fault that needs a person may still be mended at its source, as by pushing a tag again.
const BLOCKED_WAIT: Duration = Duration::from_secs(120);

/// Each may hold a whole catalog in memory.
static TURNS: Semaphore = Semaphore::const_new(4);

/// How long to wait before another look at something that has been amiss since then.
pub(crate) fn patience(since: Instant) -> Duration {
    (since.elapsed() / 4).clamp(SHORTEST_WAIT, LONGEST_WAIT)
}

/// Runs blocking work on a thread of its own.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Obstacle> + Send + 'static,
) -> Result<T, Obstacle> {
    let turn = TURNS.acquire().await;
    let work = move || (work(), drop(turn)).0;
    tokio::task::spawn_blocking(work).await.map_err(Obstacle::retrying)?
}

/// Whose pass follows the end of a job.
#[derive(Clone)]
pub(crate) struct Waker(pub Queue, pub Key);

impl Waker {
    pub fn wake(&self) {
        self.0.add(self.1.clone());
    }
}

/// The latest outcome of some work for one input. It stands while the work is repeated.
pub(crate) struct Job<T> {
    input: String,
    running: Option<(AbortHandle, oneshot::Receiver<Result<T, Obstacle>>)>,
    outcome: Option<Result<T, Obstacle>>,
    failing_since: Option<Instant>,
    was_polled: bool,
    /// When it is repeated.
    pub due: Option<Instant>,
}

impl<T> Default for Job<T> {
    fn default() -> Self {
        Self {
            input: String::new(),
            running: None,
            outcome: None,
            failing_since: None,
            was_polled: false,
            due: None,
        }
    }
}

impl<T> Drop for Job<T> {
    fn drop(&mut self) {
        self.running.iter().for_each(|(task, _)| task.abort());
    }
}

impl<T: Clone + Send + 'static> Job<T> {
    /// The outcome for `input`, or `None` until there is one. `lifetime` says for how long a success is good, if not for ever.
    pub fn poll<F: Future<Output = Result<T, Obstacle>> + Send + 'static>(
        &mut self,
        input: &str,
        lifetime: impl Fn(&T) -> Option<Duration>,
        waker: &Waker,
        work: impl FnOnce() -> F,
    ) -> Option<Result<T, Obstacle>> {
        if self.input != input {
            *self = Self::default();
            (self.input, self.due) = (input.to_owned(), Some(Instant::now()));
        }
        if let Some(outcome) = self.running.as_mut().and_then(|(_, outcome)| outcome.try_recv().ok()) {
            self.finish(outcome, lifetime);
        }
        if self.due.take_if(|due| *due <= Instant::now()).is_some() {
            let ((send, outcome), waker, work) = (oneshot::channel(), waker.clone(), work());
            let task = tokio::spawn(async move {
                drop(send.send(work.await));
                waker.wake();
            });
            self.running = Some((task.abort_handle(), outcome));
        }
        self.was_polled = true;
        self.outcome.clone()
    }

    /// Ends it and frees its outcome, unless it was polled since the last call.
    pub fn end_if_unwanted(&mut self) {
        if !std::mem::take(&mut self.was_polled) {
            *self = Self::default();
        }
    }

    fn finish(&mut self, outcome: Result<T, Obstacle>, lifetime: impl Fn(&T) -> Option<Duration>) {
        let now = Instant::now();
        self.failing_since = outcome.is_err().then(|| self.failing_since.unwrap_or(now));
        let wait = match &outcome {
            Ok(made) => lifetime(made),
            Err(obstacle) if obstacle.reason == Reason::Retrying => self.failing_since.map(patience),
            Err(_) => Some(BLOCKED_WAIT),
        };
        self.due = wait.and_then(|wait| now.checked_add(wait));
        (self.running, self.outcome) = (None, Some(outcome));
    }
}
