//! Whatever makes and destroys the hosts behind Machines.

use std::sync::Arc;

use async_trait::async_trait;
use drover_api::machine::Machine;
use drover_manifest::printable;
use k8s_openapi::api::core::v1::NodeAddress;

/// One host, as its provider describes it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instance {
    /// What its node will have in `spec.providerID`.
    pub provider_id: String,
    /// The provider's own word for its state.
    pub state: String,
    /// Its addresses.
    pub addresses: Vec<NodeAddress>,
    /// Its size.
    pub instance_type: Option<String>,
    /// Its region.
    pub region: Option<String>,
    /// Its zone.
    pub zone: Option<String>,
}

/// Why a provider did not do something, in its own words.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProviderError {
    /// The Machine asks for something that can never work, so it fails.
    #[error("{0}")]
    Invalid(String),
    /// It may work later. Nothing is known of the instance.
    #[error("{0}")]
    Unavailable(String),
}

/// A source of hosts. Every method is safe to repeat and to interrupt: [`crate::contract`] checks that.
///
/// An instance belongs to one Machine's UID, and never to a later Machine of the same name.
#[async_trait]
pub trait Provider: Send + Sync {
    /// The `kind` of the `providerSpec.value` that it serves.
    fn kind(&self) -> &str;

    /// The machine's instance. `None` means that there certainly is none, and a failure to look is an error.
    async fn find(&self, machine: &Machine) -> Result<Option<Instance>, ProviderError>;

    /// Creates the machine's instance, or gives the one that it has.
    async fn create(&self, machine: &Machine) -> Result<Instance, ProviderError>;

    /// Starts to delete the instance, if there is one. It is gone once [`Provider::find`] says so.
    async fn delete(&self, machine: &Machine) -> Result<(), ProviderError>;
}

/// The providers that a controller has.
#[derive(Clone, Default)]
pub struct Providers(pub Vec<Arc<dyn Provider>>);

impl Providers {
    /// The machine's provider, or why there is none.
    pub(crate) fn of(&self, machine: &Machine) -> Result<&dyn Provider, String> {
        let kind = machine.spec.provider_spec.value.as_ref().and_then(|value| value["kind"].as_str());
        let kind = kind.ok_or("spec.providerSpec.value has no kind to pick a provider by")?;
        let provider = self.0.iter().find(|provider| provider.kind() == kind).map(Arc::as_ref);
        provider.ok_or_else(|| {
            let served: Vec<_> = self.0.iter().map(|provider| provider.kind()).collect();
            let served = if served.is_empty() { "none".to_owned() } else { served.join(", ") };
            format!("this controller has no provider for {} (it has {served})", printable(kind))
        })
    }
}
