//! Carries a machine's decisions out.

use std::sync::Arc;
use std::time::Duration;

use drover_api::machine::{Machine, MachineStatus, Phase};
use drover_kubernetes::drain::{self, Purpose};
use drover_kubernetes::{Cluster, Error, Key, Next, Queue, Step, conditions, node};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::json;

use super::decide::{self, DRAIN_BLOCKED, DRAIN_PENDING, DRAINED, INSTANCE_EXISTS, NOT_CREATED};
use super::{Action, Decision, FINALIZER, Observed, Sighting, link};
use crate::{Provider, ProviderError, Providers};

const MACHINES_AT_ONCE: usize = 16;

/// The wait for a provider, or for another machine.
const POLL: Duration = Duration::from_secs(5);

/// Nothing tells us when an instance vanishes, so each is looked for this often.
const RESYNC: Duration = Duration::from_secs(600);

struct Controller {
    cluster: Cluster,
    providers: Providers,
    /// Held from looking for another control-plane node that is leaving until this one is marked as leaving.
    control_plane_turn: tokio::sync::Mutex<()>,
}

/// Runs the Machine controller. It never returns.
pub async fn run(cluster: Cluster, providers: Providers) {
    let (machines, nodes) = (cluster.cache::<Machine>(), cluster.cache::<Node>());
    tokio::join!(machines.listed(), nodes.listed());

    let queue = Queue::default();
    let (on_machine, on_node) = (queue.clone(), queue.clone());
    machines.on_change(move |machine| on_machine.add(Key::of(machine)));
    nodes.on_change(move |node| {
        let search = || {
            machines
                .list()
                .iter()
                .find(|machine| link::is_node_of(node, machine))
                .map(|found| Key::of(&**found))
        };
        link::machine_of(node).or_else(search).into_iter().for_each(|key| on_node.add(key));
    });
    let controller = Controller { cluster, providers, control_plane_turn: tokio::sync::Mutex::default() };
    queue.run(MACHINES_AT_ONCE, |key| controller.pass(key)).await;
}

impl Controller {
    async fn pass(&self, key: Key) -> Result<Next, Error> {
        let Some(machine) = self.cluster.cache::<Machine>().get(&key) else { return Ok(Next::OnChange) };
        let provider = self.providers.of(&machine);
        let instance = match &provider {
            Err(reason) => Sighting::NoProvider(reason.clone()),
            Ok(provider) => match provider.find(&machine).await {
                Ok(found) => found.map_or(Sighting::Absent, Sighting::Present),
                Err(error) => Sighting::Unknown(error.to_string()),
            },
        };
        let node = self.node_of(&machine).await?;
        let is_deleting = machine.metadata.deletion_timestamp.is_some();
        let leaving = node.as_deref().filter(|node| is_deleting && node::is_control_plane(node));
        let _turn = if leaving.is_some() { Some(self.control_plane_turn.lock().await) } else { None };
        let queued_behind = leaving.and_then(|node| self.other_control_plane_leaving(node));

        let observed = Observed {
            machine: &machine,
            instance: &instance,
            node: node.as_deref(),
            queued_behind: queued_behind.as_deref(),
        };
        let Decision { status, action } = decide::decide(&observed, Timestamp::now());
        let machine = self.write_status(&machine, |old| *old = status).await?;
        match (action, provider, node) {
            (Action::Poll, ..) => return Ok(Next::After(POLL)),
            (Action::AddFinalizer, ..) => self.set_finalizer(&machine, true).await?,
            (Action::RemoveFinalizer, ..) => self.set_finalizer(&machine, false).await?,
            (Action::CreateInstance, Ok(provider), _) => return self.create(&machine, provider).await,
            (Action::PatchMachine(patch), ..) => drop(self.cluster.update(&machine, patch).await?),
            (Action::PatchNode(patch), _, Some(node)) => self.patch_node(&machine, &node, patch).await?,
            (Action::Drain, _, Some(node)) => return self.drain(&machine, &node).await,
            (Action::DeleteInstance, Ok(provider), _) => return Ok(self.delete(&machine, provider).await),
            (Action::DeleteNode, _, Some(node)) => {
                self.cluster.delete(&*node).await?;
                self.cluster.announce(&machine, "NodeDeleted", &format!("deleted node/{}", node.name_any()));
            }
            _ => {}
        }
        Ok(Next::After(RESYNC))
    }

    async fn node_of(&self, machine: &Machine) -> Result<Option<Arc<Node>>, Error> {
        let nodes = self.cluster.cache::<Node>();
        let is_own = |node: &Arc<Node>| link::is_node_of(node, machine);
        let linked = machine.status.as_ref().and_then(|status| status.node_ref.as_ref()?.name.as_ref());
        let cached = linked.and_then(|name| nodes.get(&Key::named(name))).filter(is_own);
        let cached = cached.or_else(|| nodes.list().into_iter().find(is_own));
        if cached.is_some() || linked.is_some() || machine.metadata.deletion_timestamp.is_none() {
            return Ok(cached);
        }
        // A node that has only just registered would be left behind for good.
        let live =
            self.cluster.all::<Node>().list(&ListParams::default()).await.step(|| "list the nodes".into())?;
        Ok(live.into_iter().map(Arc::new).find(is_own))
    }

