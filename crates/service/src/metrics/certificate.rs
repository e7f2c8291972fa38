//! The certificate of the metrics' port: the one in a directory, or else one that signs itself.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

const FILES: [&str; 2] = ["tls.crt", "tls.key"];

pub(super) struct Certificate {
    directory: Option<PathBuf>,
    loaded: Mutex<Loaded>,
}

struct Loaded {
    /// What was last read, whether or not it could be used.
    files: Option<[Vec<u8>; 2]>,
    config: Arc<ServerConfig>,
}

impl Certificate {
    pub fn new(directory: Option<PathBuf>) -> Result<Self, String> {
        let own = rcgen::generate_simple_self_signed(["localhost".to_owned()])
            .map_err(|error| error.to_string())?;
        let config = config(own.cert.pem().as_bytes(), own.signing_key.serialize_pem().as_bytes())?;
        let certificate = Self { directory, loaded: Mutex::new(Loaded { files: None, config }) };
        certificate.reload();
        Ok(certificate)
    }

    /// Scrapes are rare, so the files are read for each. No watch could miss the kubelet's swap of a link.
    pub fn current(&self) -> TlsAcceptor {
        self.reload();
        self.loaded.lock().config.clone().into()
    }

    /// A pair that does not match may be half replaced, so the last good one stays.
    fn reload(&self) {
        let Some(directory) = &self.directory else { return };
        let read = FILES.map(|name| fs::read(directory.join(name)).unwrap_or_default());
        let mut loaded = self.loaded.lock();
        if loaded.files.as_ref() == Some(&read) {
            return;
        }
        match config(&read[0], &read[1]) {
            Ok(config) => {
                tracing::info!("metrics: using the certificate in {}", directory.display());
                loaded.config = config;
            }
            Err(cause) if loaded.files.is_none() => {
                tracing::warn!(
                    "metrics: the certificate is self-signed, since in {} {cause}",
                    directory.display()
                );
            }
            Err(cause) => {
                tracing::warn!("metrics: the certificate is kept, since in {} {cause}", directory.display())
            }
        }
        loaded.files = Some(read);
    }
}

/// The parser's own errors may quote the key, so they are dropped.
fn config(chain: &[u8], key: &[u8]) -> Result<Arc<ServerConfig>, String> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>().ok();
    let chain = chain.filter(|chain| !chain.is_empty()).ok_or("tls.crt is not a readable PEM certificate")?;
    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| "tls.key is not a readable PEM key")?;
    ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map(Arc::new)
        .map_err(|error| format!("tls.crt and tls.key are not a usable pair: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_pair_is_taken_up_and_a_half_replaced_or_missing_one_is_not() {
        let directory = tempfile::tempdir().unwrap();
        let certificate = Certificate::new(Some(directory.path().to_owned())).unwrap();
        let mut last = certificate.current().config().clone();
        let mut changes_after = |name: &str, text: String| {
            fs::write(directory.path().join(name), text).unwrap();
            let before = std::mem::replace(&mut last, certificate.current().config().clone());
            !Arc::ptr_eq(&before, &last)
        };
        for _ in 0..2 {
            let new = rcgen::generate_simple_self_signed(["a.example".to_owned()]).unwrap();
            assert!(!changes_after("tls.crt", new.cert.pem()));
            assert!(changes_after("tls.key", new.signing_key.serialize_pem()));
            assert!(!changes_after("tls.key", new.signing_key.serialize_pem()));
        }
        assert!(!changes_after("tls.crt", String::new()));
    }
}
