//! `drover uninstall`: takes drover out of a cluster, and leaves users' objects as they are.

use std::time::Duration;

use drover_install::Removal;

use super::Outcome;
use crate::connection::Connection;
use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    removing: Removing,
    #[command(flatten)]
    connection: Connection,
}

/// What both commands that can remove a subsystem take.
#[derive(clap::Args)]
pub struct Removing {
    /// How long to wait for the pods of a subsystem that is removed to stop
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u32,
    /// Remove a subsystem though it has deletions or node updates to finish
    #[arg(long)]
    force: bool,
}

impl Removing {
    pub fn removal(&self) -> Removal {
        Removal { timeout: Duration::from_secs(self.timeout.into()), is_forced: self.force }
    }
}

/// A full disk under the output is no reason to stop halfway.
pub fn tell_of(change: String) {
    drop(terminal::print(&format!("{}\n", terminal::tamed(&change))));
}

pub async fn run(Arguments { removing, connection }: Arguments) -> anyhow::Result<Outcome> {
    drover_install::uninstall(&connection.open().await?, removing.removal(), &mut tell_of).await?;
    terminal::tell(
        "The CRDs, the namespaces and your objects stay, and `drover install` takes them up again.\n",
    );
    Ok(Outcome::Success)
}
