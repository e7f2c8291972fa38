//! Simulated hosts that are real Nodes.
//!
//! A hollow host has a directory for its root and a simulated kubelet, which registers the Node, renews its
//! lease, and reports pods as running without starting anything. Whatever else runs on it is [`Software`].

mod host;
mod kubelet;
mod pods;
mod spec;

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use drover_kubernetes::Cluster;
use parking_lot::Mutex;
use tokio::task::JoinHandle;

pub use self::host::{HollowHost, Identity};
pub use self::kubelet::POWER_ANNOTATION;
pub use self::spec::{ARCHITECTURE, CPUS, HollowSpec, MEMORY_GIB, PROVIDER_KIND};
use crate::state::{self, failed, if_present};

/// The API server dials a node's address for `kubectl logs`, so each one is on loopback.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 64, 0, 1);

/// A host's name is also a file's, with a suffix.
const LONGEST_NAME_BYTES: usize = 240;

/// What runs on every hollow host besides its kubelet.
#[async_trait]
pub trait Software: Send + Sync {
    /// Runs from power-on until it is dropped. A new host joins the cluster once this calls
    /// [`HollowHost::finish_first_boot`].
    async fn run(&self, host: Arc<HollowHost>);
}

/// Why a host could not be created or removed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Hosts are named as their nodes are, and those have no namespace.
    #[error("another machine's hollow host is already called {0}")]
    NameTaken(String),
    /// The name cannot be a directory's.
    #[error("a hollow host's name must be a node's name of at most {LONGEST_NAME_BYTES} bytes")]
    BadName,
    /// The state directory could not be read or written.
    #[error(transparent)]
    State(#[from] state::Error),
}

/// Every hollow host of one state directory.
pub struct Fleet {
    cluster: Cluster,
    directory: PathBuf,
    software: Arc<dyn Software>,
    hosts: Mutex<BTreeMap<String, Running>>,
    /// Held while a host is created, so that no two get one name or one address.
    creating: tokio::sync::Mutex<()>,
}

struct Running {
    host: Arc<HollowHost>,
    /// `None` once the host is being deleted.
    task: Option<JoinHandle<()>>,
}

impl Drop for Running {
    fn drop(&mut self) {
        self.task.iter().for_each(JoinHandle::abort);
    }
}

impl Fleet {
    /// Powers on the hosts that the state directory has.
    pub fn open(cluster: Cluster, directory: &Path, software: Arc<dyn Software>) -> Result<Self, Error> {
        let (hosts, creating) = Default::default();
        let fleet = Self { cluster, directory: directory.to_owned(), software, hosts, creating };
        HollowHost::load_all(directory)?.into_iter().for_each(|host| drop(fleet.power_on(host)));
        Ok(fleet)
    }

    /// Stands in for the hosts' container runtimes. It never returns.
    pub async fn run_pods(&self) {
        pods::run(self).await;
    }

    /// The host of this name.
    pub fn get(&self, name: &str) -> Option<Arc<HollowHost>> {
        self.hosts.lock().get(name).map(|running| running.host.clone())
    }

    /// Whether what every host's Node says was said in this run, and is not left from the last.
    pub fn has_reported(&self) -> bool {
        self.hosts.lock().values().all(|running| running.host.has_reported(&self.cluster))
    }

    /// Creates a host, or gives the one that this identity has.
    pub async fn create(&self, identity: Identity) -> Result<Arc<HollowHost>, Error> {
        let name = &identity.name;
        if name.len() > LONGEST_NAME_BYTES || !name.starts_with(char::is_alphanumeric) || name.contains('/') {
            return Err(Error::BadName);
        }
        let _creating = self.creating.lock().await;
        match self.get(name) {
            Some(host) if host.identity().uid == identity.uid => Ok(host),
            Some(_) => Err(Error::NameTaken(identity.name)),
            None => Ok(self.power_on(HollowHost::create(&self.directory, identity, self.free_address())?)),
        }
    }

    /// Powers a host off and removes its files. Its record goes last, so an interruption loses track of nothing.
    pub async fn delete(&self, host: &HollowHost) -> Result<(), Error> {
        let name = &host.identity().name;
        let registering = host.registering.lock().await;
        let task = self.hosts.lock().get_mut(name).and_then(|running| running.task.take());
        if let Some(task) = task {
            task.abort();
            // Until it has stopped, it could write its record again.
            drop(task.await);
        }
        drop(registering);
        let (root, record) = (host.root(), host.record_path());
        if_present(tokio::fs::remove_dir_all(&root).await).map_err(failed("remove", &root))?;
        if_present(fs::remove_file(&record)).map_err(failed("remove", &record))?;
        self.hosts.lock().remove(name);
        Ok(())
    }

    fn free_address(&self) -> Ipv4Addr {
        let used: HashSet<_> = self.hosts.lock().values().map(|running| running.host.address()).collect();
        (FIRST_ADDRESS..).find(|address| !used.contains(address)).unwrap_or(FIRST_ADDRESS)
    }

    fn power_on(&self, host: HollowHost) -> Arc<HollowHost> {
        let host = Arc::new(host);
        let task =
            tokio::spawn(kubelet::while_powered(self.cluster.clone(), host.clone(), self.software.clone()));
        self.hosts
            .lock()
            .insert(host.identity().name.clone(), Running { host: host.clone(), task: Some(task) });
        host
    }
}
