//! `drover status`: the fleet on one screen.

use std::io;
use std::time::Duration;

use anyhow::{Context, bail};
use drover_api::machine::MachineSet;
use drover_api::machine_config::MachineConfigPool;
use drover_kubernetes::{Cluster, Health, Kind};
use kube::ResourceExt;

use super::{Format, Outcome};
use crate::connection::Target;
use crate::summary::{Objects, Summary};
use crate::{screen, terminal};

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// Show only the MachineSets, Machines, health checks and hosts in this namespace
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// How the status is printed
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(Arguments { target, namespace, output }: Arguments) -> anyhow::Result<Outcome> {
    let cluster = target.open().await?;
    let mut objects = tokio::time::timeout(TIMEOUT, Objects::live(&cluster))
        .await
        .context("the API server did not answer")??;
    if objects.pools.is_empty()
        && objects.sets.is_empty()
        && objects.applications.is_empty()
        && objects.sites.clusters.is_empty()
        && !is_served::<MachineConfigPool>(&cluster).await
        && !is_served::<MachineSet>(&cluster).await
    {
        bail!(
            "this cluster has neither pools nor MachineSets among its kinds; run `drover install --crds-only`"
        );
    }
    if namespace.is_some() {
        objects.sets.retain(|set| set.namespace() == namespace);
        objects.orphans.retain(|orphan| orphan.namespace() == namespace);
        objects.health_checks.retain(|check| check.namespace() == namespace);
        objects.hosts.retain(|host| host.namespace() == namespace);
        objects.machines.retain(|machine| machine.namespace() == namespace);
    }
    let summary = Summary::of(&objects);
    print(&summary, output)?;
    if output == Format::Text && summary.verdicts().any(|(_, verdict)| verdict.health != Health::Healthy) {
        terminal::tell("`drover why` follows what is unhealthy to its cause, and says what to do.\n");
    }
    Ok(Outcome::finding_if(summary.health == Health::Degraded))
}

async fn is_served<K: Kind>(cluster: &Cluster) -> bool {
    let listed = cluster.all::<K>().list(&Default::default()).await;
    !matches!(listed, Err(kube::Error::Api(status)) if status.code == 404)
}

pub fn print(summary: &Summary, format: Format) -> anyhow::Result<()> {
    match format {
        Format::Text => terminal::print(&screen::render(summary, terminal::takes_colour(&io::stdout()))),
        Format::Json => terminal::print_json(summary),
    }
}
