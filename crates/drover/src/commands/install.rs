//! `drover install`: prepares an existing cluster.

use anyhow::bail;
use kube::ResourceExt;

use super::Outcome;
use crate::connection::Connection;
use crate::subsystems::{self, Subsystem};
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// Install or upgrade the CRDs, and nothing else
    #[arg(long)]
    crds_only: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    if !arguments.crds_only {
        bail!("drover cannot deploy itself; use `drover install --crds-only`, then run `drover controller`");
    }
    let cluster = arguments.connection.open().await?;
    for (subsystem, _) in subsystems::unclaimed(&cluster, &Subsystem::ALL).await? {
        let crds = subsystem.install(&cluster).await?;
        terminal::print(
            &crds.iter().map(|crd| format!("installed {}\n", crd.name_any())).collect::<String>(),
        )?;
    }
    Ok(Outcome::Success)
}
