//! What each controller's queue has done, for metrics.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;

use crate::Next;

/// The upper bounds, in seconds, of [`Tally::durations`]. A pass is abandoned at the last.
pub const BOUNDS: [f64; 8] = [0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 30.0, 120.0];

static TALLIES: Mutex<BTreeMap<String, Tally>> = Mutex::new(BTreeMap::new());

/// One controller's work since this process started.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// Objects that wait for a pass now.
    pub waiting: usize,
    /// Passes that are running now.
    pub running: usize,
    /// Passes that left nothing to do.
    pub settled: u64,
    /// Passes that asked for a later one.
    pub postponed: u64,
    /// Passes that met a newer object than they had read.
    pub stale: u64,
    /// Passes that failed, or were abandoned.
    pub failed: u64,
    /// How many passes fell under each of [`BOUNDS`], and not under the one before.
    pub durations: [u64; BOUNDS.len()],
    /// The time that all passes took.
    pub spent: Duration,
}

/// How a pass ended.
pub(crate) enum Ending {
    Done(Next),
    Stale,
    Failed,
}

/// The tally of each controller that has started, by its name.
pub fn all() -> BTreeMap<String, Tally> {
    TALLIES.lock().clone()
}

/// One queue's share of a tally. Queues whose passes are in one module share a name.
pub(crate) struct Account {
    name: String,
    waiting: usize,
    running: usize,
}

impl Account {
    /// For a queue whose passes are of the type `F`.
    pub fn of<F>() -> Self {
        let name = name_of(std::any::type_name::<F>());
        TALLIES.lock().entry(name.clone()).or_default();
        Self { name, waiting: 0, running: 0 }
    }

    pub fn show(&mut self, waiting: usize, running: usize) {
        if let Some(tally) = TALLIES.lock().get_mut(&self.name) {
            tally.waiting = tally.waiting - std::mem::replace(&mut self.waiting, waiting) + waiting;
            tally.running = tally.running - std::mem::replace(&mut self.running, running) + running;
        }
    }

    pub fn count(&self, ending: &Ending, took: Duration) {
        let mut tallies = TALLIES.lock();
        let Some(tally) = tallies.get_mut(&self.name) else { return };
        *match ending {
            Ending::Done(Next::OnChange) => &mut tally.settled,
            Ending::Done(Next::After(_)) => &mut tally.postponed,
            Ending::Stale => &mut tally.stale,
            Ending::Failed => &mut tally.failed,
        } += 1;
        tally.spent += took;
        if let Some(bucket) = BOUNDS.iter().position(|bound| took.as_secs_f64() <= *bound) {
            tally.durations[bucket] += 1;
        }
    }
}

/// The module of a pass's function, so that no controller can be left without a name.
fn name_of(pass: &str) -> String {
    let path = pass.split(['<', '{']).next().unwrap_or_default();
    let mut modules: Vec<_> = path.trim_start_matches("drover_").split_terminator("::").collect();
    // What follows the modules is a type with its method, or else a function.
    let kind = modules.iter().position(|part| part.starts_with(char::is_uppercase));
    modules.truncate(kind.unwrap_or(modules.len().saturating_sub(1)));
    modules.retain(|module| *module != "controller");
    modules.join("-").replace('_', "-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_controller_is_named_after_the_module_of_its_pass() {
        for (pass, name) in [
            ("drover_machines::set::controller::Controller::pass::{{closure}}", "machines-set"),
            ("drover_nodes::controller::pools::pass::{{closure}}", "nodes-pools"),
            ("drover_sites::host::controller::in_turn<a::B::pass::{{closure}}>::{{closure}}", "sites-host"),
            ("drover_cluster_operators::controller::Operator<a::B>::pass::{{closure}}", "cluster-operators"),
        ] {
            assert_eq!(name_of(pass).as_str(), name, "{pass}");
        }
    }
}
