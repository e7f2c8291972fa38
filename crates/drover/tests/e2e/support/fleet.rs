//! A `drover up` in a directory of its own.

use std::fs;
use std::path::{Path, PathBuf};

use parking_lot::{Condvar, Mutex};
use serde_json::Value;
use tempfile::TempDir;

use super::{Finished, Kubectl, Running, condition, drover, names, run, until};

/// Each control plane takes half a gigabyte, and a machine with many cores would start them all at once.
const CONTROL_PLANES_AT_ONCE: usize = 4;

static TURNS: (Mutex<usize>, Condvar) = (Mutex::new(CONTROL_PLANES_AT_ONCE), Condvar::new());

/// The right to run one control plane.
pub struct Turn(());

impl Turn {
    pub fn take() -> Self {
        let mut free = TURNS.0.lock();
        TURNS.1.wait_while(&mut free, |free| *free == 0);
        *free -= 1;
        Self(())
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *TURNS.0.lock() += 1;
        TURNS.1.notify_one();
    }
}

/// Its source is `source/`, and its state is `.drover/`.
pub struct Fleet {
    up: Option<Running>,
    pub kubectl: Kubectl,
    directory: TempDir,
    _turn: Turn,
}

impl Fleet {
    /// Not yet started, with an empty source.
    pub fn prepare() -> Self {
        // Nothing may treat a path as anything but text.
        let directory = TempDir::with_prefix("drover's, $test é ").unwrap();
        fs::create_dir(directory.path().join("source")).unwrap();
        Self { up: None, kubectl: Kubectl::new(directory.path()), directory, _turn: Turn::take() }
    }

    /// Converged on a source of these objects, which are in `source/fleet.json`.
    pub fn of(objects: &[Value]) -> Self {
        let mut fleet = Self::prepare();
        fleet.save("fleet.json", objects);
        fleet.start();
        fleet
    }

    /// Returns once `up` has shown its status screen.
    pub fn start(&mut self) {
        self.follow("source");
    }

    /// Like [`Fleet::start`], with these words after `up`.
    pub fn follow(&mut self, words: &str) {
        self.launch(words, "What to try next");
    }

    /// Leaves all other controllers than the hollow hosts' own to the test.
    pub fn start_only_hosts(&mut self) {
        self.launch("--only-hosts", "running only the hollow hosts");
    }

    fn launch(&mut self, words: &str, sign: &str) {
        let mut up =
            Running::start(&mut drover(self.directory.path(), &format!("up {words}")), self.path("up.log"));
        up.until_it_says(sign);
        self.up = Some(up);
    }

    /// Hands over the running `up`. Dropping that kills it.
    pub fn take_up(&mut self) -> Running {
        self.up.take().unwrap()
    }

    pub fn path(&self, inside: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(inside)
    }

    pub fn drover(&self, words: &str) -> Finished {
        run(&mut drover(self.directory.path(), words))
    }

    /// Writes a file of the source.
    pub fn save(&self, file: &str, objects: &[Value]) {
        let text: String = objects.iter().map(|object| format!("{object}\n")).collect();
        fs::write(self.path("source").join(file), text).unwrap();
    }

    pub fn status(&self) -> Value {
        self.drover("status -o json").json()
    }

    #[track_caller]
    pub fn until_healthy(&self) -> Value {
        until(|| self.status(), |status| status["health"] == "Healthy")
    }

    pub fn nodes(&self) -> Vec<String> {
        names(&self.kubectl.list("nodes"))
    }

    /// The rendered config that a pool is moving to, or is on.
    pub fn target(&self, pool: &str) -> String {
        self.kubectl.run(&format!("get mcp/{pool} -o jsonpath={{.spec.configuration.name}}"))
    }

    /// Makes a change, and waits until it has given a pool a new target.
    #[track_caller]
    pub fn retarget(&self, pool: &str, change: impl FnOnce()) -> String {
        let before = self.target(pool);
        change();
        until(|| self.target(pool), |target| *target != before)
    }

    /// Makes a change, and waits until all of a pool's nodes have the new config and are back in service.
    #[track_caller]
    pub fn roll_out(&self, pool: &str, change: impl FnOnce()) -> String {
        let target = self.retarget(pool, change);
        self.until_updated(pool, &target);
        target
    }

    #[track_caller]
    pub fn until_updated(&self, pool: &str, config: &str) {
        until(
            || self.kubectl.get(&format!("mcp/{pool}")),
            |pool| {
                pool["status"]["configuration"]["name"] == config
                    && condition(pool, "Updated")["status"] == "True"
            },
        );
    }

    pub fn host_path(&self, node: &str, path: &str) -> PathBuf {
        self.path(format!(".drover/nodes/{node}{path}"))
    }

    pub fn host_file(&self, node: &str, path: &str) -> Option<String> {
        fs::read_to_string(self.host_path(node, path)).ok()
    }

    /// How often each node has booted, the first time included.
    pub fn boots(&self) -> Vec<usize> {
        let count =
            |node: &String| self.host_file(node, "/var/log/hollow.log").unwrap().matches(" boot ").count();
        self.nodes().iter().map(count).collect()
    }
}
