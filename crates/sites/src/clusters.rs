//! Clusters on the hub: ClusterInstances, the records of installs, and the import of managed clusters.

pub mod installs;
pub mod instance;
mod managed;

use std::sync::Arc;

use drover_kubernetes::{Cache, Cluster, Error, Key, Kind, Step};
use k8s_openapi::NamespaceResourceScope;
use kube::Api;
use kube::core::PartialObjectMeta;

pub use self::managed::{AUTO_IMPORT_SECRET, AVAILABLE, IDENTITY_CLAIM, JOINED, identify};

/// Runs the controllers, and never returns. If `is_confined`, they dial no cluster beyond loopback.
pub async fn run(hub: Cluster, is_confined: bool) {
    tokio::join!(run_beside_installer(hub.clone(), is_confined), installs::run_without_installer(&hub));
}

/// Like [`run`], but leaves the status of AgentClusterInstalls and InfraEnvs to an installer.
pub async fn run_beside_installer(hub: Cluster, is_confined: bool) {
    tokio::join!(instance::run(&hub), installs::run(&hub), managed::run(&hub, is_confined));
}

/// The metadata of every object of a kind, which keeps other people's Secrets and large ConfigMaps out of memory.
fn outlines<K: Kind>(hub: &Cluster) -> Arc<Cache<PartialObjectMeta<K>>> {
    hub.cache()
}

/// An object as the API server has it now.
async fn read<K: Kind<Scope = NamespaceResourceScope>>(hub: &Cluster, key: &Key) -> Result<Option<K>, Error> {
    let found = Api::namespaced(hub.client(), &key.namespace).get_opt(&key.name).await;
    found.step(|| format!("read the {} {key}", K::kind(&())))
}

fn key(namespace: &str, name: &str) -> Key {
    Key { namespace: namespace.to_owned(), name: name.to_owned() }
}
