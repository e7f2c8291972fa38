//! Keeps one host on the config that its node asks for, and says how it differs when it is not.
//!
//! All that the agent must remember is on the host's disk or in its node's annotations, so it can be stopped
//! at any point, and goes on from there. The [`Guard`] can end an update without it.

mod decide;
mod host;
#[cfg(test)]
pub(crate) mod kill_test;
mod link;
mod metrics;
mod observe;
mod pass;
mod trial;
mod updater;

use std::sync::Arc;
use std::time::Duration;

use drover_api::machine_config::MachineConfig;
use drover_kubernetes::{Cluster, Key, chain};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use tokio::net::TcpListener;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;

pub use self::decide::{Report, Request, Situation, Step, decide};
pub use self::host::{Assessment, Host, HostError, Probation};
use self::link::{ClusterLink, Link, REQUEST_TIMEOUT};
use self::pass::Passes;
pub use self::trial::Guard;
use self::updater::Updater;
use crate::disk::{self, Disk, Watcher};
use crate::disruption::BootSettings;

/// inotify misses a write through another hard link or a memory map, so everything is checked this often.
const FULL_CHECK: Duration = Duration::from_secs(30);

/// Keeps the promise of noticing drift within a second where inotify has run out of watches.
const POLL: Duration = Duration::from_millis(500);

/// Lets an editor finish saving, so that a file is not reported missing in mid-save.
const SETTLE: Duration = Duration::from_millis(50);

/// The wait after a failed write, reload or reboot.
const RETRY: Duration = Duration::from_secs(10);

/// As upstream does, the kubelet is checked this often, and this many failures in a row are worth a warning.
const KUBELET_CHECK: Duration = Duration::from_secs(30);
const KUBELET_FAILURES: u64 = 3;

/// Why a step failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The API server refused, or did not answer.
    #[error(transparent)]
    Cluster(#[from] drover_kubernetes::Error),
    /// The API server took too long.
    #[error("the API server did not answer in {} s", REQUEST_TIMEOUT.as_secs())]
    Timeout,
    /// The disk could not be read or changed.
    #[error(transparent)]
    Disk(#[from] disk::Error),
    /// The host could not do something.
    #[error("cannot {0}: {cause}", cause = chain(&**.1))]
    Host(String, HostError),
    /// Work on the disk was cut off.
    #[error("work on the disk was cut off")]
    Interrupted(#[from] tokio::task::JoinError),
}

fn host_failed(step: &str) -> impl FnOnce(HostError) -> Error {
    move |cause| Error::Host(step.to_owned(), cause)
}

/// One node's agent.
pub struct Agent {
    cluster: Cluster,
    name: String,
    updater: Updater,
    watcher: Option<Watcher>,
    has_checked_in: watch::Sender<bool>,
}

impl Agent {
    /// The agent of the node `name`. Without a watcher it polls.
    pub fn new(
        cluster: Cluster,
        name: &str,
        disk: Disk,
        host: Arc<dyn Host>,
        watcher: Option<Watcher>,
    ) -> Self {
        let has_checked_in = watch::Sender::new(false);
        Self { cluster, name: name.to_owned(), updater: Updater::new(disk, host), watcher, has_checked_in }
    }

    /// Writes a config to a host that has not booted yet, as Ignition would.
    pub async fn provision(&self, config: Arc<MachineConfig>) -> Result<(), Error> {
        let settings = BootSettings::of(&config.spec);
        let write = move |disk: &Disk| {
            disk.recover()?;
            disk.apply(&disk.plan(&config.name_any(), &config.spec)?, None)
        };
        self.updater.on_disk(write).await?;
        self.updater.stage(&settings).await
    }

    /// Waits until the node's annotations are this agent's own word, and not an earlier run's.
    pub async fn checked_in(&self) {
        // The sender lives in `self`, so the wait cannot fail.
        drop(self.has_checked_in.subscribe().wait_for(|has| *has).await);
    }

    /// Runs for ever.
    pub async fn run(&self) {
        let node_changed = self.cluster.cache::<Node>().changes_to(Key::named(&self.name));
        let disk_changed = Arc::new(Notify::new());
        let mut passes = Passes::new(&self.updater, self.watcher.clone().zip(Some(disk_changed.clone())));
        loop {
            let link = self.link();
            let wait =
                passes.next(link.as_ref().map(|link| link as &dyn Link)).await.unwrap_or_else(|error| {
                    if !matches!(&error, Error::Cluster(error) if error.is_stale()) {
                        tracing::warn!("node/{}: {error}", self.name);
                    }
                    2 * POLL
                });
            if passes.has_checked_in {
                self.has_checked_in.send_if_modified(|has| !std::mem::replace(has, true));
            }
            if !wait.is_zero() {
                tokio::select! {
                    () = node_changed.notified() => {}
                    () = disk_changed.notified() => sleep(SETTLE).await,
                    () = sleep(wait) => {}
                }
            }
        }
    }

    /// Counts the kubelet's failures for the metrics, and warns when they last. It runs for ever.
    pub async fn monitor_kubelet(&self) {
        loop {
            sleep(KUBELET_CHECK).await;
            let fault = self.updater.host.health().await.err();
            let failures = {
                let count = &mut self.updater.metrics.lock().kubelet_failures;
                *count = if fault.is_some() { *count + 1 } else { 0 };
                *count
            };
            if let Some((fault, link)) = fault.zip(self.link()).filter(|_| failures == KUBELET_FAILURES) {
                link.warn("KubeletUnhealthy", &chain(&*fault));
            }
        }
    }

    /// Answers `GET /metrics`, for ever.
    pub async fn serve_metrics(&self, listener: TcpListener) {
        metrics::serve(listener, &self.updater.metrics).await;
    }

    fn link(&self) -> Option<ClusterLink<'_>> {
        let node = self.cluster.cache::<Node>().get(&Key::named(&self.name))?;
        Some(ClusterLink { cluster: &self.cluster, node })
    }
}
