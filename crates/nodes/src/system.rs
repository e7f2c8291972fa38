//! A real Linux host with systemd and a kubelet, driven through its own programs.

mod accounts;
mod arguments;
mod boot;
mod files_only;
mod guard;
mod programs;
mod record;
mod services;
#[cfg(test)]
mod tests;

use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use drover_api::machine_config::MachineConfigSpec;
use drover_manifest::printable;

pub use self::files_only::FilesOnly;
pub use self::guard::COMMAND as GUARD_COMMAND;
pub use self::programs::{IN_ROOT_COMMAND, exec_in_root};
use self::programs::{InRoot, Programs};
use crate::agent::{Assessment, Host, HostError, Probation};
use crate::disk::{self, Disk, Plan};
use crate::disruption::{BootSettings, Disruption, ServiceAction};

/// Longer than systemd waits before it restarts a kubelet, so that a crash in every run shows.
const STEADY: Duration = Duration::from_secs(10);

/// Pods and file systems may take minutes to stop. After this, the reboot is taken to have been cancelled.
const LONGEST_SHUTDOWN: Duration = Duration::from_secs(30 * 60);

/// Their kubelet lives in a program that does not start without its server, so an absent API server would
/// look like a bad config.
const UNSUPPORTED: [(&str, &str); 2] =
    [("k3s", "/var/lib/rancher/k3s/agent"), ("RKE2", "/var/lib/rancher/rke2/agent")];

