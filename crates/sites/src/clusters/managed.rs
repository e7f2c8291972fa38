//! Imports, watches over and detaches managed clusters.

mod decide;
mod import;
mod remote;

use std::collections::HashMap;
use std::time::Duration;

use drover_api::site::{ClusterDeployment, ManagedCluster};
use drover_kubernetes::spoke::{self, Credential};
use drover_kubernetes::{Cluster, Error, Key, Next, Queue};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::ResourceExt;
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use self::decide::Findings;
use self::remote::Contact;
pub use self::remote::{IDENTITY_CLAIM, identify};
use super::{key, outlines, read};

/// The Secret, in a cluster's namespace, that has it imported.
pub const AUTO_IMPORT_SECRET: &str = "auto-import-secret";

/// The condition of a cluster that has ever answered the hub.
pub const JOINED: &str = "ManagedClusterJoined";

/// The condition of a cluster that answers now.
pub const AVAILABLE: &str = "ManagedClusterConditionAvailable";

const FINALIZER: &str = "managedcluster-import-controller.open-cluster-management.io/cleanup";

/// So many passes start at once, which bounds the sockets that a large fleet takes.
const TURNS: usize = 32;

/// A pass that takes longer goes on without its turn, so that silent clusters cannot keep them all.
const LONGEST_TURN: Duration = Duration::from_secs(1);

struct Controller<'a> {
    hub: &'a Cluster,
    is_confined: bool,
    turns: Semaphore,
    /// Since when each cluster has given no good answer.
    silences: Mutex<HashMap<String, Instant>>,
    retries: Mutex<HashMap<String, import::Retry>>,
}

pub(super) async fn run(hub: &Cluster, is_confined: bool) {
    let (clusters, deployments) = (hub.cache::<ManagedCluster>(), hub.cache::<ClusterDeployment>());
    let (secrets, namespaces) = (outlines::<Secret>(hub), outlines::<Namespace>(hub));
    tokio::join!(clusters.listed(), deployments.listed(), secrets.listed(), namespaces.listed());
    let queue = Queue::default();
    let [by_secret, by_deployment, changed] = [(); 3].map(|()| queue.clone());
    secrets.on_change(move |secret| by_secret.add(Key::named(&Key::of(secret).namespace)));
    deployments.on_change(move |each| by_deployment.add(Key::named(&Key::of(each).namespace)));
    clusters.on_change(move |managed| changed.add(Key::of(managed)));

    let (silences, retries) = Default::default();
    let controller = Controller { hub, is_confined, turns: Semaphore::new(TURNS), silences, retries };
    queue.run(usize::MAX, |key| controller.in_turn(key)).await;
}

