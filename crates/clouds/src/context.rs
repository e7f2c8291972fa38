//! What all providers are given: the cluster's Secrets and identity, the endpoints, and an HTTP client.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use drover_api::machine::Machine;
use drover_machines::ProviderError;
use drover_manifest::printable;
use kube::ResourceExt;
use reqwest::Url;

use crate::endpoints::{self, Endpoint, Service};
use crate::http::Http;

/// On all that a provider makes: [`Hub::id`]. These keys are valid as tags or labels on every cloud.
pub(crate) const CLUSTER_MARK: &str = "drover-cluster";

/// On all that a provider makes: its machine's UID.
pub(crate) const MACHINE_MARK: &str = "drover-machine";

/// The cluster that holds the machines.
#[async_trait]
pub trait Hub: Send + Sync {
    /// A Secret's data, or `None` if there is no such Secret.
    async fn secret(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<BTreeMap<String, Vec<u8>>>, ProviderError>;

    /// A UUID that tells this cluster from any other in the same account.
    async fn id(&self) -> Result<String, ProviderError>;
}

/// What the administrator of the process chose.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Services that are not in their usual place.
    pub endpoints: Vec<Endpoint>,
    /// Whether nothing beyond loopback may be dialled.
    pub is_confined: bool,
    /// The one file from which credentials may take a token for workload identity.
    pub token_file: Option<PathBuf>,
    /// In place of each cloud's own [`lag`](drover_machines::Provider::lag).
    pub lag: Option<Duration>,
}

/// What all providers share.
pub struct Context {
    hub: Arc<dyn Hub>,
    pub(crate) settings: Settings,
    pub(crate) http: Http,
}

/// A Secret that a providerSpec names. It has no `Debug`, so that it cannot reach a log.
pub struct Secret {
    name: String,
    data: BTreeMap<String, Vec<u8>>,
}

impl Context {
    pub(crate) fn new(hub: Arc<dyn Hub>, settings: Settings) -> Self {
        Self { hub, http: Http::new(settings.is_confined), settings }
    }

    /// The value of [`CLUSTER_MARK`].
    pub(crate) async fn cluster_id(&self) -> Result<String, ProviderError> {
        self.hub.id().await
    }

    /// A Secret in the machine's own namespace. One that is missing may yet come, so it fails no machine.
    pub(crate) async fn secret(&self, machine: &Machine, name: &str) -> Result<Secret, ProviderError> {
        let namespace = machine.namespace().unwrap_or_default();
        let data = self.hub.secret(&namespace, name).await?;
        let name = format!("{namespace}/{}", printable(name));
        let data =
            data.ok_or_else(|| ProviderError::Unavailable(format!("the Secret {name} does not exist")))?;
        Ok(Secret { name, data })
    }

    /// Whether the machine's namespace has a Secret. A failure to look is an error.
    pub(crate) async fn has_secret(&self, machine: &Machine, name: &str) -> Result<bool, ProviderError> {
        Ok(self.hub.secret(&machine.namespace().unwrap_or_default(), name).await?.is_some())
    }

    /// The address that was set for a service.
    pub(crate) fn endpoint(&self, service: Service) -> Option<&Url> {
        self.settings.endpoints.iter().rfind(|each| each.service == service).map(|each| &each.url)
    }

    /// For [`declines`](drover_machines::Provider::declines): why these services may not all be called.
    pub(crate) fn out_of_reach(&self, services: &[Service]) -> Option<String> {
        let is_near = |service: &&Service| self.endpoint(**service).is_some_and(endpoints::is_loopback);
        let far = services.iter().find(|service| self.settings.is_confined && !is_near(service))?;
        Some(format!(
            "`up` dials no cloud without --live, and the endpoint {} is not on loopback",
            far.name()
        ))
    }

    /// The token in a file that credentials name. Whoever writes a Secret must not have any other file sent out.
    pub(crate) async fn token(&self, named: &str) -> Result<String, ProviderError> {
        let shown = printable(named);
        if self.settings.token_file.as_deref() != Some(Path::new(named)) {
            let message =
                format!("the credentials name the token file {shown}, but --cloud-token-file does not");
            return Err(ProviderError::Unavailable(message));
        }
        let token = tokio::fs::read_to_string(named).await;
        let unread =
            |cause| ProviderError::Unavailable(format!("cannot read the token file {shown}: {cause}"));
        Ok(token.map_err(unread)?.trim().to_owned())
    }
}

impl Secret {
    /// A key's bytes.
    pub(crate) fn bytes(&self, key: &str) -> Result<&[u8], ProviderError> {
        self.data.get(key).map(Vec::as_slice).ok_or_else(|| self.fault(&format!("has no key {key}")))
    }

    /// A key's text, without the white space around it.
    pub(crate) fn text(&self, key: &str) -> Result<&str, ProviderError> {
        let text = std::str::from_utf8(self.bytes(key)?).map(str::trim);
        text.map_err(|_| self.fault(&format!("has no text in its key {key}")))
    }

    /// Like [`Secret::text`], for a key that may be missing or empty.
    pub(crate) fn optional(&self, key: &str) -> Option<&str> {
        self.text(key).ok().filter(|text| !text.is_empty())
    }

    /// `the Secret NAMESPACE/NAME` and then `complaint`, which must hold no value.
    pub(crate) fn fault(&self, complaint: &str) -> ProviderError {
        ProviderError::Unavailable(format!("the Secret {} {complaint}", self.name))
    }
}
