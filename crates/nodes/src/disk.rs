//! Writes a rendered config to one root directory, and checks the directory against it.
//!
//! No path or link in a config leads outside the root. A config is applied whole or not at all, even if the
//! process is killed, and whatever it replaced comes back when a later config no longer has it.

mod accounts;
mod first_boot;
mod item;
mod layout;
mod own;
mod plan;
mod preview;
mod root;
mod state;
mod transaction;
mod units;
mod verify;
mod watch;

use std::io;
use std::path::{Path, PathBuf};

use drover_api::machine_config::MachineConfigSpec;
use drover_manifest::printable;

use self::accounts::Ownership;
pub use self::first_boot::FIRST_BOOT_FILE;
pub(crate) use self::first_boot::enabling_links;
use self::item::{Item, Owner};
use self::layout::Layout;
pub(crate) use self::layout::{KEYS_FILE, password_hashes, users};
pub use self::plan::{Change, ChangeKind, Plan};
pub(crate) use self::preview::{Preview, Step};
use self::root::Root;
pub use self::state::{Activation, Installed};
use self::state::{Lock, State, Store};
pub(crate) use self::state::{Progress, Rejection, Trial, Unfinished};
pub use self::verify::{Aspect, Difference};
pub use self::watch::Watcher;

/// While this file exists, the agent writes over drift. It removes the file afterwards.
pub const FORCE_FILE: &str = "/run/machine-config-daemon-force";

/// A failure to read or change a root.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file operation failed.
    #[error("cannot {action} {}: {cause}", printable(path))]
    Io {
        /// The step that failed.
        action: &'static str,
        /// The path concerned, inside the root.
        path: String,
        /// What the system said.
        cause: io::Error,
    },
    /// The config cannot be applied to this root, for all these reasons. Nothing was changed.
    #[error("{}", .0.join("; "))]
    Refused(Vec<String>),
    /// The record of what was applied makes no sense.
    #[error("{file} cannot be used: {0}", file = state::FILE)]
    BadState(String),
    /// Another process is changing the root.
    #[error("another drover is changing this root")]
    Busy,
    /// A write failed, and all the earlier ones were undone.
    #[error("{0}; every change was undone")]
    Undone(Box<Error>),
    /// A write failed, and so did the undoing. The next attempt goes on with that first.
    #[error("{failure}; undoing the other changes failed too: {undoing}")]
    NotUndone {
        /// Why the write failed.
        failure: Box<Error>,
        /// Why the undoing failed.
        undoing: Box<Error>,
    },
}

/// Names the step and the path of an I/O error.
fn failed(action: &'static str, path: &str) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { action, path: path.to_owned(), cause }
}

/// One host's or image's root directory.
pub struct Disk {
    root: Root,
    ownership: Ownership,
}

/// How a root compares with a config.
#[derive(Debug)]
pub struct Verdict {
    /// How many paths were compared.
    pub paths: usize,
    /// Every difference, by path.
    pub differences: Vec<Difference>,
}

