//! Gathers and checks all that a site needs, and only then offers its ISOs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_api::site::{ClusterImageSet, InfraEnv, NMStateConfig};
use drover_boot_media::HostImage;
use drover_host_protocol::{Network, Seed};
use drover_kubernetes::selector::Selector;
use drover_kubernetes::{Key, Kind, Step};
use drover_manifest::{is_subdomain, listed, printable};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, ResourceExt};

use super::{Pass, Stop, outlines};
use crate::blueprint::{self, Blueprint};
use crate::status::Offer;
use crate::stored::{self, Discovery, Record};
use crate::{ignition, keys, seed, stock};

const FAULTS_SHOWN: usize = 20;
const TOKEN_BYTES: usize = 32;
const NOT_READ: &str =
    "its settings are accepted; its image is not read, since this hub reaches only its own machine";

/// After a registry has failed, and after it has shown an image that is of no use, whose tag may yet move.
const REGISTRY_RETRY: Duration = Duration::from_secs(15);
const REFUSAL_RETRY: Duration = Duration::from_mins(10);

pub(super) struct Inputs {
    pub blueprint: Blueprint,
    pub source: String,
    pub image: HostImage,
    /// By the names of the InfraEnvs.
    pub seeds: BTreeMap<String, Seed>,
}

fn refused(faults: Vec<String>) -> Stop {
    Stop::Refused(listed(faults, FAULTS_SHOWN))
}

