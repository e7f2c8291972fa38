//! One pass for each namespace that has an AgentClusterInstall or an InfraEnv.

mod additions;
mod completion;
mod inputs;
mod installation;
mod orders;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use drover_api::site::{
    Agent, AgentClusterInstall, BareMetalHost, ClusterDeployment, ClusterImageSet, ClusterInstance, InfraEnv,
    NMStateConfig,
};
use drover_kubernetes::{Cache, Cluster, Error, Key, Kind, Next, Queue};
use drover_sites::outline::outlines;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use crate::Hub;
use crate::site::{INFRA_ENV_LABEL, Site};
use crate::status::{self, Offer, Standing};

/// Passes wait for registries and for distant clusters.
const AT_ONCE: usize = 32;

/// For a wait that no watch ends.
const SOON: Duration = Duration::from_secs(3);

/// To notice a host's silence.
const LATER: Duration = Duration::from_secs(60);

/// One site's pass.
struct Pass<'a> {
    hub: &'a Hub,
    site: Site,
    listening_since: Timestamp,
    /// By the names of its InfraEnvs.
    offers: BTreeMap<String, Offer>,
    again: Option<Duration>,
    has_begun: bool,
}

/// Why a pass ends early.
enum Stop {
    Refused(String),
    Lacking(String),
    /// It has changed an object, and the next pass sees that.
    Changed,
    Request(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Request(error)
    }
}

async fn follow<K: Kind>(cache: Arc<Cache<K>>, queue: &Queue) {
    cache.listed().await;
    let queue = queue.clone();
    cache.on_change(move |each| queue.add(Key::named(&each.namespace().unwrap_or_default())));
}

pub(crate) async fn run(hub: &Hub) {
    let (cluster, queue) = (&hub.cluster, Queue::default());
    let (installs, image_sets) = (cluster.cache::<AgentClusterInstall>(), cluster.cache::<ClusterImageSet>());
    tokio::join!(
        follow(installs.clone(), &queue),
        follow(cluster.cache::<Agent>(), &queue),
        follow(cluster.cache::<BareMetalHost>(), &queue),
        follow(cluster.cache::<ClusterDeployment>(), &queue),
        follow(cluster.cache::<ClusterInstance>(), &queue),
        follow(cluster.cache::<InfraEnv>(), &queue),
        follow(outlines::<ConfigMap>(cluster), &queue),
        follow(outlines::<NMStateConfig>(cluster), &queue),
        follow(outlines::<Secret>(cluster), &queue),
        follow(hub.discoveries.clone(), &queue),
        image_sets.listed(),
    );
    let everything = queue.clone();
    image_sets.on_change(move |_| {
        installs.list().iter().for_each(|each| everything.add(Key::named(&Key::of(&**each).namespace)));
    });
    let listening_since = Timestamp::now();
    queue.run(AT_ONCE, |key| Box::pin(pass(hub, key.name, listening_since))).await;
}

async fn pass(hub: &Hub, namespace: String, listening_since: Timestamp) -> Result<Next, Error> {
    let cluster = &hub.cluster;
    let (mut offers, mut again) = (BTreeMap::new(), None);
    let installs = cluster.cache::<AgentClusterInstall>().list_in(&namespace);
    for install in installs.iter().filter(|each| each.metadata.deletion_timestamp.is_none()) {
        let standing = match gather(cluster, install) {
            Err(lack) => Standing::Lacking(lack),
            Ok(site) => {
                let mut pass = Pass {
                    hub,
                    site,
                    listening_since,
                    offers: BTreeMap::new(),
                    again: None,
                    has_begun: false,
                };
                let Some(standing) = pass.run().await? else { return Ok(Next::After(SOON)) };
                offers.append(&mut pass.offers);
                again = again.into_iter().chain(pass.again).min();
                standing
            }
        };
        report(cluster, &Key::of(&**install), &standing).await?;
    }
    for old in cluster.cache::<InfraEnv>().list_in(&namespace) {
        let mut new = InfraEnv::clone(&old);
        let offer = offers.remove(&old.name_any()).unwrap_or_else(|| without_site(cluster, &old));
        status::of_infra_env(new.status.get_or_insert_default(), &offer, Timestamp::now());
        if new != *old {
            cluster.update_status(&new).await?;
        }
    }
    Ok(again.map_or(Next::OnChange, Next::After))
}

