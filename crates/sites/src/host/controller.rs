//! Carries a host's decisions out.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use drover_api::site::{BareMetalHost, BareMetalHostStatus, ClusterDeployment, InfraEnv};
use drover_kubernetes::{Cluster, Error, Key, Kind, Next, Queue, Step, conditions};
use drover_redfish::{Connector, Reset};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::decide::{back_off, decide, settle};
use super::link::{Dialler, Link};
use super::protection::{DETACHED, JOINING, Membership, PAUSED, Protection, Ties};
use super::secrets::{self, Secrets, is_name};
use super::state::{State, as_reason};
use super::step::{Action, Contact, Memory, Observed, Request};
use super::{hold, twin};

/// This many passes start at once, which spares the API server and our file descriptors.
const HOSTS_AT_ONCE: usize = 64;

/// A pass that takes longer goes on without its turn, so slow BMCs cannot use the turns up.
const TURN: Duration = Duration::from_millis(500);

/// The wait for a cache to catch up with the API server.
const LAG: Duration = Duration::from_millis(200);

struct Controller {
    cluster: Cluster,
    dialler: Dialler,
    /// The queue gives a host one pass at a time, so no pass waits for its entry.
    kept: Mutex<HashMap<Key, Arc<tokio::sync::Mutex<Kept>>>>,
}

/// What is kept of a host between passes.
#[derive(Default)]
struct Kept {
    uid: Option<String>,
    link: Link,
    memory: Memory,
    /// After a failure, the BMC is left alone until this time or until these change.
    resting: Option<(Instant, Inputs)>,
}

/// What a person can change to mend a failure, besides the Secret.
#[derive(PartialEq)]
struct Inputs {
    generation: Option<i64>,
    annotations: BTreeMap<String, String>,
    membership: Membership,
}

impl Inputs {
    fn of(host: &BareMetalHost, membership: &Membership) -> Self {
        let (annotations, membership) = (host.annotations().clone(), membership.clone());
        Self { generation: host.metadata.generation, annotations, membership }
    }
}

/// Runs the BareMetalHost controller. If it is confined, it dials no BMC beyond loopback. It never returns.
pub async fn run(cluster: Cluster, is_confined: bool) {
    let (hosts, secrets) = (cluster.cache::<BareMetalHost>(), Secrets::new(&cluster));
    let (deployments, infra_envs) = (cluster.cache::<ClusterDeployment>(), cluster.cache::<InfraEnv>());
    tokio::join!(hosts.listed(), deployments.listed(), infra_envs.listed(), secrets.cache.listed());

    let queue = Queue::default();
    let on_host = queue.clone();
    hosts.on_change(move |host| on_host.add(Key::of(host)));
    // A host that is tied to another namespace hears of it at its next poll, and always before a request.
    let wake = |queue: Queue| {
        let hosts = hosts.clone();
        move |key: Key| hosts.list_in(&key.namespace).iter().for_each(|host| queue.add(Key::of(&**host)))
    };
    let (on_deployment, on_infra_env, on_secret) = (wake(queue.clone()), wake(queue.clone()), queue.clone());
    deployments.on_change(move |deployment| on_deployment(Key::of(deployment)));
    infra_envs.on_change(move |infra_env| on_infra_env(Key::of(infra_env)));
    secrets.cache.on_change(move |secret| {
        secrets::users(&hosts, &Key::of(secret)).into_iter().for_each(|key| on_secret.add(key));
    });

    let dialler = Dialler { connector: Connector::default(), secrets, is_confined };
    let controller = Controller { cluster, dialler, kept: Mutex::default() };
    let turns = Semaphore::new(HOSTS_AT_ONCE);
    tokio::join!(
        queue.run(usize::MAX, |key| in_turn(&turns, || controller.pass(key))),
        controller.dialler.secrets.release_unused()
    );
}

/// A pass is large, and a whole fleet may wait, so it is made only once it has its turn.
async fn in_turn<F: Future>(turns: &Semaphore, pass: impl FnOnce() -> F) -> F::Output {
    let (turn, mut pass) = (turns.acquire().await, Box::pin(pass()));
    if let Ok(outcome) = timeout(TURN, &mut pass).await {
        return outcome;
    }
    drop(turn);
    pass.await
}

