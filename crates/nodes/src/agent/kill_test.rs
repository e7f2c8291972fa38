//! Kills the agent's process at every step of an update. The disk is real; the host and the cluster are mocks.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use drover_api::machine_config::MachineConfig;
use rustix::process::{Signal, getpid, kill_process};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::link::Link;
use super::pass::Passes;
use super::updater::Updater;
use super::{Error, Host, HostError, Probation, Report, Request};
use crate::disk::{Disk, FIRST_BOOT_FILE};
use crate::disruption::{BootSettings, ServiceAction};
use crate::node_state::{Activity, Drain, NodeState};
use crate::policy::Policy;

const WORLD_VARIABLE: &str = "KILL_TEST_WORLD";

/// The default policy restarts the kubelet for this path, and the mock's fails if it says `bad`.
const SETTING: &str = "/etc/kubernetes/credential-providers/a";

static STEPS_LEFT: AtomicUsize = AtomicUsize::new(usize::MAX);

/// Called before every change to the disk, the host or the node.
pub(crate) fn step() {
    if STEPS_LEFT.fetch_sub(1, Ordering::Relaxed) == 0 {
        kill_process(getpid(), Signal::KILL).unwrap();
    }
}

fn config(name: &str) -> MachineConfig {
    let file = |path: &str| json!({"path": path, "contents": {"source": format!("data:,{name}")}});
    let (paths, arguments) = match name {
        "old" | "restart" | "bad-restart" => (vec![], json!(["a"])),
        _ => (vec!["/etc/motd", "/etc/deep/er/file"], json!(["b", "b"])),
    };
    let mut files: Vec<Value> = paths.into_iter().chain([SETTING]).map(file).collect();
    files.extend((arguments == json!(["a"])).then(|| json!({"path": "/etc/leaving"})));
    let ignition = json!({"ignition": {"version": "3.5.0"}, "storage": {"files": files}});
    let spec = json!({"config": ignition, "kernelArguments": arguments});
    serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap()
}

/// All that outlives the agent's process, besides the disk.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Facts {
    boot: u32,
    booted: BootSettings,
    staged: BootSettings,
    loses_staged: bool,
    /// What the kubelet read when it started.
    running: String,
    is_armed: bool,
    has_lost_power: bool,
    current: String,
    desired: String,
    activity: String,
    reason: String,
    is_drained: bool,
    kill_at: usize,
}

#[derive(Clone)]
struct MockWorld(PathBuf);

impl MockWorld {
    fn new(directory: &Path, desired: &str) -> Self {
        let (world, old) = (Self(directory.to_owned()), config("old"));
        fs::create_dir_all(directory.join("root/etc")).unwrap();
        fs::write(directory.join("root/etc/motd"), "own").unwrap();
        let disk = world.disk();
        disk.apply(&disk.plan("old", &old.spec).unwrap(), None).unwrap();
        let (current, desired, activity) = ("old".into(), desired.into(), "Done".into());
        world.save(&Facts {
            staged: BootSettings::of(&old.spec),
            current,
            desired,
            activity,
            ..Facts::default()
        });
        world.boot();
        world
    }

    fn disk(&self) -> Disk {
        Disk::owned_by_caller(&self.0.join("root")).unwrap()
    }

    fn facts(&self) -> Facts {
        serde_json::from_slice(&fs::read(self.0.join("facts")).unwrap()).unwrap()
    }

    fn save(&self, facts: &Facts) {
        fs::write(self.0.join("facts"), json!(facts).to_string()).unwrap();
    }

    fn change(&self, change: impl FnOnce(&mut Facts)) {
        step();
        let mut facts = self.facts();
        change(&mut facts);
        self.save(&facts);
    }

    fn setting(&self) -> String {
        fs::read_to_string(self.0.join(format!("root{SETTING}"))).unwrap()
    }

    fn boot(&self) {
        self.change(|facts| {
            if facts.loses_staged {
                facts.staged = facts.booted.clone();
            }
            (facts.boot, facts.booted, facts.running) =
                (facts.boot + 1, facts.staged.clone(), self.setting());
        });
    }

