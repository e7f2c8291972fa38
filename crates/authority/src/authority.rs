//! The certificate authority that machines trust, and the server's certificate.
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

use crate::{Error, Names};

const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";

pub(crate) struct Authority {
    /// In PEM.
    pub certificate: String,
    key: KeyPair,
}

fn unusable<C: Display>(names: &Names) -> impl Fn(C) -> Error {
    |cause| Error::Certificate { secret: names.secret, cause: cause.to_string() }
}

fn parameters(names: &Names) -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, format!("{}-ca", names.server));
    parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    parameters
}

impl Authority {
    /// Of two servers that start together, both get the one that was stored first.
    pub async fn open(cluster: &Cluster, names: &Names) -> Result<Self, Error> {
        let key = KeyPair::generate().map_err(unusable(names))?;
        let certificate = parameters(names).self_signed(&key).map_err(unusable(names))?.pem();
        let metadata = ObjectMeta {
            name: Some(names.secret.to_owned()),
            namespace: Some(names.namespace.to_owned()),
            labels: Some([(names.label.to_owned(), String::new())].into()),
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

        let stored = Api::<Secret>::namespaced(cluster.client(), names.namespace).get(names.secret).await;
        let stored = stored.step(|| format!("read secret/{}", names.secret))?;
        if !stored.metadata.labels.is_some_and(|labels| labels.contains_key(names.label)) {
            return Err(unusable(names)("drover did not make it"));
        }
        let data = stored.data.unwrap_or_default();
        let text = |name| {
            data.get(name).map(|bytes| String::from_utf8_lossy(&bytes.0).into_owned()).unwrap_or_default()
        };
        let key = KeyPair::from_pem(&text(KEY)).map_err(|_| unusable(names)("its key cannot be read"))?;
        Ok(Self { certificate: text(CERTIFICATE), key })
    }

    pub fn acceptor(&self, names: &Names, host: &str) -> Result<TlsAcceptor, Error> {
        let key = KeyPair::generate().map_err(unusable(names))?;
        let mut own = CertificateParams::new([host.to_owned()]).map_err(unusable(names))?;
        own.distinguished_name.push(DnType::CommonName, names.server);
        own.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        own.use_authority_key_identifier_extension = true;
        let certificate =
            own.signed_by(&key, &Issuer::new(parameters(names), &self.key)).map_err(unusable(names))?;
        let config =
            ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
                .with_safe_default_protocol_versions()
                .map_err(unusable(names))?
                .with_no_client_auth()
                .with_single_cert(
                    vec![certificate.der().clone()],
                    PrivateKeyDer::Pkcs8(key.serialize_der().into()),
                );
        Ok(Arc::new(config.map_err(unusable(names))?).into())
    }
}
