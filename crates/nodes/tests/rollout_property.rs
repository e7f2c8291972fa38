//! The rollout's and the agents' real decisions, run against each other in a simulated cluster.
//!
//! Everyone acts in random order on views that may be stale, while nodes fail, drift and are cordoned, and the
//! pool's config keeps changing, and its maintenance window opens and closes.
#![cfg(test)]

use drover_nodes::agent::{self, Request, Situation, Step};
use drover_nodes::node_state::{Activity, Drain, Impediment, NodeState};
use drover_nodes::rollout::{self, Goal};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const MOST_NODES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Config {
    Rebooting,
    Harmless,
    /// Refused before any drain.
    Refused,
    /// Fails while it is written.
    Failing,
    /// Breaks the hosts whose numbers are odd, which roll back after its reboot.
    Breaking,
}

#[derive(Clone, Debug)]
enum Event {
    Controller,
    /// The controller's cache learns of one node.
    ControllerSees(usize),
    Agent(usize),
    AgentSees(usize),
    Drainer(usize),
    /// Everyone takes a turn, on fresh views.
    Round,
    NewConfig(Config),
    EarlierConfig(usize),
    Pause(bool),
    Window(bool),
    Ready(usize, bool),
    Cordon(usize, bool),
    Drift(usize, bool),
}

#[derive(Clone, Debug)]
struct Versioned(NodeState, u64);

#[derive(Clone, Debug)]
struct Host {
    stored: Versioned,
    controller_view: Versioned,
    agent_view: Versioned,
    installed: usize,
    awaits_reboot: bool,
    last_good: usize,
    rolled_back: Option<usize>,
    failed_on: Option<usize>,
    /// Whether the wait after a failed write is over.
    may_retry: bool,
    is_ready: bool,
    is_drifted: bool,
    cordoned_by_us: bool,
    cordoned_by_hand: bool,
}

struct World {
    configs: Vec<Config>,
    target: usize,
    max_unavailable: usize,
    paused: bool,
    is_open: bool,
    hosts: Vec<Host>,
}

impl Host {
    fn new(index: usize) -> Self {
        let config = Some("0".to_owned());
        let node = NodeState {
            name: index.to_string(),
            zone: Some((index % 3).to_string()),
            current: config.clone(),
            desired: config,
            activity: Some(Activity::Done),
            ..NodeState::default()
        };
        let stored = Versioned(node, 0);
        Self {
            controller_view: stored.clone(),
            agent_view: stored.clone(),
            stored,
            installed: 0,
            awaits_reboot: false,
            last_good: 0,
            rolled_back: None,
            failed_on: None,
            may_retry: false,
            is_ready: true,
            is_drifted: false,
            cordoned_by_us: false,
            cordoned_by_hand: false,
        }
    }

    fn write(&mut self, change: impl FnOnce(&mut NodeState)) {
        let node = &mut self.stored.0;
        change(node);
        let is_cordoned = self.cordoned_by_us || self.cordoned_by_hand;
        node.impediment =
            (!self.is_ready).then_some(Impediment::NotReady).or(is_cordoned.then_some(Impediment::Cordoned));
        if node.drain == Drain::Done && !is_cordoned {
            node.drain = Drain::Undone;
        }
        self.stored.1 += 1;
    }

    fn is_out_for_us(&self) -> bool {
        self.cordoned_by_us || self.awaits_reboot || self.stored.0.is_updating()
    }

    fn situation(&mut self, configs: &[Config]) -> Situation {
        let desired = self.desired();
        self.failed_on.take_if(|failed| *failed != desired);
        self.rolled_back.take_if(|bad| *bad != desired);
        let failing =
            |will_retry| Situation::Failing { activity: Activity::Degraded, reason: "no".into(), will_retry };
        let is_retry = self.failed_on.is_some();
        match configs[desired] {
            _ if self.awaits_reboot => Situation::Written { needs_drain: true, reboots: true },
            _ if self.is_drifted || self.rolled_back.is_some() => failing(false),
            _ if self.installed == desired => Situation::Settled,
            Config::Refused => failing(false),
            _ if is_retry && !self.may_retry => failing(true),
            config => Situation::Behind { needs_drain: config != Config::Harmless, is_retry },
        }
    }

    fn desired(&self) -> usize {
        self.agent_view.0.desired.as_ref().unwrap().parse().unwrap()
    }

