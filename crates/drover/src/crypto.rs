//! The module that drover's own cryptography runs in.

use anyhow::{anyhow, ensure};
use rustls::crypto::CryptoProvider;
use rustls::{ClientConfig, RootCertStore};

/// Chooses the provider from which every client in this process takes its TLS.
pub fn install() -> anyhow::Result<()> {
    // In a FIPS build this has only the approved algorithms.
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    provider.install_default().map_err(|_| anyhow!("another provider of TLS was installed first"))?;
    ensure!(
        !cfg!(feature = "fips") || is_tls_in_fips_mode(),
        "this is a FIPS build, but its TLS does not report FIPS mode"
    );
    Ok(())
}

/// Asks a configuration that is made as kube and reqwest make theirs.
pub fn is_tls_in_fips_mode() -> bool {
    let builder =
        CryptoProvider::get_default().map(|provider| ClientConfig::builder_with_provider(provider.clone()));
    builder.and_then(|builder| builder.with_safe_default_protocol_versions().ok()).is_some_and(|builder| {
        builder.with_root_certificates(RootCertStore::empty()).with_no_client_auth().fips()
    })
}
