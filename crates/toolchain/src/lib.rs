//! Finds or fetches the pinned programs that drover runs.
//!
//! A program comes from `PATH` if it runs and reports a supported version. Otherwise it comes from the
//! user's cache, which is filled once from conda-forge packages pinned by their SHA-256.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `DROVER_CACHE` | The cache. The default is `$XDG_CACHE_HOME/drover`, or else `~/.cache/drover`. |
//! | `DROVER_CHANNEL` | The URL of a mirror of conda-forge: the directory that holds `linux-64/`. |

mod cache;
mod catalog;
mod download;
mod error;
mod progress;
mod search;
mod settings;
#[cfg(test)]
mod tests;
mod unpack;
mod version;

use std::path::{Path, PathBuf};

use futures::future::{join_all, try_join_all};

use crate::catalog::Package;
pub use crate::catalog::Tool;
pub use crate::error::{DownloadError, Error};
use crate::progress::Progress;
use crate::settings::Settings;

/// A proxy setting that keeps one of these programs on this machine: Go sends all but loopback through it, and
/// nothing can listen on port 0.
pub const DEAD_PROXY: &str = "http://127.0.0.1:0";

/// Where programs are looked for, and where missing ones are fetched from.
pub struct Toolchain {
    settings: Settings,
    packages: Vec<Package>,
}

impl Toolchain {
    /// Reads `PATH` and the variables that the crate's documentation lists. It runs and fetches nothing.
    pub fn from_env() -> Result<Self, Error> {
        let settings = Settings::read(|name| std::env::var_os(name))?;
        Ok(Self { settings, packages: catalog::PACKAGES.to_vec() })
    }

    /// The user's cache, if the environment names one.
    pub fn cache(&self) -> Option<&Path> {
        self.settings.cache.as_deref()
    }

    /// Returns the absolute path of a suitable `tool`, fetching it if need be.
    pub async fn locate(&self, tool: Tool) -> Result<PathBuf, Error> {
        let [path] = self.locate_all(&[tool]).await?;
        Ok(path)
    }

    /// Returns the absolute paths of `tools`, in order, fetching the missing packages concurrently.
    ///
    /// It is safe to interrupt, and to run in several processes at once: a package enters the cache by one
    /// rename, under a lock, after its hash has been checked.
    pub async fn locate_all<const N: usize>(&self, tools: &[Tool; N]) -> Result<[PathBuf; N], Error> {
        let needed = self.packages.iter().filter(|package| tools.iter().any(|t| package.tools.contains(t)));
        let searches =
            needed.map(|package| async move { (package, search::find(&self.settings, package).await) });

        let (mut found, mut missing) = (Vec::new(), Vec::new());
        for (package, outcome) in join_all(searches).await {
            match outcome {
                Ok(directory) => found.push((package, directory)),
                Err(rejections) => missing.push((package, rejections)),
            }
        }
        found.extend(self.supply(&missing).await?);

        let mut paths = tools.map(|tool| PathBuf::from(tool.name()));
        for (tool, path) in tools.iter().zip(&mut paths) {
            if let Some((_, directory)) = found.iter().find(|(package, _)| package.tools.contains(tool)) {
                *path = directory.join(&path);
            }
        }
        Ok(paths)
    }

    /// Returns the cached directory of each package that `PATH` could not supply.
    async fn supply<'a>(
        &self,
        missing: &[(&'a Package, Vec<String>)],
    ) -> Result<Vec<(&'a Package, PathBuf)>, Error> {
        if !missing.is_empty() && !self.settings.runs_packages {
            return Err(Error::UnsupportedPlatform {
                wanted: missing.iter().map(|(package, _)| package.requirement()).collect(),
                rejected: missing.iter().flat_map(|(_, rejections)| rejections.clone()).collect(),
            });
        }
        let progress = &Progress::new();
        try_join_all(missing.iter().map(|(package, rejections)| async move {
            Ok((*package, cache::ensure(&self.settings, package, rejections, progress).await?))
        }))
        .await
    }
}