    fn run_agent(&mut self, configs: &[Config]) {
        let (situation, desired) = (self.situation(configs), self.desired());
        match agent::decide(&self.agent_view.0, Some(&self.installed.to_string()), &situation) {
            Step::Report(report) if self.agent_view.1 == self.stored.1 => {
                let rolled_back = self.rolled_back.map(|config| config.to_string());
                self.write(|node| {
                    node.rolled_back =
                        rolled_back.or(node.rolled_back.take().filter(|_| report.activity != Activity::Done));
                    (node.current, node.activity, node.reason) =
                        (report.current, Some(report.activity), report.reason);
                    node.drain = match report.request {
                        Some(Request::Drain) => Drain::Requested,
                        Some(Request::Uncordon) => Drain::Releasing,
                        None => node.drain,
                    };
                });
                self.agent_view = self.stored.clone();
            }
            Step::Report(_) => {}
            Step::Wait => self.may_retry = true,
            Step::Write => {
                assert!(self.stored.0.is_unavailable(), "a host was changed while it counted as available");
                assert!(!self.is_drifted, "drift was written over");
                self.last_good = self.installed;
                match configs[desired] {
                    Config::Failing => (self.failed_on, self.may_retry) = (Some(desired), false),
                    config => (self.installed, self.awaits_reboot) = (desired, config != Config::Harmless),
                }
            }
            Step::Activate => {
                assert!(self.stored.0.is_updating(), "a host rebooted without a place in the rollout");
                assert_eq!(self.agent_view.0.drain, Drain::Done, "a host rebooted undrained");
                self.awaits_reboot = false;
                if configs[self.installed] == Config::Breaking
                    && self.stored.0.name.ends_with(['1', '3', '5', '7'])
                {
                    (self.rolled_back, self.installed) = (Some(self.installed), self.last_good);
                }
            }
        }
    }

    fn run_drainer(&mut self) {
        let (next, cordoned_by_us) = match self.stored.0.drain {
            Drain::Requested => (Drain::Done, self.cordoned_by_us || !self.cordoned_by_hand),
            Drain::Undone => (Drain::Requested, false),
            Drain::Releasing => (Drain::Idle, false),
            Drain::Idle | Drain::Done => return,
        };
        self.cordoned_by_us = cordoned_by_us;
        self.write(|node| node.drain = next);
    }
}

impl World {
    fn run_controller(&mut self) {
        let seen: Vec<_> = self.hosts.iter().map(|host| host.controller_view.0.clone()).collect();
        let is_fresh = self.hosts.iter().all(|host| host.controller_view.1 == host.stored.1);
        let config = self.target.to_string();
        let goal = Goal { config: &config, max_unavailable: self.max_unavailable, paused: self.paused };
        let mut has_taken_one_out = false;
        let is_back = |node: &&NodeState| node.rolled_back.is_some() && node.current != node.desired;
        let back: Vec<_> = seen.iter().filter(is_back).collect();
        for chosen in rollout::decide_when(self.is_open, goal, &seen).start {
            assert!(!self.paused);
            let is_called_off = chosen.current.as_ref() == Some(&config);
            assert!(self.is_open || is_called_off, "an update began outside the window");
            assert!(back.is_empty() || chosen.is_updating(), "the pool went on past a rollback");
            assert!(
                is_called_off || back.iter().all(|node| node.desired.as_ref() != Some(&config)),
                "a node was sent to a config that another had come back from"
            );
            let host = &mut self.hosts[chosen.name.parse::<usize>().unwrap()];
            if host.controller_view.1 != host.stored.1 {
                return;
            }
            if !host.stored.0.is_updating() {
                assert!(
                    host.is_ready && !host.cordoned_by_hand,
                    "an update began on a node that was out of service"
                );
                has_taken_one_out = true;
            }
            host.write(|node| node.desired = Some(config.clone()));
            host.controller_view = host.stored.clone();
        }
        // A failure that the controller has seen counts too.
        let unavailable = self.hosts.iter().filter(|host| host.stored.0.is_unavailable()).count();
        assert!(!(is_fresh && has_taken_one_out) || unavailable <= self.max_unavailable);
    }

