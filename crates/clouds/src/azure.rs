//! Machines on Azure.

mod arm;
mod availability;
mod creation;
mod deletion;
mod id;
mod instance;
mod login;
mod marks;
mod monitors;
mod network;
mod refusal;
mod resource;
mod sku;
mod spec;
mod target;
mod validation;
mod vm;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use drover_api::machine::Machine;
use drover_machines::{Capacity, Instance, Marked, Provider, ProviderError};
use kube::ResourceExt;

use self::creation::Creation;
use self::login::Logins;
use self::monitors::Monitors;
use self::target::Target;
pub(crate) use self::validation::validate;
use crate::{Context, Service};

/// The kind of its `providerSpec.value`.
pub const KIND: &str = "AzureMachineProviderSpec";

/// Resource Manager gives a request a minute, and its regions' caches then take some time to agree.
const LAG: Duration = Duration::from_secs(120);

struct Azure {
    context: Arc<Context>,
    logins: Logins,
    monitors: Monitors,
}

pub(crate) fn provider(context: Arc<Context>) -> Arc<dyn Provider> {
    Arc::new(Azure { logins: Logins::new(context.clone()), monitors: Monitors::default(), context })
}

impl Azure {
    async fn open<'a>(&'a self, machine: &'a Machine) -> Result<Target<'a>, ProviderError> {
        Target::open(&self.context, &self.logins, &self.monitors, machine).await
    }

    /// Where to look for what the machine has, or `None` if it can have nothing.
    async fn locate<'a>(&'a self, machine: &'a Machine) -> Result<Option<Target<'a>>, ProviderError> {
        let opened = self.open(machine).await;
        if machine.spec.provider_id.is_some() || target::valid_spec(machine).is_ok() {
            return opened.map(Some);
        }
        // It must be able to fail and to go. It may have been valid once, so it is looked for where that is possible.
        Ok(opened.ok().filter(Target::is_nameable))
    }
}

#[async_trait]
impl Provider for Azure {
    fn kind(&self) -> &str {
        KIND
    }

    fn declines(&self, _machine: &Machine) -> Option<String> {
        self.context.out_of_reach(&[Service::Azure, Service::AzureLogin])
    }

    fn lag(&self) -> Duration {
        self.context.settings.lag.unwrap_or(LAG)
    }

    async fn find(&self, machine: &Machine) -> Result<Option<Instance>, ProviderError> {
        let Some(target) = self.locate(machine).await? else { return Ok(None) };
        let Some(vm) = target.own(&target.vm()).await? else { return Ok(None) };
        instance::describe(&target, &vm).await.map(Some)
    }

    async fn create(&self, machine: &Machine) -> Result<Instance, ProviderError> {
        let spec = target::valid_spec(machine)?;
        Creation::new(self.open(machine).await?, spec).await?.advance().await
    }

    async fn delete(&self, machine: &Machine) -> Result<(), ProviderError> {
        let Some(target) = self.locate(machine).await? else { return Ok(()) };
        deletion::advance(&target).await
    }

    async fn leftovers(&self, machine: &Machine) -> Result<Vec<String>, ProviderError> {
        let Some(target) = self.locate(machine).await? else { return Ok(Vec::new()) };
        Ok(deletion::remains(&target).await?.seen.iter().map(|(id, _)| id.to_string()).collect())
    }

    fn scope(&self, like: &Machine) -> Option<String> {
        let group = target::text(like, "/resourceGroup");
        let secret =
            format!("{}/{}", like.namespace()?, drover_manifest::printable(target::credentials_name(like)));
        match group {
            Some(name) => id::is_name(name).then(|| {
                format!("the Azure resource group {}, with the Secret {secret}", name.to_lowercase())
            }),
            None => Some(format!("the Azure resource group of the Secret {secret}")),
        }
    }

    async fn survey(&self, like: &Machine) -> Result<Vec<Marked>, ProviderError> {
        instance::survey(&self.open(&without_id(like)).await?).await
    }

    async fn capacity(&self, like: &Machine) -> Result<Option<Capacity>, ProviderError> {
        sku::capacity(&self.open(&without_id(like)).await?).await.map(Some)
    }
}

/// So that the spec alone says where to look.
fn without_id(like: &Machine) -> Machine {
    let mut like = like.clone();
    like.spec.provider_id = None;
    like
}