    /// Every path under /etc, with its contents.
    fn tree(&self) -> BTreeMap<PathBuf, Option<String>> {
        let (mut tree, mut left) = (BTreeMap::new(), vec![self.0.join("root/etc")]);
        while let Some(path) = left.pop() {
            left.extend(fs::read_dir(&path).into_iter().flatten().map(|entry| entry.unwrap().path()));
            tree.insert(path.strip_prefix(&self.0).unwrap().to_owned(), fs::read_to_string(path).ok());
        }
        tree
    }

    async fn run_agent(&self) {
        let updater = Updater::new(self.disk(), Arc::new(self.clone()));
        let mut passes = Passes::new(&updater, None);
        while passes.next(Some(self)).await.unwrap().is_zero() {}
    }

    async fn run_guard(&self) {
        let (updater, mut clock) = (Updater::new(self.disk(), Arc::new(self.clone())), None);
        while self.facts().is_armed && updater.supervise(&mut clock).await.unwrap() == Some(Duration::ZERO) {}
    }

    #[track_caller]
    fn assert_runs(&self, name: &str) {
        let (facts, settings) = (self.facts(), BootSettings::of(&config(name).spec));
        assert_eq!(
            (&*facts.running, &facts.booted, &facts.staged),
            (name, &settings, &settings),
            "{facts:?}"
        );
    }
}

#[async_trait]
impl Host for MockWorld {
    async fn boot_id(&self) -> Result<String, HostError> {
        Ok(self.facts().boot.to_string())
    }

    async fn booted(&self) -> Result<BootSettings, HostError> {
        Ok(self.facts().booted)
    }

    async fn stage(&self, settings: &BootSettings) -> Result<(), HostError> {
        self.change(|facts| facts.staged = settings.clone());
        Ok(())
    }

    async fn run(&self, _: &ServiceAction) -> Result<(), HostError> {
        self.change(|facts| facts.running = self.setting());
        Ok(())
    }

    async fn reboot(&self) -> Result<(), HostError> {
        assert!(self.facts().is_drained || self.facts().has_lost_power);
        self.boot();
        Ok(())
    }

    fn probation(&self) -> Option<Probation> {
        Some(Probation { steady: Duration::ZERO, deadline: Duration::ZERO })
    }

    async fn arm(&self) -> Result<(), HostError> {
        self.change(|facts| facts.is_armed = true);
        Ok(())
    }

    async fn health(&self) -> Result<(), HostError> {
        if self.facts().running.starts_with("bad") { Err("the kubelet is down".into()) } else { Ok(()) }
    }
}

#[async_trait]
impl Link for MockWorld {
    fn node(&self) -> NodeState {
        let Facts { current, desired, activity, reason, is_drained, .. } = self.facts();
        let all = [Activity::Done, Activity::Working, Activity::Rebooting, Activity::Degraded];
        let activity = all.into_iter().find(|each| each.as_str() == activity);
        let drain = if is_drained { Drain::Done } else { Drain::Idle };
        NodeState {
            current: Some(current),
            desired: Some(desired),
            activity,
            reason,
            drain,
            ..NodeState::default()
        }
    }

    async fn config(&self, name: &str) -> Result<Option<Arc<MachineConfig>>, Error> {
        Ok(Some(Arc::new(config(name))))
    }

    async fn policy(&self) -> Result<Policy, Error> {
        Ok(Policy::default())
    }

    async fn report(&self, report: &Report, _: Option<&str>) -> Result<(), Error> {
        let current = report.current.clone().unwrap();
        if report.activity == Activity::Done || report.request == Some(Request::Uncordon) {
            self.assert_runs(&current);
        }
        self.change(|facts| {
            (facts.current, facts.reason) = (current, report.reason.clone());
            facts.activity = report.activity.as_str().to_owned();
            facts.is_drained = report.request.map_or(facts.is_drained, |request| request == Request::Drain);
        });
        Ok(())
    }

    fn announce(&self, _: &str, _: &str) {}

    fn warn(&self, _: &str, _: &str) {}
}

/// In memory if possible, since killing a process loses nothing that it has written.
fn scratch() -> TempDir {
    TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap()
}

