//! Carries a machine's decisions out.

use std::sync::Arc;
use std::time::Duration;

use drover_api::machine::{Machine, MachineStatus, Phase};
use drover_kubernetes::drain::{self, Purpose};
use drover_kubernetes::{Cluster, Error, Index, Key, Next, Queue, Step, conditions, node};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::json;

use super::decide::{self, DELETE_FAILED, DRAINED, INSTANCE_EXISTS, NOT_CREATED, TERMINATED};
use super::pace::{Pace, Rest};
use super::{Action, Decision, FINALIZER, Observed, Sighting, departure, link, sighting};
use crate::{Provider, ProviderError, Providers};

const MACHINES_AT_ONCE: usize = 16;

/// The wait for a provider, or for another machine.
const POLL: Duration = Duration::from_secs(2);

/// A drain needs nothing of the cloud.
const WHILE_DRAINING: Duration = Duration::from_secs(30);

/// Keeps a provider that answers at once, and finishes later, from being asked in a tight loop.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);

/// Nothing tells us when an instance vanishes, so each is looked for this often.
const RESYNC: Duration = Duration::from_secs(600);

struct Controller {
    cluster: Cluster,
    providers: Providers,
    nodes: Index<Node>,
    /// Held from looking for another control-plane node that is leaving until this one is marked as leaving.
    control_plane_turn: tokio::sync::Mutex<()>,
    pace: Pace,
}

/// What is left to do after a step.
enum Outcome {
    Idle,
    Poll,
    After(Duration),
    Create(Machine),
    Delete(Machine),
}

/// Runs the Machine controller. It never returns.
pub async fn run(cluster: Cluster, providers: Providers) {
    let (machines, nodes) = (cluster.cache::<Machine>(), cluster.cache::<Node>());
    tokio::join!(machines.listed(), nodes.listed());

    let queue = Queue::default();
    let (on_machine, on_node) = (queue.clone(), queue.clone());
    machines.on_change(move |machine| on_machine.add(Key::of(machine)));
    let (machines, by_link) =
        (Index::new(machines, link::machine_terms), Index::new(nodes.clone(), link::node_terms));
    nodes.on_change(move |node| {
        let search = || {
            let candidates = machines.find(&link::node_terms(node));
            candidates.iter().find(|machine| link::is_node_of(node, machine)).map(|found| Key::of(&**found))
        };
        link::machine_of(node).or_else(search).into_iter().for_each(|key| on_node.add(key));
    });
    let controller = Controller {
        cluster,
        providers,
        nodes: by_link,
        control_plane_turn: Default::default(),
        pace: Pace::default(),
    };
    queue.run(MACHINES_AT_ONCE, |key| controller.pass(key)).await;
}

impl Controller {
    async fn pass(&self, key: Key) -> Result<Next, Error> {
        let Some(mut machine) = self.cluster.cache::<Machine>().get(&key) else {
            self.pace.forget(&key);
            return Ok(Next::OnChange);
        };
        if machine.spec.provider_id.as_deref() == Some("") {
            Arc::make_mut(&mut machine).spec.provider_id = None;
        }
        let has_failed = machine.status.as_ref().is_some_and(|status| status.phase == Some(Phase::Failed));
        if has_failed && machine.metadata.deletion_timestamp.is_none() {
            return Ok(Next::OnChange);
        }
        let provider = match self.providers.of(&machine) {
            Ok(provider) => provider,
            Err(reason) => {
                return self
                    .step(&machine, &Sighting::NoProvider(reason), Duration::ZERO)
                    .await
                    .map(|_| Next::OnChange);
            }
        };
        let scope = provider.scope(&machine);
        if let Some(Rest { sighting, wait }) = self.pace.rest(&machine, scope.as_deref()) {
            let Some(sighting) = sighting else { return Ok(Next::After(wait)) };
            return Ok(match self.step(&machine, &sighting, provider.lag()).await? {
                Outcome::Idle => Next::After(look_again(&machine).max(wait)),
                Outcome::After(own) => Next::After(own),
                _ => Next::After(wait),
            });
        }

        let (sighting, mut error) = sighting::look(provider, &machine).await;
        let outcome = async {
            let outcome = self.step(&machine, &sighting, provider.lag()).await?;
            match &outcome {
                Outcome::Create(machine) => self.create(machine, provider, &mut error).await?,
                Outcome::Delete(machine) => self.delete(machine, provider, &mut error).await?,
                _ => {}
            }
            Ok(outcome)
        }
        .await;
        let rest = match outcome {
            // A provider that does not lag is in this process, and costs nothing to ask.
            _ if provider.lag().is_zero() => Duration::ZERO,
            Ok(Outcome::After(_)) => WHILE_DRAINING,
            _ => POLL,
        };
        let wait = self.pace.note(&machine, scope.as_deref(), sighting, error.as_ref(), rest);
        Ok(Next::After(match outcome? {
            Outcome::Idle => look_again(&machine).max(wait),
            Outcome::After(own) => own,
            Outcome::Create(_) | Outcome::Delete(_) if error.is_none() => wait.max(SHORTEST_WAIT),
            _ => wait.max(POLL),
        }))
    }

