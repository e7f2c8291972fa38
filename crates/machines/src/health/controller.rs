//! Carries a health check's decisions out.
//!
//! The caches only ever suggest a deletion. The decision that is acted on is made again, from the machines, the
//! nodes and the check as the API server has them now.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use drover_api::machine::{Machine, MachineHealthCheck};
use drover_kubernetes::{Cluster, Error, Key, Next, Queue, Step, conditions, crds};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;

use super::decide::{Decision, Fate, REMEDIATION_ALLOWED, TOO_MANY, Unhealthy, decide};
use crate::facts::live_nodes;

/// Checks may cover the same machines, and each must see what the last has deleted.
const CHECKS_AT_ONCE: usize = 1;

/// A pass deletes no more than this, so that no deletion rests on an old reading.
const DELETIONS_PER_PASS: usize = 16;

struct Controller {
    cluster: Cluster,
    /// For each check, the machines whose present fate has had its event.
    told: Mutex<HashMap<Key, BTreeSet<(String, Fate)>>>,
}

/// Runs the MachineHealthCheck controller, once the kind is installed. It never returns.
pub async fn run(cluster: Cluster) {
    crds::served::<MachineHealthCheck>(&cluster).await;
    let (checks, machines, nodes) =
        (cluster.cache::<MachineHealthCheck>(), cluster.cache::<Machine>(), cluster.cache::<Node>());
    tokio::join!(checks.listed(), machines.listed(), nodes.listed());

    let queue = Queue::default();
    let wake_all = {
        let (queue, checks) = (queue.clone(), checks.clone());
        move || checks.list().iter().for_each(|check| queue.add(Key::of(&**check)))
    };
    let (on_node, changed) = (wake_all.clone(), queue.clone());
    machines.on_change(move |_| wake_all());
    nodes.on_change(move |_| on_node());
    checks.on_change(move |check| changed.add(Key::of(check)));

    let controller = Controller { cluster, told: Mutex::default() };
    queue.run(CHECKS_AT_ONCE, |key| controller.pass(key)).await;
}

impl Controller {
    async fn pass(&self, key: Key) -> Result<Next, Error> {
        let is_alive = |check: &MachineHealthCheck| check.metadata.deletion_timestamp.is_none();
        let Some(check) =
            self.cluster.cache::<MachineHealthCheck>().get(&key).filter(|check| is_alive(check))
        else {
            self.told.lock().remove(&key);
            return Ok(Next::OnChange);
        };
        let (machines, nodes) =
            (self.cluster.cache::<Machine>().list_in(&key.namespace), self.cluster.cache());
        let decision = decide(
            &check,
            machines.iter().map(Arc::as_ref),
            |name| nodes.get(&Key::named(name)),
            Timestamp::now(),
        );
        if decision.deletions().next().is_none() {
            return self.report(&check, &decision).await;
        }

        // Nodes are read after machines, so that one which has just been linked does not look lost.
        let machines = Api::<Machine>::namespaced(self.cluster.client(), &key.namespace);
        let machines = machines.list(&ListParams::default()).await.step(|| "list the machines".into())?.items;
        let nodes = live_nodes(&self.cluster).await?;
        let checks = Api::<MachineHealthCheck>::namespaced(self.cluster.client(), &key.namespace);
        let live =
            checks.get_opt(&key.name).await.step(|| format!("read machinehealthcheck/{}", key.name))?;
        let Some(check) = live.filter(is_alive) else { return Ok(Next::OnChange) };

        let decision = decide(&check, &machines, |name| nodes.get(name).cloned(), Timestamp::now());
        let next = self.report(&check, &decision).await?;
        let mut outcome = Ok(next);
        for each in decision.deletions().take(DELETIONS_PER_PASS) {
            // One that admission protects must not keep the others.
            outcome = self.delete(&check, each).await.and(outcome);
        }
        outcome
    }

    async fn delete(&self, check: &MachineHealthCheck, unhealthy: &Unhealthy<'_>) -> Result<(), Error> {
        let Unhealthy { machine, why, .. } = unhealthy;
        if let Err(error) = self.cluster.delete(*machine).await {
            self.cluster.warn(*machine, "MachineDeletionFailed", &error.to_string());
            return Err(error);
        }
        let message = format!("deleted by machinehealthcheck/{}, because it {why}", check.name_any());
        self.cluster.announce(*machine, "MachineDeleted", &message);
        Ok(())
    }

    async fn report(&self, check: &MachineHealthCheck, decision: &Decision<'_>) -> Result<Next, Error> {
        if check.status.as_ref() != Some(&decision.status) {
            let status = Some(decision.status.clone());
            self.cluster.update_status(&MachineHealthCheck { status, ..check.clone() }).await?;
            let [before, after] = [check.status.as_ref(), Some(&decision.status)].map(|status| {
                conditions::find(&status?.conditions, REMEDIATION_ALLOWED)
                    .filter(|each| each.reason == TOO_MANY)
            });
            if let (None, Some(restriction)) = (before, after) {
                self.cluster.warn(check, "RemediationRestricted", &restriction.message);
            }
        }
        let mark = |each: &Unhealthy<'_>| (each.machine.name_any(), each.fate);
        let told = self.told.lock().insert(Key::of(check), decision.unhealthy.iter().map(mark).collect());
        let told = told.unwrap_or_default();
        for each in decision.unhealthy.iter().filter(|each| !told.contains(&mark(each))) {
            let reason = match each.fate {
                Fate::NoController => "SkippedNoController",
                Fate::Suspect | Fate::Held | Fate::NoProvider => "DetectedUnhealthy",
                Fate::Delete | Fate::Wait => continue,
            };
            self.cluster.announce(each.machine, reason, &each.describe());
        }
        Ok(decision.look_again_in().map_or(Next::OnChange, Next::After))
    }
}
