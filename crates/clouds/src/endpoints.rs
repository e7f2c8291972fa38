//! Where each cloud's services are, when they are not in their usual place.

use std::str::FromStr;

use drover_manifest::printable;
use reqwest::Url;

/// An API that a provider calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// EC2.
    Ec2,
    /// Elastic Load Balancing, in both its versions.
    Elb,
    /// AWS's Security Token Service.
    Sts,
    /// Azure Resource Manager.
    Azure,
    /// Microsoft Entra ID.
    AzureLogin,
    /// Compute Engine.
    Gcp,
    /// Google's token service, in place of the `token_uri` of a service account's key.
    GcpLogin,
}

const NAMES: [(&str, Service); 7] = [
    ("ec2", Service::Ec2),
    ("elb", Service::Elb),
    ("sts", Service::Sts),
    ("azure", Service::Azure),
    ("azure-login", Service::AzureLogin),
    ("gcp", Service::Gcp),
    ("gcp-login", Service::GcpLogin),
];

impl Service {
    pub(crate) fn name(self) -> &'static str {
        NAMES.iter().find(|(_, service)| *service == self).map_or("", |(name, _)| name)
    }
}

/// A service's address, written `SERVICE=URL`.
#[derive(Clone, Debug)]
pub struct Endpoint {
    pub(crate) service: Service,
    pub(crate) url: Url,
}

/// Why a text is no [`Endpoint`].
#[derive(Debug, thiserror::Error)]
pub enum InvalidEndpoint {
    /// It names no service.
    #[error("expected SERVICE=URL, where SERVICE is one of {}", NAMES.map(|(name, _)| name).join(", "))]
    Service,
    /// What follows is not a plain URL.
    #[error("`{}` is not an http or https URL without a login, query or fragment", printable(.0))]
    Url(String),
    /// It would send credentials over a network in the clear.
    #[error("plain http is only for loopback; use https")]
    Unencrypted,
}

impl FromStr for Endpoint {
    type Err = InvalidEndpoint;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, address) = text.split_once('=').ok_or(InvalidEndpoint::Service)?;
        let (_, service) =
            NAMES.into_iter().find(|(each, _)| *each == name).ok_or(InvalidEndpoint::Service)?;
        let is_plain = |url: &Url| {
            ["http", "https"].contains(&url.scheme())
                && url.username().is_empty()
                && url.password().or(url.query()).or(url.fragment()).is_none()
        };
        let url = Url::parse(address).ok().filter(is_plain);
        let url = url.ok_or_else(|| InvalidEndpoint::Url(address.to_owned()))?;
        if url.scheme() == "http" && !is_loopback(&url) {
            return Err(InvalidEndpoint::Unencrypted);
        }
        Ok(Self { service, url })
    }
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_names_a_service_and_is_encrypted_beyond_loopback() {
        let parses = |text: &str| text.parse::<Endpoint>().is_ok();
        assert!(["ec2=http://127.0.0.1:5000", "gcp-login=https://a.example/token"].into_iter().all(parses));
        let bad =
            ["ec2", "s3=https://a.example", "ec2=http://a.example", "ec2=ftp://a", "elb=https://u@a.example"];
        assert!(!bad.into_iter().any(parses));
    }
}
