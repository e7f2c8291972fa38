//! The two loops. One looks at the hub as a whole, and the other at one cluster at a time.

mod evaluate;
mod governor;
mod hub;
mod installs;
mod mirror;
mod objects;
mod resolver;
mod upgrades;

use std::sync::Arc;

use drover_api::policy::{
    ClusterGroupUpgrade, ConfigurationPolicy, ManagedClusterSet, ManagedClusterSetBinding, Placement,
    PlacementBinding, PlacementDecision, PlacementRule, Policy, PolicySet,
};
use drover_api::site::ManagedCluster;
use drover_kubernetes::{Cache, Cluster, Error, Key, Kind, Queue, spoke};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use parking_lot::Mutex;

use self::governor::Governor;
use self::hub::{PLACE, PROGRESS};
use crate::assignments::Assignments;
use crate::{replica, upgrade};

/// More than the clusters of the largest hubs, so that those which are silent never use up the turns.
const CLUSTERS_AT_ONCE: usize = 8192;

/// Enough to keep etcd's writes batched. More only queues at the hub's API server.
const WRITES_AT_ONCE: usize = 16;

/// What the loops share.
struct Shared {
    hub: Cluster,
    assignments: Mutex<Arc<Assignments>>,
    /// The hub's own passes.
    overall: Queue,
    /// A pass for each cluster, by name.
    clusters: Queue,
}

impl Shared {
    fn assignments(&self) -> Arc<Assignments> {
        self.assignments.lock().clone()
    }

    /// Asks for one of the hub's passes whenever an object of this kind changes, and waits for their first list.
    async fn follow<K: Kind>(&self, pass: &'static str) {
        let (cache, overall) = (self.hub.cache::<K>(), self.overall.clone());
        cache.on_change(move |_| overall.add(Key::named(pass)));
        cache.listed().await;
    }
}

/// Runs the controllers of policies. If `is_confined`, they dial no cluster beyond loopback. It never returns.
pub async fn run(hub: Cluster, is_confined: bool) {
    let shared =
        Shared { hub, assignments: Mutex::default(), overall: Queue::default(), clusters: Queue::default() };
    let credentials = Cache::<Secret>::watching(shared.hub.all(), spoke::LABEL);
    let policies = shared.hub.cache::<Policy>();
    tokio::join!(
        shared.follow::<ManagedCluster>(PLACE),
        shared.follow::<ManagedClusterSet>(PLACE),
        shared.follow::<ManagedClusterSetBinding>(PLACE),
        shared.follow::<Placement>(PLACE),
        shared.follow::<PlacementDecision>(PLACE),
        shared.follow::<PlacementRule>(PLACE),
        shared.follow::<PlacementBinding>(PLACE),
        shared.follow::<PolicySet>(PLACE),
        shared.follow::<ClusterGroupUpgrade>(PROGRESS),
        shared.follow::<ConfigurationPolicy>(PROGRESS),
        policies.listed(),
        credentials.listed(),
    );
    // Before any other pass, which would take the lack of assignments for their absence.
    hub::assign(&shared);

    let (overall, clusters) = (shared.overall.clone(), shared.clusters.clone());
    policies.on_change(move |policy| {
        overall.add(Key::named(if replica::is_root(policy) { PLACE } else { PROGRESS }));
        if !replica::is_root(policy) {
            clusters.add(Key::named(&policy.namespace().unwrap_or_default()));
        }
    });
    let clusters = shared.clusters.clone();
    credentials.on_change(move |secret| clusters.add(Key::named(&secret.namespace().unwrap_or_default())));
    let clusters = shared.clusters.clone();
    shared.hub.cache::<ClusterGroupUpgrade>().on_change(move |changed| {
        upgrade::active_clusters(changed).for_each(|name| clusters.add(Key::named(name)));
    });

    let governor = Governor::new(&shared, credentials, is_confined);
    let first = installs::FirstUpgrades::new(&shared);
    tokio::join!(
        shared.overall.run(1, |key| hub::pass(&shared, key)),
        shared.clusters.run(CLUSTERS_AT_ONCE, |key| governor.pass(key)),
        first.run(),
    );
}

/// Makes every request, so that one refusal holds up no other, and gives the gravest failure.
async fn attempt_all(requests: Vec<impl Future<Output = Result<(), Error>>>) -> Result<(), Error> {
    let outcomes: Vec<_> = stream::iter(requests).buffer_unordered(WRITES_AT_ONCE).collect().await;
    outcomes.into_iter().filter_map(Result::err).min_by_key(Error::is_stale).map_or(Ok(()), Err)
}

async fn write_statuses<K: Kind>(hub: &Cluster, objects: Vec<K>) -> Result<(), Error> {
    let write = async |object: K| hub.update_status(&object).await.map(drop);
    attempt_all(objects.into_iter().map(write).collect()).await
}
