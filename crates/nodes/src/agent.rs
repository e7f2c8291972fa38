//! Keeps one host on the config that its node asks for, and says how it differs when it is not.
//!
//! All that the agent must remember is on the host's disk or in its node's annotations, so it can be stopped
//! at any point, and goes on from there.

mod decide;
mod host;
mod observe;

use std::sync::Arc;
use std::time::Duration;

use drover_api::machine_config::MachineConfig;
use drover_kubernetes::{Cluster, Key, Step as _, chain};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::json;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

pub use self::decide::{Report, Request, Situation, Step, decide};
pub use self::host::{Host, HostError};
use self::observe::Update;
use crate::disk::{self, Activation, Disk, Installed, Watcher};
use crate::disruption::{BootSettings, Disruption};
use crate::node_state::{Activity, NodeState, annotation};
use crate::policy::{self, Policy};

/// inotify misses a write through another hard link or a memory map, so everything is checked this often.
const FULL_CHECK: Duration = Duration::from_secs(30);

/// Keeps the promise of noticing drift within a second where inotify has run out of watches.
const POLL: Duration = Duration::from_millis(500);

/// Lets an editor finish saving, so that a file is not reported missing in mid-save.
const SETTLE: Duration = Duration::from_millis(50);

/// The wait after a failed write, reload or reboot.
const RETRY: Duration = Duration::from_secs(10);

/// A request that takes longer has hung.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// A host that keeps coming up without its new settings must not reboot for ever.
const MOST_FAILED_BOOTS: u32 = 2;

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

/// One node's agent.
pub struct Agent {
    cluster: Cluster,
    name: String,
    disk: Arc<Disk>,
    host: Arc<dyn Host>,
    watcher: Option<Watcher>,
    has_checked_in: watch::Sender<bool>,
}

/// The last attempt to change the host, which failed.
struct Failure {
    desired: Option<String>,
    reason: String,
    retry_at: Instant,
}

