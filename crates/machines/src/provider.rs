//! Whatever makes and destroys the hosts behind Machines.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use drover_api::machine::Machine;
use drover_manifest::printable;
use k8s_openapi::api::core::v1::NodeAddress;
use serde_json::Value;

/// On a Machine: the name of its cluster, from which upstream's tags and names are made.
pub const CLUSTER_LABEL: &str = "machine.openshift.io/cluster-api-cluster";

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
    /// Whether the cloud may take it back, as it may a spot instance.
    pub is_interruptible: bool,
    /// For the machine's `status.providerStatus`.
    pub provider_status: Option<Value>,
}

/// An instance that bears this cluster's marks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marked {
    /// What [`Instance::provider_id`] would be.
    pub provider_id: String,
    /// The name of the Machine that it was made for.
    pub machine_name: String,
    /// The UID of that Machine.
    pub machine_uid: String,
}

/// What one instance offers, which the cluster autoscaler must know of a set that has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Capacity {
    /// Its virtual CPUs.
    pub cpus: u32,
    /// Its memory.
    pub memory_mib: u64,
    /// Its GPUs.
    pub gpus: u32,
    /// As the label `kubernetes.io/arch` has it, such as `amd64` or `arm64`.
    pub architecture: Option<String>,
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
    /// Nothing is wrong: the cloud is still at work on this, and the call should be repeated shortly.
    #[error("{0}")]
    Pending(String),
    /// The cloud wants fewer requests, and perhaps none for some time.
    #[error("{0}")]
    Throttled(String, Option<Duration>),
}

/// A source of hosts. Every method is safe to repeat and to interrupt: [`crate::contract`] checks that.
///
/// An instance belongs to one Machine's UID, and never to a later Machine of the same name. The one exception is a
/// Machine that was restored or taken over, which has both the instance's name and its `spec.providerID`.
///
/// No method waits for the cloud to finish an operation, or relies on what an earlier call left in memory.
#[async_trait]
pub trait Provider: Send + Sync {
    /// The `kind` of the `providerSpec.value` that it serves.
    fn kind(&self) -> &str;

    /// Why this process may not serve the machine, if it may not. It makes no request.
    fn declines(&self, _machine: &Machine) -> Option<String> {
        None
    }

    /// How long after a call to [`Provider::create`] the cloud may still not show what that call made.
    fn lag(&self) -> Duration {
        Duration::ZERO
    }

    /// The machine's instance, in any state until it is gone. A failure to look is an error, and never `None`.
    async fn find(&self, machine: &Machine) -> Result<Option<Instance>, ProviderError>;

    /// Takes the next steps towards the machine's instance, and gives it once nothing is left to do. Until then it
    /// is called again, even if [`Provider::find`] already shows an instance.
    async fn create(&self, machine: &Machine) -> Result<Instance, ProviderError>;

    /// Takes the next steps in deleting all that was made for the machine. It is called again until neither
    /// [`Provider::find`] nor [`Provider::leftovers`] shows anything.
    async fn delete(&self, machine: &Machine) -> Result<(), ProviderError>;

    /// What else still exists of all that was made for the machine, each named as in `the disk a-root`.
    async fn leftovers(&self, _machine: &Machine) -> Result<Vec<String>, ProviderError> {
        Ok(Vec::new())
    }

    /// The place that [`Provider::survey`] covers for this machine, such as a region with its credentials.
    /// `None` if there is no such place. It makes no request.
    fn scope(&self, _like: &Machine) -> Option<String> {
        None
    }

    /// Every instance with this cluster's marks in the scope of a machine, of which only the namespace and the
    /// `providerSpec` count. Such a machine, given an instance's name, UID and ID, can find it and delete it whole.
    async fn survey(&self, _like: &Machine) -> Result<Vec<Marked>, ProviderError> {
        Ok(Vec::new())
    }

    /// What the instance of such a machine would offer, if the provider can say. Only the machine's namespace and
    /// `providerSpec` count.
    async fn capacity(&self, _like: &Machine) -> Result<Option<Capacity>, ProviderError> {
        Ok(None)
    }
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
        if let Some(reason) = provider.and_then(|provider| provider.declines(machine)) {
            return Err(reason);
        }
        provider.ok_or_else(|| {
            let served: Vec<_> = self.0.iter().map(|provider| provider.kind()).collect();
            let served = if served.is_empty() { "none".to_owned() } else { served.join(", ") };
            format!("this controller has no provider for {} (it has {served})", printable(kind))
        })
    }
}
