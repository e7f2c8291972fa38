//! The private directory in which `drover up` keeps everything, and the lock that makes it one process's.
//!
//! The holder keeps `lock` locked, with its pid inside. The only way to test such a lock is to take it,
//! which could make a starting `up` believe that it has a rival. So `lock` is only ever tried while holding
//! `lock.gate`, which everyone waits for and nobody keeps.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The layout that this drover writes, and the newest that it reads.
const VERSION: u64 = 1;

/// Tells our marker from the many other files that are called `state.json`.
const KIND: &str = "drover-state";

const MARKER: &str = "state.json";
const LOCK: &str = "lock";
const GATE: &str = "lock.gate";
const KUBECONFIG: &str = "kubeconfig";
pub(crate) const TEMPORARY_PREFIX: &str = ".drover-tmp";

/// A failure to open or inspect a state directory.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The directory holds somebody else's files.
    #[error("{} is not empty and is not a drover state directory; choose a new or empty one", path.display())]
    Foreign {
        /// The directory.
        path: PathBuf,
    },
    /// The directory was written by a newer drover.
    #[error(
        "{} has state of version {version}, and this drover reads only version {VERSION}; \
         upgrade drover or choose another directory",
        path.display()
    )]
    Newer {
        /// The directory.
        path: PathBuf,
        /// The version in its marker.
        version: u64,
    },
    /// Another process holds the directory.
    #[error(
        "another `drover up`{} is using {}; stop it or choose another directory",
        pid.map(|pid| format!(" (pid {pid})")).unwrap_or_default(),
        path.display()
    )]
    InUse {
        /// The directory.
        path: PathBuf,
        /// The holder, if its record could be read.
        pid: Option<u32>,
    },
    /// No `up` has ever used the directory.
    #[error("there is no drover state in {}; `drover up` creates it", path.display())]
    NoState {
        /// The directory.
        path: PathBuf,
    },
    /// The directory has state, and no `up` holds it.
    #[error("the control plane in {} is not running; `drover up` resumes it", path.display())]
    NotRunning {
        /// The directory.
        path: PathBuf,
    },
    /// An `up` holds the directory, and its API server is not ready yet.
    #[error("the control plane in {} is still starting", path.display())]
    Starting {
        /// The directory.
        path: PathBuf,
    },
    /// A file operation failed.
    #[error("cannot {action} {}", path.display())]
    Io {
        /// The step that failed.
        action: &'static str,
        /// The file or directory concerned.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
}

#[derive(Deserialize, Serialize)]
struct Marker {
    version: u64,
    kind: String,
}

/// A state directory, held exclusively until this is dropped or the process ends.
#[derive(Debug)]
pub struct StateDir {
    path: PathBuf,
    _lock: Lock,
}

impl StateDir {
    /// Creates or resumes the state directory at `path`, makes it private and locks it.
    ///
    /// A directory with other contents is refused untouched. This is safe to interrupt, since the marker is
    /// the first thing written. The previous run's kubeconfig is removed, so that one exists only once this
    /// run's API server is ready.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        fs::create_dir_all(path).map_err(failed("create the directory", path))?;
        let path = path.canonicalize().map_err(failed("resolve", path))?;

        // In this order, so that files which a rival has just created are seen with their marker.
        let empty = is_empty(&path).map_err(failed("list", &path))?;
        let marked = is_marked(&path)?;
        if !empty && !marked {
            return Err(Error::Foreign { path });
        }
        fs::set_permissions(&path, Permissions::from_mode(0o700))
            .map_err(failed("restrict access to", &path))?;
        if !marked {
            write_json(&path.join(MARKER), &Marker { version: VERSION, kind: KIND.to_owned() })?;
        }

        let _gate = Lock::wait(&path.join(GATE))?;
        let lock_path = path.join(LOCK);
        let Some(lock) = Lock::attempt(&lock_path)? else {
            let pid = fs::read_to_string(&lock_path).ok().and_then(|text| text.trim().parse().ok());
            return Err(Error::InUse { path, pid });
        };
        lock.sign().map_err(failed("write", &lock_path))?;
        let kubeconfig = path.join(KUBECONFIG);
        if_present(fs::remove_file(&kubeconfig)).map_err(failed("remove", &kubeconfig))?;
        write_atomically(path.join(".gitignore"), b"*\n")?;
        Ok(Self { path, _lock: lock })
    }

    /// The directory's absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Resolves once someone has deleted the directory.
    pub async fn deleted(&self) {
        while !matches!(self.path.join(MARKER).try_exists(), Ok(false)) {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
    }

    /// Where the control plane writes the administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.path.join(KUBECONFIG)
    }
}

