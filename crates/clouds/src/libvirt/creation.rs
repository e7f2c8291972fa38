//! Makes a machine's domain, then its volumes and its reservation, and then starts it.
//!
//! The domain comes first because it bears the marks, so a survey finds whatever an interrupted creation left.

use drover_api::machine::Machine;
use drover_machines::{Instance, ProviderError};
use drover_manifest::printable;
use ipnet::Ipv4Net;

use super::config::Config;
use super::domain::{self, Definition, Domain, RUNNING};
use super::host::Host;
use super::identity::{Identity, LONGEST_NAME};
use super::network;
use super::storage::{self, Pool, Volume};
use super::virsh::{Command, INPUT, from_xml, unreadable};
use crate::Context;

/// virsh shows no error's code, but each code has fixed words. These mean that a definition can never be accepted.
const BAD_DOMAIN: [&str; 4] = [
    ": unsupported configuration: ",
    ": XML error: ",
    ": XML document failed to validate",
    ": numerical overflow: ",
];

const BAD_VOLUME: [&str; 1] = ["The image size is too large for file format"];

const ADDRESS_TAKEN: [&str; 1] = ["there is an existing dhcp host entry"];

struct Creation<'a> {
    host: &'a Host,
    config: &'a Config,
    identity: &'a Identity,
}

pub(super) async fn create(
    context: &Context,
    host: &Host,
    machine: &Machine,
    config: &Config,
) -> Result<Instance, ProviderError> {
    let identity = &Identity::of(machine);
    if host.is_active(identity) {
        return running(host.instance(identity).await?);
    }
    if identity.name.len() > LONGEST_NAME {
        let message = format!("on libvirt, a Machine's name can have at most {LONGEST_NAME} characters");
        return Err(ProviderError::Invalid(message));
    }
    if host.claim.is_name_taken {
        let message =
            format!("the host has a domain {} that is not this Machine's", printable(&identity.name));
        return Err(ProviderError::Unavailable(message));
    }
    let ignition = user_data(context, machine, config).await?;
    let creation = Creation { host, config, identity };
    let (pool, network) = (&config.volume.pool_name, &config.network_interface_name);
    for (kind, name, exists) in
        [("pool", pool, host.has_pool(pool)), ("network", network, !host.layers(network).is_empty())]
    {
        if !exists {
            return Err(ProviderError::Unavailable(format!("the host has no {kind} {}", printable(name))));
        }
    }
    match host.domain().await? {
        Some((domain, _)) => creation.require_same_place(&domain)?,
        None => creation.define(&context.cluster_id().await?).await?,
    }
    creation.furnish(ignition.as_deref()).await?;
    // Only now, since a restart of the host would otherwise boot it without its config.
    if config.autostart {
        host.virsh.change(Command::on("autostart", &identity.uuid), &[]).await?;
    }
    host.virsh.change(Command::on("start", &identity.uuid), &[]).await?;
    Ok(domain::instance(identity, RUNNING, &[]))
}

/// A domain is paused while it starts, and that start may yet fail.
fn running(instance: Instance) -> Result<Instance, ProviderError> {
    if instance.state == "Running" {
        return Ok(instance);
    }
    Err(ProviderError::Pending(format!("the domain is {}, and not yet Running", instance.state)))
}

async fn user_data(
    context: &Context,
    machine: &Machine,
    config: &Config,
) -> Result<Option<Vec<u8>>, ProviderError> {
    let Some(ignition) = &config.ignition else { return Ok(None) };
    let secret = context.secret(machine, &ignition.user_data_secret).await?;
    let data = secret.bytes("userData")?;
    if !serde_json::from_slice(data).is_ok_and(|json: serde_json::Value| json.is_object()) {
        return Err(secret.fault("has no JSON object in its key userData"));
    }
    Ok(Some(data.to_vec()))
}