impl Disk {
    /// Opens a root. If it belongs to an unprivileged caller, so does everything that is written to it.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let mut disk = Self::owned_by_caller(path)?;
        let caller = Owner::caller();
        if caller.uid == 0 || disk.root.owner().map_err(failed("examine", "/"))?.uid != caller.uid {
            disk.ownership = Ownership::AsConfigured;
        }
        Ok(disk)
    }

    /// Opens a root in which everything belongs to the caller, whoever the config names.
    pub fn owned_by_caller(path: &Path) -> Result<Self, Error> {
        let root = Root::open(path).map_err(failed("open the root", &path.to_string_lossy()))?;
        Ok(Self { root, ownership: Ownership::Single(Owner::caller()) })
    }

    /// Whether files get the owners that a config names.
    pub fn sets_owners(&self) -> bool {
        self.ownership == Ownership::AsConfigured
    }

    /// Undoes an update that was cut off. Tells whether there was one.
    pub fn recover(&self) -> Result<bool, Error> {
        if !self.is_cut_off()? {
            return Ok(false);
        }
        let _lock = self.store().lock()?;
        transaction::recover(self)
    }

    /// Whether a write is under way, or was cut off.
    pub(crate) fn is_cut_off(&self) -> Result<bool, Error> {
        self.store().has_journal()
    }

    pub(crate) fn unfinished(&self) -> Result<Option<Unfinished>, Error> {
        Ok(self.store().load()?.unfinished)
    }

    pub(crate) fn set_unfinished(&self, unfinished: Option<Unfinished>) -> Result<(), Error> {
        let _lock = self.store().lock()?;
        let mut state = self.store().load()?;
        state.unfinished = unfinished;
        self.store().save(&state)
    }

    /// The right to take a step of an update, or `None` while another process has it.
    pub(crate) fn take_turn(&self) -> Result<Option<Lock>, Error> {
        match self.store().hold(state::TURN) {
            Err(Error::Busy) => Ok(None),
            turn => turn.map(Some),
        }
    }

    /// The config that was last applied.
    pub fn installed(&self) -> Result<Option<Installed>, Error> {
        Ok(self.store().load()?.installed)
    }

    /// Works out what applying a config would change, and changes nothing.
    pub fn plan(&self, name: &str, spec: &MachineConfigSpec) -> Result<Plan, Error> {
        plan::plan(self, &self.store().load()?, name, spec)
    }

    /// Carries a plan out. `activation` is recorded in the same step, so that a restart cannot lose it.
    pub fn apply(&self, plan: &Plan, activation: Option<Activation>) -> Result<(), Error> {
        self.apply_with(plan, activation, Progress::default())
    }

    pub(crate) fn apply_with(
        &self,
        plan: &Plan,
        activation: Option<Activation>,
        progress: Progress,
    ) -> Result<(), Error> {
        let _lock = self.store().lock()?;
        let state = self.store().load()?;
        if transaction::recover(self)? || state.serial != plan.serial {
            return Err(Error::Busy);
        }
        transaction::run(self, state, plan, activation, progress)
    }

    /// Records what is left to do before the installed config is in effect.
    pub fn set_activation(&self, activation: Option<Activation>) -> Result<(), Error> {
        self.amend(|installed| installed.activation = activation)
    }

    pub(crate) fn amend(&self, change: impl FnOnce(&mut Installed)) -> Result<(), Error> {
        let _lock = self.store().lock()?;
        let mut state = self.store().load()?;
        if let Some(installed) = &mut state.installed {
            change(installed);
        }
        self.store().save(&state)
    }

    /// Compares the root with a config, which need not have been applied by drover.
    pub fn verify(&self, spec: &MachineConfigSpec) -> Result<Verdict, Error> {
        let state = match self.store().load() {
            // Only the root's owner can read the record, and others may still check what they can read.
            Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::PermissionDenied => {
                State::default()
            }
            state => state?,
        };
        let layout = Layout::of(self, &state, spec)?;
        let differences =
            verify::all(&self.root, &layout.items, &|sha256| layout.contents.get(sha256).cloned());
        Ok(Verdict { paths: layout.items.len(), differences })
    }

    /// How the root has drifted from the config that was applied.
    pub fn drift(&self, installed: &Installed) -> Vec<Difference> {
        let contents = std::cell::OnceCell::new();
        let lay_out = || Some(Layout::of(self, &self.store().load().ok()?, &installed.spec).ok()?.contents);
        verify::all(&self.root, &installed.items, &|sha256| {
            contents.get_or_init(lay_out).as_ref()?.get(sha256).cloned()
        })
    }

    /// Whether [`FORCE_FILE`] exists.
    pub fn is_forced(&self) -> bool {
        self.root.locate(FORCE_FILE).and_then(|place| place.stat()).is_ok_and(|found| found.is_some())
    }

    /// Removes [`FORCE_FILE`], so that it covers one update and no later one.
    pub fn clear_force(&self) -> Result<(), Error> {
        self.root.put(FORCE_FILE, &Item::Absent, &mut io::empty()).map_err(failed("remove", FORCE_FILE))
    }

    /// Each directory entry whose change could mean drift, or the force file, as a path on this machine.
    pub fn entries_to_watch(&self, installed: Option<&Installed>) -> Vec<PathBuf> {
        let managed = installed.into_iter().flat_map(|installed| installed.items.keys()).map(String::as_str);
        let mut entries: Vec<_> =
            managed.chain([FORCE_FILE]).flat_map(|path| self.root.trail(path)).collect();
        entries.sort();
        entries.dedup();
        entries
    }

    fn store(&self) -> Store<'_> {
        Store(&self.root)
    }
}
