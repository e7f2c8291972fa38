//! One pass over a pool: publish its config, start its next nodes, and write its status.

use std::sync::Arc;
use std::time::Duration;

use drover_api::machine_config::{MachineConfig, MachineConfigPool};
use drover_kubernetes::{Cluster, Error, Key, Next, Queue, rollout_lease};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use super::publish::{Published, Publisher, QUIET};
use crate::maintenance::{self, Closure};
use crate::node_state::{Activity, NodeState, annotation};
use crate::pool_status::{self, Observed};
use crate::pools::{self, Membership, Memberships};
use crate::render;
use crate::rollout::{self, Decision, Goal};

const POOLS_AT_ONCE: usize = 4;

/// A window opens by the wall clock, which may be set while a timer runs.
const LONGEST_TIMER: Duration = Duration::from_secs(60);

/// Nothing announces that a cache has caught up, if nothing had changed.
const WHILE_BLIND: Duration = Duration::from_millis(500);

pub(super) async fn run(cluster: &Cluster) {
    let (pools, configs) = (cluster.cache::<MachineConfigPool>(), cluster.cache::<MachineConfig>());
    let nodes = cluster.cache::<Node>();
    tokio::join!(pools.listed(), configs.listed(), nodes.listed());

    // Any change can move a node or a config from one pool to another, and pools are few.
    let queue = Queue::default();
    let wake_all = {
        let (queue, pools) = (queue.clone(), Arc::downgrade(&pools));
        move || {
            pools.upgrade().iter().flat_map(|pools| pools.list()).for_each(|pool| queue.add(Key::of(&*pool)))
        }
    };
    let (on_config, on_node, on_lease, own) =
        (wake_all.clone(), wake_all.clone(), wake_all.clone(), queue.clone());
    let leases = rollout_lease::watch(cluster);
    let lease_changed = Arc::new(Mutex::new(None));
    let changed = lease_changed.clone();
    leases.on_change(move |_| {
        *changed.lock() = Some(Instant::now());
        on_lease();
    });
    configs.on_change(move |_| on_config());
    nodes.on_change(move |_| on_node());
    pools.on_change(move |pool| {
        own.add(Key::of(pool));
        wake_all();
    });
    let publisher = Publisher::default();
    // The configs that are generated from a sync's last objects come a moment after it ends.
    let syncing = || {
        let afterwards = lease_changed.lock().and_then(|at: Instant| QUIET.checked_sub(at.elapsed()));
        rollout_lease::remaining(&leases.list(), Timestamp::now()).max(afterwards)
    };
    queue.run(POOLS_AT_ONCE, |key| pass(cluster, &publisher, key, syncing())).await;
}

