//! Machines on libvirt.

mod config;
mod creation;
mod deletion;
mod domain;
mod host;
mod identity;
mod network;
mod storage;
mod uri;
mod virsh;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use drover_api::machine::Machine;
use drover_machines::{Capacity, Instance, Marked, Provider, ProviderError};
use serde_json::Value;

use self::config::Config;
pub(crate) use self::config::validate;
use self::domain::Domain;
use self::host::Host;
use self::identity::Identity;
use self::uri::{InvalidUri, Uri};
use self::virsh::{Command, Virsh, from_xml};
use crate::{Context, spec};

/// The kind of its `providerSpec.value`.
pub const KIND: &str = "LibvirtMachineProviderConfig";

/// libvirt's listings do not lag, but it finishes a request whose sender has died.
const LAG: Duration = virsh::TIMEOUT.saturating_add(Duration::from_secs(15));

/// Keeps a run's commands well within the 128 KiB that Linux allows one argument.
const DOMAINS_IN_A_RUN: usize = 200;

const CONFINED: &str = "`up` reaches no libvirt host without --live";

struct Libvirt(Arc<Context>);

pub(crate) fn provider(context: Arc<Context>) -> Arc<dyn Provider> {
    Arc::new(Libvirt(context))
}

fn spec_of(machine: &Machine) -> &Value {
    machine.spec.provider_spec.value.as_ref().unwrap_or(&Value::Null)
}

fn uri_of(machine: &Machine) -> Result<Uri, InvalidUri> {
    spec_of(machine)["uri"].as_str().unwrap_or_default().parse()
}

impl Libvirt {
    fn virsh(&self, machine: &Machine) -> Result<Virsh, ProviderError> {
        if let Some(reason) = self.declines(machine) {
            return Err(ProviderError::Unavailable(reason));
        }
        let refused = |fault| ProviderError::Unavailable(format!("spec.providerSpec.value.uri: {fault}"));
        uri_of(machine).map(Virsh).map_err(refused)
    }

    /// `None` for a machine that names no host, and shows no sign of ever having had a domain.
    async fn host(&self, machine: &Machine) -> Result<Option<Host>, ProviderError> {
        let had_domain = machine.spec.provider_id.is_some() || identity::recorded_uuid(machine).is_some();
        if uri_of(machine).is_err() && !had_domain {
            return Ok(None);
        }
        Host::list(self.virsh(machine)?, machine).await.map(Some)
    }
}

#[async_trait]
impl Provider for Libvirt {
    fn kind(&self) -> &str {
        KIND
    }

    /// Even a local socket leads to real domains.
    fn declines(&self, _machine: &Machine) -> Option<String> {
        self.0.settings.is_confined.then(|| CONFINED.to_owned())
    }

    fn lag(&self) -> Duration {
        self.0.settings.lag.unwrap_or(LAG)
    }

    async fn find(&self, machine: &Machine) -> Result<Option<Instance>, ProviderError> {
        let Some(host) = self.host(machine).await? else { return Ok(None) };
        let Some(identity) = &host.claim.domain else { return Ok(None) };
        host.instance(identity).await.map(Some)
    }

    async fn create(&self, machine: &Machine) -> Result<Instance, ProviderError> {
        let validity = spec::require_valid(machine, validate);
        if identity::recorded_uuid(machine).is_none() {
            validity.clone()?;
        }
        let host = Host::list(self.virsh(machine)?, machine).await?;
        // One that was taken over is complete, whatever fields it was made with, and is not this Machine's to rebuild.
        if let Some(adopted) = host.claim.domain.as_ref().filter(|found| **found != Identity::of(machine)) {
            return host.instance(adopted).await;
        }
        validity?;
        creation::create(&self.0, &host, machine, &spec::of(machine)?).await
    }

    async fn delete(&self, machine: &Machine) -> Result<(), ProviderError> {
        let Some(host) = self.host(machine).await? else { return Ok(()) };
        deletion::delete(&host, spec_of(machine)).await
    }

    async fn leftovers(&self, machine: &Machine) -> Result<Vec<String>, ProviderError> {
        let Some(host) = self.host(machine).await? else { return Ok(Vec::new()) };
        let found = deletion::leftovers(&host, spec_of(machine)).await?;
        let descriptions: BTreeSet<_> = found.into_iter().map(|each| each.description).collect();
        Ok(descriptions.into_iter().collect())
    }

    fn scope(&self, like: &Machine) -> Option<String> {
        uri_of(like).ok().map(|uri| uri.as_str().to_owned())
    }

    async fn survey(&self, like: &Machine) -> Result<Vec<Marked>, ProviderError> {
        let (virsh, cluster) = (self.virsh(like)?, self.0.cluster_id().await?);
        let [listing] = virsh.each([host::list_domains()]).await?;
        let mut marked = Vec::new();
        for domains in identity::domains(&listing).chunks(DOMAINS_IN_A_RUN) {
            let commands: Vec<_> = domains.iter().map(|each| Command::on("dumpxml", &each.uuid)).collect();
            let answers = domains.iter().zip(virsh.all(&commands).await?);
            // Others' XML is not even parsed, so that nothing in it can fail a survey.
            for (identity, xml) in answers.filter(|(_, xml)| xml.contains(&cluster)) {
                let domain: Domain = from_xml(&xml)?;
                // A clone has its original's marks, but a UUID of its own.
                let marks =
                    domain.marks().filter(|each| each.cluster == cluster && each.machine == identity.uuid);
                marked.extend(marks.map(|marks| Marked {
                    provider_id: identity.provider_id(),
                    machine_name: marks.name.clone(),
                    machine_uid: marks.machine.clone(),
                }));
            }
        }
        Ok(marked)
    }

    /// The architecture is the host's, which a spec does not tell.
    async fn capacity(&self, like: &Machine) -> Result<Option<Capacity>, ProviderError> {
        spec::require_valid(like, validate)?;
        let config: Config = spec::of(like)?;
        let (cpus, memory_mib) = (config.domain_vcpu.into(), config.domain_memory.into());
        Ok(Some(Capacity { cpus, memory_mib, gpus: 0, architecture: None }))
    }
}
