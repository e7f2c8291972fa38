//! Keeps each ClusterInstance's objects in step with it.
//!
//! The objects have a label and no ownerReference, so that only this controller deletes them, and only past a hold.

mod decide;
mod render;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use drover_api::site::{self, ClusterDeployment, ClusterImageSet, ClusterInstance};
use drover_kubernetes::apply::Applier;
use drover_kubernetes::{Cluster, Error, Id, Key, Kind, Next, Queue};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::decide::{Existing, Observed, decide};
pub use self::render::{Fault, render};
use self::render::{MANAGED, Stage};
use super::{key, outlines, read};
use crate::outline::Outline;

/// The condition that says what a ClusterInstance's deletions wait for.
pub const DELETED: &str = "RenderedTemplatesDeleted";

/// The label that says which ClusterInstance has made an object.
pub const OWNED_BY: &str = "siteconfig.open-cluster-management.io/owned-by";

const FINALIZER: &str = "clusterinstance.siteconfig.open-cluster-management.io/finalizer";
const MANAGER: &str = "drover-clusterinstance";
const AT_ONCE: usize = 8;

/// Gives the objects of one kind that belong to the cluster of this name.
type Finder = Box<dyn Fn(&str) -> Vec<Existing> + Send + Sync>;

/// Asks for a pass of each instance in a namespace.
type Waker = Arc<dyn Fn(&str) + Send + Sync>;

/// The instances that read each ConfigMap and ClusterImageSet, whether or not it exists.
type Readers = Arc<Mutex<HashMap<Key, BTreeSet<Key>>>>;

struct Controller<'a> {
    hub: &'a Cluster,
    finders: Vec<Finder>,
    readers: Readers,
}

fn owner_label(instance: &ClusterInstance) -> String {
    format!("{}_{}", instance.namespace().unwrap_or_default(), instance.name_any())
}

pub(super) async fn run(hub: &Cluster) {
    let (instances, queue, readers) = (hub.cache::<ClusterInstance>(), Queue::default(), Readers::default());
    let (deployments, releases) = (hub.cache::<ClusterDeployment>(), hub.cache::<ClusterImageSet>());
    let namespaces = outlines::<Namespace>(hub);
    tokio::join!(instances.listed(), deployments.listed(), releases.listed(), namespaces.listed());
    let wake: Waker = {
        let (instances, queue) = (instances.clone(), queue.clone());
        Arc::new(move |namespace| {
            instances.list_in(namespace).iter().for_each(|each| queue.add(Key::of(&**each)))
        })
    };
    // Other controllers hold most of these kinds whole, and an outline would be a second copy.
    let finders = vec![
        finder::<Outline<ConfigMap>>(hub, &wake).await,
        finder::<Outline<Secret>>(hub, &wake).await,
        finder::<site::AgentClusterInstall>(hub, &wake).await,
        finder::<site::BareMetalHost>(hub, &wake).await,
        finder::<ClusterDeployment>(hub, &wake).await,
        finder::<site::HostFirmwareSettings>(hub, &wake).await,
        finder::<site::HostedCluster>(hub, &wake).await,
        finder::<site::ImageClusterInstall>(hub, &wake).await,
        finder::<site::InfraEnv>(hub, &wake).await,
        finder::<Outline<site::KlusterletAddonConfig>>(hub, &wake).await,
        finder::<site::ManagedCluster>(hub, &wake).await,
        finder::<Outline<site::NMStateConfig>>(hub, &wake).await,
        finder::<site::NodePool>(hub, &wake).await,
    ];
    let wake_readers = {
        let (readers, queue) = (readers.clone(), queue.clone());
        move |read: Key| readers.lock().remove(&read).into_iter().flatten().for_each(|each| queue.add(each))
    };
    let (by_release, by_deployment, changed) = (wake_readers.clone(), wake.clone(), queue.clone());
    outlines::<ConfigMap>(hub).on_change(move |map| wake_readers(Key::of(map)));
    releases.on_change(move |release| by_release(Key::of(release)));
    deployments.on_change(move |each| by_deployment(&Key::of(each).namespace));
    namespaces.on_change(move |namespace| wake(&namespace.name_any()));
    instances.on_change(move |instance| changed.add(Key::of(instance)));

    let controller = Controller { hub, finders, readers };
    queue.run(AT_ONCE, |key| controller.pass(key)).await;
}

