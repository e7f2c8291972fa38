//! One supervised child process.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{io, thread};

use drover_toolchain::{DEAD_PROXY, Tool};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use tokio::sync::{oneshot, watch};

use super::Error;
use super::log::Log;

/// All that a child inherits. Proxy settings, `ETCD_*` and `KUBECONFIG` would change what it does, while
/// a version manager's shim needs the first two to find the real program.
const INHERITED_VARIABLES: [&str; 3] = ["HOME", "PATH", "TMPDIR"];

/// A child in a process group of its own, out of reach of a terminal's Ctrl-C. Dropping it kills it.
#[derive(Debug)]
pub struct Process {
    tool: Tool,
    child: Child,
    log: Log,
    /// Closes when the child has ended.
    alive: watch::Receiver<()>,
    /// Once set, the pid may be another process's and must not be signalled.
    reaped: bool,
}

impl Process {
    /// Starts `command` with its output in `log`. If this is cancelled, the child is killed.
    pub async fn spawn(tool: Tool, mut command: Command, log: Log) -> Result<Self, Error> {
        let failed = |source| Error::Spawn { program: tool, source };
        let output = log.rotate()?;
        command
            .env_clear()
            .envs(INHERITED_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            // Manifests can have the API server call a webhook or an aggregated API at any address.
            .envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, DEAD_PROXY)))
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(output.try_clone().map_err(failed)?)
            .stderr(output);

        let (reply, spawned) = oneshot::channel();
        // The parent-death signal fires when the spawning thread ends, and a runtime's threads come and go.
        // So each child has a thread that lasts exactly as long as it does.
        let supervise = move || {
            let (_alive, alive) = watch::channel(());
            let process = command.spawn().map(|child| Self { tool, child, log, alive, reaped: false });
            let pid = process.as_ref().ok().map(Self::pid);
            if let (Ok(()), Some(pid)) = (reply.send(process), pid) {
                // Reaping is left to the owner, so that the pid is not reused while it may be signalled.
                let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
                let _ = retry_on_intr(|| waitid(WaitId::Pid(pid), options));
            }
        };
        thread::Builder::new().name(tool.name().to_owned()).spawn(supervise).map_err(failed)?;
        spawned.await.unwrap_or_else(|error| Err(io::Error::other(error))).map_err(failed)
    }

    pub fn tool(&self) -> Tool {
        self.tool
    }

    /// Resolves once the child has ended, and at once on later calls. It is cancel-safe.
    pub async fn exited(&mut self) -> Error {
        self.ended().await;
        Error::Exited { program: self.tool, status: self.reap().ok(), log: self.log.tail() }
    }

    /// Ends the child and reaps it. With a `grace`, it first has that long to act on SIGTERM.
    pub async fn stop(mut self, grace: Option<Duration>) {
        if let Some(grace) = grace {
            self.signal(Signal::TERM);
            if tokio::time::timeout(grace, self.ended()).await.is_err() {
                tracing::warn!(program = %self.tool, ?grace, "killing a program that did not stop in time");
            }
        }
        self.signal(Signal::KILL);
        self.ended().await;
    }

    async fn ended(&mut self) {
        while self.alive.changed().await.is_ok() {}
    }

    fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Signals the whole group, in case the program is a wrapper script around the real one.
    fn signal(&self, signal: Signal) {
        if !self.reaped {
            // It fails only when nothing is left to signal.
            let _ = kill_process_group(self.pid(), signal);
        }
    }

    fn reap(&mut self) -> io::Result<std::process::ExitStatus> {
        self.signal(Signal::KILL);
        self.reaped = true;
        self.child.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.reap();
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use futures::FutureExt;
    use rustix::process::{getpgid, test_kill_process};
    use tempfile::TempDir;

    use super::*;

    const FOREVER: &str = "exec tail -f /dev/null";

    async fn shell(state: &TempDir, script: &str) -> Process {
        let mut command = Command::new("sh");
        command.args(["-c", script]).current_dir(state.path()).env("ETCD_NAME", "inherited");
        Process::spawn(Tool::Etcd, command, Log::new(state.path(), Tool::Etcd)).await.unwrap()
    }

    /// Returns once the script has set `trap` as its answer to SIGTERM.
    async fn trapping(state: &TempDir, trap: &str) -> Process {
        let ready = state.path().join("ready");
        rustix::fs::mkfifoat(rustix::fs::CWD, &ready, rustix::fs::Mode::RWXU).unwrap();
        let process = shell(state, &format!("trap '{trap}' TERM; ({FOREVER}) & echo >ready; wait")).await;
        fs::read(ready).unwrap();
        process
    }

    #[tokio::test]
    async fn a_death_is_reported_with_the_status_and_the_log_as_often_as_asked() {
        let state = TempDir::new().unwrap();
        let mut process = shell(&state, "echo out; echo err >&2; exit 3").await;
        for _ in 0..2 {
            let message = process.exited().await.to_string();
            assert!(message.starts_with("etcd stopped unexpectedly (exit status: 3); "), "{message}");
            assert!(message.ends_with("etcd.log ends:\n  out\n  err"), "{message}");
        }
    }

    #[tokio::test]
    async fn a_child_gets_a_clean_environment() {
        let state = TempDir::new().unwrap();
        let mut process = shell(&state, "echo \"[$ETCD_NAME$CARGO_PKG_NAME]\"").await;
        assert!(process.exited().await.to_string().ends_with("[]"));
    }

    #[tokio::test]
    async fn a_child_leads_its_own_group_and_is_killed_and_reaped_when_dropped() {
        let state = TempDir::new().unwrap();
        let mut process = shell(&state, FOREVER).await;
        let pid = process.pid();
        assert!(process.exited().now_or_never().is_none());
        assert_eq!(getpgid(Some(pid)), Ok(pid));
        drop(process);
        assert!(test_kill_process(pid).is_err());
    }

    #[tokio::test]
    async fn a_grace_lets_a_child_finish_its_work() {
        let state = TempDir::new().unwrap();
        trapping(&state, "echo >saved; exit").await.stop(Some(Duration::from_secs(60))).await;
        assert!(state.path().join("saved").exists());
    }

    #[tokio::test]
    async fn a_child_that_ignores_its_grace_is_killed() {
        let state = TempDir::new().unwrap();
        let process = trapping(&state, "").await;
        let pid = process.pid();
        process.stop(Some(Duration::from_millis(10))).await;
        assert!(test_kill_process(pid).is_err());
    }
}
