//! The rules that the Machine controller relies on, as one check for every provider's tests.

use std::time::Duration;

use drover_api::machine::Machine;
use kube::ResourceExt;

use crate::{Marked, Provider, ProviderError};

/// How long the cloud under test may take over any one step.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(20);

/// How a provider failed the check.
#[derive(Debug, thiserror::Error)]
pub enum Breach {
    /// It broke this rule.
    #[error("the provider breaks a rule: {0}")]
    Rule(&'static str),
    /// A call failed.
    #[error(transparent)]
    Call(#[from] ProviderError),
}

/// Takes a valid machine that has no instance through its whole life, on a cloud that neither fails nor lags.
pub async fn check(provider: &dyn Provider, machine: &Machine) -> Result<(), Breach> {
    let id_of = async |machine| Ok::<_, Breach>(provider.find(machine).await?.map(|found| found.provider_id));
    let mut namesake = machine.clone();
    namesake.metadata.uid = machine.metadata.uid.as_ref().map(|uid| uid.chars().rev().collect());

    require(id_of(machine).await?.is_none(), "a new machine has no instance")?;
    require(provider.leftovers(machine).await?.is_empty(), "a new machine has no leftovers")?;
    provider.delete(machine).await?;
    let id = create(provider, machine).await?;
    require(!id.is_empty(), "an instance has a provider ID")?;
    require(create(provider, machine).await? == id, "a second create gives the same instance")?;
    require(id_of(&namesake).await?.is_none(), "a machine does not find its namesake's instance")?;
    delete(provider, &namesake).await?;
    require(
        id_of(machine).await?.as_ref() == Some(&id),
        "an instance lasts until its own machine deletes it",
    )?;

    if provider.scope(machine).is_some() {
        let (mut restored, mut copy) = (namesake.clone(), namesake.clone());
        restored.spec.provider_id = Some(id.clone());
        require(id_of(&restored).await?.as_ref() == Some(&id), "a restored machine finds its instance")?;
        copy.spec.provider_id = Some(id.clone());
        copy.metadata.name = Some(format!("{}-copy", machine.name_any()));
        delete(provider, &copy).await?;
        let machine_uid = machine.uid().unwrap_or_default();
        let own = Marked { provider_id: id, machine_name: machine.name_any(), machine_uid };
        let surveyed = provider.survey(machine).await?;
        require(
            surveyed.contains(&own),
            "a survey shows an instance, which a copy of its machine cannot delete",
        )?;
    }
    delete(provider, machine).await?;
    let surveyed = provider.survey(machine).await?;
    require(
        surveyed.iter().all(|each| each.machine_name != machine.name_any()),
        "a deleted instance is gone",
    )?;
    Ok(provider.delete(machine).await?)
}

/// Calls [`Provider::create`] until nothing is pending, and gives the provider ID.
pub async fn create(provider: &dyn Provider, machine: &Machine) -> Result<String, Breach> {
    until("a creation ends", async || provider.create(machine).await.map(|made| Some(made.provider_id))).await
}

/// Calls [`Provider::delete`] until nothing is left.
pub async fn delete(provider: &dyn Provider, machine: &Machine) -> Result<(), Breach> {
    let step = async || {
        provider.delete(machine).await?;
        let is_gone =
            provider.find(machine).await?.is_none() && provider.leftovers(machine).await?.is_empty();
        Ok(is_gone.then_some(()))
    };
    until("a deletion ends", step).await
}

async fn until<T>(
    rule: &'static str,
    step: impl AsyncFn() -> Result<Option<T>, ProviderError>,
) -> Result<T, Breach> {
    let steps = async {
        loop {
            match step().await {
                Ok(Some(outcome)) => return Ok(outcome),
                Ok(None) | Err(ProviderError::Pending(_)) => tokio::time::sleep(POLL).await,
                Err(error) => return Err(error.into()),
            }
        }
    };
    tokio::time::timeout(PATIENCE, steps).await.map_err(|_| Breach::Rule(rule))?
}

fn require(holds: bool, rule: &'static str) -> Result<(), Breach> {
    if holds { Ok(()) } else { Err(Breach::Rule(rule)) }
}