fn host_failed(step: &str) -> impl FnOnce(HostError) -> Error {
    move |cause| Error::Host(step.to_owned(), cause)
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
        Self { cluster, name: name.to_owned(), disk: Arc::new(disk), host, watcher, has_checked_in }
    }

    /// Writes a config to a host that has not booted yet, as Ignition would.
    pub async fn provision(&self, config: Arc<MachineConfig>) -> Result<(), Error> {
        let settings = BootSettings::of(&config.spec);
        self.on_disk(move |disk| {
            disk.recover()?;
            disk.apply(&disk.plan(&config.name_any(), &config.spec)?, None)
        })
        .await?;
        self.host.stage(&settings).await.map_err(host_failed("set the boot settings"))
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
        let mut failure = None;
        loop {
            let wait = self.pass(&disk_changed, &mut failure).await.unwrap_or_else(|error| {
                if !matches!(&error, Error::Cluster(error) if error.is_stale()) {
                    tracing::warn!("node/{}: {error}", self.name);
                }
                2 * POLL
            });
            if !wait.is_zero() {
                tokio::select! {
                    () = node_changed.notified() => {}
                    () = disk_changed.notified() => sleep(SETTLE).await,
                    () = sleep(wait) => {}
                }
            }
        }
    }

    /// Takes one step, and gives the longest wait before the next.
    async fn pass(
        &self,
        disk_changed: &Arc<Notify>,
        failure: &mut Option<Failure>,
    ) -> Result<Duration, Error> {
        let Some(node) = self.cluster.cache::<Node>().get(&Key::named(&self.name)) else {
            return Ok(FULL_CHECK);
        };
        let state = NodeState::of(&node);
        failure.take_if(|failure| failure.desired != state.desired);

        let (installed, is_watched) = self.read_and_watch(disk_changed).await?;
        let mut wait = if is_watched { FULL_CHECK } else { POLL };
        let (mut situation, update) = match &installed {
            Ok(installed) => self.situation(&state, installed.as_ref()).await?,
            Err(error) => (degraded(error.to_string(), true), None),
        };
        match (&*failure, &mut situation) {
            (_, Situation::Settled) => *failure = None,
            (Some(failure), Situation::Behind { .. } | Situation::Written { .. })
                if failure.retry_at > Instant::now() =>
            {
                wait = wait.min(failure.retry_at - Instant::now());
                situation = degraded(failure.reason.clone(), true);
            }
            (Some(_), Situation::Behind { is_retry, .. }) => *is_retry = true,
            // What stands in the way of an update is not watched. A missing config is usually back at once.
            (_, Situation::Failing { .. }) if state.is_updating() => {
                let configs = self.cluster.cache::<MachineConfig>();
                let is_missing =
                    state.desired.as_ref().is_some_and(|name| configs.get(&Key::named(name)).is_none());
                wait = wait.min(if is_missing { 2 * POLL } else { RETRY });
            }
            _ => {}
        }

        let installed = installed.ok().flatten();
        let step = decide(&state, installed.as_ref().map(|installed| installed.name.as_str()), &situation);
        if !matches!(step, Step::Report(_)) {
            self.has_checked_in.send_if_modified(|has| !std::mem::replace(has, true));
        }
        let outcome = match (step, update, installed) {
            (Step::Report(report), update, _) => {
                return self
                    .report(&node, &state, &report, update.map(|update| update.disruption))
                    .await
                    .map(|()| Duration::ZERO);
            }
            (Step::Write, Some(update), _) => self.write(&node, update).await,
            (Step::Activate, _, Some(installed)) => self.activate(&node, installed).await,
            _ => return Ok(wait),
        };
        *failure = outcome.err().map(|error| Failure {
            desired: state.desired,
            reason: error.to_string(),
            retry_at: Instant::now() + RETRY,
        });
        Ok(Duration::ZERO)
    }

    /// The watches are set before anything is compared, so that no change falls between the two.
    async fn read_and_watch(
        &self,
        signal: &Arc<Notify>,
    ) -> Result<(Result<Option<Installed>, disk::Error>, bool), Error> {
        let (watcher, signal) = (self.watcher.clone(), signal.clone());
        self.on_disk(move |disk| {
            let installed = disk.recover().and_then(|_| disk.installed());
            let entries = disk.entries_to_watch(installed.as_ref().ok().and_then(Option::as_ref));
            Ok((installed, watcher.is_some_and(|watcher| watcher.watch(&entries, &signal).is_ok())))
        })
        .await
    }

    async fn situation(
        &self,
        node: &NodeState,
        installed: Option<&Installed>,
    ) -> Result<(Situation, Option<Update>), Error> {
        let booted = self.host.booted().await.map_err(host_failed("read the boot settings"))?;
        match installed.and_then(|installed| installed.activation.as_ref()) {
            Some(Activation::Services { drain, .. }) => {
                return Ok((Situation::Written { needs_drain: *drain, reboots: false }, None));
            }
            Some(Activation::Reboot { boot_id, failures }) if *failures < MOST_FAILED_BOOTS => {
                let reboots = *boot_id == self.boot_id().await?;
                return Ok((Situation::Written { needs_drain: reboots, reboots }, None));
            }
            _ => {}
        }
        let desired = match node
            .desired
            .as_ref()
            .filter(|desired| installed.is_none_or(|old| old.name != **desired))
        {
            Some(name) => match self.fetch(name).await? {
                None => {
                    return Ok((degraded(format!("the desired config {name} does not exist"), false), None));
                }
                config => config,
            },
            None => None,
        };
        let lost = installed.filter(|installed| {
            installed.activation.is_some() && desired.is_none() && !self.disk.is_forced()
        });
        if let Some(installed) = lost {
            let fields = BootSettings::of(&installed.spec).differences(&booted).join(", ");
            return Ok((
                degraded(format!("the host keeps booting without the {fields} of {}", installed.name), true),
                None,
            ));
        }
        let policy = if desired.is_some() || self.disk.is_forced() {
            timeout(REQUEST_TIMEOUT, policy::fetch(&self.cluster)).await.map_err(|_| Error::Timeout)??
        } else {
            Policy::default()
        };
        let installed = installed.cloned();
        self.on_disk(move |disk| {
            Ok(observe::observe(disk, installed.as_ref(), desired.as_deref(), &booted, &policy))
        })
        .await
    }

    async fn fetch(&self, name: &str) -> Result<Option<Arc<MachineConfig>>, Error> {
        if let Some(config) = self.cluster.cache::<MachineConfig>().get(&Key::named(name)) {
            return Ok(Some(config));
        }
        // An annotation can hold anything, and this goes into a URL.
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte)) {
            return Ok(None);
        }
        let found = timeout(REQUEST_TIMEOUT, self.cluster.all::<MachineConfig>().get_opt(name)).await;
        Ok(found.map_err(|_| Error::Timeout)?.step(|| format!("read machineconfig/{name}"))?.map(Arc::new))
    }

    async fn report(
        &self,
        node: &Node,
        was: &NodeState,
        report: &Report,
        cost: Option<Disruption>,
    ) -> Result<(), Error> {
        let desired = was.desired.as_ref().or(report.current.as_ref());
        let mut annotations = json!({
            annotation::CURRENT_CONFIG: report.current,
            annotation::DESIRED_CONFIG: desired,
            annotation::STATE: report.activity.as_str(),
            annotation::REASON: report.reason,
        });
        let desired = desired.map_or("", String::as_str);
        if let Some(request) = report.request {
            let verb = if request == Request::Drain { "drain" } else { "uncordon" };
            annotations[annotation::DESIRED_DRAIN] = format!("{verb}-{desired}").into();
        }
        let update = self.cluster.update(node, json!({"metadata": {"annotations": annotations}}));
        timeout(REQUEST_TIMEOUT, update).await.map_err(|_| Error::Timeout)??;
        match (was.activity, report.activity, cost) {
            (_, now, _) if now.is_failing() && was.reason != report.reason => {
                self.cluster.warn(node, now.as_str(), &report.reason)
            }
            (Some(before), now, _) if before == now => {}
            (_, Activity::Working, Some(cost)) => {
                self.cluster.announce(node, "UpdateStarted", &format!("the update needs {cost}"))
            }
            (Some(_), Activity::Done, _) => {
                self.cluster.announce(node, "NodeDone", &format!("runs {desired}"))
            }
            _ => {}
        }
        Ok(())
    }

    async fn write(&self, node: &Node, Update { plan, disruption }: Update) -> Result<(), Error> {
        let activation = match disruption {
            _ if disruption.reboots() => {
                Some(Activation::Reboot { boot_id: self.boot_id().await?, failures: 0 })
            }
            Disruption { services, .. } if services.is_empty() => None,
            Disruption { services, drain, .. } => Some(Activation::Services { actions: services, drain }),
        };
        if !matches!(activation, Some(Activation::Reboot { .. })) {
            // An abandoned config's settings may still be waiting for the next boot.
            let settings = BootSettings::of(&plan.spec);
            self.host.stage(&settings).await.map_err(host_failed("set the boot settings"))?;
        }
        plan.notes().for_each(|note| self.cluster.warn(node, "ConfigNote", note));
        self.on_disk(move |disk| {
            disk.apply(&plan, activation)?;
            if disk.is_forced() { disk.clear_force() } else { Ok(()) }
        })
        .await
    }

    async fn activate(&self, node: &Node, installed: Installed) -> Result<(), Error> {
        let settings = BootSettings::of(&installed.spec);
        let boot_id = self.boot_id().await?;
        let mut remaining = None;
        match installed.activation {
            Some(Activation::Reboot { boot_id: ending, .. }) if ending == boot_id => {
                self.host.stage(&settings).await.map_err(host_failed("set the boot settings"))?;
                self.cluster.announce(node, "Reboot", "rebooting");
                return self.host.reboot().await.map_err(host_failed("reboot"));
            }
            // The host may have gone down before the settings were staged, or have lost them since.
            Some(Activation::Reboot { failures, .. }) => {
                let booted = self.host.booted().await.map_err(host_failed("read the boot settings"))?;
                remaining =
                    (booted != settings).then_some(Activation::Reboot { boot_id, failures: failures + 1 });
            }
            Some(Activation::Services { actions, .. }) => {
                for action in &actions {
                    self.host.run(action).await.map_err(host_failed(&action.to_string()))?;
                }
            }
            None => {}
        }
        self.on_disk(move |disk| disk.set_activation(remaining)).await
    }

    async fn boot_id(&self) -> Result<String, Error> {
        self.host.boot_id().await.map_err(host_failed("read the boot ID"))
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Disk) -> Result<T, disk::Error> + Send + 'static,
    ) -> Result<T, Error> {
        let disk = self.disk.clone();
        Ok(tokio::task::spawn_blocking(move || work(&disk)).await??)
    }
}

fn degraded(reason: String, will_retry: bool) -> Situation {
    Situation::Failing { activity: Activity::Degraded, reason, will_retry }
}
