//! Decides which of a pool's nodes get the new config next.

use std::fmt;

use drover_api::machine_config::MachineConfigPool;
use drover_kubernetes::Health;

use crate::node_state::{Activity, Drain, Impediment, NodeState};
use crate::{pool_status, pools};

/// What a pool asks of its nodes.
#[derive(Clone, Copy, Debug)]
pub struct Goal<'a> {
    /// The rendered config.
    pub config: &'a str,
    /// How many nodes may be out of service.
    pub max_unavailable: usize,
    /// Whether no node may be given a config.
    pub paused: bool,
}

/// Why a node is not on its pool's config yet, or why it holds others up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Its agent is at work.
    Updating,
    /// Its pods are moving.
    Draining,
    /// Its pods cannot move, for this reason.
    DrainBlocked(String),
    /// It is rebooting.
    Rebooting,
    /// Its agent has drifted or failed.
    Failing,
    /// It has come back from a config that broke it.
    RolledBack,
    /// It is out of service for a reason that is not ours, so it is left alone.
    OutOfService(Impediment),
    /// Nothing on it would act on a new config.
    NoAgent,
}

impl Wait {
    /// Whether this lasts until someone does something.
    pub fn needs_help(&self) -> bool {
        !matches!(self, Self::Updating | Self::Draining | Self::Rebooting)
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Updating => f.write_str("is updating"),
            Self::Draining => f.write_str("is draining"),
            Self::DrainBlocked(blocker) => write!(f, "cannot drain: {blocker}"),
            Self::Rebooting => f.write_str("is rebooting"),
            Self::Failing => f.write_str("is degraded"),
            Self::RolledBack => f.write_str("has rolled back, so no other node starts"),
            Self::OutOfService(impediment) => impediment.fmt(f),
            Self::NoAgent => f.write_str("has no agent"),
        }
    }
}

/// The next step of a rollout.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Decision<'a> {
    /// The nodes whose desired config is to be set, in order.
    pub start: Vec<&'a NodeState>,
    /// What the rollout waits for, with those that need help first.
    pub waits: Vec<(&'a NodeState, Wait)>,
}

/// Never takes a node out of service unless fewer than `max_unavailable` others are out, for any reason.
pub fn decide<'a>(goal: Goal<'_>, nodes: &'a [NodeState]) -> Decision<'a> {
    decide_when(true, goal, nodes)
}

/// Unless `is_open`, as in a maintenance window with no veto, an update can only be called off.
pub fn decide_when<'a>(is_open: bool, goal: Goal<'_>, nodes: &'a [NodeState]) -> Decision<'a> {
    // The next config may have the same fault, so the node that rolled back tries it first.
    let is_stopped = nodes.iter().any(has_rolled_back);
    let is_known_bad =
        |node: &NodeState| has_rolled_back(node) && node.desired.as_deref() == Some(goal.config);
    let is_open = is_open && !nodes.iter().any(is_known_bad);
    let mut start = Vec::new();
    let mut unavailable = nodes.iter().filter(|node| node.is_unavailable()).count();
    let is_behind =
        |node: &&NodeState| node.activity.is_some() && node.desired.as_deref() != Some(goal.config);
    let mut behind: Vec<_> = nodes.iter().filter(is_behind).filter(|_| !goal.paused).collect();
    // A zone at a time, so that a bad config harms as few zones as it can.
    behind.sort_by_key(|node| (node.zone.is_none(), &node.zone, node.created, &node.name));
    for node in behind {
        let others = unavailable - usize::from(node.is_unavailable());
        // A node in mid-update has its place already, and a new target is how it gets off a bad one.
        let may_start = if node.is_updating() {
            is_open || node.current.as_deref() == Some(goal.config)
        } else {
            is_open && !is_stopped && node.impediment.is_none() && others < goal.max_unavailable
        };
        if may_start {
            start.push(node);
            unavailable = others + 1;
        }
    }
    let wait = |node: &'a NodeState| {
        Some((node, wait_of(node).or(start.contains(&node).then_some(Wait::Updating))?))
    };
    let mut waits: Vec<_> = nodes.iter().filter_map(wait).collect();
    waits.sort_by_key(|(_, wait)| !wait.needs_help());
    Decision { start, waits }
}

