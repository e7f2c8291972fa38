//! The rules that the Machine controller relies on, as one check for every provider's tests.

use drover_api::machine::Machine;

use crate::{Provider, ProviderError};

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

/// Takes a valid machine that has no instance through its whole life.
pub async fn check(provider: &dyn Provider, machine: &Machine) -> Result<(), Breach> {
    let require = |holds: bool, rule| if holds { Ok(()) } else { Err(Breach::Rule(rule)) };
    let id_of = async |machine| Ok::<_, Breach>(provider.find(machine).await?.map(|found| found.provider_id));
    let mut namesake = machine.clone();
    namesake.metadata.uid = machine.metadata.uid.as_ref().map(|uid| uid.chars().rev().collect());

    require(id_of(machine).await?.is_none(), "a new machine has no instance")?;
    provider.delete(machine).await?;
    let id = provider.create(machine).await?.provider_id;
    require(!id.is_empty(), "an instance has a provider ID")?;
    require(provider.create(machine).await?.provider_id == id, "a second create gives the same instance")?;
    require(id_of(&namesake).await?.is_none(), "a machine does not find its namesake's instance")?;
    provider.delete(&namesake).await?;
    require(id_of(machine).await? == Some(id), "an instance lasts until its own machine deletes it")?;
    provider.delete(machine).await?;
    require(id_of(machine).await?.is_none(), "a deleted instance is gone")?;
    Ok(provider.delete(machine).await?)
}
