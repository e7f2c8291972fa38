//! The config server: a pool's Ignition config for a machine's first boot, over TLS and only with a token.

mod answer;
mod ignition;
mod tokens;
mod user_data;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use drover_api::machine_config::{MachineConfig, MachineConfigPool};
use drover_authority::{Endpoint, Names, Port};
use drover_ignition::Spec;
use drover_kubernetes::{Cache, Cluster, Key};
use drover_listener::{Request, Response, Site};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::ObjectMeta;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use self::answer::Pools;
use self::tokens::Tokens;
use self::user_data::UserData;
use crate::pools;

const NAMES: Names = Names {
    namespace: "openshift-machine-config-operator",
    secret: "machine-config-server-ca",
    label: "drover.dev/config-server-authority",
    server: "drover-config-server",
};

/// Where and how to serve.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Where to listen. Port 0 takes a free one.
    pub listen: SocketAddr,
    /// How machines reach it, if not at that address.
    pub url: Option<String>,
    /// How long a token is good for. A new one is made when half of that is left.
    pub token_lifetime: Duration,
}

/// Why the server cannot start.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The address is taken, or is not this machine's.
    #[error("the config server cannot listen on {0}: {1}")]
    Listen(SocketAddr, std::io::Error),
    /// The URL is not one.
    #[error("the config server's URL must be https://HOST or https://HOST:PORT")]
    Url,
    /// It listens on every address, and was not told which to give out.
    #[error("machines cannot reach the config server at {0}, so it needs a URL")]
    NoUrl(SocketAddr),
    /// The stored authority is unusable.
    #[error("the config server's certificate cannot be made from the Secret {secret}: {0}", secret = NAMES.secret)]
    Certificate(String),
    /// The API server refused something.
    #[error(transparent)]
    Cluster(#[from] drover_kubernetes::Error),
}

impl From<drover_authority::Error> for Error {
    fn from(error: drover_authority::Error) -> Self {
        use drover_authority::Error as Cause;
        match error {
            Cause::Listen(address, cause) => Self::Listen(address, cause),
            Cause::Url => Self::Url,
            Cause::NoUrl(address) => Self::NoUrl(address),
            Cause::Certificate { cause, .. } => Self::Certificate(cause),
            Cause::Cluster(cause) => Self::Cluster(cause),
        }
    }
}

/// What the server gives a client of Ignition's spec 3.3 for this rendered config.
pub fn first_boot_config(rendered: &MachineConfig) -> Result<serde_json::Value, String> {
    ignition::for_first_boot(rendered, Spec::Three(3)).map_err(|unfit| unfit.to_string())
}

/// A server that has its port and its certificate.
pub struct Server {
    cluster: Cluster,
    listener: TcpListener,
    acceptor: TlsAcceptor,
    user_data: UserData,
}

impl Server {
    /// Takes the port, and makes the certificate authority if the cluster has none.
    pub async fn bind(cluster: &Cluster, settings: Settings) -> Result<Self, Error> {
        let port = Port::take(settings.listen, settings.url).await?;
        let address = port.address();
        for name in [NAMES.namespace, drover_api::machine::NAMESPACE] {
            let metadata = ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
            cluster.create(&Namespace { metadata, ..Namespace::default() }).await?;
        }
        let Endpoint { listener, acceptor, url, authority } = port.secure(cluster, &NAMES).await?;
        tracing::info!("the config server listens on {address}, as {url}");
        let user_data = UserData { url, authority, lifetime: settings.token_lifetime };
        Ok(Self { cluster: cluster.clone(), listener, acceptor, user_data })
    }

    /// Serves, and keeps each pool's user data and token fresh. It never returns.
    pub async fn run(self) {
        let cluster = &self.cluster;
        let caches =
            Caches { pools: cluster.cache(), configs: cluster.cache(), secrets: user_data::watch(cluster) };
        tokio::join!(caches.pools.listed(), caches.configs.listed(), caches.secrets.listed());
        let keeping = self.user_data.keep(cluster, caches.secrets.clone());
        let configs = Arc::new(Configs { acceptor: self.acceptor, caches });
        tokio::join!(keeping, drover_listener::serve(self.listener, configs));
    }
}

struct Configs {
    acceptor: TlsAcceptor,
    caches: Caches,
}

impl Site for Configs {
    const NAME: &str = "config server";

    fn tls(&self) -> Option<TlsAcceptor> {
        Some(self.acceptor.clone())
    }

    async fn answer(&self, request: &Request) -> Response {
        answer::answer(request, &self.caches, Timestamp::now())
    }
}

struct Caches {
    pools: Arc<Cache<MachineConfigPool>>,
    configs: Arc<Cache<MachineConfig>>,
    secrets: Arc<Cache<Secret>>,
}

impl Pools for Caches {
    fn tokens(&self, pool: &str) -> Option<Tokens> {
        self.pools.get(&Key::named(pool))?;
        user_data::tokens(&*self.secrets.get(&user_data::key(pool))?).ok()
    }

    fn config(&self, pool: &str) -> Option<Arc<MachineConfig>> {
        let pool = self.pools.get(&Key::named(pool))?;
        let mut names = [pools::config_for_new_nodes(&pool), pools::target(&pool)].into_iter().flatten();
        names.find_map(|name| self.configs.get(&Key::named(name)))
    }
}
