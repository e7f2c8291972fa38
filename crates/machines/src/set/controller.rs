//! Carries a set's decisions out.
//!
//! A cache may be stale, so it only ever suggests that a set needs machines made or removed. The decision that
//! is acted on is made again, from the set and its machines as the API server has them now.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use drover_api::machine::{Machine, MachineSet};
use drover_kubernetes::{Cluster, Error, Key, Next, Queue, Step, conditions, node};
use drover_manifest::{counted, some_of};
use futures::{StreamExt, TryStreamExt, future, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ListParams;
use kube::{Api, Resource, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::stale::Template;
use super::update::FAILED;
use super::{Decision, UP_TO_DATE, decide};
use crate::facts::{MOST_NAMED, controller_of, live_nodes, node_name};
use crate::machine::machine_of;

const SETS_AT_ONCE: usize = 4;
const MACHINES_PER_PAGE: u32 = 200;

/// Enough to keep etcd's writes batched. More only queues at the API server.
const REQUESTS_AT_ONCE: usize = 16;

/// A pass creates no more than this, so that a huge set is looked at again, and its status moves.
const CREATES_PER_PASS: usize = 2000;

/// A decision looks at every machine, so one that changes none is followed by a rest of this many times what it took.
/// Otherwise a change to each machine of a set would cost the square of its size.
const REST_FACTOR: u32 = 30;
const LONGEST_REST: Duration = Duration::from_secs(1);

/// With the suffix, a name then fits in a label, as the API server's own generated names do.
const LONGEST_PREFIX: usize = 58;

/// No vowels, so that no word is spelled by chance.
const SUFFIX_ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

struct Controller {
    cluster: Cluster,
    /// Names whose creation failed or got no answer, and so may yet land. They are tried again before any new
    /// one, which cannot make a second machine, and keeps a refusal's message the same from pass to pass.
    unconfirmed: Mutex<HashMap<Key, BTreeSet<String>>>,
}

/// Runs the MachineSet controller. It never returns.
pub async fn run(cluster: Cluster) {
    let (sets, machines, nodes) =
        (cluster.cache::<MachineSet>(), cluster.cache::<Machine>(), cluster.cache::<Node>());
    tokio::join!(sets.listed(), machines.listed(), nodes.listed());

    let queue = Queue::default();
    let wake_sets_of = {
        let (queue, sets) = (queue.clone(), sets.clone());
        move |machine: &Machine| match controller_of(machine) {
            Some(owner) => queue.add(Key { name: owner.name.clone(), ..Key::of(machine) }),
            None => sets.list().iter().for_each(|set| queue.add(Key::of(&**set))),
        }
    };
    machines.on_change(wake_sets_of.clone());
    nodes.on_change(move |node| {
        machine_of(node).and_then(|key| machines.get(&key)).iter().for_each(|own| wake_sets_of(own))
    });
    let changed = queue.clone();
    sets.on_change(move |set| changed.add(Key::of(set)));

    let controller = Controller { cluster, unconfirmed: Mutex::default() };
    queue.run(SETS_AT_ONCE, |key| controller.pass(key)).await;
}

impl Controller {
    async fn pass(&self, key: Key) -> Result<Next, Error> {
        let Some(set) = self.cluster.cache::<MachineSet>().get(&key) else {
            self.unconfirmed.lock().remove(&key);
            return Ok(Next::OnChange);
        };
        let (started, cached) = (Instant::now(), self.cluster.cache::<Machine>().list());
        let nodes = self.cluster.cache::<Node>();
        let cached_node = |name: &str| nodes.get(&Key::named(name));
        let decision = decide_now(&set, cached.iter().map(Arc::as_ref), cached_node);
        if !decision.changes_machines() {
            let rested = started + (REST_FACTOR * started.elapsed()).min(LONGEST_REST);
            let next = self.report(&set, decision).await;
            sleep_until(rested).await;
            return next;
        }

        // The set is read last: a machine that its deletion removed must not be missed while it looks alive.
        let machines = self.live_machines(&key.namespace, &decision.status.label_selector).await;
        let machines = machines.step(|| format!("list the machines of machineset/{}", key.name))?;
        let sets = Api::<MachineSet>::namespaced(self.cluster.client(), &key.namespace);
        let live = sets.get_opt(&key.name).await.step(|| format!("read machineset/{}", key.name))?;
        let Some(set) = live.filter(|live| live.spec.selector == set.spec.selector) else {
            return Ok(Next::OnChange);
        };

        let mut decision = decide_now(&set, &machines, cached_node);
        if !decision.replace.is_empty() {
            // A machine that works is given up only for nodes that are ready now.
            let nodes = live_nodes(&self.cluster).await?;
            decision = decide_now(&set, &machines, |name| nodes.get(name).cloned());
        }
        let outcome = self.act(&set, &decision, &machines).await;
        if let Some(error) = outcome.as_ref().err().filter(|error| !error.is_stale()) {
            decision.status.error_reason = Some("ReplicaFailure".to_owned());
            decision.status.error_message = Some(error.to_string());
        } else if outcome.is_ok() && decision.changes_machines() {
            return Ok(Next::After(Duration::ZERO));
        }
        let next = self.report(&set, decision).await?;
        outcome.map(|()| next)
    }

    /// The pages are of one moment. Managed fields are most of a Machine in memory, so each page loses them at once.
    async fn live_machines(&self, namespace: &str, selector: &str) -> kube::Result<Vec<Machine>> {
        let api = Api::<Machine>::namespaced(self.cluster.client(), namespace);
        let mut asked = ListParams::default().labels(selector).limit(MACHINES_PER_PAGE);
        let mut machines = Vec::new();
        loop {
            let mut page = api.list(&asked).await?;
            page.items.iter_mut().for_each(|machine| machine.metadata.managed_fields = None);
            machines.append(&mut page.items);
            asked.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if asked.continue_token.is_none() {
                return Ok(machines);
            }
        }
    }

    async fn report(&self, set: &MachineSet, decision: Decision<'_>) -> Result<Next, Error> {
        if set.status.as_ref() != Some(&decision.status) {
            let written = self
                .cluster
                .update_status(&MachineSet { status: Some(decision.status), ..set.clone() })
                .await?;
            let [before, after] = [set, &written].map(|set| {
                conditions::find(&set.status.as_ref()?.conditions, UP_TO_DATE)
                    .filter(|each| each.reason == FAILED)
            });
            if let (None, Some(stop)) = (before, after) {
                self.cluster.warn(set, FAILED, &stop.message);
            }
        }
        Ok(decision
            .available_in
            .into_iter()
            .chain(decision.late_in)
            .min()
            .map_or(Next::OnChange, Next::After))
    }

    async fn act(
        &self,
        set: &MachineSet,
        decision: &Decision<'_>,
        existing: &[Machine],
    ) -> Result<(), Error> {
        let adopt = async |machine: &Machine| {
            let owners: Vec<_> =
                machine.owner_references().iter().cloned().chain(owner_reference(set)).collect();
            self.cluster.update(machine, json!({"metadata": {"ownerReferences": owners}})).await?;
            self.cluster.announce(set, "Adopted", &format!("adopted machine/{}", machine.name_any()));
            Ok(())
        };
        self.each(set, decision.adopt.iter().map(|machine| adopt(machine)).collect()).await?;
        let deletions = decision.delete.iter().map(|machine| self.cluster.delete(*machine));
        let deleted = self.each(set, deletions.collect()).await?;
        if deleted > 0 {
            self.cluster.announce(set, "ScaledDown", &format!("deleting {}", counted(deleted, "machine")));
        }
        let deletions = decision.replace.iter().map(|machine| self.cluster.delete(*machine));
        let replaced = self.each(set, deletions.collect()).await?;
        if replaced > 0 {
            let names =
                some_of(decision.replace.iter().take(replaced).map(|each| each.name_any()), MOST_NAMED);
            self.cluster.announce(
                set,
                "Replacing",
                &format!("deleting {}: {names}", counted(replaced, "stale machine")),
            );
        }
        let names = self.names(set, decision.create.min(CREATES_PER_PASS), existing);
        if let Some((first, rest)) = names.split_first() {
            // If the API server refuses these machines, one refusal says so.
            self.create(set, first).await?;
            let created =
                1 + self.each(set, rest.iter().map(|name| self.create(set, name)).collect()).await?;
            self.cluster.announce(set, "ScaledUp", &format!("created {}", counted(created, "machine")));
        }
        Ok(())
    }

    /// Makes requests several at a time, and starts no more once the set has changed or is being deleted.
    /// Gives how many it made.
    async fn each(
        &self,
        set: &MachineSet,
        requests: Vec<impl Future<Output = Result<(), Error>>>,
    ) -> Result<usize, Error> {
        let (sets, key) = (self.cluster.cache::<MachineSet>(), Key::of(set));
        let is_unchanged = || {
            sets.get(&key).is_some_and(|now| {
                now.metadata.generation <= set.metadata.generation
                    && now.metadata.deletion_timestamp.is_none()
            })
        };
        let requests = stream::iter(requests).take_while(|_| future::ready(is_unchanged()));
        requests.buffer_unordered(REQUESTS_AT_ONCE).try_fold(0, async |made, ()| Ok(made + 1)).await
    }

    fn names(&self, set: &MachineSet, count: usize, existing: &[Machine]) -> Vec<String> {
        let mut taken: HashSet<_> = existing.iter().map(Machine::name_any).collect();
        let earlier = self.unconfirmed.lock().remove(&Key::of(set)).unwrap_or_default();
        let prefix = prefix(set);
        let fresh = std::iter::repeat_with(|| {
            let suffix =
                (0..5).filter_map(|_| fastrand::choice(SUFFIX_ALPHABET)).map(|letter| char::from(*letter));
            prefix.chars().chain(suffix).collect::<String>()
        });
        earlier.into_iter().chain(fresh).filter(|name| taken.insert(name.clone())).take(count).collect()
    }

    async fn create(&self, set: &MachineSet, name: &str) -> Result<(), Error> {
        let template = set.spec.template.clone();
        let mut machine = Machine::new(name, template.spec);
        machine.metadata.generate_name = Some(prefix(set));
        machine.metadata.namespace = set.namespace();
        machine.metadata.labels = Some(template.metadata.labels);
        machine.metadata.annotations = Some(template.metadata.annotations);
        machine.annotations_mut().extend(Template::new(&set.spec.template.spec).marks());
        machine.owner_references_mut().extend(owner_reference(set));

        // Noted first, because this future may be dropped with the request on its way.
        self.unconfirmed.lock().entry(Key::of(set)).or_default().insert(name.to_owned());
        self.cluster.create(&machine).await?;
        self.unconfirmed.lock().entry(Key::of(set)).or_default().remove(name);
        Ok(())
    }
}

fn decide_now<'a>(
    set: &MachineSet,
    machines: impl IntoIterator<Item = &'a Machine>,
    nodes: impl Fn(&str) -> Option<Arc<Node>>,
) -> Decision<'a> {
    let ready_since = |machine: &Machine| {
        let node = nodes(node_name(machine)?)?;
        let ready = node::condition(&node, "Ready").filter(|ready| ready.status == "True")?;
        Some(ready.last_transition_time.as_ref().map_or(Timestamp::UNIX_EPOCH, |time| time.0))
    };
    decide(set, machines, ready_since, Timestamp::now())
}

fn prefix(set: &MachineSet) -> String {
    format!("{}-", set.name_any()).chars().take(LONGEST_PREFIX).collect()
}

/// It blocks, so that a foreground deletion of the set waits for its machines to be drained.
fn owner_reference(set: &MachineSet) -> Option<OwnerReference> {
    let mut owner = set.controller_owner_ref(&())?;
    owner.block_owner_deletion = Some(true);
    Some(owner)
}
