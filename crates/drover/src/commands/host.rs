//! `drover host`: what the host image's units run.

use std::path::PathBuf;

use drover_host::Machine;
use serde_json::json;

use super::Outcome;
use super::agent::until_stopped;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Set up the network, name, keys, time and proxy that the hub has given; exit with 1 if any is unusable
    Prepare(Arguments),
    /// Report to the hub and do as it says, until the installation ends
    Run(Arguments),
    /// Keep the pods' bridge network, and the routes to other nodes
    Network(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The host's root: / in a systemd unit
    #[arg(long, value_name = "DIR")]
    root: PathBuf,
    /// Also write disks, change routes, start services and reboot; without it, only files in the root are written
    #[arg(long)]
    manage_host: bool,
}

pub fn run(command: Command) -> anyhow::Result<Outcome> {
    let (Command::Prepare(arguments) | Command::Run(arguments) | Command::Network(arguments)) = &command;
    let machine = Machine::open(&arguments.root, arguments.manage_host)?;
    match command {
        Command::Prepare(_) => {
            let faults = drover_host::prepare(&machine)?;
            faults.iter().for_each(|fault| tracing::error!("{fault}"));
            Ok(if faults.is_empty() { Outcome::Success } else { Outcome::Finding })
        }
        Command::Run(_) => {
            let pools = drover_nodes::pools::built_in().map(|pool| json!(pool));
            until_stopped(async { Ok(drover_host::run(machine, pools.into()).await?) })
        }
        Command::Network(_) => until_stopped(async { Ok(drover_host::keep_network(&machine).await?) }),
    }
}
