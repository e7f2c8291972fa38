//! The certificate authority that pointer configs trust, and the server's certificate.
//!
//! Both keep rcgen's unlimited lifetime, since a machine's clock may be wrong at its first boot. The server's key is
//! made at each start, and is only ever in memory.

use std::fmt::Display;
use std::sync::Arc;

use drover_kubernetes::{Cluster, Step};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::ObjectMeta;
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivateKeyDer;
use tokio_rustls::TlsAcceptor;

use super::Error;

pub(super) const NAMESPACE: &str = "openshift-machine-config-operator";
pub(super) const SECRET: &str = "machine-config-server-ca";

const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";

/// Marks an authority whose name is the one below, so that what its key signs can be verified.
const LABEL: &str = "drover.dev/config-server-authority";

pub(super) struct Authority {
    /// In PEM.
    pub certificate: String,
    key: KeyPair,
}

fn unusable(cause: impl Display) -> Error {
    Error::Certificate(cause.to_string())
}

fn parameters() -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, "drover-config-server-ca");
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    parameters
}

impl Authority {
    /// Of two servers that start together, both get the one that was stored first.
    pub async fn open(cluster: &Cluster) -> Result<Self, Error> {
        let key = KeyPair::generate().map_err(unusable)?;
        let certificate = parameters().self_signed(&key).map_err(unusable)?.pem();
        let metadata = ObjectMeta {
            name: Some(SECRET.to_owned()),
            namespace: Some(NAMESPACE.to_owned()),
            labels: Some([(LABEL.to_owned(), String::new())].into()),
            ..ObjectMeta::default()
        };
        let string_data =
            Some([(CERTIFICATE.to_owned(), certificate), (KEY.to_owned(), key.serialize_pem())].into());
        cluster
            .create(&Secret {
                metadata,
                string_data,
                type_: Some("kubernetes.io/tls".to_owned()),
                ..Secret::default()
            })
            .await?;

        let stored = Api::<Secret>::namespaced(cluster.client(), NAMESPACE).get(SECRET).await;
        let stored = stored.step(|| format!("read secret/{SECRET}"))?;
        if !stored.metadata.labels.is_some_and(|labels| labels.contains_key(LABEL)) {
            return Err(unusable("drover did not make it"));
        }
        let data = stored.data.unwrap_or_default();
        let text = |name| {
            data.get(name).map(|bytes| String::from_utf8_lossy(&bytes.0).into_owned()).unwrap_or_default()
        };
        let key = KeyPair::from_pem(&text(KEY)).map_err(|_| unusable("its key cannot be read"))?;
        Ok(Self { certificate: text(CERTIFICATE), key })
    }

    pub fn acceptor(&self, host: &str) -> Result<TlsAcceptor, Error> {
        let key = KeyPair::generate().map_err(unusable)?;
        let mut own = CertificateParams::new([host.to_owned()]).map_err(unusable)?;
        own.distinguished_name.push(DnType::CommonName, "drover-config-server");
        own.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        own.use_authority_key_identifier_extension = true;
        let certificate = own.signed_by(&key, &Issuer::new(parameters(), &self.key)).map_err(unusable)?;
        let config =
            ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
                .with_safe_default_protocol_versions()
                .map_err(unusable)?
                .with_no_client_auth()
                .with_single_cert(
                    vec![certificate.der().clone()],
                    PrivateKeyDer::Pkcs8(key.serialize_der().into()),
                );
        Ok(Arc::new(config.map_err(unusable)?).into())
    }
}