impl Controller {
    async fn pass(&self, key: Key) -> Result<Next, Error> {
        let Some(host) = self.cluster.cache::<BareMetalHost>().get(&key) else {
            self.kept.lock().remove(&key);
            return Ok(Next::OnChange);
        };
        let kept = self.kept.lock().entry(key).or_default().clone();
        let mut kept = kept.lock().await;
        // A detached or paused host's BMC does not get even a logout.
        if kept.uid != host.metadata.uid
            || [DETACHED, PAUSED].iter().any(|key| host.annotations().contains_key(*key))
        {
            *kept = Kept { uid: host.uid(), ..Kept::default() };
        }
        let outcome = self.step(&host, &mut kept).await;
        kept.link.rest();
        outcome
    }

    async fn step(&self, host: &BareMetalHost, kept: &mut Kept) -> Result<Next, Error> {
        let membership = &self.membership(host);
        let mut contact = None;
        let mut decision =
            decide(&Observed { host, membership, contact: None, memory: kept.memory }, Timestamp::now());
        if decision.action == Action::Look {
            if let Some((until, inputs)) = &kept.resting
                && *until > Instant::now()
                && *inputs == Inputs::of(host, membership)
                && !self.dialler.secrets.has_changed(host)
            {
                return Ok(Next::After(until.duration_since(Instant::now())));
            }
            let contact = Some(&*contact.insert(kept.link.look(&self.dialler, host).await?));
            decision = decide(&Observed { host, membership, contact, memory: kept.memory }, Timestamp::now());
        }
        // Only before a write, since this looks at every host.
        if matches!(&decision.action, Action::Request(request) if *request != Request::Inventory)
            && let Some(senior) = self.senior(host)
        {
            let cause = format!(
                "its BMC is that of the host {senior}, so nothing is changed there until that host is gone"
            );
            let contact = Some(&*contact.insert(Contact::Misconfigured(cause)));
            decision = decide(&Observed { host, membership, contact, memory: kept.memory }, Timestamp::now());
        }
        let mut host = self.write_status(host, decision.status).await?;
        kept.memory = decision.memory;
        if let Action::Request(request) = &decision.action {
            if *request != Request::Inventory && !self.is_current(&host, membership).await? {
                return Ok(Next::After(LAG));
            }
            let outcome = kept.link.send(request).await;
            if outcome.is_ok() {
                told(request)
                    .into_iter()
                    .for_each(|(reason, deed)| self.cluster.announce(&host, reason, deed));
            }
            let observed =
                Observed { host: &host, membership, contact: contact.as_ref(), memory: kept.memory };
            let settled = settle(&observed, request, outcome, Timestamp::now());
            // The BMC has been asked, whether or not that can be written down.
            kept.memory = settled.memory;
            host = self.write_status(&host, settled.status).await?;
            decision.action = settled.action;
        }
        kept.resting = None;
        Ok(Next::After(match decision.action {
            Action::Wait(wait) => wait,
            Action::BackOff => {
                let errors = host.status.as_ref().and_then(|status| status.error_count).unwrap_or_default();
                let wait = back_off(errors, fastrand::f64());
                kept.resting = Some((Instant::now() + wait, Inputs::of(&host, membership)));
                wait
            }
            Action::Patch(metadata) => {
                if host.status.as_ref().map(State::of) == Some(State::Deleting) {
                    kept.link.close().await;
                }
                self.cluster.update(&host, json!({"metadata": metadata})).await?;
                Duration::ZERO
            }
            Action::Look | Action::Request(_) => LAG,
        }))
    }

    fn senior(&self, host: &BareMetalHost) -> Option<Key> {
        let is_protected = |each: &BareMetalHost| {
            !Protection::all(each.annotations(), each.spec.externally_provisioned, &self.membership(each))
                .is_empty()
        };
        twin::senior(host, self.cluster.cache::<BareMetalHost>().list().iter().map(Arc::as_ref), is_protected)
    }

    fn membership(&self, host: &BareMetalHost) -> Membership {
        let infra_env = infra_env_of(host).and_then(|key| self.cluster.cache::<InfraEnv>().get(&key));
        let (ties, cache) = (ties(host, infra_env.as_deref()), self.cluster.cache::<ClusterDeployment>());
        let deployments = ties.namespaces().into_iter().flat_map(|namespace| cache.list_in(namespace));
        unless_joining(host, ties.membership(deployments.map(|each| (Key::of(&*each), each.spec.installed))))
    }

