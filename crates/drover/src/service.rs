//! The flags that make `controller` a service: leader election, probes and metrics.

use std::net::SocketAddr;
use std::path::PathBuf;

use drover_kubernetes::Cluster;
use drover_service::{Election, Replica, Timing};

#[derive(clap::Args)]
#[command(next_help_heading = "As a service")]
pub struct Service {
    /// Run the controllers only while holding a Lease, and stand by until then
    #[arg(long)]
    leader_elect: bool,
    /// Where the Lease is [default: $POD_NAMESPACE, or else drover-system]
    #[arg(long, value_name = "NS", value_parser = name, requires = "leader_elect")]
    leader_elect_namespace: Option<String>,
    /// The Lease's name; replicas that run different parts need different ones
    #[arg(long, value_name = "NAME", default_value = "drover", value_parser = name, requires = "leader_elect")]
    leader_elect_resource_name: String,
    /// How long a standby waits for a leader that has fallen silent
    #[arg(long, value_name = "SECONDS", default_value_t = 30, requires = "leader_elect")]
    leader_elect_lease_duration: u16,
    /// How long a leader goes on when it cannot renew the Lease
    #[arg(long, value_name = "SECONDS", default_value_t = 20, requires = "leader_elect")]
    leader_elect_renew_deadline: u16,
    /// How often a leader renews the Lease, and a standby looks at it
    #[arg(long, value_name = "SECONDS", default_value_t = 4, requires = "leader_elect")]
    leader_elect_retry_period: u16,
    /// Serve /healthz and /readyz here over plain HTTP, such as 0.0.0.0:8081
    #[arg(long, value_name = "ADDRESS:PORT", value_parser = address)]
    health_address: Option<SocketAddr>,
    /// Serve /metrics here over TLS, to those whom the cluster allows
    #[arg(long, value_name = "ADDRESS:PORT", value_parser = address)]
    metrics_address: Option<SocketAddr>,
    /// Where tls.crt and tls.key for the metrics are; they are reloaded when they change [default: self-signed]
    #[arg(long, value_name = "DIR", requires = "metrics_address")]
    metrics_tls_dir: Option<PathBuf>,
}

impl Service {
    /// Probes are answered from here on, so that a slow API server does not get a starting replica killed.
    pub async fn start(&self) -> anyhow::Result<Replica> {
        let timing = Timing::new(
            self.leader_elect_lease_duration,
            self.leader_elect_renew_deadline,
            self.leader_elect_retry_period,
        )?;
        let own = || name(&std::env::var("POD_NAMESPACE").ok()?).ok();
        let namespace =
            self.leader_elect_namespace.clone().or_else(own).unwrap_or_else(|| "drover-system".into());
        let name = self.leader_elect_resource_name.clone();
        let replica = Replica::new(self.leader_elect.then_some(Election { namespace, name, timing }));
        if let Some(address) = self.health_address {
            replica.serve_probes(address).await?;
        }
        Ok(replica)
    }

    pub async fn serve_metrics(&self, replica: &Replica, cluster: &Cluster) -> anyhow::Result<()> {
        if let Some(address) = self.metrics_address {
            replica.serve_metrics(cluster, address, self.metrics_tls_dir.clone()).await?;
        }
        Ok(())
    }
}

/// It becomes part of a URL.
fn name(text: &str) -> Result<String, &'static str> {
    let is_plain = |each: char| each.is_ascii_lowercase() || each.is_ascii_digit();
    let is_name =
        text.starts_with(is_plain) && text.chars().all(|each| is_plain(each) || "-.".contains(each));
    is_name.then(|| text.to_owned()).ok_or("a name has only small letters, digits, `-` and `.`")
}

/// `:PORT`, as Go's programs take it, stands for every IPv4 address.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let any = text.strip_prefix(':').and_then(|port| port.parse().ok()).map(|port| ([0; 4], port).into());
    any.or_else(|| text.parse().ok())
        .ok_or("write an IP address and a port, such as 0.0.0.0:8081 or [::]:8081")
}
