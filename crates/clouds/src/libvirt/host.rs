//! What a host has of one machine.

use drover_api::machine::Machine;
use drover_machines::{Instance, ProviderError};

use super::domain::{self, Domain};
use super::identity::{Claim, Identity};
use super::network::{Layer, Network};
use super::virsh::{Command, Virsh, from_xml, lists};

/// A host's listings. Only these show that something is absent: virsh fails a lookup in the same words whatever the cause.
pub(super) struct Host {
    pub virsh: Virsh,
    pub claim: Claim,
    active_domains: String,
    pools: String,
    live_networks: String,
    stored_networks: String,
}

pub(super) fn list_domains() -> Command {
    Command::new("list --all --uuid --name")
}

impl Host {
    pub async fn list(virsh: Virsh, machine: &Machine) -> Result<Self, ProviderError> {
        let [domains, active_domains, pools, live_networks, stored_networks] = virsh
            .each([
                list_domains(),
                Command::new("list --uuid"),
                Command::new("pool-list --all --name"),
                Command::new("net-list --name"),
                Command::new("net-list --all --persistent --name"),
            ])
            .await?;
        let claim = Claim::of(machine, &domains);
        Ok(Self { virsh, claim, active_domains, pools, live_networks, stored_networks })
    }

    pub fn is_active(&self, identity: &Identity) -> bool {
        lists(&self.active_domains, &identity.uuid)
    }

    pub fn has_pool(&self, name: &str) -> bool {
        !name.is_empty() && lists(&self.pools, name)
    }

    /// None if there is no such network.
    pub fn layers(&self, network: &str) -> Vec<Layer> {
        let listings = [(Layer::Live, &self.live_networks), (Layer::Stored, &self.stored_networks)];
        let present =
            listings.into_iter().filter(|(_, listing)| !network.is_empty() && lists(listing, network));
        present.map(|(layer, _)| layer).collect()
    }

    /// The machine's domain, and its XML.
    pub async fn domain(&self) -> Result<Option<(Domain, String)>, ProviderError> {
        let Some(identity) = &self.claim.domain else { return Ok(None) };
        let [xml] = self.virsh.each([Command::on("dumpxml --inactive", &identity.uuid)]).await?;
        Ok(Some((from_xml(&xml)?, xml)))
    }

    /// The answers to `others`, and each layer of a network, from one run.
    pub async fn with_network(
        &self,
        mut others: Vec<Command>,
        network: &str,
    ) -> Result<(Vec<String>, Vec<(Layer, Network)>), ProviderError> {
        let (layers, count) = (self.layers(network), others.len());
        others.extend(layers.iter().map(|layer| layer.describe(network)));
        let mut answers = self.virsh.all(&others).await?;
        let described = layers.into_iter().zip(answers.split_off(count));
        let networks = described.map(|(layer, xml)| Ok((layer, from_xml(&xml)?)));
        Ok((answers, networks.collect::<Result<_, ProviderError>>()?))
    }

    pub async fn instance(&self, identity: &Identity) -> Result<Instance, ProviderError> {
        let state = Command::on("domstate", &identity.uuid);
        if self.is_active(identity) {
            let leases = Command::on("domifaddr --source lease", &identity.uuid);
            match self.virsh.each([state.clone(), leases]).await {
                Ok([state, leases]) => {
                    return Ok(domain::instance(identity, &state, &domain::leased(&leases)));
                }
                // Then libvirt will never tell its leases, and it must still be found to be deleted.
                Err(_) if self.has_lost_a_network().await? => {}
                Err(error) => return Err(error),
            }
        }
        let [state] = self.virsh.each([state]).await?;
        Ok(domain::instance(identity, &state, &[]))
    }

    async fn has_lost_a_network(&self) -> Result<bool, ProviderError> {
        let Some((domain, _)) = self.domain().await? else { return Ok(false) };
        Ok(domain.networks().any(|network| self.layers(network).is_empty()))
    }
}