    fn apply(&mut self, event: &Event) {
        let count = self.hosts.len();
        match *event {
            Event::Controller => self.run_controller(),
            Event::Round => {
                let turn = |node| {
                    [
                        Event::AgentSees(node),
                        Event::Agent(node),
                        Event::Drainer(node),
                        Event::ControllerSees(node),
                    ]
                };
                (0..count).flat_map(turn).chain([Event::Controller]).for_each(|event| self.apply(&event));
            }
            Event::NewConfig(config) => {
                self.target = self.configs.len();
                self.configs.push(config);
            }
            Event::EarlierConfig(index) => self.target = index % self.configs.len(),
            Event::Pause(paused) => self.paused = paused,
            Event::Window(is_open) => self.is_open = is_open,
            Event::Agent(node) => self.hosts[node % count].run_agent(&self.configs),
            Event::Drainer(node) => self.hosts[node % count].run_drainer(),
            Event::ControllerSees(node) => {
                self.hosts[node % count].controller_view = self.hosts[node % count].stored.clone()
            }
            Event::AgentSees(node) => {
                self.hosts[node % count].agent_view = self.hosts[node % count].stored.clone()
            }
            Event::Drift(node, is_drifted) => self.hosts[node % count].is_drifted = is_drifted,
            Event::Ready(node, is_ready) => {
                self.hosts[node % count].is_ready = is_ready;
                self.hosts[node % count].write(|_| {});
            }
            Event::Cordon(node, is_cordoned) => {
                let host = &mut self.hosts[node % count];
                (host.cordoned_by_hand, host.cordoned_by_us) =
                    (is_cordoned, host.cordoned_by_us && is_cordoned);
                host.write(|_| {});
            }
        }
        let out = self.hosts.iter().filter(|host| host.is_out_for_us()).count();
        assert!(out <= self.max_unavailable, "{out} nodes are out after {event:?}: {:#?}", self.hosts);
    }
}

fn event() -> impl Strategy<Value = Event> {
    let node = || 0..MOST_NODES;
    let configs = prop::sample::select(&[
        Config::Rebooting,
        Config::Rebooting,
        Config::Harmless,
        Config::Refused,
        Config::Failing,
        Config::Breaking,
    ]);
    let seldom = || prop::bool::weighted(0.3);
    prop_oneof![
        10 => Just(Event::Controller),
        10 => node().prop_map(Event::ControllerSees),
        20 => node().prop_map(Event::Agent),
        10 => node().prop_map(Event::AgentSees),
        10 => node().prop_map(Event::Drainer),
        12 => Just(Event::Round),
        2 => configs.prop_map(Event::NewConfig),
        2 => node().prop_map(Event::EarlierConfig),
        1 => seldom().prop_map(Event::Pause),
        2 => seldom().prop_map(|closes| Event::Window(!closes)),
        2 => (node(), seldom()).prop_map(|(node, fails)| Event::Ready(node, !fails)),
        2 => (node(), seldom()).prop_map(|(node, is_cordoned)| Event::Cordon(node, is_cordoned)),
        2 => (node(), seldom()).prop_map(|(node, is_drifted)| Event::Drift(node, is_drifted)),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_rollout_never_exceeds_max_unavailable_and_converges_once_the_trouble_stops(
        size in 1..=MOST_NODES,
        max_unavailable in 1..4usize,
        events in prop::collection::vec(event(), 0..400),
        goes_back in any::<bool>(),
    ) {
        let hosts = (0..size).map(Host::new).collect();
        let mut world = World { configs: vec![Config::Rebooting], target: 0, max_unavailable, paused: false, is_open: true, hosts };
        events.iter().for_each(|event| world.apply(event));

        let heal = |node| [Event::Ready(node, true), Event::Cordon(node, false), Event::Drift(node, false)];
        let last = if goes_back { Event::EarlierConfig(0) } else { Event::NewConfig(Config::Rebooting) };
        (0..size).flat_map(heal).chain([Event::Pause(false), Event::Window(true), last]).for_each(|event| world.apply(&event));
        (0..12 * (size + 1)).for_each(|_| world.apply(&Event::Round));

        for host in &world.hosts {
            prop_assert!(host.stored.0.runs(&world.target.to_string()) && !host.stored.0.is_unavailable(), "{host:#?}");
            prop_assert!(host.installed == world.target && !host.awaits_reboot, "{host:#?}");
        }
    }
}
