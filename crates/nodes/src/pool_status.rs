//! A pool's counts and conditions, and what they mean for its health.

use drover_api::machine_config::{MachineConfigPool, MachineConfigPoolStatus};
use drover_kubernetes::{Health, conditions};
use jiff::Timestamp;

use crate::maintenance::Closure;
use crate::node_state::NodeState;
use crate::pools;
use crate::rollout::Wait;

const UPDATED: &str = "Updated";
const UPDATING: &str = "Updating";
const DEGRADED: &str = "Degraded";
const NODE_DEGRADED: &str = "NodeDegraded";
const RENDER_DEGRADED: &str = "RenderDegraded";

/// The reason of `Updating` when only a person can move the rollout on.
const BLOCKED: &str = "Blocked";

/// The reasons of `Updating` when the next node may not start yet.
const OUTSIDE_WINDOW: &str = "OutsideMaintenanceWindow";
const VETOED: &str = "Vetoed";

/// The reason of `NodeDegraded` when a node has come back from a config.
const ROLLED_BACK: &str = "RolledBack";

/// Items that a condition spells out. The rest are counted.
const MOST_NAMED: usize = 10;

/// How the merge of a pool's configs went.
#[derive(Clone, Debug, Default)]
pub struct RenderReport {
    /// Why there is no new rendered config.
    pub errors: Vec<String>,
    /// What may surprise the configs' authors.
    pub warnings: Vec<String>,
    /// A new rendered config is waiting for the changes to stop.
    pub is_settling: bool,
}

/// What the controller has seen of a pool.
pub struct Observed<'a> {
    /// Its configs.
    pub render: &'a RenderReport,
    /// Its nodes.
    pub nodes: &'a [NodeState],
    /// What its rollout waits for.
    pub waits: &'a [(&'a NodeState, Wait)],
    /// The nodes that it shares with other custom pools, with the names of all those pools.
    pub contested: &'a [(String, Vec<String>)],
    /// Why it may start no node now.
    pub closure: Option<&'a Closure>,
}

/// The status that a pool should have.
pub fn status(pool: &MachineConfigPool, observed: &Observed<'_>, now: Timestamp) -> MachineConfigPoolStatus {
    let Observed { render, nodes, waits, contested, closure } = *observed;
    let target = pools::target(pool).unwrap_or_default();
    let count = |test: &dyn Fn(&NodeState) -> bool| {
        nodes.iter().filter(|node| test(node)).count().try_into().unwrap_or(i32::MAX)
    };
    let mut status = MachineConfigPoolStatus {
        observed_generation: pool.metadata.generation.unwrap_or_default(),
        machine_count: count(&|_| true),
        updated_machine_count: count(&|node| node.runs(target)),
        ready_machine_count: count(&|node| node.runs(target) && node.impediment.is_none()),
        unavailable_machine_count: count(&NodeState::is_unavailable),
        degraded_machine_count: count(&NodeState::is_failing),
        ..pool.status.clone().unwrap_or_default()
    };
    let has_arrived = !target.is_empty() && status.updated_machine_count == status.machine_count;
    if has_arrived {
        status.configuration.clone_from(&pool.spec.configuration);
    }
    let is_updated = has_arrived && status.unavailable_machine_count == 0 && !render.is_settling;
    let mut set = |kind, holds, reason: &str, message: &str| {
        conditions::set(&mut status.conditions, kind, Some(holds), reason, message, now);
    };

    let updated = if is_updated { format!("All nodes are updated with {target}") } else { String::new() };
    set(UPDATED, is_updated, "", &updated);
    let named = |(node, wait): &(&NodeState, Wait)| format!("node {} {wait}", node.name);
    let awaited = listed(waits.iter().map(named).collect());
    let is_blocked = !waits.is_empty() && waits.iter().all(|(_, wait)| wait.needs_help());
    let is_held = |node: &NodeState| node.activity.is_some() && node.desired.as_deref() != Some(target);
    let closure = closure.filter(|_| nodes.iter().any(is_held));
    match pool.spec.paused {
        _ if is_updated => set(UPDATING, false, "", ""),
        _ if render.is_settling => {
            set(UPDATING, true, "Settling", "Waiting for the configs to stop changing")
        }
        _ if target.is_empty() => set(UPDATING, false, "", "No config has been rendered"),
        Some(true) if !has_arrived => {
            set(UPDATING, false, "Paused", &format!("Paused before updating to {target}"))
        }
        _ if has_arrived => set(UPDATING, true, BLOCKED, &format!("All nodes run {target}, but {awaited}")),
        _ => match closure {
            Some(closure) if !nodes.iter().any(NodeState::is_updating) => {
                let reason = if matches!(closure, Closure::Veto(_)) { VETOED } else { OUTSIDE_WINDOW };
                set(UPDATING, false, reason, &format!("Waiting to update to {target}: {closure}"));
            }
            _ => {
                let reason = if is_blocked { BLOCKED } else { "" };
                let rest = closure.map(|closure| format!("; the rest wait: {closure}")).unwrap_or_default();
                set(UPDATING, true, reason, &format!("All nodes are updating to {target}: {awaited}{rest}"));
            }
        },
    }

    let failing = nodes.iter().filter(|node| node.is_failing());
    let failing = failing.map(|node| format!("Node {} is reporting: {}", node.name, node.reason));
    let clashing = contested.iter().map(|(node, pools)| {
        format!("Node {node} is in more than one custom pool ({}), so none updates it", pools.join(", "))
    });
    let node_faults = listed(failing.chain(clashing).collect());
    let node_reason = match node_faults.as_str() {
        "" => "",
        _ if waits.iter().any(|(_, wait)| *wait == Wait::RolledBack) => ROLLED_BACK,
        _ => "NodesFailing",
    };
    set(NODE_DEGRADED, !node_faults.is_empty(), node_reason, &node_faults);

    let render_faults = listed(render.errors.clone());
    match (render.errors.is_empty(), render.warnings.is_empty()) {
        (false, _) => set(RENDER_DEGRADED, true, "InvalidConfig", &render_faults),
        (true, false) => set(RENDER_DEGRADED, false, "Warnings", &listed(render.warnings.clone())),
        (true, true) => set(RENDER_DEGRADED, false, "", ""),
    }
    let faults = listed([render_faults, node_faults].into_iter().filter(|text| !text.is_empty()).collect());
    set(DEGRADED, !faults.is_empty(), "", &faults);
    status
}