impl Pass<'_> {
    /// A missing object must not hide a refusal, which would then come only after it was made.
    fn with_own_faults(&self, stop: Stop) -> Stop {
        match (stop, blueprint::own_faults(&self.site)) {
            (Stop::Lacking(lack), faults) if !faults.is_empty() => refused([faults, vec![lack]].concat()),
            (stop, _) => stop,
        }
    }

    /// The site's ClusterImageSet, unless its name alone shows that it is no host image.
    pub(super) fn image_set(&self) -> Result<Arc<ClusterImageSet>, Stop> {
        let name = self.site.install.spec.image_set_ref.as_ref().map_or("", |named| &named.name);
        let found = self.hub.cluster.cache::<ClusterImageSet>().get(&Key::named(name));
        let found = found.ok_or_else(|| match name {
            "" => Stop::Refused("spec.imageSetRef must name a ClusterImageSet".to_owned()),
            name => Stop::Lacking(format!("there is no ClusterImageSet {}", printable(name))),
        })?;
        let refusal = drover_boot_media::refuse_by_name(&found.spec.release_image);
        refusal.map(|()| found).map_err(|error| Stop::Refused(format!("clusterimageset/{name}: {error}")))
    }

    /// `begun` is the source and the image that the installation has started with.
    pub(super) async fn inputs(&mut self, begun: Option<(&str, &HostImage)>) -> Result<Inputs, Stop> {
        let (image_set, site) =
            (self.image_set().map_err(|stop| self.with_own_faults(stop))?, self.site.clone());
        let Some(first) = site.infra_envs.first() else {
            return Err(Stop::Lacking("no InfraEnv in its namespace names its ClusterDeployment".to_owned()));
        };
        let spec = &site.install.spec;
        let single =
            spec.manifests_config_map_ref.iter().filter(|_| spec.manifests_config_map_refs.is_empty());
        let mut maps = Vec::new();
        for named in spec.manifests_config_map_refs.iter().chain(single) {
            maps.push(self.read::<ConfigMap>(&named.name).await.map_err(|stop| self.with_own_faults(stop))?);
        }
        let (mut faults, mut networks) = (Vec::new(), Vec::new());
        for infra_env in &site.infra_envs {
            networks.push(self.networks(infra_env, &mut faults).await?);
        }
        let blueprint = match Blueprint::of(&site, &image_set, &maps, self.hub.first_boot) {
            Ok(blueprint) if faults.is_empty() => blueprint,
            outcome => return Err(refused([outcome.err().unwrap_or_default(), faults].concat())),
        };
        // This comes after the settings, so that a rehearsal hears of their faults with no credential.
        let secrets = site.infra_envs.iter().map(|each| &each.spec.pull_secret_ref);
        for named in secrets.chain(&site.deployment.spec.pull_secret_ref) {
            if outlines::<Secret>(&self.hub.cluster).get(&self.key(&named.name)).is_none() {
                return Err(Stop::Lacking(format!("there is no pull secret {}", printable(&named.name))));
            }
        }

        let (source, image) = match begun {
            Some((source, image)) => (source.to_owned(), image.clone()),
            None => (
                image_set.spec.release_image.clone(),
                self.image(&image_set.spec.release_image, first).await?,
            ),
        };
        let misfits = blueprint::misfits(&site, &image.release);
        if !misfits.is_empty() {
            return Err(refused(misfits));
        }
        let mut inputs = Inputs { blueprint, source, image, seeds: BTreeMap::new() };
        for (infra_env, networks) in site.infra_envs.iter().zip(networks) {
            let seed = self.offer(infra_env, networks, &inputs).await?;
            inputs.seeds.insert(infra_env.name_any(), seed);
        }
        match self.hub.stock.lack(&inputs.image) {
            // One that has begun goes on, and its hosts wait for the download by themselves.
            Some(lack) if begun.is_none() => {
                let secret = self.discovery(first);
                self.keep_looking(secret.as_ref().and_then(|own| own.metadata.creation_timestamp.as_ref()));
                Err(Stop::Lacking(lack))
            }
            _ => Ok(inputs),
        }
    }

    pub(super) async fn read<K: Kind<Scope = NamespaceResourceScope>>(&self, name: &str) -> Result<K, Stop> {
        let (api, kind) =
            (Api::<K>::namespaced(self.hub.cluster.client(), &self.site.namespace()), K::kind(&()));
        let found = match is_subdomain(name) {
            true => api.get_opt(name).await.step(|| format!("read the {kind} {name}"))?,
            false => None,
        };
        found.ok_or_else(|| Stop::Lacking(format!("there is no {kind} {}", printable(name))))
    }

    async fn networks(&self, infra_env: &InfraEnv, faults: &mut Vec<String>) -> Result<Vec<Network>, Stop> {
        let selector =
            Selector::new(&infra_env.spec.nm_state_config_label_selector.clone().unwrap_or_default());
        let selector =
            selector.map_err(|fault| Stop::Refused(format!("infraenv/{}: {fault}", infra_env.name_any())))?;
        let namespace = self.site.namespace();
        if outlines::<NMStateConfig>(&self.hub.cluster).list_in(&namespace).is_empty() {
            return Ok(Vec::new());
        }
        let api = Api::<NMStateConfig>::namespaced(self.hub.cluster.client(), &namespace);
        let mut configs =
            api.list(&Default::default()).await.step(|| "list NMStateConfigs".to_owned())?.items;
        configs.retain(|each| selector.picks(each.labels()));
        Ok(seed::networks(&configs).map_err(|own| faults.extend(own)).unwrap_or_default())
    }

    fn discovery(&self, infra_env: &InfraEnv) -> Option<Arc<Secret>> {
        self.hub.discoveries.get(&Discovery::key(&Key::of(infra_env)))
    }

    async fn image(&mut self, source: &str, first: &InfraEnv) -> Result<HostImage, Stop> {
        let stored = self
            .site
            .infra_envs
            .iter()
            .filter_map(|each| Discovery::from_secret(&*self.discovery(each)?).ok());
        if let Some(known) = stored.into_iter().find(|each| each.source == source) {
            return Ok(known.image);
        }
        let access = stock::access(self.hub, &self.key(&first.spec.pull_secret_ref.name)).await;
        let access = access.inspect_err(|_| self.look_again(REGISTRY_RETRY)).map_err(Stop::Lacking)?;
        let outcome = self.hub.stock.library.inspect(source, access).await;
        self.look_again(if outcome.as_ref().is_err_and(|error| !error.is_lasting()) {
            REGISTRY_RETRY
        } else {
            REFUSAL_RETRY
        });
        outcome.map_err(|error| match error {
            _ if error.is_confined() => Stop::Lacking(NOT_READ.to_owned()),
            _ if error.is_lasting() => Stop::Refused(error.to_string()),
            _ => Stop::Lacking(error.to_string()),
        })
    }

    /// Stores what the server needs for this InfraEnv.
    async fn offer(
        &mut self,
        infra_env: &InfraEnv,
        networks: Vec<Network>,
        inputs: &Inputs,
    ) -> Result<Seed, Stop> {
        let (hub, name, secret) = (self.hub, infra_env.name_any(), self.discovery(infra_env));
        let old = secret.as_deref().map(Discovery::from_secret).transpose().map_err(Stop::Refused)?;
        // An earlier InfraEnv of this name must not leave its token to this one.
        let is_own = |own: &Arc<Secret>| {
            own.owner_references().iter().any(|owner| Some(&owner.uid) == infra_env.metadata.uid.as_ref())
        };
        let old = old.filter(|_| secret.as_ref().is_some_and(is_own));
        let fresh = || keys::random_hex(TOKEN_BYTES).map_err(Stop::Lacking);
        let (token, download_key) = match &old {
            Some(old) => (old.token.clone(), old.download_key.clone()),
            None => (fresh()?, fresh()?),
        };
        let seed = seed::for_discovery(infra_env, (&hub.url, &hub.authority), &token, networks);
        let ignition = ignition::assemble(None, &infra_env.spec.ignition_config_override, &seed)
            .and_then(|config| ignition::fitted(config, inputs.image.release.iso.config_area))
            .map_err(|fault| Stop::Refused(format!("infraenv/{name}: {fault}")))?;
        let (source, image) = (inputs.source.clone(), inputs.image.clone());
        let pull_secret = infra_env.spec.pull_secret_ref.name.clone();
        let new = Discovery { token, download_key, source, image, pull_secret, ignition };
        if old.as_ref() != Some(&new) {
            let wanted = new.to_secret(infra_env);
            if !stored::write(&hub.cluster, secret.as_deref(), &wanted).await? {
                Discovery::from_secret(&self.read(&wanted.name_any()).await?).map_err(Stop::Refused)?;
            }
            // No host is given the URL until the server's cache has it.
            return Err(Stop::Changed);
        }
        self.offers
            .insert(name, Offer::Iso(format!("{}/iso/{}/{}", seed.url, new.download_key, new.file_name())));
        Ok(seed)
    }
}
