//! The keys, proxies, time servers and authorities that a host is given. A bad one would show only after it has booted.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_api::site::Proxy;
use drover_manifest::{is_subdomain, printable};
use kube::ResourceExt;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use crate::seed;
use crate::site::Site;

/// Keys and proxies are not quoted, since a private key or a password may have been put there.
pub(super) fn in_site(site: &Site) -> Vec<String> {
    let spec = &site.install.spec;
    let mut faults = Vec::from_iter(
        key_fault("sshPublicKey", &spec.ssh_public_key).into_iter().chain(proxy_faults(spec.proxy.as_ref())),
    );
    for infra_env in &site.infra_envs {
        let (spec, bundle) = (&infra_env.spec, seed::trust_bundle(infra_env));

        let servers = seed::time_servers(infra_env).into_iter().filter(|name| !is_host(name));
        let own = key_fault("sshAuthorizedKey", &spec.ssh_authorized_key)
            .into_iter()
            .chain(proxy_faults(spec.proxy.as_ref()))
            .chain(servers.map(|name| format!("`{}` cannot be a time server", printable(&name))))
            .chain(
                (!is_bundle(bundle)).then(|| "spec.additionalTrustBundle is not certificates in PEM".into()),
            );
        faults.extend(own.map(|fault| format!("infraenv/{}: {fault}", infra_env.name_any())));
    }
    faults
}

fn is_host(text: &str) -> bool {
    let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
    let is_numeric = name.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit());
    text.parse::<IpAddr>().is_ok() || (is_subdomain(&name) && !is_numeric)
}

/// A key is its type and then its numbers, each after its length (RFC 4253).
fn is_whole_key(kind: &str, mut bytes: &[u8]) -> bool {
    let mut parts = Vec::new();
    while let Some((length, rest)) = bytes.split_first_chunk()
        && let Some((part, rest)) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)
    {
        parts.push(part);
        bytes = rest;
    }
    bytes.is_empty() && matches!(parts[..], [first, _, ..] if first == kind.as_bytes())
}

/// A line may begin with options, so the key is looked for anywhere in it.
fn key_fault(field: &str, text: &str) -> Option<String> {
    let is_key =
        |pair: &[&str]| BASE64_STANDARD.decode(pair[1]).is_ok_and(|bytes| is_whole_key(pair[0], &bytes));
    let is_sound = |line: &str| {
        line.is_empty()
            || line.starts_with('#')
            || Vec::from_iter(line.split_whitespace()).windows(2).any(is_key)
    };
    let at = text.lines().position(|line| !is_sound(line.trim()))?;
    Some(format!("line {} of spec.{field} is not a public SSH key", at + 1))
}

fn proxy_faults(proxy: Option<&Proxy>) -> impl Iterator<Item = String> {
    let is_url = |text: &str| {
        let Ok(url) = text.parse::<http::Uri>() else { return false };
        let (Some(authority), Some(host)) = (url.authority(), url.host()) else { return false };
        let has_sound_port = url.port().is_some() || authority.as_str().ends_with(host);
        matches!(url.scheme_str(), Some("http" | "https")) && !host.is_empty() && has_sound_port
    };
    let is_exception = |text: &str| {
        text.trim().bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:/*[]".contains(&byte))
    };
    let exceptions = proxy.filter(|own| !own.no_proxy.split(',').all(is_exception));
    let given =
        proxy.into_iter().flat_map(|own| [("httpProxy", &own.http_proxy), ("httpsProxy", &own.https_proxy)]);
    given
        .filter(move |(_, url)| !url.is_empty() && !is_url(url))
        .map(|(field, _)| format!("spec.proxy.{field} is not an http or https URL"))
        .chain(
            exceptions.map(|_| "spec.proxy.noProxy is not names and ranges with commas between".to_owned()),
        )
}

fn is_bundle(text: &str) -> bool {
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    text.trim().is_empty() || certificates.is_ok_and(|found| !found.is_empty())
}
