//! The faults that a cloud has, at random but from a seed.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

/// How bad things are. The default has no faults.
#[derive(Clone, Copy, Debug, Default)]
pub struct Forecast {
    /// Decides the order of the faults.
    pub seed: u64,
    /// The share of requests that meet one.
    pub percent: u8,
    /// How long reads may miss what has been made, where the real cloud's do, and how long operations take.
    pub lag: Duration,
}

/// What goes wrong with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It is not carried out, and gets a server's error.
    Fails,
    /// It is not carried out, and the client is told to slow down.
    Throttled,
    /// It is carried out, and the connection is closed with no answer.
    Unanswered,
}

/// A point in the life of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// It has arrived, and will be carried out even if its sender dies now.
    Arrived,
    /// It has been carried out, and the answer is not yet sent.
    Done,
}

type Watcher = Arc<dyn Fn(Moment, &str) + Send + Sync>;

/// Clones share their state.
#[derive(Clone, Default)]
pub struct Weather(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    forecast: Forecast,
    random: fastrand::Rng,
    faults: usize,
    watcher: Option<Watcher>,
}

impl Weather {
    /// From now on. It gives the forecast until now.
    pub fn set(&self, forecast: Forecast) -> Forecast {
        let mut state = self.0.lock();
        state.random = fastrand::Rng::with_seed(forecast.seed);
        std::mem::replace(&mut state.forecast, forecast)
    }

    /// The present [`Forecast::lag`].
    pub fn lag(&self) -> Duration {
        self.0.lock().forecast.lag
    }

    /// How many requests have met a fault.
    pub fn faults(&self) -> usize {
        self.0.lock().faults
    }

    /// Has `watcher` called with a description of each request that changes something. The request waits for it.
    pub fn watch(&self, watcher: impl Fn(Moment, &str) + Send + Sync + 'static) {
        self.0.lock().watcher = Some(Arc::new(watcher));
    }

    /// Carries a request out, unless a fault prevents it. `change` describes one that changes something.
    pub fn pass<T>(&self, change: Option<&str>, carry_out: impl FnOnce() -> T) -> Result<T, Fault> {
        let (fault, watcher) = {
            let mut state = self.0.lock();
            let fault = (state.random.u8(..100) < state.forecast.percent)
                .then(|| [Fault::Fails, Fault::Throttled, Fault::Unanswered][state.random.usize(..3)]);
            state.faults += usize::from(fault.is_some());
            (fault, state.watcher.clone())
        };
        if let Some(fault) = fault.filter(|fault| *fault != Fault::Unanswered) {
            return Err(fault);
        }
        let tell = |moment| watcher.iter().zip(change).for_each(|(watcher, change)| watcher(moment, change));
        tell(Moment::Arrived);
        let outcome = carry_out();
        tell(Moment::Done);
        fault.map_or(Ok(outcome), Err)
    }
}