impl Creation<'_> {
    fn pool(&self) -> &str {
        &self.config.volume.pool_name
    }

    /// Deletion looks only where the domain says, so nothing may be made elsewhere.
    fn require_same_place(&self, domain: &Domain) -> Result<(), ProviderError> {
        let pool = domain.marks().map(|marks| marks.pool.as_str());
        let network = domain.attachment().map(|(network, _)| network);
        if (pool, network) == (Some(self.pool()), Some(self.config.network_interface_name.as_str())) {
            return Ok(());
        }
        Err(ProviderError::Invalid("the pool or the network was changed after the domain was defined".into()))
    }

    async fn define(&self, cluster: &str) -> Result<(), ProviderError> {
        let Self { host, config, identity } = *self;
        let describe_pool = Command::new("pool-dumpxml").with("pool", self.pool());
        let [capabilities, pool] = host.virsh.each([Command::new("domcapabilities"), describe_pool]).await?;
        let pool: Pool = from_xml(&pool)?;
        let ignition_path = &match config.ignition {
            Some(_) => pool.path_of(&identity.ignition_volume())?,
            None => self.volume(&config.ign_key).await?.path().to_owned(),
        };
        let root_path = &pool.path_of(&identity.root_volume())?;
        let capabilities = &from_xml(&capabilities)?;
        let xml =
            Definition { identity, cluster, config, host: capabilities, root_path, ignition_path }.xml();
        let defined =
            host.virsh.change(Command::new("define --validate").with("file", INPUT), xml.as_bytes());
        defined.await.map_err(|error| reclassed(error, &BAD_DOMAIN, ProviderError::Invalid))
    }

    async fn furnish(&self, ignition: Option<&[u8]>) -> Result<(), ProviderError> {
        let [volumes] = self.host.virsh.each([storage::list(self.pool())]).await?;
        let root = self.identity.root_volume();
        if storage::listed(&volumes, &root)?.is_none() {
            let base = self.volume(&self.config.volume.base_volume_id).await?;
            self.create_volume(&base.overlay(&root, self.config.volume.bytes().unwrap_or_default())).await?;
        }
        if let Some(content) = ignition {
            self.write_ignition(&volumes, content).await?;
        }
        match self.config.range() {
            Some(range) => self.reserve(range).await,
            None => Ok(()),
        }
    }

    /// Nothing shows whether an earlier upload ended, so it is always repeated.
    async fn write_ignition(&self, volumes: &str, content: &[u8]) -> Result<(), ProviderError> {
        let (virsh, name, bytes) = (&self.host.virsh, self.identity.ignition_volume(), content.len() as u64);
        let mut exists = storage::listed(volumes, &name)?.is_some();
        // An upload does not shorten a volume. One that fits is kept, since an earlier start may be about to read it.
        if exists && self.volume(&name).await?.bytes() != bytes {
            virsh.change(storage::delete(self.pool(), &name), &[]).await?;
            exists = false;
        }
        if !exists {
            self.create_volume(&storage::raw(&name, bytes)).await?;
        }
        virsh.change(storage::upload(self.pool(), &name), content).await
    }

    /// libvirt refuses a second reservation of one address, so machines that choose the same one need no lock.
    async fn reserve(&self, range: Ipv4Net) -> Result<(), ProviderError> {
        let name = &self.config.network_interface_name;
        let leases = Command::new("net-dhcp-leases").with("network", name);
        let (answers, layers) = self.host.with_network(vec![leases], name).await?;
        let leases = domain::leased(answers.first().ok_or_else(|| unreadable("it has no leases"))?);
        let Some(command) = network::reserve(&layers, &leases, range, self.identity)? else { return Ok(()) };
        let reserved = self.host.virsh.change(command, &[]).await;
        reserved.map_err(|error| reclassed(error, &ADDRESS_TAKEN, ProviderError::Pending))
    }

    async fn volume(&self, name: &str) -> Result<Volume, ProviderError> {
        let [xml] = self.host.virsh.each([storage::describe(self.pool(), name)]).await?;
        from_xml(&xml)
    }

    async fn create_volume(&self, xml: &str) -> Result<(), ProviderError> {
        let created = self.host.virsh.change(storage::create(self.pool()), xml.as_bytes()).await;
        created.map_err(|error| reclassed(error, &BAD_VOLUME, ProviderError::Invalid))
    }
}

fn reclassed(error: ProviderError, signs: &[&str], class: fn(String) -> ProviderError) -> ProviderError {
    let words = error.to_string();
    if signs.iter().any(|sign| words.contains(sign)) { class(words) } else { error }
}
