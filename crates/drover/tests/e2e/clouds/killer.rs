//! A controller that is killed in the middle of each kind of request that changes a cloud, and started again.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use drover_test_clouds::{Moment, Weather};
use parking_lot::Mutex;

use crate::support::{Cluster, Running, drover};

/// How long a request outlives its sender, so that it lands while the next controller is starting.
const IN_FLIGHT: Duration = Duration::from_millis(500);

pub struct Killer(Arc<Mutex<State>>);

struct State {
    directory: PathBuf,
    flags: String,
    controller: Option<Running>,
    /// Each is a cloud's word, and a request that the controller was killed at.
    met: BTreeSet<(String, String)>,
}

impl Killer {
    pub fn start(cluster: &Cluster, flags: &str) -> Self {
        let controller = Some(cluster.controller(flags));
        let state =
            State { directory: cluster.path(""), flags: flags.to_owned(), controller, met: BTreeSet::new() };
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn kill_at_each_step(&self, word: &str, weather: &Weather) {
        let (state, word) = (Arc::downgrade(&self.0), word.to_owned());
        weather.watch(move |moment, change| {
            let Some(state) = state.upgrade().filter(|_| moment == Moment::Arrived) else { return };
            let mut state = state.lock();
            if state.controller.is_some() && state.met.insert((word.clone(), change.to_owned())) {
                state.controller = None;
                state.restart();
                drop(state);
                std::thread::sleep(IN_FLIGHT);
            }
        });
    }

    pub fn kills(&self, word: &str) -> usize {
        self.0.lock().met.iter().filter(|(each, _)| each == word).count()
    }

    pub fn while_stopped(&self, work: impl FnOnce()) {
        self.0.lock().controller = None;
        work();
        self.0.lock().restart();
    }
}

impl State {
    fn restart(&mut self) {
        let mut command = drover(&self.directory, &format!("controller {}", self.flags));
        self.controller = Some(Running::start(&mut command, self.directory.join("controller.log")));
    }
}
