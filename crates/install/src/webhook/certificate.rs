//! Keeps the webhook's certificate in a Secret that all replicas share, and its authority in the configuration.
//!
//! Every replica does this, with no leader. Of two that write at once, one loses and reads the other's. A renewal keeps
//! the last authority trusted, and the change to the configuration wakes the other replicas.

use std::sync::Arc;
use std::time::Duration;

use drover_bundle::Serving;
use drover_kubernetes::{Cluster, Key, Step};
use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration as Configuration;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::NAME;
use crate::NAMESPACE;

/// On the Secret: the host that its certificate names besides the Service, or nothing.
const ALIAS: &str = "drover.dev/webhook-host";

/// A renewal is due a year before the certificate expires, so there is no hurry.
const LOOK_AGAIN: Duration = Duration::from_secs(600);
const RETRY: Duration = Duration::from_secs(5);

/// A pass that takes longer has hung.
const LONGEST_PASS: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Request(#[from] drover_kubernetes::Error),
    #[error(transparent)]
    Issue(#[from] drover_bundle::Error),
    #[error("there is no validatingwebhookconfiguration/{NAME}; `drover install` makes it")]
    Unregistered,
    #[error("secret/{NAME} holds no usable certificate; delete it")]
    Unusable,
    #[error("another replica has made the certificate")]
    Overtaken,
    #[error("the API server does not answer")]
    Timeout,
}

pub(super) struct Keeper {
    cluster: Cluster,
    changed: Arc<Notify>,
    pause: Duration,
}

impl Keeper {
    pub fn new(cluster: Cluster) -> Self {
        cluster.watch_only::<Configuration>(NAME);
        let changed = Arc::new(Notify::new());
        let wake = changed.clone();
        cluster.cache::<Configuration>().on_change(move |_| wake.notify_one());
        Self { cluster, changed, pause: Duration::ZERO }
    }

    /// The certificate to serve: at once the first time, and after that whenever it may have changed.
    pub async fn next(&mut self) -> TlsAcceptor {
        let mut said = String::new();
        loop {
            drop(timeout(self.pause, self.changed.notified()).await);
            let outcome = timeout(LONGEST_PASS, self.pass()).await.unwrap_or(Err(Error::Timeout));
            self.pause = if outcome.is_ok() { LOOK_AGAIN } else { RETRY };
            match outcome {
                Ok(acceptor) => return acceptor,
                Err(Error::Overtaken) => {}
                Err(Error::Request(error)) if error.status().is_some_and(|status| status.is_conflict()) => {}
                Err(error) if error.to_string() == said => {}
                Err(error) => {
                    said = error.to_string();
                    tracing::warn!("webhook: {said}");
                }
            }
        }
    }

    async fn pass(&self) -> Result<TlsAcceptor, Error> {
        let configurations = self.cluster.cache::<Configuration>();
        configurations.listed().await;
        let configuration = configurations.get(&Key::named(NAME)).ok_or(Error::Unregistered)?;
        let secret = self.secret(alias(&configuration)).await?;
        let field = |name| secret.data.as_ref().and_then(|data| data.get(name)).ok_or(Error::Unusable);
        let acceptor = acceptor(&field("tls.crt")?.0, &field("tls.key")?.0).ok_or(Error::Unusable)?;

        let mut webhooks = configuration.webhooks.clone();
        for webhook in webhooks.iter_mut().flatten() {
            webhook.client_config.ca_bundle = Some(field("ca.crt")?.clone());
        }
        if webhooks != configuration.webhooks {
            self.cluster.update(&*configuration, json!({"webhooks": webhooks})).await?;
        }
        Ok(acceptor)
    }

    /// The Secret, once it has a certificate that is whole and not due.
    async fn secret(&self, alias: Option<String>) -> Result<Secret, Error> {
        let secrets = Api::<Secret>::namespaced(self.cluster.client(), NAMESPACE);
        let stored = secrets.get_opt(NAME).await.step(|| format!("read secret/{NAME}"))?;
        let fitting = stored.as_ref().filter(|stored| {
            stored.annotations().get(ALIAS).filter(|host| !host.is_empty()) == alias.as_ref()
        });
        let live = fitting.map(|stored| json!(stored));
        let serving = Serving { secret: NAME.into(), service: NAME.into(), namespace: NAMESPACE.into() };
        let mut wanted = serving.issue_with_alias(alias.as_deref(), live.as_ref(), Timestamp::now())?.secret;
        wanted["metadata"]["annotations"][ALIAS] = alias.unwrap_or_default().into();
        match stored {
            Some(stored)
                if ["tls.crt", "tls.key", "ca.crt"]
                    .iter()
                    .all(|key| json!(stored.data)[key] == wanted["data"][key]) =>
            {
                Ok(stored)
            }
            Some(stored) => Ok(self.cluster.update(&stored, wanted).await?),
            None => {
                let new: Secret = serde_json::from_value(wanted).map_err(|_| Error::Unusable)?;
                self.cluster.create(&new).await?.ok_or(Error::Overtaken)
            }
        }
    }
}

/// Where the API server cannot reach Services, the configuration has a URL in place of ours.
fn alias(configuration: &Configuration) -> Option<String> {
    let url: http::Uri =
        configuration.webhooks.as_ref()?.first()?.client_config.url.as_ref()?.parse().ok()?;
    Some(url.host()?.trim_matches(['[', ']']).to_owned())
}

fn acceptor(certificate: &[u8], key: &[u8]) -> Option<TlsAcceptor> {
    let (certificate, key) =
        (CertificateDer::from_pem_slice(certificate).ok()?, PrivateKeyDer::from_pem_slice(key).ok()?);
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .ok()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
    Some(Arc::new(config.ok()?).into())
}
