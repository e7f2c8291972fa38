//! Reports to the hub, and takes up what it orders.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use drover_host_protocol::{Disk, Installed, Order, Outcome, Progress, Report, SEED_FILE, Task, VERSION};
use drover_manifest::printable;
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::sync::watch;

use crate::hub::{Hub, pause_after};
use crate::inventory::{self, disks};
use crate::member::{self, Way};
use crate::{Error, Machine, identity, write};

/// Disks seldom change, and reading them runs a program for each partition. A write reads its own disk afresh.
const DISKS_LAST: Duration = Duration::from_secs(60);

/// Whatever the hub asks for, a host neither floods it nor seems lost.
const POLL_SECONDS: (u64, u64) = (1, 60);

/// What ends this process, and so is done only once the hub has heard of it.
#[derive(Clone, Copy)]
enum Parting {
    Reboot,
    Finish,
}

/// What a task needs.
struct Worker {
    machine: Machine,
    hub: Hub,
    is_installed: bool,
    pools: Vec<Value>,
    progress: watch::Sender<Option<Progress>>,
}

/// Returns when the hub has finished with this host, and at once if there is no seed.
///
/// `pools` are the objects that a new cluster's node configuration starts with.
pub async fn run(machine: Machine, pools: Vec<Value>) -> Result<(), Error> {
    if !machine.is_managed && machine.has_root("/") {
        return Err(Error::NotManaged(machine.root));
    }
    let Some(seed) = machine.seed()? else { return Ok(()) };
    let host = match &seed.installed {
        Some(installed) => installed.host.clone(),
        None => identity::read(&machine)?,
    };
    tracing::info!("this is host {}, reporting to {}", printable(&host), printable(&seed.url));
    let (hub, is_installed) = (Hub::new(&seed)?, seed.installed.is_some());
    let worker = Arc::new(Worker { machine, hub, is_installed, pools, progress: watch::Sender::new(None) });
    let mut reporter = Reporter { host, installed: seed.installed, disks: Vec::new(), disks_read: None };
    let mut progress = worker.progress.subscribe();
    let (mut taken, mut parting, mut failures, mut state) = (BTreeSet::new(), None, 0, String::new());
    loop {
        let told = progress.borrow_and_update().clone();
        let is_working = told.as_ref().is_some_and(|told| told.outcome == Outcome::Running);
        let Order { id, task, poll_seconds, state: now } =
            match worker.hub.report(&reporter.report(&worker.machine, told, is_working)).await {
                Ok(order) => order,
                // It has heard, its answer was lost, and it has revoked the token.
                Err(Error::Unauthorised) if matches!(parting, Some(Parting::Finish)) && !is_working => {
                    Order::default()
                }
                Err(error) => {
                    // One failure is routine: a report may collide with the hub's own write of the Agent.
                    if failures > 0 {
                        tracing::warn!("{error}; trying again");
                    }
                    tokio::time::sleep(pause_after(failures)).await;
                    failures += 1;
                    continue;
                }
            };
        if std::mem::take(&mut failures) > 1 || now != state {
            tracing::info!("the hub says: {}", printable(&now));
            state = now;
        }
        // A task is over only once a report has said so, or the next would hide how it ended.
        if !is_working {
            match parting.take() {
                Some(Parting::Finish) => return worker.machine.remove(SEED_FILE),
                Some(Parting::Reboot) => worker.reboot(),
                None => {}
            }
            if let Some(task) = task.filter(|_| taken.insert(id.clone())) {
                parting = worker.take_up(id, task);
                reporter.disks_read = None;
            }
        }
        let pause = Duration::from_secs(poll_seconds.clamp(POLL_SECONDS.0, POLL_SECONDS.1));
        drop(tokio::time::timeout(pause, progress.changed()).await);
    }
}

struct Reporter {
    host: String,
    installed: Option<Installed>,
    disks: Vec<Disk>,
    disks_read: Option<Instant>,
}

impl Reporter {
    fn report(&mut self, machine: &Machine, progress: Option<Progress>, is_working: bool) -> Report {
        let inventory = self.installed.is_none().then(|| {
            let listed = disks::list(machine);
            let are_same = listed.iter().map(|disk| &disk.id).eq(self.disks.iter().map(|disk| &disk.id));
            if !is_working && (!are_same || self.disks_read.is_none_or(|time| time.elapsed() > DISKS_LAST)) {
                (self.disks, self.disks_read) = (disks::read(machine), Some(Instant::now()));
            }
            inventory::read(machine, self.disks.clone())
        });
        Report {
            version: VERSION,
            host: self.host.clone(),
            boot: machine.value("/proc/sys/kernel/random/boot_id"),
            time: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs().cast_signed()),
            installation: self.installed.as_ref().map(|it| it.installation.clone()).unwrap_or_default(),
            inventory,
            progress,
        }
    }
}

impl Worker {
    fn take_up(self: &Arc<Self>, order: String, task: Task) -> Option<Parting> {
        let parting = match task {
            Task::Reboot => Some(Parting::Reboot),
            Task::Finish => Some(Parting::Finish),
            _ => None,
        };
        self.progress.send_replace(Some(Progress {
            order,
            outcome: Outcome::Running,
            message: "starting".to_owned(),
        }));
        let (worker, runtime) = (self.clone(), Handle::current());
        std::thread::spawn(move || {
            // Otherwise the task would be reported as running for ever.
            match catch_unwind(AssertUnwindSafe(|| worker.carry_out(&task, runtime))) {
                Ok(Ok(message)) => worker.tell(Outcome::Done, &message),
                Ok(Err(error)) => worker.tell(Outcome::Failed, &error.to_string()),
                Err(_) => worker.tell(Outcome::Failed, "drover has crashed; the host's console says where"),
            }
        });
        parting
    }

    fn carry_out(&self, task: &Task, runtime: Handle) -> Result<String, Error> {
        let (machine, say) = (&self.machine, |message: &str| self.tell(Outcome::Running, message));
        match (task, self.is_installed) {
            (Task::Reboot, _) if machine.is_managed => Ok("restarting".to_owned()),
            (Task::Reboot, _) => {
                Ok("waiting to be restarted by hand, as there is no --manage-host".to_owned())
            }
            (Task::Finish, _) => Ok("finished".to_owned()),
            (Task::Write(order), false) => {
                write::write(machine, order, self.hub.download(&order.image, runtime), &say)
            }
            (Task::Init(membership), true) => {
                member::establish(machine, Way::Init, membership, &self.pools, &say)
            }
            (Task::Join(membership), true) => member::establish(machine, Way::Join, membership, &[], &say),
            (Task::Manage, true) => member::manage(machine),
            (_, true) => Err(Error::Refused("an installed system writes no disk".to_owned())),
            (_, false) => Err(Error::Refused("the discovery system cannot be a node".to_owned())),
        }
    }

    fn reboot(&self) {
        if let Err(error) = self.machine.manage(&["systemctl", "reboot"]) {
            self.tell(Outcome::Failed, &error.to_string());
        }
    }

    fn tell(&self, outcome: Outcome, message: &str) {
        match outcome {
            Outcome::Failed => tracing::error!("{message}"),
            Outcome::Running | Outcome::Done => tracing::info!("{message}"),
        }
        self.progress.send_modify(|progress| {
            if let Some(progress) = progress {
                (progress.outcome, progress.message) = (outcome, message.to_owned());
            }
        });
    }
}