/// Returns the absolute path of the kubeconfig of the `up` that holds `path` now.
///
/// Otherwise the error is [`Error::NoState`], [`Error::NotRunning`] or [`Error::Starting`].
pub fn running_kubeconfig(path: impl AsRef<Path>) -> Result<PathBuf, Error> {
    let path = path.as_ref();
    let path = std::path::absolute(path).map_err(failed("resolve", path))?;
    if !is_marked(&path)? {
        return Err(Error::NoState { path });
    }
    let _gate = Lock::wait(&path.join(GATE))?;
    if Lock::attempt(&path.join(LOCK))?.is_some() {
        return Err(Error::NotRunning { path });
    }
    let kubeconfig = path.join(KUBECONFIG);
    if kubeconfig.exists() { Ok(kubeconfig) } else { Err(Error::Starting { path }) }
}

/// Replaces the file at `path` with a private (0600) one that holds `bytes`. Its directory must exist.
///
/// Readers see the old contents or the new, even after a crash or a power cut.
pub fn write_atomically(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<(), Error> {
    let path = path.as_ref();
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let write = || {
        let mut file = tempfile::Builder::new().prefix(TEMPORARY_PREFIX).tempfile_in(directory)?;
        file.write_all(bytes.as_ref())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(directory)?.sync_all()
    };
    write().map_err(failed("write", path))
}

/// Reads a JSON file whose `version` may be `newest` at most.
pub fn read_json<T: DeserializeOwned>(path: &Path, newest: u64) -> Result<T, Error> {
    let bytes = fs::read(path).map_err(failed("read", path))?;
    let damaged = |error: serde_json::Error| failed("make sense of", path)(error.into());
    let value: serde_json::Value = serde_json::from_slice(&bytes).map_err(damaged)?;
    match value["version"].as_u64() {
        Some(version) if version > newest => Err(Error::Newer { path: path.to_owned(), version }),
        _ => serde_json::from_value(value).map_err(damaged),
    }
}

/// Writes `value` as indented JSON, atomically.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<(), Error> {
    let text = serde_json::to_string_pretty(value).map_err(|error| failed("encode", path)(error.into()))?;
    write_atomically(path, text + "\n")
}

/// Turns "not found" into `None`, and keeps every other failure.
pub(crate) fn if_present<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Names the step and the file of an I/O error.
pub(crate) fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Io { action, path: path.to_owned(), source }
}

/// A half-written marker does not count, or an interrupted first start could never be repeated.
fn is_empty(directory: &Path) -> io::Result<bool> {
    for entry in fs::read_dir(directory)? {
        if !entry?.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn is_marked(directory: &Path) -> Result<bool, Error> {
    let path = directory.join(MARKER);
    let bytes = if_present(fs::read(&path)).map_err(failed("read", &path))?.unwrap_or_default();
    match serde_json::from_slice::<Marker>(&bytes).ok().filter(|marker| marker.kind == KIND) {
        Some(Marker { version, .. }) if version > VERSION => {
            Err(Error::Newer { path: directory.to_owned(), version })
        }
        marker => Ok(marker.is_some()),
    }
}

/// An exclusive lock on a file. The descriptor is closed on `exec`, so no child program inherits it.
#[derive(Debug)]
struct Lock(File);

impl Lock {
    fn wait(path: &Path) -> Result<Self, Error> {
        let file = Self::open(path)?;
        file.lock().map_err(failed("lock", path))?;
        Ok(Self(file))
    }

    fn attempt(path: &Path) -> Result<Option<Self>, Error> {
        let file = Self::open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(source)) => Err(failed("lock", path)(source)),
        }
    }

    fn open(path: &Path) -> Result<File, Error> {
        File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(path)
            .map_err(failed("open", path))
    }

    /// Records this process as the holder.
    fn sign(&self) -> io::Result<()> {
        self.0.set_len(0)?;
        writeln!(&self.0, "{}", std::process::id())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child of another thread is between `fork` and `exec`.
        let _ = self.0.unlock();
    }
}