/// `syncing` is how much longer a sync that is applying node configuration may take.
async fn pass(
    cluster: &Cluster,
    publisher: &Publisher,
    key: Key,
    syncing: Option<Duration>,
) -> Result<Next, Error> {
    let pools = cluster.cache::<MachineConfigPool>();
    let Some(pool) = pools.get(&key).filter(|pool| pool.metadata.deletion_timestamp.is_none()) else {
        publisher.forget(&key.name);
        // Without these, nodes would go unmanaged and nothing would say so.
        if let Some(built_in) = pools::built_in().iter().find(|pool| pool.name_any() == key.name)
            && cluster.create(built_in).await?.is_some()
        {
            cluster.warn(
                built_in,
                "Restored",
                "a built-in pool cannot be deleted, so it is back, with its defaults",
            );
        }
        return Ok(Next::OnChange);
    };
    let Published { mut pool, report, settles_in } = publisher.publish(cluster, &pool, syncing).await?;

    // Without these watches, nodes may be down or the pool paused, unseen.
    let is_blind = !pools.is_current() || !cluster.cache::<Node>().is_current();
    let memberships = Memberships::new(pools.list().iter().map(Arc::as_ref));
    let (mut members, mut contested) = (Vec::new(), Vec::new());
    for node in cluster.cache::<Node>().list() {
        match memberships.of(node.labels()) {
            Membership::Pool(name) if name == key.name => members.push(node),
            Membership::Contested(names) if names.contains(&key.name) => {
                contested.push((node.name_any(), names))
            }
            _ => {}
        }
    }
    pass_on_drift_mode(cluster, &pool, &mut members).await?;
    let now = Timestamp::now();
    let closure = maintenance::closure(&pool, pools.list().iter().map(Arc::as_ref), now);
    let nodes: Vec<_> = members.iter().map(|node| state_in(&pool, node)).collect();
    let mut decision = Decision::default();
    if let (Some(config), Ok(max_unavailable)) =
        (pools::target(&pool), pools::max_unavailable(&pool, nodes.len()))
    {
        // A node that started on the old target now would have to reboot again.
        let paused = pool.spec.paused == Some(true) || report.is_settling || syncing.is_some() || is_blind;
        decision = rollout::decide_when(closure.is_none(), Goal { config, max_unavailable, paused }, &nodes);
        for chosen in &decision.start {
            let Some(node) = members.iter().find(|node| node.name_any() == chosen.name) else { continue };
            cluster
                .update(&**node, json!({"metadata": {"annotations": {annotation::DESIRED_CONFIG: config}}}))
                .await?;
            cluster.announce(&**node, "SetDesiredConfig", &format!("moving to {config}"));
        }
    }

    let observed = Observed {
        render: &report,
        nodes: &nodes,
        waits: &decision.waits,
        contested: &contested,
        closure: closure.as_ref(),
    };
    let status = Some(pool_status::status(&pool, &observed, now));
    if status != pool.status {
        let before = std::mem::replace(&mut pool.status, status);
        let pool = cluster.update_status(&pool).await?;
        let before = MachineConfigPool { status: before, ..pool.clone() };
        if pool_status::cannot_render(&pool) && !pool_status::cannot_render(&before) {
            cluster.warn(&pool, "RenderDegraded", &report.errors.join("; "));
        }
        if let Some(config) = pools::reached(&pool).filter(|config| pools::reached(&before) != Some(config))
            && !nodes.is_empty()
        {
            cluster.announce(&pool, "Updated", &format!("every node runs {config}"));
        }
    }
    let opens_in = match closure {
        Some(Closure::Window(Some(next))) => Some(next.duration_since(now).unsigned_abs().min(LONGEST_TIMER)),
        _ => None,
    };
    Ok(is_blind
        .then_some(WHILE_BLIND)
        .or(settles_in)
        .or(syncing)
        .or(opens_in)
        .map_or(Next::OnChange, Next::After))
}

/// An empty pool does not wait for a node that has no agent, as in a cluster that uses drover for other things.
fn state_in(pool: &MachineConfigPool, node: &Node) -> NodeState {
    let state = NodeState::of(node);
    if state.activity.is_some() || !pools::is_empty(pool) {
        return state;
    }
    let config = pools::target(pool).map(str::to_owned);
    NodeState { current: config.clone(), desired: config, activity: Some(Activity::Done), ..state }
}

/// An agent reads only its own node.
async fn pass_on_drift_mode(
    cluster: &Cluster,
    pool: &MachineConfigPool,
    members: &mut [Arc<Node>],
) -> Result<(), Error> {
    let mode = pool.annotations().get(annotation::DRIFT).filter(|mode| *mode == annotation::REPAIR);
    for node in members.iter_mut().filter(|node| node.annotations().get(annotation::DRIFT) != mode) {
        let patch = json!({"metadata": {"annotations": {annotation::DRIFT: mode}}});
        *node = Arc::new(cluster.update(&**node, patch).await?);
    }
    Ok(())
}

/// Whether a pool's target and status reflect these configs, which its status alone cannot show.
pub fn is_caught_up<'a>(
    pool: &MachineConfigPool,
    configs: impl IntoIterator<Item = &'a MachineConfig>,
) -> bool {
    let is_valid = !crate::validate::pool(pool).iter().any(|finding| finding.is_error());
    match render::render(&pool.name_any(), &render::sources(pool, configs)).config.filter(|_| is_valid) {
        Some(rendered) => {
            pools::target(pool) == rendered.metadata.name.as_deref() && !pool_status::cannot_render(pool)
        }
        None => pool_status::cannot_render(pool),
    }
}
