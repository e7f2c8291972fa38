//! A control plane that `up` does not run.

use std::path::PathBuf;
use std::sync::mpsc;
use std::thread::JoinHandle;

use drover_local::control_plane::{ControlPlane, Launcher, Programs};
use drover_local::state::StateDir;
use drover_toolchain::Toolchain;
use tempfile::TempDir;

use super::{DROVER, Finished, Kubectl, Running, Turn, drover, run};

pub struct Cluster {
    pub kubectl: Kubectl,
    /// The programs die with the thread that started them, and a cluster may outlive its first test's.
    keeper: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
    directory: TempDir,
    _turn: Turn,
}

impl Cluster {
    pub fn start() -> Self {
        let (turn, directory) = (Turn::take(), TempDir::new().unwrap());
        let state = StateDir::open(directory.path().join(".drover")).unwrap();
        let ((ready, is_ready), (stop, stopped)) = (mpsc::channel(), mpsc::channel::<()>());
        let keeper = std::thread::spawn(move || {
            let runtime = tokio::runtime::Runtime::new().unwrap();
            let _plane = runtime.block_on(async {
                let programs = Programs::locate(&Toolchain::from_env().unwrap()).await.unwrap();
                let launcher = Launcher::new(DROVER.into(), vec!["tether".into()]);
                let mut plane = ControlPlane::start(&state, programs, launcher).await.unwrap();
                plane.start_controllers().await.unwrap();
                plane
            });
            ready.send(()).unwrap();
            stopped.recv().unwrap_err();
        });
        is_ready.recv().unwrap();
        Self { kubectl: Kubectl::new(directory.path()), keeper: Some((stop, keeper)), directory, _turn: turn }
    }

    pub fn path(&self, inside: &str) -> PathBuf {
        self.directory.path().join(inside)
    }

    pub fn drover(&self, words: &str) -> Finished {
        run(&mut drover(self.directory.path(), words))
    }

    pub fn controller(&self, words: &str) -> Running {
        let mut command = drover(self.directory.path(), &format!("controller --work-dir work {words}"));
        let mut controller = Running::start(&mut command, self.path("controller.log"));
        controller.until_it_says("running");
        controller
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let (stop, keeper) = self.keeper.take().unwrap();
        drop(stop);
        keeper.join().unwrap();
    }
}