fn gather(cluster: &Cluster, install: &Arc<AgentClusterInstall>) -> Result<Site, String> {
    let key = Key { name: install.spec.cluster_deployment_ref.name.clone(), ..Key::of(&**install) };
    let deployment = cluster
        .cache::<ClusterDeployment>()
        .get(&key)
        .filter(|own| own.metadata.deletion_timestamp.is_none());
    let deployment = deployment.ok_or_else(|| format!("there is no ClusterDeployment {}", key.name))?;
    let installer = deployment.spec.cluster_install_ref.as_ref().map(|own| (&*own.kind, &*own.name));
    if !deployment.spec.installed && installer != Some(("AgentClusterInstall", &install.name_any())) {
        return Err(format!("the clusterInstallRef of the ClusterDeployment {} does not name it", key.name));
    }
    let mut infra_envs = cluster.cache::<InfraEnv>().list_in(&key.namespace);
    infra_envs
        .retain(|each| cluster_of(each).as_ref() == Some(&key) && each.metadata.deletion_timestamp.is_none());
    let is_own = |labels: &BTreeMap<String, String>| {
        infra_envs.iter().any(|each| labels.get(INFRA_ENV_LABEL) == each.metadata.name.as_ref())
    };
    let mut hosts = cluster.cache::<BareMetalHost>().list_in(&key.namespace);
    hosts.retain(|each| is_own(each.labels()));
    let mut agents = cluster.cache::<Agent>().list_in(&key.namespace);
    agents.retain(|each| is_own(each.labels()));
    let instances = cluster.cache::<ClusterInstance>().list_in(&key.namespace);
    Ok(Site { install: install.clone(), deployment, instances, infra_envs, hosts, agents })
}

fn cluster_of(infra_env: &InfraEnv) -> Option<Key> {
    let named = infra_env.spec.cluster_ref.as_ref().filter(|named| !named.name.is_empty())?;
    let namespace = Some(named.namespace.clone()).filter(|own| !own.is_empty()).or(infra_env.namespace())?;
    Some(Key { namespace, name: named.name.clone() })
}

fn without_site(cluster: &Cluster, infra_env: &InfraEnv) -> Offer {
    match cluster_of(infra_env) {
        Some(key) if cluster.cache::<ClusterDeployment>().get(&key).is_some_and(|own| own.spec.installed) => {
            Offer::NotNeeded(additions::NO_IMAGE.to_owned())
        }
        Some(key) if Some(&key.namespace) == infra_env.metadata.namespace.as_ref() => Offer::Pending(
            format!("it waits for the ClusterDeployment {} and its AgentClusterInstall", key.name),
        ),
        _ => Offer::Refused("spec.clusterRef must name a ClusterDeployment in its own namespace".to_owned()),
    }
}

/// It reads the cache again, since the pass may have written the object.
async fn report(cluster: &Cluster, key: &Key, standing: &Standing) -> Result<(), Error> {
    let Some(old) = cluster.cache::<AgentClusterInstall>().get(key) else { return Ok(()) };
    let mut new = AgentClusterInstall::clone(&old);
    status::of_install(new.status.get_or_insert_default(), standing, Timestamp::now());
    if new != *old {
        cluster.update_status(&new).await?;
        match standing {
            Standing::Refused(message) => cluster.warn(&new, "Refused", message),
            Standing::Failed(message) => cluster.warn(&new, "InstallationFailed", message),
            _ => {}
        }
    }
    Ok(())
}

impl Pass<'_> {
    /// It gives nothing if the site has changed under it.
    async fn run(&mut self) -> Result<Option<Standing>, Error> {
        let is_installed = self.site.deployment.spec.installed;
        // These hold large futures, and nearly all passes need neither.
        let outcome =
            if is_installed { Box::pin(self.extend()).await } else { Box::pin(self.install()).await };
        let outcome = outcome.map_err(|stop| match stop {
            Stop::Request(error) if error.is_refusal() && !error.is_stale() => {
                self.look_again(LATER / 4);
                Stop::Lacking(format!("the hub {error}"))
            }
            other => other,
        });
        let (standing, offer) = match outcome {
            Ok(standing) => return Ok(Some(standing)),
            Err(Stop::Changed) => return Ok(None),
            Err(Stop::Request(error)) => return Err(error),
            // Nothing that stands in the way of a new worker is a fault of the cluster's.
            Err(Stop::Refused(cause) | Stop::Lacking(cause)) if is_installed => {
                let message = format!("no worker can be added: {cause}");
                (Standing::Installed(Some(message.clone())), Offer::NotNeeded(message))
            }
            Err(Stop::Refused(cause) | Stop::Lacking(cause)) if self.has_begun => (
                Standing::Interrupted(format!("it has begun, and cannot go on: {cause}")),
                Offer::Pending(cause),
            ),
            Err(Stop::Refused(cause)) => (Standing::Refused(cause.clone()), Offer::Refused(cause)),
            Err(Stop::Lacking(cause)) => (Standing::Lacking(cause.clone()), Offer::Pending(cause)),
        };
        self.offer_all(&offer);
        Ok(Some(standing))
    }

    fn offer_all(&mut self, offer: &Offer) {
        self.offers.extend(self.site.infra_envs.iter().map(|each| (each.name_any(), offer.clone())));
    }

    fn look_again(&mut self, wait: Duration) {
        self.again = Some(self.again.map_or(wait, |sooner| sooner.min(wait)));
    }

    /// The longer a wait has lasted, the less often it is looked at.
    fn keep_looking(&mut self, since: Option<&Time>) {
        let waited = since.and_then(|since| Timestamp::now().duration_since(since.0).try_into().ok());
        self.look_again(waited.map_or(SOON, |waited: Duration| (waited / 10).clamp(SOON, LATER)));
    }

    fn key(&self, name: &str) -> Key {
        Key { namespace: self.site.namespace(), name: name.to_owned() }
    }
}