impl Controller<'_> {
    async fn in_turn(&self, key: Key) -> Result<Next, Error> {
        let turn = self.turns.acquire().await;
        let mut pass = Box::pin(self.pass(key));
        if let Ok(outcome) = timeout(LONGEST_TURN, &mut pass).await {
            return outcome;
        }
        drop(turn);
        pass.await
    }

    async fn pass(&self, own: Key) -> Result<Next, Error> {
        let Some(managed) = self.hub.cache::<ManagedCluster>().get(&own) else {
            self.silences.lock().remove(&own.name);
            self.retries.lock().remove(&own.name);
            return Ok(Next::OnChange);
        };
        if managed.metadata.deletion_timestamp.is_some() {
            return self.detach(&managed).await.map(|()| Next::OnChange);
        }
        let mut managed = ManagedCluster::clone(&managed);
        let found = match managed.spec.hub_accepts_client {
            true => self.examine(&mut managed).await?,
            false => Findings::default(),
        };
        let new = decide::updated(&managed, &found, Timestamp::now());
        if new.spec != managed.spec || new.labels() != managed.labels() {
            let list = |items: serde_json::Value| Some(items).filter(|items| *items != json!([]));
            let spec = json!({
                "taints": list(json!(new.spec.taints)),
                "managedClusterClientConfigs": list(json!(new.spec.managed_cluster_client_configs)),
            });
            managed = self
                .hub
                .update(&managed, json!({"metadata": {"labels": new.labels()}, "spec": spec}))
                .await?;
        }
        if new.status != managed.status {
            managed = self.hub.update_status(&ManagedCluster { status: new.status, ..managed }).await?;
        }
        let retry = self.retries.lock().get(&own.name).map(import::Retry::wait);
        let probe = found.contact.map(|_| decide::lease(&managed));
        Ok(retry.into_iter().chain(probe).min().map_or(Next::OnChange, Next::After))
    }

    async fn examine(&self, managed: &mut ManagedCluster) -> Result<Findings, Error> {
        let name = managed.name_any();
        if outlines::<Namespace>(self.hub).get(&Key::named(&name)).is_none() {
            let metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
            match self.hub.create(&Namespace { metadata, ..Namespace::default() }).await {
                Err(error) if error.is_refusal() => {
                    return Ok(Findings {
                        import: decide::Import::Failed(error.to_string()),
                        ..Findings::default()
                    });
                }
                outcome => drop(outcome?),
            }
        }
        let mut found = Findings::default();
        let mut stored = read::<Secret>(self.hub, &key(&name, spoke::SECRET)).await?;
        if let Some(stored) = &stored {
            self.add_finalizer(managed).await?;
            found.contact = Some(remote::probe(stored, self.is_confined).await);
        }
        let made;
        (found.import, made) = self.import(managed, stored.as_ref().zip(found.contact.as_ref())).await?;
        if let Some(made) = made {
            found.contact = Some(remote::probe(&made, self.is_confined).await);
            (stored, found.is_new) = (Some(made), true);
        }
        found.credential = stored.and_then(|stored| Credential::of(&stored).ok());
        let mut silences = self.silences.lock();
        match found.contact {
            None | Some(Contact::Answered(..)) => drop(silences.remove(&name)),
            Some(_) => found.silence = silences.entry(name).or_insert_with(Instant::now).elapsed(),
        }
        Ok(found)
    }

    async fn add_finalizer(&self, managed: &mut ManagedCluster) -> Result<(), Error> {
        if !managed.finalizers().iter().any(|name| name == FINALIZER) {
            let all = [managed.finalizers(), &[FINALIZER.to_owned()]].concat();
            *managed = self.hub.update(managed, json!({"metadata": {"finalizers": all}})).await?;
        }
        Ok(())
    }

    /// The cluster runs on as it is. One that cannot be reached is detached all the same.
    async fn detach(&self, managed: &ManagedCluster) -> Result<(), Error> {
        let (ours, others): (Vec<_>, Vec<_>) =
            managed.finalizers().iter().partition(|name| *name == FINALIZER);
        // drover's other controllers may need the credential to tidy up.
        if ours.is_empty() || others.iter().any(|name| name.starts_with("drover.dev/")) {
            return Ok(());
        }
        let stored = read::<Secret>(self.hub, &key(&managed.name_any(), spoke::SECRET)).await?;
        let account = import::account(managed, stored.as_ref());
        let leftover = match &stored {
            Some(stored) => {
                let outcome = remote::withdraw(stored, &account, self.is_confined).await;
                self.hub.delete(stored).await?;
                outcome.err().map(|failure| failure.to_string())
            }
            None => Some("the hub has no credential for it".to_owned()),
        };
        self.hub.update(managed, json!({"metadata": {"finalizers": others}})).await?;
        match leftover {
            None => self.hub.announce(managed, "Detaching", "detached; the cluster runs on"),
            Some(cause) => {
                let message =
                    format!("detached, but it may still have clusterrolebinding/{account}: {cause}");
                self.hub.warn(managed, "ForceDetaching", &message);
            }
        }
        Ok(())
    }
}
