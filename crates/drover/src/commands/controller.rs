//! `drover controller`: the controllers, against an existing cluster.

use anyhow::bail;
use drover_machines::Providers;

use super::{Outcome, stop_request};
use crate::connection::Connection;
use crate::subsystems::{self, Part};

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only these, separated by commas
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true, default_values = ["nodes", "machines"])]
    only: Vec<Part>,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    tokio::select! {
        outcome = serve(arguments) => outcome,
        () = stop_request()? => Ok(Outcome::Success),
    }
}

async fn serve(Arguments { only, connection }: Arguments) -> anyhow::Result<Outcome> {
    let cluster = connection.open().await?;
    let wanted: Vec<_> = only.iter().map(|part| part.subsystem()).collect();
    let mut parts = Vec::new();
    for (subsystem, is_installed) in subsystems::unclaimed(&cluster, &wanted).await? {
        if !is_installed {
            bail!("the CRDs of {} are missing; run `drover install --crds-only`", subsystem.name());
        }
        subsystem.create_built_ins(&cluster).await?;
        parts.extend(only.iter().filter(|part| part.subsystem() == subsystem));
    }
    let names: Vec<_> = parts
        .iter()
        .filter_map(clap::ValueEnum::to_possible_value)
        .map(|name| name.get_name().to_owned())
        .collect();
    tracing::info!("running {}", names.join(", "));
    // Hollow hosts live in the state directory of `up`, so there is no provider here.
    Err(subsystems::run(&cluster, &parts, Providers::default()).await)
}
