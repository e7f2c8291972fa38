//! The flags that let a hub install clusters, for `up` and `controller`.

use std::net::SocketAddr;

use anyhow::{Context, bail};
use drover_api::machine_config::MachineConfig;
use drover_boot_media::Library;
use drover_installer::{Installer, NAMESPACE, Settings};
use drover_kubernetes::Cluster;
use drover_manifest::listed;
use drover_nodes::{pools, render, server};
use serde_json::Value;
use tokio::task::JoinSet;

use crate::subsystems::create_namespace;

const FAULTS_SHOWN: usize = 3;

#[derive(clap::Args)]
pub struct InstallServer {
    /// Install new sites, and serve their BMCs and hosts here, such as 0.0.0.0:22624
    #[arg(long, value_name = "ADDRESS:PORT")]
    install_server: Option<SocketAddr>,
    /// How BMCs and hosts reach the install server [default: https://ADDRESS:PORT]
    #[arg(long, value_name = "URL", requires = "install_server")]
    install_server_url: Option<String>,
}

impl InstallServer {
    pub fn is_wanted(&self) -> bool {
        self.install_server.is_some()
    }

    pub fn refuse_beyond_loopback(&self) -> anyhow::Result<()> {
        if self.install_server.is_some_and(|address| !address.ip().is_loopback()) {
            bail!("without --live, the install server listens only on loopback");
        }
        Ok(())
    }

    /// Takes the port. What comes with the installer serves for ever, or only waits if no server is wanted.
    pub async fn start(
        &self,
        cluster: &Cluster,
        library: Library,
        is_confined: bool,
    ) -> anyhow::Result<(Option<Installer>, impl Future<Output = anyhow::Error> + use<>)> {
        let (mut task, mut installer) = (JoinSet::new(), None);
        if let Some(listen) = self.install_server {
            create_namespace(cluster, NAMESPACE).await?;
            let settings =
                Settings { listen, url: self.install_server_url.clone(), library, first_boot, is_confined };
            let (bound, serving) =
                Installer::bind(cluster, settings).await.context("the install server cannot start")?;
            task.spawn(serving);
            installer = Some(bound);
        }
        Ok((installer, async move {
            match task.join_next().await {
                Some(_) => anyhow::anyhow!("the install server has crashed"),
                None => std::future::pending().await,
            }
        }))
    }
}

/// The cluster's own pool will render the same, so its agent finds nothing to do.
fn first_boot(role: &str, configs: &[MachineConfig]) -> Result<(MachineConfig, Value), String> {
    let rendering = render::render(role, &render::sources(&pools::for_role(role), configs));
    let errors = rendering.findings.iter().filter(|(_, finding)| finding.is_error());
    let errors = errors.map(|(name, finding)| format!("{name}: {finding}"));
    let rendered = rendering.config.ok_or_else(|| listed(errors, FAULTS_SHOWN))?;
    server::first_boot_config(&rendered).map(|boot| (rendered, boot))
}