fn listed(items: Vec<String>) -> String {
    drover_manifest::listed(items, MOST_NAMED)
}

/// A pool's health and the reason for it, from its status alone.
pub fn assess(pool: &MachineConfigPool) -> (Health, String) {
    let Some(status) = pool.status.as_ref().filter(|_| is_current(pool)) else {
        return (Health::Progressing, "Waiting for the controller".to_owned());
    };
    let holding = |kind| conditions::holding(&status.conditions, kind);
    if let Some(fault) = [DEGRADED, RENDER_DEGRADED, NODE_DEGRADED]
        .into_iter()
        .filter_map(holding)
        .find(|fault| !fault.message.is_empty())
        .or(holding(DEGRADED))
    {
        return (Health::Degraded, fault.message.clone());
    }
    let progress = conditions::find(&status.conditions, UPDATING).map(|condition| condition.message.clone());
    match (holding(UPDATED), holding(UPDATING), pool.spec.paused) {
        (Some(_), ..) => (Health::Healthy, String::new()),
        (None, None, Some(true)) => (Health::Paused, progress.unwrap_or_default()),
        (None, None, _) if is_closed(pool) => (Health::Paused, progress.unwrap_or_default()),
        _ => (Health::Progressing, progress.unwrap_or_default()),
    }
}

fn has_reason(pool: &MachineConfigPool, kind: &str, reasons: &[&str]) -> bool {
    let found = pool.status.as_ref().and_then(|status| conditions::find(&status.conditions, kind));
    found.is_some_and(|condition| reasons.contains(&condition.reason.as_str()))
}

/// Whether a pool's rollout waits for a maintenance window, or for a veto to be lifted.
pub fn is_closed(pool: &MachineConfigPool) -> bool {
    has_reason(pool, UPDATING, &[OUTSIDE_WINDOW, VETOED])
}

/// Whether a pool has stopped at a node that rolled back.
pub fn has_rolled_back(pool: &MachineConfigPool) -> bool {
    has_reason(pool, NODE_DEGRADED, &[ROLLED_BACK])
}

/// Whether a pool is degraded by its configs, and not only by its nodes.
pub fn cannot_render(pool: &MachineConfigPool) -> bool {
    pool.status
        .as_ref()
        .is_some_and(|status| conditions::holding(&status.conditions, RENDER_DEGRADED).is_some())
}

/// Whether a pool's status describes its spec as it is now.
pub fn is_current(pool: &MachineConfigPool) -> bool {
    pool.status.as_ref().is_some_and(|status| Some(status.observed_generation) >= pool.metadata.generation)
}
