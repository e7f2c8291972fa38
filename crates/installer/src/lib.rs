//! Installing clusters on bare-metal hosts: InfraEnvs, Agents and AgentClusterInstalls.
//!
//! `blueprint` refuses what cannot be honoured before any host is touched, `decide` takes each host one step on, and
//! `controller` carries that out. They meet the server only through API objects, so any replica can serve.

mod blueprint;
mod controller;
mod decide;
mod host;
mod ignition;
mod keys;
mod roster;
mod seed;
mod server;
mod site;
mod spoke;
mod status;
mod stock;
mod stored;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::sync::Arc;

use drover_api::machine_config::MachineConfig;
use drover_api::site::Agent;
use drover_authority::{Endpoint, Names};
use drover_boot_media::Library;
use drover_kubernetes::{Cache, Cluster, crds};
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

pub use self::host::disk::shown_hold;
use self::stock::Stock;

/// Where the server's authority is kept. It must exist.
pub const NAMESPACE: &str = "drover-system";

const AUTHORITY: Names = Names {
    namespace: NAMESPACE,
    secret: "drover-install-server-ca",
    label: "drover.dev/install-server-authority",
    server: "drover-install-server",
};

/// Renders those of these configs that a role picks, and gives the result and the Ignition config that installs it.
pub type FirstBoot = fn(role: &str, configs: &[MachineConfig]) -> Result<(MachineConfig, Value), String>;

/// Where and how to install.
pub struct Settings {
    /// Where to listen.
    pub listen: SocketAddr,
    /// How hosts and BMCs reach that, if not at that address.
    pub url: Option<String>,
    /// Where host images are kept.
    pub library: Library,
    /// How MachineConfigs become a first boot.
    pub first_boot: FirstBoot,
    /// Whether no registry or cluster beyond loopback may be dialled.
    pub is_confined: bool,
}

/// What the server and the controller share. Clones share it too.
#[derive(Clone)]
pub struct Installer(Arc<Hub>);

struct Hub {
    cluster: Cluster,
    url: String,
    authority: String,
    discoveries: Arc<Cache<Secret>>,
    stock: Stock,
    first_boot: FirstBoot,
    is_confined: bool,
}

impl Installer {
    /// Takes the port. What comes with the installer serves for ever, and every replica runs it.
    pub async fn bind(
        cluster: &Cluster,
        settings: Settings,
    ) -> Result<(Self, impl Future<Output = ()> + use<>), drover_authority::Error> {
        let Settings { listen, url, library, first_boot, is_confined } = settings;
        let Endpoint { listener, acceptor, url, authority } =
            drover_authority::bind(cluster, &AUTHORITY, listen, url).await?;
        let (discoveries, stock) = (stored::watch_discoveries(cluster), Stock::new(library));
        let cluster = cluster.clone();
        let hub = Arc::new(Hub { cluster, url, authority, discoveries, stock, first_boot, is_confined });
        let installer = Self(hub.clone());
        Ok((installer, async move {
            crds::served::<Agent>(&hub.cluster).await;
            let agents = hub.cluster.cache::<Agent>();
            tokio::join!(agents.listed(), hub.discoveries.listed());
            let routes = Arc::new(server::Routes { hub: hub.clone(), acceptor });
            tokio::join!(drover_listener::serve(listener, routes), stock::keep(&hub));
        }))
    }

    /// Runs the controller, and never returns. Only the leader does.
    pub async fn run(self) {
        crds::served::<Agent>(&self.0.cluster).await;
        controller::run(&self.0).await;
    }
}
