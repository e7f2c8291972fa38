//! `drover agent`: keeps one node on its config.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use drover_kubernetes::Key;
use drover_manifest::{is_subdomain, printable};
use drover_nodes::agent::{Agent, Guard, Host};
use drover_nodes::disk::{Disk, Watcher};
use drover_nodes::system::{FilesOnly, Settings, System};
use futures::future::OptionFuture;
use k8s_openapi::api::core::v1::Node;
use tokio::net::TcpListener;

use super::{Outcome, stop_request};
use crate::connection::Connection;

const SHED_PERIOD: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Arguments {
    /// This host's Node
    #[arg(long, visible_alias = "node-name", value_name = "NAME", env = "NODE_NAME")]
    node: String,
    #[command(flatten)]
    host: HostArguments,
    /// Serve /metrics here, over plain HTTP [default: nowhere]
    #[arg(long, value_name = "IP:PORT")]
    metrics_address: Option<SocketAddr>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct HostArguments {
    /// The host's root: / in a systemd unit, or where a pod has it mounted
    #[arg(long, value_name = "DIR")]
    root: PathBuf,
    /// Also restart services, set passwords, change the boot loader and reboot; without it, only files are written
    #[arg(long)]
    manage_host: bool,
    /// Where the kubelet serves /healthz
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:10248")]
    kubelet_healthz: SocketAddr,
    /// How long the host may take to become healthy after an update, before it is rolled back
    #[arg(long, value_name = "SECONDS", default_value_t = 600, value_parser = clap::value_parser!(u32).range(10..))]
    health_deadline: u32,
}

impl HostArguments {
    fn system(&self) -> anyhow::Result<System> {
        let deadline = Duration::from_secs(self.health_deadline.into());
        Ok(System::open(&self.root, Settings { kubelet_healthz: self.kubelet_healthz, deadline })?)
    }
}

pub fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    until_stopped(serve(arguments))
}

/// What the unit that the agent installs runs.
pub fn guard(host: &HostArguments) -> anyhow::Result<Outcome> {
    ensure!(host.manage_host, "a rollback needs --manage-host");
    until_stopped(async {
        Guard::new(Disk::open(&host.root)?, Arc::new(host.system()?)).run().await;
        Ok(())
    })
}

/// On one thread, since a thread for each core would cost a large server more memory than all the rest.
pub(super) fn until_stopped(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<Outcome> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        tokio::select! {
            outcome = work => outcome.map(|()| Outcome::Success),
            () = stop_request()? => Ok(Outcome::Success),
        }
    })
}

async fn serve(Arguments { node, host, metrics_address, connection }: Arguments) -> anyhow::Result<()> {
    ensure!(is_subdomain(&node), "`{}` cannot be a node's name", printable(&node));
    let disk = Disk::open(&host.root)?;
    let edge: Arc<dyn Host> = if host.manage_host {
        let system = host.system()?;
        system.check_is_node().await?;
        Arc::new(system)
    } else {
        Arc::new(FilesOnly)
    };
    let listener = OptionFuture::from(metrics_address.map(TcpListener::bind)).await.transpose();
    let listener = listener.context("cannot listen at --metrics-address")?;
    if let Some(listener) = &listener {
        tracing::info!("serving http://{}/metrics", listener.local_addr()?);
    }
    let cluster = connection.open().await?;
    cluster.watch_only::<Node>(&node);
    let watcher = Watcher::start()
        .inspect_err(|error| tracing::warn!("cannot use inotify, so files are polled: {error}"));
    let agent = Agent::new(cluster.clone(), &node, disk, edge, watcher.ok());
    let greet = async {
        let nodes = cluster.cache::<Node>();
        nodes.listed().await;
        if nodes.get(&Key::named(&node)).is_none() {
            tracing::warn!("there is no node/{node} yet; waiting for it");
        }
        agent.checked_in().await;
        tracing::info!("running for node/{node}");
        stay_small().await;
    };
    let metrics = OptionFuture::from(listener.map(|listener| agent.serve_metrics(listener)));
    tokio::join!(agent.run(), agent.monitor_kubelet(), metrics, greet);
    Ok(())
}

/// Each piece of work, even a check of the files, maps megabytes of the program that waiting does not need.
async fn stay_small() {
    tokio::time::sleep(SHED_PERIOD).await;
    drover_resident::evict();
    loop {
        tokio::time::sleep(SHED_PERIOD).await;
        drover_resident::trim();
        drover_resident::shed();
    }
}