/// Runs the calling test again as the agent. Tells whether it was killed before it had finished.
fn is_killed(world: &MockWorld, at: usize) -> bool {
    world.change(|facts| facts.kill_at = at);
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap()]).env(WORLD_VARIABLE, &world.0);
    let output = child.stdin(Stdio::null()).output().unwrap();
    assert!(output.status.code().is_none_or(|code| code == 0), "{}", String::from_utf8_lossy(&output.stdout));
    output.status.signal().is_some()
}

#[tokio::test]
async fn killed_at_any_step_a_node_ends_wholly_old_or_wholly_new() {
    if let Some(directory) = std::env::var_os(WORLD_VARIABLE) {
        let world = MockWorld(directory.into());
        STEPS_LEFT.store(world.facts().kill_at, Ordering::Relaxed);
        return world.run_agent().await;
    }
    for (desired, end) in
        [("reboot", "reboot"), ("restart", "restart"), ("bad-reboot", "old"), ("bad-restart", "old")]
    {
        let directory = scratch();
        let model = MockWorld::new(directory.path(), desired);
        let (old, disk) = (model.tree(), model.disk());
        disk.apply(&disk.plan(desired, &config(desired).spec).unwrap(), None).unwrap();
        let new = model.tree();

        for at in 0.. {
            let directory = scratch();
            let worlds = ["restarted", "powerless"].map(|name| directory.path().join(name));
            if !is_killed(&MockWorld::new(&worlds[0], desired), at) {
                assert!(at > 15, "{desired} took only {at} steps");
                break;
            }
            assert!(Command::new("cp").arg("-a").args(&worlds).status().unwrap().success());
            for (world, loses_power) in worlds.map(MockWorld).into_iter().zip([false, true]) {
                let place = format!("{desired}, step {at}, power lost: {loses_power}");
                // The guard alone must leave the host whole and healthy.
                if loses_power {
                    world.change(|facts| facts.has_lost_power = true);
                    world.boot();
                    world.run_guard().await;
                    assert!([&old, &new].contains(&&world.tree()), "{place}: {:#?}", world.tree());
                    assert_eq!(world.facts().running, world.setting(), "{place}");
                    assert!(world.health().await.is_ok(), "{place}");
                }
                world.run_agent().await;
                let facts = world.facts();
                assert_eq!(&world.tree(), if end == "old" { &old } else { &new }, "{place}");
                assert_eq!((&*facts.current, facts.is_drained), (end, false), "{place}: {facts:?}");
                assert_eq!(
                    facts.reason.starts_with("rolled back from bad"),
                    end == "old",
                    "{place}: {facts:?}"
                );
                world.assert_runs(end);
            }
        }
    }
}

#[tokio::test]
async fn a_host_that_keeps_losing_its_boot_settings_goes_back_and_is_freed_by_a_new_target() {
    let directory = scratch();
    let world = MockWorld::new(directory.path(), "reboot");
    world.change(|facts| facts.loses_staged = true);
    world.run_agent().await;
    let reason =
        "rolled back from reboot to old: the host keeps booting without the kernelArguments of reboot";
    assert!(
        world.facts().reason.starts_with(&format!("{reason}; that config changes /")),
        "{}",
        world.facts().reason
    );

    world.change(|facts| (facts.desired, facts.loses_staged) = ("old".into(), false));
    world.run_agent().await;
    assert_eq!(world.facts().activity, "Done");
    world.change(|facts| facts.desired = "reboot".into());
    world.run_agent().await;
    world.assert_runs("reboot");
}

#[tokio::test]
async fn a_first_boot_gets_the_kernel_arguments_that_ignition_does_not_set() {
    let directory = scratch();
    let world = MockWorld::new(directory.path(), "old");
    fs::remove_dir_all(directory.path().join("root/var")).unwrap();
    fs::write(directory.path().join(format!("root{FIRST_BOOT_FILE}")), json!(config("old")).to_string())
        .unwrap();
    world.change(|facts| (facts.booted, facts.staged) = Default::default());
    world.run_agent().await;
    world.assert_runs("old");

    world.change(|facts| facts.staged = Default::default());
    world.boot();
    world.run_agent().await;
    assert_eq!(world.facts().reason, "the host has booted without the kernelArguments of old");
}