    /// Decides, and does whatever needs only the API server.
    async fn step(&self, machine: &Machine, instance: &Sighting, lag: Duration) -> Result<Outcome, Error> {
        let has_instance = matches!(instance, Sighting::Present(_));
        let node = self.node_of(machine).await?.filter(|node| has_instance || link::has_claim(machine, node));
        let is_deleting = machine.metadata.deletion_timestamp.is_some();
        let leaving = node.as_deref().filter(|node| is_deleting && node::is_control_plane(node));
        let _turn = if leaving.is_some() { Some(self.control_plane_turn.lock().await) } else { None };
        let queued_behind = leaving.and_then(|node| {
            departure::queued_behind(
                machine,
                node,
                &self.cluster.cache().list(),
                &self.cluster.cache().list(),
            )
        });

        let observed =
            Observed { machine, instance, node: node.as_deref(), queued_behind: queued_behind.as_deref() };
        let Decision { mut status, action } = decide::decide(&observed, Timestamp::now());
        if action == Action::CreateInstance {
            sighting::note_request(&mut status, lag, Timestamp::now());
        }
        let machine = self.write_status(machine, |old| *old = status).await?;
        match (action, node) {
            (Action::Poll, _) => return Ok(Outcome::Poll),
            (Action::CreateInstance, _) => return Ok(Outcome::Create(machine)),
            (Action::DeleteInstance, _) => return Ok(Outcome::Delete(machine)),
            (Action::Drain, Some(node)) => return self.drain(&machine, &node).await,
            (Action::AddFinalizer, _) => self.set_finalizer(&machine, true).await?,
            (Action::RemoveFinalizer, _) => {
                self.set_finalizer(&machine, false).await?;
                self.cluster.announce(&machine, "InstanceDeleted", "nothing is left of it");
            }
            (Action::PatchMachine(patch), _) => drop(self.cluster.update(&machine, patch).await?),
            (Action::PatchNode(patch), Some(node)) => self.patch_node(&machine, &node, patch).await?,
            (Action::DeleteNode, Some(node)) => {
                self.cluster.delete(&*node).await?;
                self.cluster.announce(&machine, "NodeDeleted", &format!("deleted node/{}", node.name_any()));
            }
            _ => {}
        }
        Ok(Outcome::Idle)
    }

    async fn node_of(&self, machine: &Machine) -> Result<Option<Arc<Node>>, Error> {
        let nodes = self.cluster.cache::<Node>();
        let is_own = |node: &Arc<Node>| link::is_node_of(node, machine);
        let linked = machine.status.as_ref().and_then(|status| status.node_ref.as_ref()?.name.as_ref());
        let cached = linked.and_then(|name| nodes.get(&Key::named(name))).filter(is_own);
        let cached =
            cached.or_else(|| self.nodes.find(&link::machine_terms(machine)).into_iter().find(is_own));
        let may_have_one =
            machine.metadata.deletion_timestamp.is_some() && !link::machine_terms(machine).is_empty();
        if cached.is_some() || linked.is_some() || !may_have_one {
            return Ok(cached);
        }
        // A node that has only just registered would be left behind for good.
        let live =
            self.cluster.all::<Node>().list(&ListParams::default()).await.step(|| "list the nodes".into())?;
        Ok(live.into_iter().map(Arc::new).find(is_own))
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

    async fn create(
        &self,
        machine: &Machine,
        provider: &dyn Provider,
        failure: &mut Option<ProviderError>,
    ) -> Result<(), Error> {
        let message = match provider.create(machine).await.map_err(|error| &*failure.insert(error)) {
            Ok(instance) => {
                if let Some(patch) = link::machine_patch(machine, &instance) {
                    self.cluster.update(machine, patch).await?;
                }
                self.cluster.announce(machine, "Created", "created its instance");
                return Ok(());
            }
            Err(ProviderError::Invalid(cause)) => {
                let fail = |status: &mut MachineStatus| {
                    let (all, now) = (&mut status.conditions, Timestamp::now());
                    conditions::set(all, INSTANCE_EXISTS, Some(false), NOT_CREATED, "It was refused", now);
                    decide::fail(status, "InvalidConfiguration", cause);
                };
                return self.write_status(machine, fail).await.map(drop);
            }
            Err(ProviderError::Pending(step)) => format!("Creating the instance: {step}"),
            Err(cause) => format!("Cannot create the instance yet: {cause}"),
        };
        self.set_condition(machine, INSTANCE_EXISTS, false, NOT_CREATED, &message).await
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

    async fn drain(&self, machine: &Machine, node: &Node) -> Result<Outcome, Error> {
        let (node, remaining) = drain::drain(&self.cluster, node, Purpose::MachineDeletion).await?;
        let (is_over, reason, message) = departure::progress(machine, &remaining, Timestamp::now());
        self.set_condition(machine, DRAINED, is_over, reason, &message).await?;
        match is_over {
            true if remaining.is_empty() => self.cluster.announce(&node, "Drain", "drained"),
            true => self.cluster.warn(machine, reason, &message),
            false => return Ok(Outcome::After(remaining.retry_after())),
        }
        self.pace.forget(&Key::of(machine));
        Ok(Outcome::Idle)
    }

    async fn delete(
        &self,
        machine: &Machine,
        provider: &dyn Provider,
        failure: &mut Option<ProviderError>,
    ) -> Result<(), Error> {
        *failure = provider.delete(machine).await.err();
        let (reason, message) = match failure {
            None => return self.write_status(machine, decide::clear_deletion_failure).await.map(drop),
            Some(ProviderError::Pending(step)) => {
                ("DeletionPending", format!("Deleting the instance: {step}"))
            }
            Some(error) => {
                self.cluster.warn(machine, DELETE_FAILED, &format!("cannot delete its instance: {error}"));
                (DELETE_FAILED, format!("Cannot delete the instance yet: {error}"))
            }
        };
        self.set_condition(machine, TERMINATED, false, reason, &message).await
    }
}

/// A machine with no node may still be getting its addresses, which becomes less likely with age.
fn look_again(machine: &Machine) -> Duration {
    let has_node = machine.status.as_ref().is_some_and(|status| status.node_ref.is_some());
    let born = machine.creation_timestamp().filter(|_| !has_node);
    born.map_or(RESYNC, |born| (sighting::since(born.0, Timestamp::now()) / 10).clamp(POLL, RESYNC))
}
