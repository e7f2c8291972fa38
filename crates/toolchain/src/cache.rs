//! The user's cache of unpacked programs.
//!
//! Each package has three names under `programs/`: a directory that is trusted, a `.partial` directory that
//! never is, and a `.lock` file whose holder alone may change the other two.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::catalog::Package;
use crate::progress::Progress;
use crate::settings::Settings;
use crate::{Error, download, unpack};

/// The lock is polled, since a blocking wait could not be cancelled. The delay is small beside a download.
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Returns the directory that holds the package's tools, fetching them unless they are cached.
///
/// `rejections` say why `PATH` would not do. They are shown only when they cost the user a download.
pub(crate) async fn ensure(
    settings: &Settings,
    package: &Package,
    rejections: &[String],
    progress: &Progress,
) -> Result<PathBuf, Error> {
    let programs = settings.cache.as_ref().ok_or(Error::NoCache)?.join("programs");
    // Named by hash, so that a changed pin never finds an older pin's files.
    let directory = programs.join(package.sha256);
    if is_complete(&directory, package) {
        return Ok(directory);
    }
    fs::create_dir_all(&programs).map_err(failed("create", &programs))?;
    let lock = lock(&directory.with_extension("lock"), package, progress).await?;
    // The lock's previous holder has probably done the work.
    if is_complete(&directory, package) {
        return Ok(directory);
    }

    for rejection in rejections {
        progress.note(&format!("Not using PATH: {rejection}"));
    }
    let staging = Staging::create(directory.with_extension("partial"), lock)?;
    let archive = staging.path.join(package.file);
    let task = progress.begin(package);
    download::save(settings, package, &archive, &task).await?;

    task.unpacking();
    let unpack_failed = |source| Error::Unpack { file: package.file, directory: programs.clone(), source };
    let unpacked = staging.path.join("bin");
    // The thread owns the staging directory and its lock, because it runs on if this future is dropped.
    let staging = tokio::task::spawn_blocking({
        let (tools, unpacked) = (package.tools, unpacked.clone());
        move || unpack::programs(&archive, tools, &unpacked).map(|()| staging)
    })
    .await
    .unwrap_or_else(|error| Err(io::Error::other(error)))
    .map_err(unpack_failed)?;

    // A cache cleaner may have removed some of the programs and left the directory.
    remove(&directory)?;
    fs::rename(&unpacked, &directory).map_err(failed("create", &directory))?;
    drop(staging);
    task.finish();
    Ok(directory)
}

fn is_complete(directory: &Path, package: &Package) -> bool {
    package.tools.iter().all(|tool| directory.join(tool.name()).is_file())
}

async fn lock(path: &Path, package: &Package, progress: &Progress) -> Result<File, Error> {
    let file = File::create(path).map_err(failed("create", path))?;
    let mut announced = false;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(source)) => return Err(failed("lock", path)(source)),
            Err(TryLockError::WouldBlock) => {}
        }
        if !std::mem::replace(&mut announced, true) {
            progress.note(&format!("Waiting for another drover to fetch {}", package.title));
        }
        tokio::time::sleep(LOCK_POLL_INTERVAL).await;
    }
}

/// A scratch directory, which is removed before its lock is released.
struct Staging {
    path: PathBuf,
    _lock: File,
}

impl Staging {
    fn create(path: PathBuf, lock: File) -> Result<Self, Error> {
        // Whatever is here was left by a process that was killed.
        remove(&path)?;
        fs::create_dir(&path).map_err(failed("create", &path))?;
        Ok(Self { path, _lock: lock })
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // A failure costs only disk space, as nothing here is ever read again.
        let _ = fs::remove_dir_all(&self.path);
    }
}

fn remove(directory: &Path) -> Result<(), Error> {
    match fs::remove_dir_all(directory) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(failed("remove", directory)(error)),
        _ => Ok(()),
    }
}

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Cache { action, path: path.to_owned(), source }
}
