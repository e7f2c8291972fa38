//! The real etcd, kube-apiserver, kube-controller-manager and kube-scheduler, as child processes.
//!
//! Three ports are opened, all on 127.0.0.1, and each demands credentials over TLS: the API server's, and
//! etcd's client and peer ports. No child outlives this process, however it ends: see [`Launcher`].

mod error;
mod flags;
mod kubeconfig;
mod log;
mod pki;
mod ports;
mod process;
mod readiness;
mod tether;

use std::path::PathBuf;
use std::time::Duration;

use drover_toolchain::{Tool, Toolchain};
use futures::future::select_all;

pub use self::error::Error;
use self::log::Log;
use self::pki::{Identity, Pki};
use self::ports::Ports;
use self::process::Process;
use self::readiness::Probe;
pub use self::readiness::ProbeError;
pub use self::tether::{Launcher, exec_tethered};
use crate::state::{self, StateDir};

/// Another program can take a port between our choosing it and a child binding it. Losing that race this
/// many times in a row is no longer chance.
const PORT_ATTEMPTS: u32 = 5;

/// etcd closes in milliseconds once its only client is gone. If it must be killed, its write-ahead log
/// still holds every write that it acknowledged.
const ETCD_STOP_GRACE: Duration = Duration::from_millis(1500);

/// The absolute paths of the control plane's programs.
#[derive(Clone, Debug)]
pub struct Programs {
    etcd: PathBuf,
    api_server: PathBuf,
    controller_manager: PathBuf,
    scheduler: PathBuf,
}

impl Programs {
    /// Finds the four programs, fetching those that are missing.
    pub async fn locate(toolchain: &Toolchain) -> Result<Self, drover_toolchain::Error> {
        let tools = [Tool::Etcd, Tool::KubeApiserver, Tool::KubeControllerManager, Tool::KubeScheduler];
        let [etcd, api_server, controller_manager, scheduler] = toolchain.locate_all(&tools).await?;
        Ok(Self { etcd, api_server, controller_manager, scheduler })
    }
}

/// A running control plane. Dropping it kills its programs; [`stop`](Self::stop) is kinder to etcd.
///
/// Keep the [`StateDir`] until it has stopped, or another `up` could start on the same data.
#[derive(Debug)]
pub struct ControlPlane {
    directory: PathBuf,
    programs: Programs,
    launcher: Launcher,
    /// In the order in which they started.
    children: Vec<Process>,
}

impl ControlPlane {
    /// Starts etcd and the API server, waits until they are ready, and writes the kubeconfig.
    ///
    /// It resumes whatever `state` holds, however the previous run ended. If it fails or is cancelled, the
    /// programs that it started are killed.
    pub async fn start(state: &StateDir, programs: Programs, launcher: Launcher) -> Result<Self, Error> {
        let pki = Pki::issue(state.path())?;
        let mut plane = Self { directory: state.path().to_owned(), programs, launcher, children: Vec::new() };
        let mut preferred = ports::recall(state.path());
        let mut attempts = 0;
        let port = loop {
            attempts += 1;
            let ports = Ports::pick(preferred).await.map_err(Error::PickPorts)?;
            match plane.serve(&pki, ports).await {
                Ok(()) => break ports.api,
                Err(error) if attempts < PORT_ATTEMPTS && error.is_port_taken() => {
                    tracing::debug!(?ports, "a port was taken first; picking others");
                    if matches!(error, Error::Exited { program: Tool::KubeApiserver, .. }) {
                        preferred = None;
                    }
                    plane.stop_children().await;
                }
                Err(error) => return Err(error),
            }
        };
        ports::remember(state.path(), port)?;
        for (path, identity) in [
            (state.path().join(flags::CONTROLLER_MANAGER_KUBECONFIG), &pki.controller_manager),
            (state.path().join(flags::SCHEDULER_KUBECONFIG), &pki.scheduler),
            (state.kubeconfig(), &pki.admin),
        ] {
            state::write_json(&path, &kubeconfig::document(port, identity))?;
        }
        Ok(plane)
    }

