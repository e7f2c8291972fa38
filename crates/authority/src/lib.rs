//! A server's port, URL and certificate, from an authority that the cluster keeps in a Secret.

mod authority;

use std::net::SocketAddr;

use drover_kubernetes::Cluster;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use self::authority::Authority;

/// What a server and its authority are called.
#[derive(Clone, Copy, Debug)]
pub struct Names {
    /// The Secret's namespace, which must exist.
    pub namespace: &'static str,
    /// The Secret that holds the authority.
    pub secret: &'static str,
    /// Marks a Secret whose authority has the name below, so that what its key signs can be verified.
    pub label: &'static str,
    /// Such as `drover-config-server`. The authority's name is this and `-ca`.
    pub server: &'static str,
}

/// All that is needed to serve.
pub struct Endpoint {
    /// The port.
    pub listener: TcpListener,
    /// TLS, with a certificate for the URL's host.
    pub acceptor: TlsAcceptor,
    /// How clients reach it, with no slash at its end.
    pub url: String,
    /// What clients are to trust, in PEM.
    pub authority: String,
}

/// Why a server cannot start. The caller says which server.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The address is taken, or is not this machine's.
    #[error("it cannot listen on {0}: {1}")]
    Listen(SocketAddr, std::io::Error),
    /// The URL is not one.
    #[error("its URL must be https://HOST or https://HOST:PORT")]
    Url,
    /// It listens on every address, and was not told which to give out.
    #[error("machines cannot reach it at {0}, so it needs a URL")]
    NoUrl(SocketAddr),
    /// The stored authority is unusable.
    #[error("its certificate cannot be made from the Secret {secret}: {cause}")]
    Certificate {
        /// The Secret's name.
        secret: &'static str,
        /// What is wrong with it.
        cause: String,
    },
    /// The API server refused something.
    #[error(transparent)]
    Cluster(#[from] drover_kubernetes::Error),
}

/// Takes the port, and makes the authority if the cluster has none.
pub async fn bind(
    cluster: &Cluster,
    names: &Names,
    listen: SocketAddr,
    url: Option<String>,
) -> Result<Endpoint, Error> {
    Port::take(listen, url).await?.secure(cluster, names).await
}

/// The first half of [`bind`], which finds mistakes in the settings before the cluster is written to.
pub struct Port {
    listener: TcpListener,
    address: SocketAddr,
    url: String,
    host: String,
}

impl Port {
    /// Port 0 takes a free one. Without `url`, clients are given the address.
    pub async fn take(listen: SocketAddr, url: Option<String>) -> Result<Self, Error> {
        let failed = |cause| Error::Listen(listen, cause);
        let listener = TcpListener::bind(listen).await.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let (url, host) = advertised(address, url.as_deref())?;
        Ok(Self { listener, address, url, host })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The second half of [`bind`].
    pub async fn secure(self, cluster: &Cluster, names: &Names) -> Result<Endpoint, Error> {
        let authority = Authority::open(cluster, names).await?;
        let acceptor = authority.acceptor(names, &self.host)?;
        Ok(Endpoint { listener: self.listener, acceptor, url: self.url, authority: authority.certificate })
    }
}

/// The URL that the clients of a server at `address` are given, and its host.
pub fn advertised(address: SocketAddr, url: Option<&str>) -> Result<(String, String), Error> {
    let url = match url {
        Some(url) => url.trim_end_matches('/').to_owned(),
        None if address.ip().is_unspecified() => return Err(Error::NoUrl(address)),
        None => format!("https://{address}"),
    };
    let host = host_of(&url).ok_or(Error::Url)?;
    Ok((url, host))
}

fn host_of(url: &str) -> Option<String> {
    let rest = url.strip_prefix("https://").filter(|rest| !rest.contains(['/', '@', '?', '#']))?;
    let authority: http::uri::Authority = rest.parse().ok()?;
    let has_good_port = authority.port_u16().is_some() || authority.host() == rest;
    Some(authority.host().trim_matches(['[', ']']).to_owned())
        .filter(|host| has_good_port && !host.is_empty())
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
