//! What the environment and the platform say, read once.

use std::env::consts::{ARCH, OS};
use std::ffi::OsString;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use rattler_conda_types::{Channel, ChannelConfig};
use reqwest::Url;

use crate::Error;

/// The pinned Kubernetes programs name this loader, so they do not start on a musl-only host.
const GLIBC_LOADER: &str = "/lib64/ld-linux-x86-64.so.2";

/// Allows for paging in a 90 MB program on a busy machine, and still ends a program that hangs.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// Long enough for a dropped connection or a restarting proxy to recover. It grows with each attempt.
const RETRY_DELAY: Duration = Duration::from_secs(1);

pub(crate) struct Settings {
    /// The absolute directories of `PATH`.
    pub path: Vec<PathBuf>,
    /// Optional, since a user with every program on `PATH` needs no cache.
    pub cache: Option<PathBuf>,
    pub channel: Url,
    /// Whether the pinned packages run on this platform.
    pub runs_packages: bool,
    pub probe_timeout: Duration,
    pub retry_delay: Duration,
}

impl Settings {
    pub fn read(variable: impl Fn(&str) -> Option<OsString>) -> Result<Self, Error> {
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        // The XDG specification says to ignore relative paths.
        let absolute = |name| variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let cache = match variable("DROVER_CACHE").map(PathBuf::from) {
            Some(path) => Some(path::absolute(&path).map_err(|source| Error::Cache {
                action: "resolve",
                path,
                source,
            })?),
            None => absolute("XDG_CACHE_HOME")
                .or_else(|| Some(absolute("HOME")?.join(".cache")))
                .map(|base| base.join("drover")),
        };
        Ok(Self {
            // A relative entry would run programs from whichever repository the user is standing in.
            path: std::env::split_paths(&variable("PATH").unwrap_or_default())
                .filter(|directory| directory.is_absolute())
                .collect(),
            cache,
            channel: channel(variable("DROVER_CHANNEL"))?,
            runs_packages: OS == "linux" && ARCH == "x86_64" && Path::new(GLIBC_LOADER).exists(),
            probe_timeout: PROBE_TIMEOUT,
            retry_delay: RETRY_DELAY,
        })
    }

    /// The address of a package's file.
    pub fn url(&self, file: &str) -> Url {
        let mut url = self.channel.clone();
        url.set_path(&format!("{}/linux-64/{file}", self.channel.path().trim_end_matches('/')));
        url
    }
}

fn channel(mirror: Option<OsString>) -> Result<Url, Error> {
    let Some(mirror) = mirror else {
        let config = ChannelConfig::default_with_root_dir(PathBuf::new());
        return Ok(Channel::from_name("conda-forge", &config).base_url.into());
    };
    mirror
        .to_str()
        .and_then(|text| Url::parse(text).ok())
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or(Error::InvalidChannel)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Settings, Error> {
        Settings::read(|name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into()))
    }

    #[test]
    fn the_cache_is_the_first_usable_of_the_override_xdg_and_home() {
        for (drover, xdg, home, expected) in [
            ("/a", "/b", "/c", Some("/a")),
            ("", "/b", "/c", Some("/b/drover")),
            ("", "relative", "/c", Some("/c/.cache/drover")),
            ("", "", "", None),
        ] {
            let settings =
                read(&[("DROVER_CACHE", drover), ("XDG_CACHE_HOME", xdg), ("HOME", home)]).unwrap();
            assert_eq!(settings.cache, expected.map(PathBuf::from));
        }
    }

    #[test]
    fn relative_entries_of_path_are_ignored() {
        assert_eq!(read(&[("PATH", ".:/a::bin")]).unwrap().path, [Path::new("/a")]);
    }

    #[test]
    fn the_default_channel_is_conda_forge_over_https() {
        let url = read(&[]).unwrap().url("a.conda");
        assert_eq!((url.scheme(), url.path()), ("https", "/conda-forge/linux-64/a.conda"));
    }

    #[test]
    fn a_mirror_may_end_with_a_slash_or_not() {
        for mirror in ["http://127.0.0.1/forge", "http://127.0.0.1/forge/"] {
            let url = read(&[("DROVER_CHANNEL", mirror)]).unwrap().url("a.conda");
            assert_eq!(url.as_str(), "http://127.0.0.1/forge/linux-64/a.conda");
        }
    }

    #[test]
    fn a_mirror_that_is_not_a_web_address_is_refused() {
        for mirror in ["conda-forge", "file:///mirror"] {
            assert!(matches!(read(&[("DROVER_CHANNEL", mirror)]), Err(Error::InvalidChannel)));
        }
    }
}
