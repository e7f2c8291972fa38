//! The flags that turn the config server on, for `up` and `controller`.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::bail;
use drover_kubernetes::Cluster;
use drover_nodes::server::{Server, Settings};

/// Ten years.
const LONGEST_LIFETIME_HOURS: i64 = 87_600;

#[derive(clap::Args)]
pub struct ConfigServer {
    /// Serve each pool's Ignition config for first boots here, such as 127.0.0.1:22623
    #[arg(long, value_name = "ADDRESS:PORT")]
    config_server: Option<SocketAddr>,
    /// How machines reach the config server [default: https://ADDRESS:PORT]
    #[arg(long, value_name = "URL", requires = "config_server")]
    config_server_url: Option<String>,
    /// How long a token for the config server is good for
    #[arg(long, value_name = "HOURS", default_value_t = 24, requires = "config_server")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=LONGEST_LIFETIME_HOURS))]
    token_lifetime: u32,
}

impl ConfigServer {
    pub fn is_wanted(&self) -> bool {
        self.config_server.is_some()
    }

    pub fn refuse_beyond_loopback(&self) -> anyhow::Result<()> {
        if self.config_server.is_some_and(|address| !address.ip().is_loopback()) {
            bail!(
                "under `up`, the config server listens only on loopback; `drover controller` can serve a network"
            );
        }
        Ok(())
    }

    /// Takes the port. What it gives serves for ever, or only waits if no server is wanted.
    pub async fn start(
        &self,
        cluster: &Cluster,
    ) -> anyhow::Result<impl Future<Output = anyhow::Error> + use<>> {
        let mut task = tokio::task::JoinSet::new();
        if let Some(listen) = self.config_server {
            let token_lifetime = Duration::from_hours(self.token_lifetime.into());
            let settings = Settings { listen, url: self.config_server_url.clone(), token_lifetime };
            task.spawn(Server::bind(cluster, settings).await?.run());
        }
        Ok(async move {
            match task.join_next().await {
                Some(_) => anyhow::anyhow!("the config server has crashed"),
                None => std::future::pending().await,
            }
        })
    }
}
