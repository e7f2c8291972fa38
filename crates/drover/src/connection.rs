//! Which cluster a command talks to.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use drover_kubernetes::Cluster;
use drover_local::state::running_kubeconfig;
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig};

use crate::bounded::{self, KUBECONFIG_MIB};
use crate::terminal;

/// Where `up` keeps its state unless it is told otherwise.
pub const DEFAULT_STATE: &str = ".drover";

#[derive(Args, Clone, Default)]
pub struct Connection {
    /// The kubeconfig to use [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

/// A cluster that may be a running `up`.
#[derive(Args)]
pub struct Target {
    /// The state directory of a running `up` [default: .drover, if it exists and no kubeconfig is named]
    #[arg(long, value_name = "DIR", env = "DROVER_STATE")]
    state: Option<PathBuf>,
    #[command(flatten)]
    connection: Connection,
}

impl Target {
    pub async fn open(&self) -> anyhow::Result<Cluster> {
        let mut connection = self.connection.clone();
        if connection.kubeconfig.is_none() {
            let is_unasked = !has_kubeconfig_variable() && connection.context.is_none();
            let local = Some(Path::new(DEFAULT_STATE)).filter(|local| is_unasked && local.exists());
            connection.kubeconfig = self.state.as_deref().or(local).map(running_kubeconfig).transpose()?;
        }
        connection.open().await
    }
}

impl Connection {
    pub fn through(kubeconfig: &Path) -> Self {
        Self { kubeconfig: Some(kubeconfig.to_owned()), context: None }
    }

    pub async fn open(&self) -> anyhow::Result<Cluster> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let is_in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        let file = match &self.kubeconfig {
            Some(path) => read_named(path),
            None => read_default(),
        };
        let is_unasked = self.kubeconfig.is_none() && self.context.is_none() && !has_kubeconfig_variable();
        let mut config = match file {
            Err(_) if is_in_pod && is_unasked => {
                Config::incluster().context("cannot use the pod's service account")?
            }
            Err(error) if is_unasked => {
                return Err(error)
                    .context("there is no cluster to talk to; run `drover up`, or give --kubeconfig");
            }
            file => {
                Config::from_custom_kubeconfig(file?, &options).await.context("cannot use the kubeconfig")?
            }
        };
        // Like kubectl, never ask a proxy for this machine.
        if drover_kubernetes::is_loopback(&config.cluster_url) {
            config.proxy_url = None;
        }
        Ok(Cluster::new(config)?)
    }
}

fn read_named(path: &Path) -> anyhow::Result<Kubeconfig> {
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        // A pipe has no size to check, and can be read only once.
        let bytes = bounded::read(path, KUBECONFIG_MIB).with_context(|| cannot_read(path))?;
        return Ok(Kubeconfig::from_yaml(str::from_utf8(&bytes).with_context(|| cannot_read(path))?)?);
    }
    check_size(path)?;
    Ok(Kubeconfig::read_from(path)?)
}

fn read_default() -> anyhow::Result<Kubeconfig> {
    let paths: Vec<_> = match std::env::var_os("KUBECONFIG").filter(|value| !value.is_empty()) {
        Some(value) => std::env::split_paths(&value).collect(),
        None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
    };
    paths.iter().try_for_each(|path| check_size(path))?;
    Ok(Kubeconfig::read()?)
}

/// The library reads the file itself, since the paths in it start at its directory. It reports any other fault.
fn check_size(path: &Path) -> anyhow::Result<()> {
    let size = path.metadata().map_or(0, |found| found.len());
    bounded::check(size, KUBECONFIG_MIB).with_context(|| cannot_read(path))
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read the kubeconfig {}", terminal::quoted(path))
}

fn has_kubeconfig_variable() -> bool {
    std::env::var_os("KUBECONFIG").is_some_and(|value| !value.is_empty())
}