/// A node's health and the reason for it. A node that only waits its turn is not remarked on.
pub fn assess(node: &NodeState, pool: Option<&MachineConfigPool>) -> (Health, String) {
    let is_behind = pool.and_then(pools::target).is_some_and(|config| !node.runs(config));
    match wait_of(node) {
        Some(Wait::Failing | Wait::RolledBack) => (Health::Degraded, node.reason.clone()),
        Some(Wait::NoAgent) if pool.is_none_or(pools::is_empty) => (Health::Healthy, String::new()),
        Some(wait) => (Health::Progressing, format!("It {wait}")),
        None if !is_behind => (Health::Healthy, String::new()),
        None if pool.is_some_and(|pool| pool.spec.paused == Some(true) || pool_status::is_closed(pool)) => {
            (Health::Paused, String::new())
        }
        None => (Health::Progressing, String::new()),
    }
}

/// Whether a node has come back from a config, and has not settled on another since.
pub(crate) fn has_rolled_back(node: &NodeState) -> bool {
    node.rolled_back.is_some() && node.is_updating()
}

fn wait_of(node: &NodeState) -> Option<Wait> {
    Some(match (node.activity, node.drain) {
        (None, _) => Wait::NoAgent,
        _ if node.is_failing() && has_rolled_back(node) => Wait::RolledBack,
        _ if node.is_failing() => Wait::Failing,
        (Some(Activity::Rebooting), _) => Wait::Rebooting,
        (_, Drain::Requested) => node.drain_blocker.clone().map_or(Wait::Draining, Wait::DrainBlocked),
        _ if node.is_updating() && node.impediment != Some(Impediment::NotReady) => Wait::Updating,
        _ => Wait::OutOfService(node.impediment?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on(config: &str, name: &str) -> NodeState {
        let config = Some(config.to_owned());
        let activity = Some(Activity::Done);
        NodeState {
            name: name.into(),
            current: config.clone(),
            desired: config,
            activity,
            ..NodeState::default()
        }
    }

    fn started(max_unavailable: usize, nodes: &[NodeState]) -> Vec<&str> {
        let goal = Goal { config: "new", max_unavailable, paused: false };
        decide(goal, nodes).start.into_iter().map(|node| node.name.as_str()).collect()
    }

    #[test]
    fn a_node_that_an_administrator_cordoned_is_skipped_and_counts() {
        let cordoned = NodeState { impediment: Some(Impediment::Cordoned), ..on("old", "a") };
        let nodes = [cordoned, on("old", "b"), on("old", "c")];
        assert_eq!(started(2, &nodes), ["b"]);
        let held = decide(Goal { config: "new", max_unavailable: 1, paused: false }, &nodes);
        assert_eq!(
            held,
            Decision { start: vec![], waits: vec![(&nodes[0], Wait::OutOfService(Impediment::Cordoned))] }
        );
    }

    #[test]
    fn a_node_stuck_on_a_bad_config_is_retargeted_and_no_other_starts() {
        let stuck =
            NodeState { desired: Some("bad".into()), activity: Some(Activity::Degraded), ..on("old", "b") };
        assert_eq!(started(1, &[on("old", "a"), stuck]), ["b"]);
    }

    #[test]
    fn a_rollback_stops_the_pool_whatever_its_limit_and_that_node_tries_the_next_config_alone() {
        let back_from = |config: &str| NodeState {
            desired: Some(config.into()),
            rolled_back: Some(config.into()),
            activity: Some(Activity::Degraded),
            ..on("old", "b")
        };
        assert_eq!(started(9, &[on("old", "a"), back_from("new")]), [""; 0]);
        assert_eq!(started(9, &[on("old", "a"), back_from("bad")]), ["b"]);
    }

    #[test]
    fn outside_a_window_an_update_can_only_be_called_off() {
        let leaving = |config, name| NodeState { desired: Some("bad".into()), ..on(config, name) };
        let nodes = [on("old", "a"), leaving("old", "b"), leaving("new", "c")];
        let decision = decide_when(false, Goal { config: "new", max_unavailable: 9, paused: false }, &nodes);
        assert_eq!(decision.start, [&nodes[2]]);
    }

    #[test]
    fn zones_go_one_after_another_and_a_node_with_no_agent_never_goes() {
        let zoned = |name, zone: &str| NodeState { zone: Some(zone.into()), ..on("old", name) };
        let bare = NodeState { name: "e".into(), ..NodeState::default() };
        let nodes = [on("old", "a"), zoned("b", "2"), zoned("c", "1"), zoned("d", "2"), bare];
        assert_eq!(started(9, &nodes), ["c", "b", "d", "a"]);
    }

    #[test]
    fn a_paused_pool_starts_nothing() {
        let nodes = [on("old", "a")];
        assert_eq!(
            decide(Goal { config: "new", max_unavailable: 1, paused: true }, &nodes),
            Decision::default()
        );
    }
}