/// Why a host cannot be managed, or could not do something.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The root is an image, or a container's.
    #[error("{0} is not the root of the running system; in a pod, set hostPID and mount the host's / there")]
    NotRunning(PathBuf),
    /// It has another service manager.
    #[error("the host does not run systemd")]
    NoSystemd,
    /// It has a Kubernetes distribution whose health cannot be judged locally.
    #[error(
        "the host runs {0}, which is not supported: it has no kubelet of its own whose health could be checked"
    )]
    Unsupported(&'static str),
    /// It is no node.
    #[error("the host has no kubelet.service")]
    NoKubelet,
    /// One of its programs failed.
    #[error("`{command}` {outcome}")]
    Program {
        /// Its first words.
        command: String,
        /// How it ended, and what it said last.
        outcome: String,
    },
    /// One of its programs printed what was not expected.
    #[error("the output of `{0}` names no booted deployment")]
    Output(&'static str),
    /// It lacks what a config needs.
    #[error("{0}")]
    Unable(String),
    /// It cannot run pods.
    #[error("{0}")]
    Unhealthy(String),
    /// The agent's record of it makes no sense.
    #[error("{file} cannot be used: {0}", file = record::FILE)]
    BadRecord(String),
    /// The agent could not read its own program, to copy it.
    #[error("cannot read the running drover: {0}")]
    OwnProgram(io::Error),
    /// A file could not be read or written.
    #[error(transparent)]
    Disk(#[from] disk::Error),
}

/// How a host's health is judged.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// Where the kubelet serves `/healthz`.
    pub kubelet_healthz: SocketAddr,
    /// How long the host may take to become healthy after an update.
    pub deadline: Duration,
}

/// The machine that this process runs on.
pub struct System {
    disk: Arc<Disk>,
    programs: Box<dyn Programs>,
    settings: Settings,
}

impl System {
    /// Changes nothing. `root` must be the root of process 1, since that is whose services and power these are.
    pub fn open(root: &Path, settings: Settings) -> Result<Self, Error> {
        let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
        let disk = Arc::new(Disk::open(root)?);
        if identity(root).is_none() || identity(root) != identity(Path::new("/proc/1/root")) {
            return Err(Error::NotRunning(root.to_owned()));
        }
        if !disk.has("/run/systemd/system") {
            return Err(Error::NoSystemd);
        }
        Ok(Self { disk, programs: Box::new(InRoot(root.to_owned())), settings })
    }

    /// Refuses a host that is not a node of a kind that can be rolled back.
    pub async fn check_is_node(&self) -> Result<(), Error> {
        if self.unit(services::KUBELET).await?.exists() {
            return Ok(());
        }
        let found = UNSUPPORTED.into_iter().find(|(_, sign)| self.disk.has(sign));
        Err(found.map_or(Error::NoKubelet, |(name, _)| Error::Unsupported(name)))
    }

    fn has_program(&self, name: &str) -> bool {
        programs::PATH.split(':').any(|directory| self.disk.has(&format!("{directory}/{name}")))
    }

    async fn call(&self, words: &[&str]) -> Result<String, Error> {
        self.programs.run(words, b"").await
    }

    async fn call_with(&self, words: &[&str], more: &[String]) -> Result<String, Error> {
        self.call(&words.iter().copied().chain(more.iter().map(String::as_str)).collect::<Vec<_>>()).await
    }

    fn kernel_value(&self, name: &str) -> Result<String, Error> {
        let path = format!("/proc/{name}");
        let text = self.disk.text(&path)?.ok_or_else(|| Error::Unable(format!("the host has no {path}")))?;
        Ok(text.trim().to_owned())
    }

    fn this_boot(&self) -> Result<String, Error> {
        self.kernel_value("sys/kernel/random/boot_id")
    }

    /// A new file has the label of its directory, and not the one that the policy gives its path.
    async fn relabel(&self, paths: &[impl AsRef<str>]) -> Result<(), Error> {
        if paths.is_empty() || !self.disk.has("/sys/fs/selinux/enforce") {
            return Ok(());
        }
        let with_parents = paths.iter().flat_map(|path| Path::new(path.as_ref()).ancestors());
        let all: std::collections::BTreeSet<_> =
            with_parents.filter(|path| path.parent().is_some()).collect();
        let list: String = all.into_iter().map(|path| format!("{}\0", path.display())).collect();
        self.programs.run(&["restorecon", "-i", "-0", "-f", "-"], list.as_bytes()).await.map(drop)
    }
}

#[async_trait]
impl Host for System {
    async fn boot_id(&self) -> Result<String, HostError> {
        Ok(self.this_boot()?)
    }

    async fn booted(&self) -> Result<BootSettings, HostError> {
        self.booted_for(&self.record()?.staged).await
    }

    async fn booted_for(&self, wanted: &BootSettings) -> Result<BootSettings, HostError> {
        Ok(self.compare_boot(wanted).await?)
    }

    async fn stage(&self, settings: &BootSettings) -> Result<(), HostError> {
        Ok(self.stage_boot(settings).await?)
    }

    async fn run(&self, action: &ServiceAction) -> Result<(), HostError> {
        Ok(self.act(action).await?)
    }

    fn ends_caller(&self, action: &ServiceAction) -> bool {
        services::acts_on(action, &std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default())
    }

    async fn reboot(&self) -> Result<(), HostError> {
        if let Err(error) = self.call(&["systemctl", "reboot"]).await {
            // An agent that is started again during a shutdown asks a second time.
            let state = self.call(&["systemctl", "show", "--property=SystemState", "--value"]).await;
            if state.is_ok_and(|state| state.trim() != "stopping") {
                return Err(error.into());
            }
        }
        tokio::time::sleep(LONGEST_SHUTDOWN).await;
        Err(format!("the host is still up after {} minutes", LONGEST_SHUTDOWN.as_secs() / 60).into())
    }

    async fn assess(&self, plan: &Plan, cost: Disruption) -> Result<Assessment, HostError> {
        let mut assessment = self.fit_services(plan, cost).await?;
        let refusals = &mut assessment.refusals;
        refusals.extend(self.boot_refusals(&BootSettings::of(&plan.spec)).await?);
        refusals.extend(self.account_refusals(&plan.spec)?);
        let guards = plan.changes.iter().filter(|change| guard::owns(&change.path));
        refusals.extend(guards.map(|change| format!("{} belongs to the rollback", printable(&change.path))));
        if self.disk.has("/sys/fs/selinux/enforce") && !self.has_program("restorecon") {
            refusals.push("the host has SELinux, and no restorecon to label files with".to_owned());
        }
        Ok(assessment)
    }

    fn probation(&self) -> Option<Probation> {
        Some(Probation { steady: STEADY, deadline: self.settings.deadline })
    }

    async fn arm(&self) -> Result<(), HostError> {
        Ok(self.start_guard().await?)
    }

    async fn absorb(&self, spec: &MachineConfigSpec, changed: &[String]) -> Result<(), HostError> {
        self.relabel(changed).await?;
        if changed.iter().any(|path| path.contains("/systemd/")) {
            self.act(&ServiceAction::DaemonReload).await?;
        }
        self.set_passwords(spec).await?;
        Ok(self.show_keys_to_sshd(spec).await?)
    }

    async fn health(&self) -> Result<(), HostError> {
        Ok(self.check_health().await?)
    }

    async fn conclude(&self) -> Result<(), HostError> {
        let before = self.record()?;
        let after = before.clone().concluded();
        Ok(if after == before { Ok(()) } else { self.save(&after) }?)
    }
}
