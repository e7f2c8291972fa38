//! The config server: a pool's Ignition config for a machine's first boot, over TLS and only with a token.

mod answer;
mod authority;
mod ignition;
mod tokens;
mod user_data;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use drover_api::machine_config::{MachineConfig, MachineConfigPool};
use drover_kubernetes::{Cache, Cluster, Key};
use drover_listener::{Request, Response, Site};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::ObjectMeta;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use self::answer::Pools;
use self::authority::Authority;
use self::tokens::Tokens;
use self::user_data::UserData;
use crate::pools;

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
    #[error("the config server's certificate cannot be made from the Secret {secret}: {0}", secret = authority::SECRET)]
    Certificate(String),
    /// The API server refused something.
    #[error(transparent)]
    Cluster(#[from] drover_kubernetes::Error),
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
        let failed = |cause| Error::Listen(settings.listen, cause);
        let listener = TcpListener::bind(settings.listen).await.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let url = match settings.url {
            Some(url) => url.trim_end_matches('/').to_owned(),
            None if address.ip().is_unspecified() => return Err(Error::NoUrl(address)),
            None => format!("https://{address}"),
        };
        let host = host_of(&url).ok_or(Error::Url)?;
        for name in [authority::NAMESPACE, drover_api::machine::NAMESPACE] {
            let metadata = ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
            cluster.create(&Namespace { metadata, ..Namespace::default() }).await?;
        }
        let authority = Authority::open(cluster).await?;
        let acceptor = authority.acceptor(&host)?;
        tracing::info!("the config server listens on {address}, as {url}");
        let user_data = UserData { url, authority: authority.certificate, lifetime: settings.token_lifetime };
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

fn host_of(url: &str) -> Option<String> {
    let rest = url.strip_prefix("https://").filter(|rest| !rest.contains(['/', '@', '?', '#']))?;
    let authority: http::uri::Authority = rest.parse().ok()?;
    let has_good_port = authority.port_u16().is_some() || authority.host() == rest;
    Some(authority.host().trim_matches(['[', ']']).to_owned())
        .filter(|host| has_good_port && !host.is_empty())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_https_with_a_host_and_at_most_a_port() {
        assert_eq!(host_of("https://api.example:22623").as_deref(), Some("api.example"));
        assert_eq!(host_of("https://[::1]").as_deref(), Some("::1"));
        for url in
            ["http://a", "https://", "https://a/b", "https://u:p@a", "https://a:99999", "https://a b", "a"]
        {
            assert_eq!(host_of(url), None, "{url}");
        }
    }
}
