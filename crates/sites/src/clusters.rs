//! Clusters on the hub: ClusterInstances, the records of installs, and the import of managed clusters.

pub mod installs;
pub mod instance;
mod managed;

use drover_kubernetes::{Cluster, Error, Key, Kind, Step};
use k8s_openapi::NamespaceResourceScope;
use kube::Api;

pub use self::managed::{AUTO_IMPORT_SECRET, AVAILABLE, IDENTITY_CLAIM, JOINED, identify};
use crate::outline::outlines;

/// Runs the controllers, and never returns. If `is_confined`, they dial no cluster beyond loopback.
pub async fn run(hub: Cluster, is_confined: bool) {
    tokio::join!(run_beside_installer(hub.clone(), is_confined), installs::run_without_installer(&hub));
}

/// Like [`run`], but leaves the status of AgentClusterInstalls and InfraEnvs to an installer.
pub async fn run_beside_installer(hub: Cluster, is_confined: bool) {
    tokio::join!(instance::run(&hub), installs::run(&hub), managed::run(&hub, is_confined));
}

/// An object as the API server has it now.
async fn read<K: Kind<Scope = NamespaceResourceScope>>(hub: &Cluster, key: &Key) -> Result<Option<K>, Error> {
    let found = Api::namespaced(hub.client(), &key.namespace).get_opt(&key.name).await;
    found.step(|| format!("read the {} {key}", K::kind(&())))
}

fn key(namespace: &str, name: &str) -> Key {
    Key { namespace: namespace.to_owned(), name: name.to_owned() }
}
