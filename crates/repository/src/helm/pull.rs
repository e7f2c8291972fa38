//! Gets charts from a Helm repository or a registry. helm reads the credentials from files.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use drover_api::application::Source;
use drover_manifest::printable;
use serde_json::json;

use super::Helm;
use crate::access::Remote;
use crate::address::{Address, Scheme};
use crate::scratch::Scratch;
use crate::source::is_on;
use crate::{Access, Error, process};

/// What helm is told to call the repository.
const NAME: &str = "repository";

pub(super) struct Repository<'a> {
    helm: &'a Helm,
    remote: Remote,
    home: Scratch,
    /// How a registry is reached.
    flags: Vec<String>,
}

impl<'a> Repository<'a> {
    pub fn of(helm: &'a Helm, source: &Source, access: &Access) -> Result<Self, Error> {
        let passes_credentials =
            source.helm.as_ref().is_some_and(|helm| is_on(&helm.others, "passCredentials"));
        Self::open(helm, &source.repo_url, access, passes_credentials)
    }

    /// With `passes_credentials`, they also go to other hosts that the repository's index names.
    pub fn open(helm: &'a Helm, url: &str, access: &Access, passes_credentials: bool) -> Result<Self, Error> {
        let (remote, home) = (access.remote(Address::of_charts(url)?)?, Scratch::new()?);
        let authority = home.write_pem("ca.pem", &remote.authority)?;
        let certificate = home.write_pem("certificate.pem", &remote.client_certificate)?;
        let key = home.write_pem("key.pem", &remote.client_key)?;
        let mut repository = Self { helm, remote, home, flags: Vec::new() };
        let Self { remote, home, flags, .. } = &mut repository;
        if remote.address.scheme == Scheme::Oci {
            let logins = (!remote.password.is_empty())
                .then(|| (registry(&remote.address), json!({"auth": remote.basic()})));
            home.write("registry.json", json!({"auths": serde_json::Map::from_iter(logins)}).to_string())?;
            let files = [("ca", authority), ("cert", certificate), ("key", key)].into_iter();
            flags.extend(files.filter_map(|(name, file)| Some(format!("--{name}-file={}", file?.display()))));
            flags.extend(remote.is_insecure.then(|| "--insecure-skip-tls-verify".into()));
            flags.extend(remote.is_plain_http.then(|| "--plain-http".into()));
            return Ok(repository);
        }
        let [authority, certificate, key] =
            [authority, certificate, key].map(|file| file.map(|file| file.display().to_string()));
        let entry = json!({
            "name": NAME, "url": remote.address.url(), "username": remote.username, "password": remote.password,
            "caFile": authority, "certFile": certificate, "keyFile": key,
            "insecure_skip_tls_verify": remote.is_insecure, "pass_credentials_all": passes_credentials,
        });
        home.write("repositories.yaml", json!({"repositories": [entry]}).to_string())?;
        let step = format!("read the index of {}", remote.address.shown());
        let mut update = helm.command(&repository.home)?;
        repository.run(update.args(["repo", "update"]), &step)?;
        Ok(repository)
    }

    /// The highest version in a range.
    pub fn highest(&self, chart: &str, range: &str) -> Result<String, Error> {
        let shown = self.ask(self.helm.command(&self.home)?.args(["show", "chart"]), chart, range)?;
        let version = shown.lines().find_map(|line| line.strip_prefix("version: "));
        let missing = || Error::Source(format!("the chart `{}` has no version", printable(chart)));
        Ok(version.ok_or_else(missing)?.trim_matches(['"', '\'']).to_owned())
    }

    /// Saves a chart's archive in a directory.
    pub fn save(&self, chart: &str, version: &str, directory: &Path) -> Result<(), Error> {
        self.ask(
            self.helm.command(&self.home)?.args(["pull", "--destination"]).arg(directory),
            chart,
            version,
        )
        .map(drop)
    }

    /// Unpacks a chart in an empty directory, and returns the chart's own.
    pub fn unpack(&self, chart: &str, version: &str, directory: &Path) -> Result<PathBuf, Error> {
        self.ask(
            self.helm.command(&self.home)?.args(["pull", "--untar", "--untardir"]).arg(directory),
            chart,
            version,
        )?;
        let mut unpacked = fs::read_dir(directory)?.filter_map(|entry| Some(entry.ok()?.path()));
        let missing = || Error::Source(format!("the chart `{}` has no Chart.yaml", printable(chart)));
        unpacked.find(|path| path.join("Chart.yaml").is_file()).ok_or_else(missing)
    }

    fn ask(&self, command: &mut Command, chart: &str, version: &str) -> Result<String, Error> {
        let is_plain = |part: &str| {
            part.starts_with(char::is_alphanumeric)
                && part.chars().all(|each| each.is_alphanumeric() || "-_.".contains(each))
        };
        if !chart.split('/').all(is_plain) {
            return Err(Error::Source(format!("`{}` is not the name of a chart", printable(chart))));
        }
        let (address, version) = (&self.remote.address, if version.is_empty() { "*" } else { version });
        let start = if address.scheme == Scheme::Oci { address.url() } else { NAME.to_owned() };
        command.args(&self.flags).arg(format!("--version={version}"));
        command.arg("--").arg(format!("{}/{chart}", start.trim_end_matches('/')));
        self.run(command, &format!("get the chart {chart} {} from {}", printable(version), address.shown()))
    }

    fn run(&self, command: &mut Command, step: &str) -> Result<String, Error> {
        process::pass_network_variables(command);
        command
            .envs(self.remote.proxy_variables())
            .env("HELM_REGISTRY_CONFIG", self.home.path().join("registry.json"));
        let said = process::run_merged(command, step, process::LONG, |text| {
            self.home.tidy(&self.remote.censored(text))
        })?;
        Ok(String::from_utf8_lossy(&said).into_owned())
    }
}

/// What a file of logins calls a registry.
fn registry(address: &Address) -> String {
    match &*address.authority {
        "docker.io" | "registry-1.docker.io" => "https://index.docker.io/v1/".to_owned(),
        other => other.to_owned(),
    }
}