async fn finder<K: Kind>(hub: &Cluster, wake: &Waker) -> Finder {
    let (objects, wake) = (hub.cache::<K>(), wake.clone());
    objects.listed().await;
    objects.on_change(move |each| wake(&each.namespace().unwrap_or_else(|| each.name_any())));
    Box::new(move |cluster| {
        let found = match K::kind(&()) == MANAGED.1 {
            true => Vec::from_iter(objects.get(&Key::named(cluster))),
            false => objects.list_in(cluster),
        };
        let existing = found.iter().map(|each| Existing {
            id: Id::new(
                &K::group(&()),
                &K::kind(&()),
                &each.namespace().unwrap_or_default(),
                &each.name_any(),
            ),
            api_version: K::api_version(&()).into_owned(),
            metadata: each.meta().clone(),
        });
        existing.collect()
    })
}

impl Controller<'_> {
    async fn pass(&self, own: Key) -> Result<Next, Error> {
        let hub = self.hub;
        let Some(instance) = hub.cache::<ClusterInstance>().get(&own) else { return Ok(Next::OnChange) };
        let is_ending = instance.metadata.deletion_timestamp.is_some();
        let mut others = instance.finalizers().to_vec();
        others.retain(|name| name != FINALIZER);
        if others.len() == instance.finalizers().len() {
            if !is_ending {
                others.push(FINALIZER.to_owned());
                hub.update(&*instance, json!({"metadata": {"finalizers": others}})).await?;
            }
            return Ok(Next::OnChange);
        }
        let rendered = if is_ending { Ok(Vec::new()) } else { self.render(&instance).await? };
        let deployment =
            hub.cache::<ClusterDeployment>().get(&key(&own.namespace, &instance.spec.cluster_name));
        let namespace = outlines::<Namespace>(hub).get(&Key::named(&own.namespace));
        let mut seen = Observed {
            instance: &instance,
            rendered,
            existing: self.finders.iter().flat_map(|find| find(&own.namespace)).collect(),
            deployment: deployment.as_deref(),
            is_doomed: is_ending
                && namespace.is_some_and(|found| found.metadata.deletion_timestamp.is_some()),
        };
        let mut decision = decide(&seen, Timestamp::now());
        if decision.is_finished {
            hub.update(&*instance, json!({"metadata": {"finalizers": others}})).await?;
            return Ok(Next::OnChange);
        }

        // It stops at the first failure, so that no host comes without the objects before it.
        let (mut applier, mut applied) = (Applier::new(hub.clone(), MANAGER), Ok(Next::OnChange));
        for object in std::mem::take(&mut decision.apply) {
            if let Err(error) = applier.apply(&object).await {
                seen.rendered =
                    Err(Fault { stage: Stage::RenderedTemplatesApplied, message: error.to_string() });
                (decision, applied) = (decide(&seen, Timestamp::now()), Err(error));
                break;
            }
        }
        // The write also proves that the spec which the deletions follow from is still the current one.
        if instance.status.as_ref() != Some(&decision.status) || !decision.delete.is_empty() {
            let was_held = instance.status.as_ref().is_some_and(|status| status.hold.is_some());
            let is_newly_held = decision.status.hold.is_some() && !was_held;
            hub.update_status(&ClusterInstance { status: Some(decision.status), ..(*instance).clone() })
                .await?;
            if is_newly_held {
                hub.warn(&*instance, "DeletionHeld", "deletions wait for `drover approve`");
            }
        }
        for object in &decision.delete {
            applier.delete(object).await?;
            hub.announce(&*instance, "Deleted", &format!("deleted {object}"));
        }
        applied
    }

    async fn render(&self, instance: &ClusterInstance) -> Result<Result<Vec<Value>, Fault>, Error> {
        let spec = &instance.spec;
        let references =
            spec.template_refs.iter().chain(spec.nodes.iter().flat_map(|node| &node.template_refs));
        let names: BTreeSet<_> = references.map(|each| key(&each.namespace, &each.name)).collect();
        let release = Key::named(&spec.cluster_image_set_name_ref);
        for name in names.iter().chain([&release]) {
            self.readers.lock().entry(name.clone()).or_default().insert(Key::of(instance));
        }
        let mut maps = Vec::new();
        for name in names.iter().filter(|name| outlines::<ConfigMap>(self.hub).get(name).is_some()) {
            maps.extend(read::<ConfigMap>(self.hub, name).await?.map(|map| json!(map)));
        }
        let release =
            self.hub.cache::<ClusterImageSet>().get(&release).map(|set| set.spec.release_image.clone());
        let essence = render::essence(instance);
        let rendered = tokio::task::spawn_blocking(move || render(&essence, &maps, release.as_deref())).await;
        Ok(rendered.unwrap_or_else(|crash| {
            Err(Fault { stage: Stage::RenderedTemplates, message: crash.to_string() })
        }))
    }
}