    /// Whether the API server still has what a request was decided on. A cache may lag behind a new protection.
    async fn is_current(&self, host: &BareMetalHost, membership: &Membership) -> Result<bool, Error> {
        let infra_env = match infra_env_of(host) {
            Some(key) => self.fresh::<InfraEnv>(&key).await?,
            None => None,
        };
        let (ties, mut deployments) = (ties(host, infra_env.as_ref()), Vec::new());
        for namespace in ties.namespaces().into_iter().filter(|namespace| is_name(namespace)) {
            let api = Api::<ClusterDeployment>::namespaced(self.cluster.client(), namespace);
            let listed = api
                .list(&ListParams::default())
                .await
                .step(|| format!("list the clusters in {namespace}"))?;
            deployments.extend(listed.iter().map(|each| (Key::of(each), each.spec.installed)));
        }
        let fresh = self.fresh::<BareMetalHost>(&Key::of(host)).await?;
        Ok(unless_joining(host, ties.membership(deployments)) == *membership
            && fresh.is_some_and(|fresh| fresh.resource_version() == host.resource_version()))
    }

    async fn fresh<K: Kind<Scope = k8s_openapi::NamespaceResourceScope>>(
        &self,
        key: &Key,
    ) -> Result<Option<K>, Error> {
        let api = Api::<K>::namespaced(self.cluster.client(), &key.namespace);
        api.get_opt(&key.name).await.step(|| format!("read {} {key}", K::kind(&())))
    }

    async fn write_status(
        &self,
        host: &BareMetalHost,
        mut new: BareMetalHostStatus,
    ) -> Result<BareMetalHost, Error> {
        let old = host.status.clone().unwrap_or_default();
        if new == old {
            return Ok(host.clone());
        }
        new.last_updated = Some(Time(Timestamp::now()));
        let written =
            self.cluster.update_status(&BareMetalHost { status: Some(new.clone()), ..host.clone() }).await?;
        let state = State::of(&new);
        if state != State::of(&old) {
            self.cluster.announce(host, &as_reason(state.name()), state.name());
        }
        if !new.error_type.is_empty()
            && (old.error_count != new.error_count || old.error_message != new.error_message)
        {
            self.cluster.warn(host, &as_reason(&new.error_type), &new.error_message);
        }
        let [was_held, is_held] =
            [&old, &new].map(|status| conditions::holding(&status.conditions, hold::CONDITION));
        if let (None, Some(held)) = (was_held, is_held) {
            self.cluster.warn(host, hold::CONDITION, &held.message);
        }
        Ok(written)
    }
}

/// A new worker is not yet part of the cluster. It has been marked as maybe in service, so its image is still held.
fn unless_joining(host: &BareMetalHost, membership: Membership) -> Membership {
    let is_joining =
        host.annotations().get(JOINING).is_some_and(|uid| Some(uid) == host.metadata.uid.as_ref());
    if is_joining && matches!(membership, Membership::Installed(_)) { Membership::Free } else { membership }
}

fn infra_env_of(host: &BareMetalHost) -> Option<Key> {
    Ties::infra_env(&host.namespace()?, host.labels())
}

fn ties(host: &BareMetalHost, infra_env: Option<&InfraEnv>) -> Ties {
    let named = infra_env.and_then(|infra_env| infra_env.spec.cluster_ref.clone());
    let named = named.map(|cluster| Key { namespace: cluster.namespace, name: cluster.name });
    Ties::new(&host.namespace().unwrap_or_default(), host.labels(), named)
}

/// The event for a request that changed something. An image's URL may hold a key, so it is left out.
fn told(request: &Request) -> Option<(&'static str, &'static str)> {
    Some(match request {
        Request::Inventory => return None,
        Request::Power(Reset::On) => ("PowerOn", "asked it to power on"),
        Request::Power(Reset::Shutdown) => ("PowerOff", "asked it to shut down"),
        Request::Power(Reset::Off) => ("PowerOff", "cut its power"),
        Request::Power(Reset::Restart) => ("Reboot", "restarted it"),
        Request::Insert(_) => ("MediaInserted", "inserted its image"),
        Request::BootFromMedia(_) => ("BootOverride", "set it to boot its image once"),
        Request::Eject => ("MediaEjected", "ejected its image; its disks are not erased"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_pass_that_never_ends_gives_up_its_turn() {
        let turns = Semaphore::new(1);
        let first = tokio::select! {
            biased;
            never = in_turn(&turns, std::future::pending) => never,
            next = in_turn(&turns, || async { "next" }) => next,
        };
        assert_eq!(first, "next");
    }
}