    /// Starts the controller manager and the scheduler, unless they have been started already.
    ///
    /// Install CRDs first: the garbage collector looks for new kinds only every 30 seconds. This does not
    /// wait, since neither program has a port to ask; [`exited`](Self::exited) reports a failure.
    pub async fn start_controllers(&mut self) -> Result<(), Error> {
        for (tool, program, args) in [
            (
                Tool::KubeControllerManager,
                self.programs.controller_manager.clone(),
                flags::controller_manager(),
            ),
            (Tool::KubeScheduler, self.programs.scheduler.clone(), flags::scheduler()),
        ] {
            if !self.children.iter().any(|child| child.tool() == tool) {
                self.spawn(tool, program, args).await?;
            }
        }
        Ok(())
    }

    /// Resolves when any program has died, with the end of its log. It is cancel-safe.
    pub async fn exited(&mut self) -> Error {
        if self.children.is_empty() {
            return std::future::pending().await;
        }
        select_all(self.children.iter_mut().map(|child| Box::pin(child.exited()))).await.0
    }

    /// Stops the programs, latest first, and reaps them. If this is cancelled, the rest are killed.
    pub async fn stop(mut self) {
        self.stop_children().await;
    }

    async fn serve(&mut self, pki: &Pki, ports: Ports) -> Result<(), Error> {
        self.spawn(Tool::Etcd, self.programs.etcd.clone(), flags::etcd(ports)).await?;
        // An API server that finds etcd absent backs off for longer than etcd takes to start.
        self.wait_for(Tool::Etcd, ports.etcd_client, &pki.etcd_client, &["/health"]).await?;
        self.spawn(Tool::KubeApiserver, self.programs.api_server.clone(), flags::api_server(ports)).await?;
        // The server does not wait for its own first namespaces before it reports that it is ready.
        self.wait_for(Tool::KubeApiserver, ports.api, &pki.admin, &["/readyz", "/api/v1/namespaces/default"])
            .await
    }

    async fn spawn(&mut self, tool: Tool, program: PathBuf, args: Vec<String>) -> Result<(), Error> {
        let failed = |source| Error::Spawn { program: tool, source };
        let mut command = self.launcher.command(&program).map_err(failed)?;
        command.args(args).current_dir(&self.directory);
        let log = Log::new(&self.directory, tool);
        self.children.push(Process::spawn(tool, command, log).await?);
        Ok(())
    }

    async fn wait_for(
        &mut self,
        tool: Tool,
        port: u16,
        identity: &Identity,
        paths: &[&str],
    ) -> Result<(), Error> {
        let probe = Probe::new(port, identity).map_err(|source| Error::Client { program: tool, source })?;
        tokio::select! {
            error = self.exited() => Err(error),
            outcome = probe.wait(paths, readiness::TIMEOUT) => outcome.map_err(|source| Error::NotReady {
                program: tool,
                waited: readiness::TIMEOUT,
                log: Log::new(&self.directory, tool).tail(),
                source,
            }),
        }
    }

    async fn stop_children(&mut self) {
        while let Some(child) = self.children.pop() {
            // Only etcd has anything to save, and a graceful API server would wait for its open watches.
            let grace = (child.tool() == Tool::Etcd).then_some(ETCD_STOP_GRACE);
            child.stop(grace).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Starts a control plane whose programs all fail with `complaint`. Returns the error and their number.
    async fn fail_with(complaint: &str) -> (Error, usize) {
        let root = tempfile::TempDir::new().unwrap();
        let state = StateDir::open(root.path()).unwrap();
        let script = format!("echo >>starts; echo '{complaint}'; exit 1");
        let launcher = Launcher::new("/bin/sh".into(), vec!["-c".into(), script.into()]);
        let [etcd, api_server, controller_manager, scheduler] = Default::default();
        let programs = Programs { etcd, api_server, controller_manager, scheduler };
        let error = ControlPlane::start(&state, programs, launcher).await.unwrap_err();
        assert!(!state.kubeconfig().exists());
        (error, std::fs::read(root.path().join("starts")).unwrap().len())
    }

    #[tokio::test]
    async fn a_program_that_dies_while_starting_is_reported_at_once() {
        let (error, starts) = fail_with("the disk is full").await;
        assert!(error.to_string().ends_with("the disk is full"), "{error}");
        assert_eq!(starts, 1);
    }

    #[tokio::test]
    async fn a_lost_race_for_a_port_is_retried_a_bounded_number_of_times() {
        let (error, starts) = fail_with("listen tcp 127.0.0.1:1: bind: address already in use").await;
        assert!(matches!(error, Error::Exited { program: Tool::Etcd, .. }), "{error}");
        assert_eq!(starts, PORT_ATTEMPTS as usize);
    }
}
