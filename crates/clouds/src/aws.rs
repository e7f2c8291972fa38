//! Machines on EC2.

mod account;
mod balancers;
mod capacity;
mod client;
mod config;
mod credentials;
mod instances;
mod launch;
mod query;
mod refusal;
mod request;
mod resolve;
mod validation;
mod xml;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use drover_api::machine::Machine;
use drover_machines::{Capacity, Instance, Marked, Provider, ProviderError};
use kube::ResourceExt;

use self::account::Account;
use self::client::Client;
use self::credentials::Sessions;
use self::instances::{Ec2Instance, State};
use self::launch::Step;
use self::refusal::Failure;
pub(crate) use self::validation::validate;
use crate::{Context, Service, spec};

/// The kind of its `providerSpec.value`.
pub const KIND: &str = "AWSMachineProviderConfig";

/// AWS advises waiting up to five minutes for a new resource to show, and a request may be in flight for one more.
const LAG: Duration = Duration::from_secs(360);

pub(crate) fn provider(context: Arc<Context>) -> Arc<dyn Provider> {
    Arc::new(Aws { context, sessions: Sessions::default() })
}

struct Aws {
    context: Arc<Context>,
    sessions: Sessions,
}

impl Aws {
    async fn client(&self, machine: &Machine) -> Result<Client<'_>, ProviderError> {
        let account = Account::of(machine).ok_or_else(|| {
            ProviderError::Unavailable("the providerSpec names no usable region or credentialsSecret".into())
        })?;
        let secret = self.context.secret(machine, &account.secret).await?;
        let keys = self.sessions.keys(&self.context, &secret, &account.region).await?;
        Ok(Client { context: &self.context, region: account.region, keys: Some(keys) })
    }

    /// `None` for a machine that can have launched nothing and gives no way to look, which must stay deletable.
    async fn client_to_look(&self, machine: &Machine) -> Result<Option<Client<'_>>, ProviderError> {
        let is_stillborn = recorded_id(machine).is_none() && spec::require_valid(machine, validate).is_err();
        if is_stillborn && !self.has_credentials(machine).await? {
            return Ok(None);
        }
        self.client(machine).await.map(Some)
    }

    async fn has_credentials(&self, machine: &Machine) -> Result<bool, ProviderError> {
        let Some(Account { secret, .. }) = Account::of(machine) else { return Ok(false) };
        Ok(self.context.has_secret(machine, &secret).await?
            && credentials::are_in(&self.context.secret(machine, &secret).await?))
    }
}

#[async_trait]
impl Provider for Aws {
    fn kind(&self) -> &str {
        KIND
    }

    fn declines(&self, machine: &Machine) -> Option<String> {
        let is_balanced = !balancers::of(machine).is_empty();
        self.context.out_of_reach(if is_balanced { &[Service::Ec2, Service::Elb] } else { &[Service::Ec2] })
    }

    fn lag(&self) -> Duration {
        self.context.settings.lag.unwrap_or(LAG)
    }

    async fn find(&self, machine: &Machine) -> Result<Option<Instance>, ProviderError> {
        let Some(client) = self.client_to_look(machine).await? else { return Ok(None) };
        match instances::chief(&instances::of(&client, machine).await?, machine) {
            Some(instance) => instance.describe(&client).await.map(Some),
            None => Ok(None),
        }
    }

    async fn create(&self, machine: &Machine) -> Result<Instance, ProviderError> {
        spec::require_valid(machine, validate)?;
        let client = self.client(machine).await?;
        let owned = instances::of(&client, machine).await?;
        match launch::next_step(&owned, machine, jiff::Timestamp::now(), self.lag())? {
            Step::Launch(attempt) => {
                let id = launch::run(&client, machine, attempt).await?;
                Err(ProviderError::Pending(format!("the instance {id} is starting")))
            }
            Step::Discard(twin) => {
                remove(&client, machine, twin).await?;
                Err(ProviderError::Pending(format!("the second instance {} is being terminated", twin.id)))
            }
            Step::Finish(instance) => {
                balancers::join(&client, machine, instance).await?;
                instance.describe(&client).await
            }
        }
    }

    async fn delete(&self, machine: &Machine) -> Result<(), ProviderError> {
        let Some(client) = self.client_to_look(machine).await? else { return Ok(()) };
        let owned = instances::of(&client, machine).await?;
        if owned.iter().all(|instance| instance.state == State::Terminated) {
            for target in balancers::stale_targets(&client, machine).await? {
                target.deregister(&client).await?;
            }
        }
        for instance in owned.iter().filter(|instance| !instance.state.is_ending()) {
            remove(&client, machine, instance).await?;
        }
        Ok(())
    }

    /// Disks and interfaces end with their instance, so only further instances and targets can be left.
    async fn leftovers(&self, machine: &Machine) -> Result<Vec<String>, ProviderError> {
        let Some(client) = self.client_to_look(machine).await? else { return Ok(Vec::new()) };
        let owned = instances::of(&client, machine).await?;
        if owned.iter().all(|instance| instance.state == State::Terminated) {
            let targets = balancers::stale_targets(&client, machine).await?;
            return Ok(targets.iter().map(balancers::StaleTarget::name).collect());
        }
        let chief = instances::chief(&owned, machine).map(|chief| &chief.id);
        let others = owned.iter().filter(|each| each.state != State::Terminated && Some(&each.id) != chief);
        Ok(others.map(|each| format!("the instance {}", each.id)).collect())
    }

    fn scope(&self, like: &Machine) -> Option<String> {
        let Account { region, secret } = Account::of(like)?;
        Some(format!("AWS {region} with the Secret {}/{secret}", like.namespace().unwrap_or_default()))
    }

    async fn survey(&self, like: &Machine) -> Result<Vec<Marked>, ProviderError> {
        instances::survey(&self.client(like).await?).await
    }

    async fn capacity(&self, like: &Machine) -> Result<Option<Capacity>, ProviderError> {
        spec::require_valid(like, validate)?;
        let (config, client) = (spec::of(like)?, self.client(like).await?);
        capacity::of(&client, &config).await.map(Some).map_err(Failure::of_launch)
    }
}

/// Load balancers come first, since a terminated instance no longer shows the address by which they know it.
async fn remove(client: &Client<'_>, machine: &Machine, instance: &Ec2Instance) -> Result<(), ProviderError> {
    balancers::leave(client, machine, instance).await?;
    instance.terminate(client).await
}

fn recorded_id(machine: &Machine) -> Option<&str> {
    machine.spec.provider_id.as_deref().filter(|id| !id.is_empty())
}

/// The zone and the instance's ID in `aws:///ZONE/ID`.
fn recorded(machine: &Machine) -> Option<(&str, &str)> {
    recorded_id(machine)?
        .strip_prefix("aws://")?
        .rsplit_once('/')
        .map(|(zone, id)| (zone.trim_matches('/'), id))
}
