//! Watches sites being installed, and makes the first upgrade of each.

use std::collections::HashMap;
use std::time::Duration;

use drover_api::policy::ClusterGroupUpgrade;
use drover_api::site::{AgentClusterInstall, ClusterDeployment, ImageClusterInstall, ManagedCluster};
use drover_kubernetes::{Error, Key, Kind, Next, Queue};
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use parking_lot::Mutex;

use super::{Shared, WRITES_AT_ONCE, upgrades};
use crate::upgrade::first::{self, Action, Installer, NAMESPACE};

/// For a cluster that the assignments have yet to catch up with, or whose policies have a fault.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

pub(super) struct FirstUpgrades<'a> {
    shared: &'a Shared,
    queue: Queue,
    /// What was last said of each cluster, so that it is said once.
    complaints: Mutex<HashMap<Key, String>>,
}

impl<'a> FirstUpgrades<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        Self { shared, queue: Queue::default(), complaints: Mutex::default() }
    }

    pub async fn run(&self) {
        tokio::join!(
            self.follow::<ManagedCluster>(ResourceExt::name_any),
            self.follow::<ClusterGroupUpgrade>(ResourceExt::name_any),
            self.follow::<ClusterDeployment>(home),
            self.follow::<AgentClusterInstall>(home),
            self.follow::<ImageClusterInstall>(home),
        );
        self.queue.run(WRITES_AT_ONCE, |key| self.pass(key)).await;
    }

    async fn follow<K: Kind>(&self, cluster_of: fn(&K) -> String) {
        let (cache, queue) = (self.shared.hub.cache::<K>(), self.queue.clone());
        cache.on_change(move |changed| queue.add(Key::named(&cluster_of(changed))));
        cache.listed().await;
    }

    async fn pass(&self, key: Key) -> Result<Next, Error> {
        let (hub, assignments) = (&self.shared.hub, self.shared.assignments());
        let made =
            hub.cache::<ClusterGroupUpgrade>().get(&Key { namespace: NAMESPACE.to_owned(), ..key.clone() });
        let cluster =
            hub.cache::<ManagedCluster>().get(&key).filter(|own| own.metadata.deletion_timestamp.is_none());
        let (None, Some(cluster), Some(installer)) = (made, cluster, self.installer(&key.name)) else {
            return Ok(Next::OnChange);
        };
        let is_assigned = assignments
            .clusters
            .get(&key.name)
            .is_some_and(|own| own.resource_version() == cluster.resource_version());
        match first::decide(&cluster, &installer, &assignments) {
            None => {}
            Some(Action::Mark(marks)) => upgrades::mark(hub, &key.name, &marks).await?,
            Some(_) if !is_assigned => return Ok(Next::After(LOOK_AGAIN)),
            Some(Action::Create(upgrade)) => {
                let mut namespace = Namespace::default();
                namespace.metadata.name = Some(NAMESPACE.to_owned());
                hub.create(&namespace).await?;
                hub.create(&*upgrade).await?;
                self.complaints.lock().remove(&key);
            }
            Some(Action::Complain(fault)) => {
                if self.complaints.lock().insert(key, fault.clone()).as_ref() != Some(&fault) {
                    hub.warn(&*cluster, "BadDeployWave", &fault);
                }
                return Ok(Next::After(LOOK_AGAIN));
            }
        }
        Ok(Next::OnChange)
    }

    /// A site's objects are in the namespace of its name, and its ClusterDeployment has that name too.
    fn installer(&self, cluster: &str) -> Option<Installer> {
        let (hub, inside) =
            (&self.shared.hub, |name: &str| Key { namespace: cluster.to_owned(), name: name.to_owned() });
        let deployment = hub.cache::<ClusterDeployment>().get(&inside(cluster))?;
        let reference = deployment.spec.cluster_install_ref.as_ref()?;
        let (uid, conditions) = match reference.kind.as_str() {
            "AgentClusterInstall" => {
                let found = hub.cache::<AgentClusterInstall>().get(&inside(&reference.name))?;
                (found.uid()?, found.status.as_ref()?.conditions.clone())
            }
            "ImageClusterInstall" => {
                let found = hub.cache::<ImageClusterInstall>().get(&inside(&reference.name))?;
                (found.uid()?, found.status.as_ref()?.conditions.clone())
            }
            _ => return None,
        };
        Some(Installer { uid, conditions, is_installed: deployment.spec.installed })
    }
}

fn home<K: Kind>(object: &K) -> String {
    object.namespace().unwrap_or_default()
}
