//! Finds the login for a registry in the files that podman and docker write.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;

use crate::error::shown;
use crate::reference::DOCKER_HUB;
use crate::stream::{open_file, read_document};
use crate::{Access, Fault, Remote, manifest};

/// A login. It has no `Debug`, so that it cannot be printed.
pub(crate) struct Login {
    pub user: String,
    pub password: String,
    pub keeper: Keeper,
}

/// Where a login is kept.
#[derive(Clone)]
pub(crate) enum Keeper {
    File(PathBuf),
    Secret(String),
}

#[derive(Deserialize)]
struct AuthFile {
    auths: Option<BTreeMap<String, AuthEntry>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AuthEntry {
    auth: String,
    username: String,
    password: String,
}

/// The files in which this user's logins are looked for, in order.
pub fn auth_files() -> Vec<PathBuf> {
    named_by(|name| std::env::var_os(name))
}

fn named_by(environment: impl Fn(&str) -> Option<OsString>) -> Vec<PathBuf> {
    let variable = |name| environment(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let in_home = |name| variable("HOME").map(|home| home.join(name));
    let containers = |directory: PathBuf| directory.join("containers/auth.json");
    let files = [
        variable("REGISTRY_AUTH_FILE"),
        variable("XDG_RUNTIME_DIR").map(containers),
        variable("XDG_CONFIG_HOME").or_else(|| in_home(".config")).map(containers),
        variable("DOCKER_CONFIG")
            .or_else(|| in_home(".docker"))
            .map(|directory| directory.join("config.json")),
    ];
    files.into_iter().flatten().collect()
}

/// The logins for this repository: one from each pull secret that has any, or else that of the first such file.
pub(crate) fn find(access: &Access, remote: &Remote) -> Result<Vec<Login>, Fault> {
    let mut logins = Vec::new();
    for secret in &access.pull_secrets {
        logins.extend(find_in(&secret.json, Keeper::Secret(secret.name.clone()), remote)?);
    }
    if logins.is_empty() {
        let mut files = access.auth_files.iter();
        logins.extend(files.find_map(|file| find_in_file(file, remote).transpose()).transpose()?);
    }
    Ok(logins)
}

fn find_in_file(file: &Path, remote: &Remote) -> Result<Option<Login>, Fault> {
    let bytes = match open_file(file) {
        Err(Fault::File { cause, .. }) if cause.kind() == ErrorKind::NotFound => return Ok(None),
        opened => read_document(opened?)?,
    };
    find_in(&bytes, Keeper::File(file.to_owned()), remote)
}

fn find_in(bytes: &[u8], keeper: Keeper, remote: &Remote) -> Result<Option<Login>, Fault> {
    if bytes.trim_ascii().is_empty() {
        return Ok(None);
    }
    let name = match &keeper {
        Keeper::File(file) => shown(&file.to_string_lossy()),
        Keeper::Secret(name) => format!("the pull secret {}", shown(name)),
    };
    let entries = manifest::parse::<AuthFile>(&name, bytes)?.auths.unwrap_or_default();
    let wanted = format!("{}/{}/", scope(&remote.registry), remote.repository);
    // An entry is empty when a credential helper has the login.
    let usable =
        entries.into_iter().filter(|(_, entry)| !entry.auth.is_empty() || !entry.username.is_empty());
    let covering = usable
        .map(|(key, entry)| (scope(&key), entry))
        .filter(|(key, _)| wanted.starts_with(&format!("{key}/")));
    let Some((key, entry)) = covering.max_by_key(|(key, _)| key.len()) else { return Ok(None) };
    let (user, password) = entry.into_pair().ok_or_else(|| {
        Fault::Invalid(format!("the `auth` for {} in {name} is not USER:PASSWORD in base64", shown(&key)))
    })?;
    Ok(Some(Login { user, password, keeper }))
}

/// What a key covers: a host, or a host and the start of repositories' names. Older keys are URLs.
fn scope(key: &str) -> String {
    let (name, is_url) = key.split_once("://").map_or((key, false), |(_, rest)| (rest, true));
    let (host, path) = name.split_once('/').unwrap_or((name, ""));
    let host = if ["index.docker.io", "registry-1.docker.io"].contains(&host) { DOCKER_HUB } else { host };
    format!("{host}/{}", if is_url { "" } else { path }).trim_end_matches('/').to_ascii_lowercase()
}

impl AuthEntry {
    fn into_pair(self) -> Option<(String, String)> {
        if self.auth.is_empty() {
            return Some((self.username, self.password));
        }
        let text = String::from_utf8(BASE64_STANDARD.decode(self.auth.trim()).ok()?).ok()?;
        text.split_once(':').map(|(user, password)| (user.to_owned(), password.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Reference;

    fn files(variables: &[(&str, &str)]) -> Vec<PathBuf> {
        named_by(|name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into()))
    }

    #[test]
    fn the_environment_names_the_files_in_podmans_order() {
        assert_eq!(
            files(&[("HOME", "/h"), ("REGISTRY_AUTH_FILE", "/secret"), ("XDG_RUNTIME_DIR", "/run")]),
            [
                "/secret",
                "/run/containers/auth.json",
                "/h/.config/containers/auth.json",
                "/h/.docker/config.json"
            ]
            .map(PathBuf::from)
        );
        assert_eq!(
            files(&[("DOCKER_CONFIG", "/d"), ("REGISTRY_AUTH_FILE", "")]),
            [Path::new("/d/config.json")]
        );
    }

    #[test]
    fn the_longest_key_that_covers_a_repository_wins() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("auth.json");
        let auths = serde_json::json!({"auths": {
            "registry.example": {"username": "host"},
            "registry.example/team": {"username": "team"},
            "registry.example/team/helped": {},
            "https://index.docker.io/v1/": {"username": "hub"},
        }});
        std::fs::write(&file, auths.to_string()).unwrap();
        let user = |text: &str| {
            let Ok(Reference::Remote(remote)) = text.parse() else { panic!("{text}") };
            find_in_file(&file, &remote).unwrap().map(|login| login.user)
        };
        assert_eq!(user("registry.example/team/helped:1").as_deref(), Some("team"));
        assert_eq!(user("registry.example/teams/app:1").as_deref(), Some("host"));
        assert_eq!(user("docker://busybox").as_deref(), Some("hub"));
        assert_eq!(user("registry.example.org/team/app:1"), None);
        assert_eq!(user("registry.example:5000/team/app:1"), None);
    }
}
