//! What a destination has: the kinds that it serves, and a watch on each that an Application uses.

mod entry;
mod requests;
mod watched;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use drover_kubernetes::{Cluster, Step};
use kube::discovery::{self, ApiGroup, Scope};
use kube::error::DiscoveryError;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::entry::{Entry, Owned};
pub use self::requests::{Propagation, Write};
pub use self::watched::Watched;
use crate::{Error, Kinds};

/// The field manager of all that is applied.
pub const MANAGER: &str = "drover-gitops";

/// A server that has stopped answering must not hold an Application for ever.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

/// An API group and a kind in it.
pub type GroupKind = (Arc<str>, Arc<str>);

/// One cluster, shared by the Applications that write to it.
pub struct Live {
    pub cluster: Cluster,
    kinds: Arc<dyn Kinds>,
    /// A watch lasts as long as some Application holds it.
    watches: Mutex<HashMap<GroupKind, Weak<Watched>>>,
    listeners: Arc<Listeners>,
}

/// Each Application's signal, by the name in its objects' marks.
#[derive(Default)]
struct Listeners(Mutex<HashMap<Arc<str>, Weak<Notify>>>);

impl Listeners {
    fn wake(&self, owner: &str) {
        self.0.lock().get(owner).and_then(Weak::upgrade).inspect(|signal| signal.notify_one());
    }

    fn wake_all(&self) {
        self.0.lock().values().filter_map(Weak::upgrade).for_each(|signal| signal.notify_one());
    }
}

impl Live {
    pub fn new(cluster: Cluster, kinds: Arc<dyn Kinds>) -> Self {
        Self { cluster, kinds, watches: Mutex::default(), listeners: Arc::default() }
    }

    /// Has `signal` told of every change to `owner`'s objects, for as long as it is held.
    pub fn listen(&self, owner: &Arc<str>, signal: &Arc<Notify>) {
        self.listeners.0.lock().insert(owner.clone(), Arc::downgrade(signal));
    }

    /// Those of these kinds that the cluster serves, each with a complete list.
    pub async fn watch(
        &self,
        wanted: impl IntoIterator<Item = GroupKind>,
    ) -> Result<HashMap<GroupKind, Arc<Watched>>, Error> {
        let (mut groups, mut found) = (HashMap::new(), HashMap::new());
        for key in wanted {
            let mut watched = self.started(&key);
            if watched.is_none() {
                if !groups.contains_key(&key.0) {
                    groups.insert(key.0.clone(), self.discover(&key.0).await?);
                }
                watched = groups[&key.0].as_ref().and_then(|group| self.start(&key, group));
            }
            found.extend(watched.map(|watched| (key, watched)));
        }
        for watched in found.values() {
            watched.listed().await?;
        }
        found.retain(|_, watched| !watched.is_withdrawn());
        Ok(found)
    }

    fn started(&self, key: &GroupKind) -> Option<Arc<Watched>> {
        self.watches.lock().get(key)?.upgrade().filter(|watched| !watched.is_withdrawn())
    }

    fn start(&self, key: &GroupKind, group: &ApiGroup) -> Option<Arc<Watched>> {
        let versions = std::iter::once(group.preferred_version_or_latest()).chain(group.versions());
        let (resource, capabilities) = versions
            .flat_map(|version| group.versioned_resources(version))
            .find(|(resource, _)| *resource.kind == *key.1)?;
        let mut watches = self.watches.lock();
        // Another Application may have started it during the discovery.
        let started = watches.get(key).and_then(Weak::upgrade).filter(|watched| !watched.is_withdrawn());
        let watched = started
            .unwrap_or_else(|| Watched::start(self, key, resource, capabilities.scope == Scope::Namespaced));
        watches.insert(key.clone(), Arc::downgrade(&watched));
        Some(watched)
    }

    /// `None` only if the server says that it has no such group.
    async fn discover(&self, group: &str) -> Result<Option<ApiGroup>, Error> {
        let found = match timely(discovery::group(&self.cluster.client(), group)).await {
            Err(kube::Error::Discovery(DiscoveryError::MissingApiGroup(_))) => Ok(None),
            found => found.map(Some),
        };
        Ok(found.step(|| "ask the destination which kinds it has".into())?)
    }

    /// The server's version and API versions, for a chart.
    pub async fn capabilities(&self) -> Result<(String, Vec<String>), Error> {
        let client = self.cluster.client();
        let ask = async {
            let version = client.apiserver_version().await?.git_version;
            let groups = client.list_api_groups().await?.groups;
            let mut versions: Vec<_> =
                groups.into_iter().flat_map(|group| group.versions).map(|each| each.group_version).collect();
            let lists = futures::future::join_all(
                versions.iter().map(|version| client.list_api_group_resources(version)),
            )
            .await;
            // An aggregated API that is down would otherwise stop every chart.
            for list in lists.into_iter().flatten().chain([client.list_core_api_resources("v1").await?]) {
                let whole = list.resources.iter().filter(|resource| !resource.name.contains('/'));
                versions.extend(whole.map(|resource| format!("{}/{}", list.group_version, resource.kind)));
            }
            versions.push("v1".into());
            Ok((version, versions))
        };
        Ok(timely(ask).await.step(|| "ask the destination for its versions".into())?)
    }
}

pub async fn timely<T>(request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
    let late = |_| Err(kube::Error::Service(format!("no answer in {} s", REQUEST_TIMEOUT.as_secs()).into()));
    tokio::time::timeout(REQUEST_TIMEOUT, request).await.unwrap_or_else(late)
}
