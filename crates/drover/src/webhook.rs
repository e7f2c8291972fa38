//! The flag that turns the validating webhook on.

use std::net::SocketAddr;

use anyhow::Context;
use drover_install::webhook::{self, Validation};
use drover_kubernetes::Cluster;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::input::CheckedKinds;

#[derive(clap::Args)]
pub struct Webhook {
    /// Serve the webhook that `drover install` registers here, such as 0.0.0.0:9443
    #[arg(long, value_name = "ADDRESS:PORT")]
    webhook_address: Option<SocketAddr>,
}

/// What `check` runs.
pub fn validation() -> Validation {
    Validation::new(CheckedKinds::new())
}

impl Webhook {
    /// Takes the port, and serves for as long as the result is kept.
    pub async fn start(&self, cluster: &Cluster) -> anyhow::Result<JoinSet<()>> {
        let mut task = JoinSet::new();
        if let Some(address) = self.webhook_address {
            let listener = TcpListener::bind(address).await.context("cannot listen at --webhook-address")?;
            tracing::info!("serving the webhook at https://{}/validate", listener.local_addr()?);
            task.spawn(webhook::serve(cluster.clone(), listener, validation()));
        }
        Ok(task)
    }
}