    /// Two at once could cost etcd its quorum.
    fn other_control_plane_leaving(&self, own: &Node) -> Option<String> {
        let is_leaving = |node: &Node| Purpose::MachineDeletion.holds(node) && node::is_control_plane(node);
        let nodes = self.cluster.cache::<Node>().list();
        let leaving: Vec<_> =
            nodes.iter().filter(|node| is_leaving(node)).map(|node| node.name_any()).collect();
        leaving.first().filter(|_| !leaving.contains(&own.name_any())).cloned()
    }

    async fn write_status(
        &self,
        machine: &Machine,
        change: impl FnOnce(&mut MachineStatus),
    ) -> Result<Machine, Error> {
        let old = machine.status.clone().unwrap_or_default();
        let mut new = old.clone();
        change(&mut new);
        if new == old {
            return Ok(machine.clone());
        }
        new.last_updated = Some(Time(Timestamp::now()));
        let written =
            self.cluster.update_status(&Machine { status: Some(new.clone()), ..machine.clone() }).await?;
        match new.phase.filter(|phase| old.phase != Some(*phase)) {
            Some(Phase::Failed) => {
                self.cluster.warn(machine, "Failed", &new.error_message.unwrap_or_default())
            }
            Some(Phase::Running) => self.cluster.announce(machine, "Running", "running"),
            _ => {}
        }
        Ok(written)
    }

    async fn set_condition(
        &self,
        machine: &Machine,
        kind: &str,
        holds: bool,
        reason: &str,
        message: &str,
    ) -> Result<(), Error> {
        let set = |status: &mut MachineStatus| {
            conditions::set(&mut status.conditions, kind, Some(holds), reason, message, Timestamp::now());
        };
        self.write_status(machine, set).await.map(drop)
    }

    async fn set_finalizer(&self, machine: &Machine, is_wanted: bool) -> Result<(), Error> {
        let others =
            machine.finalizers().iter().map(String::as_str).filter(|finalizer| *finalizer != FINALIZER);
        let finalizers: Vec<_> = others.chain(is_wanted.then_some(FINALIZER)).collect();
        self.cluster.update(machine, json!({"metadata": {"finalizers": finalizers}})).await.map(drop)
    }

    async fn create(&self, machine: &Machine, provider: &dyn Provider) -> Result<Next, Error> {
        match provider.create(machine).await {
            Ok(instance) => {
                if let Some(patch) = link::machine_patch(machine, &instance) {
                    self.cluster.update(machine, patch).await?;
                }
            }
            Err(ProviderError::Invalid(cause)) => {
                self.write_status(machine, |status| decide::fail(status, "InvalidConfiguration", &cause))
                    .await?;
            }
            Err(cause) => {
                let message = format!("Cannot create the instance yet: {cause}");
                self.set_condition(machine, INSTANCE_EXISTS, false, NOT_CREATED, &message).await?;
            }
        }
        Ok(Next::After(POLL))
    }

    async fn patch_node(
        &self,
        machine: &Machine,
        node: &Node,
        patch: serde_json::Value,
    ) -> Result<(), Error> {
        let outcome = self.cluster.update(node, patch).await.map(drop);
        if let Some(refusal) = outcome.as_ref().err().filter(|error| error.is_refusal() && !error.is_stale())
        {
            self.set_condition(machine, link::NODE_LINKED, false, "NodeUpdateRefused", &refusal.to_string())
                .await?;
        }
        outcome
    }

    async fn drain(&self, machine: &Machine, node: &Node) -> Result<Next, Error> {
        let (node, remaining) = drain::drain(&self.cluster, node, Purpose::MachineDeletion).await?;
        if remaining.is_empty() {
            self.set_condition(machine, DRAINED, true, "", "The node was drained").await?;
            self.cluster.announce(&node, "Drain", "drained");
        } else {
            let reason = if remaining.is_blocked() { DRAIN_BLOCKED } else { DRAIN_PENDING };
            self.set_condition(machine, DRAINED, false, reason, &format!("Draining: {remaining}")).await?;
        }
        Ok(Next::After(remaining.retry_after()))
    }

    async fn delete(&self, machine: &Machine, provider: &dyn Provider) -> Next {
        match async { provider.delete(machine).await.and(provider.find(machine).await) }.await {
            Ok(None) => {
                self.cluster.announce(machine, "InstanceDeleted", "deleted its instance");
                return Next::After(Duration::ZERO);
            }
            Ok(Some(_)) => {}
            Err(error) => {
                self.cluster.warn(machine, "FailedDelete", &format!("cannot delete its instance: {error}"))
            }
        }
        Next::After(POLL)
    }
}
