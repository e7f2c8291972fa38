//! Keeps the generated MachineConfigs in a cluster.

use std::sync::Arc;
use std::time::Duration;

use drover_api::machine_config::{MachineConfig, MachineConfigPool};
use drover_api::mirrors::{ImageContentSourcePolicy, ImageDigestMirrorSet, ImageTagMirrorSet};
use drover_api::node_settings::{
    ContainerRuntimeConfig, KubeletConfig, NAME_SUFFIX_ANNOTATION, SettingsStatus,
};
use drover_kubernetes::{Cluster, Error, Key, Kind, Next, Queue, Step, crds};
use drover_manifest::{FieldPath, Finding};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::PostParams;
use serde_json::json;

use super::{Source, Verdict, decide, is_same, status};

/// Objects that are applied together get their suffixes in name order, as they do with no cluster.
const GATHERING: Duration = Duration::from_millis(200);

const AFTER_REFUSAL: Duration = Duration::from_secs(15);

/// Generates MachineConfigs, once the CRDs of their sources are installed and drover's. It never returns.
pub async fn run(cluster: Cluster) {
    crds::served::<KubeletConfig>(&cluster).await;
    crds::served::<ContainerRuntimeConfig>(&cluster).await;
    crds::served::<ImageDigestMirrorSet>(&cluster).await;
    crds::served::<ImageTagMirrorSet>(&cluster).await;
    crds::served::<ImageContentSourcePolicy>(&cluster).await;
    let queue = Queue::default();
    tokio::join!(
        follow::<KubeletConfig>(&cluster, &queue),
        follow::<ContainerRuntimeConfig>(&cluster, &queue),
        follow::<ImageDigestMirrorSet>(&cluster, &queue),
        follow::<ImageTagMirrorSet>(&cluster, &queue),
        follow::<ImageContentSourcePolicy>(&cluster, &queue),
        follow::<MachineConfigPool>(&cluster, &queue),
        follow::<MachineConfig>(&cluster, &queue),
    );
    queue.run(1, |_| pass(&cluster)).await;
}

async fn follow<K: Kind>(cluster: &Cluster, queue: &Queue) {
    let (cache, queue) = (cluster.cache::<K>(), queue.clone());
    cache.listed().await;
    cache.on_change(move |_| queue.add(Key::named("generated MachineConfigs")));
}

/// These objects as sources, without those that are being deleted.
pub fn present<K: Kind>(objects: Vec<Arc<K>>, wrap: fn(K) -> Source) -> Vec<Source> {
    let staying = objects.into_iter().filter(|each| each.meta().deletion_timestamp.is_none());
    staying.map(Arc::unwrap_or_clone).map(wrap).collect()
}

/// The sources as this process last saw them.
pub fn cached(cluster: &Cluster) -> Vec<Source> {
    let kinds = [
        present(cluster.cache().list(), Source::Kubelet),
        present(cluster.cache().list(), Source::Runtime),
        present(cluster.cache().list(), Source::DigestMirrors),
        present(cluster.cache().list(), Source::TagMirrors),
        present(cluster.cache().list(), Source::ContentPolicy),
    ];
    kinds.into_iter().flatten().collect()
}

/// Statuses come last, so that Success means that the configs are there.
async fn pass(cluster: &Cluster) -> Result<Next, Error> {
    tokio::time::sleep(GATHERING).await;
    let (sources, configs) = (cached(cluster), cluster.cache::<MachineConfig>());
    let (pools, existing) = (cluster.cache::<MachineConfigPool>().list(), configs.list());
    let mut outcome = decide(
        &sources,
        &Vec::from_iter(pools.iter().map(Arc::as_ref)),
        &Vec::from_iter(existing.iter().map(Arc::as_ref)),
    );
    let stored = |name: &String| existing.iter().find(|each| each.name_any() == *name);
    let mut next = Next::OnChange;
    for (config, from) in &outcome.configs {
        match store(cluster, config, stored(&config.name_any()).map(Arc::as_ref)).await {
            // One config that is refused must not hold the others up.
            Err(error) if error.is_refusal() && !error.is_stale() => {
                tracing::warn!("{error}");
                let fault = Finding::error(FieldPath::of(&["spec"]), error.to_string());
                from.iter().for_each(|index| outcome.verdicts[*index].findings.push(fault.clone()));
                next = Next::After(AFTER_REFUSAL);
            }
            stored => stored?,
        }
    }
    for config in
        outcome.stale.iter().filter_map(stored).filter(|each| each.metadata.deletion_timestamp.is_none())
    {
        cluster.delete(&**config).await?;
        cluster.announce(&**config, "Deleted", "deleted, since nothing generates it any more");
    }
    for (source, verdict) in sources.iter().zip(&outcome.verdicts) {
        let status = status::next(source, verdict, Timestamp::now());
        match source {
            Source::Kubelet(config) => {
                report(cluster, config, verdict, status, |each| &mut each.status).await?
            }
            Source::Runtime(config) => {
                report(cluster, config, verdict, status, |each| &mut each.status).await?
            }
            _ => {}
        }
    }
    Ok(next)
}

/// Also undoes an edit by hand.
async fn store(
    cluster: &Cluster,
    wanted: &MachineConfig,
    stored: Option<&MachineConfig>,
) -> Result<(), Error> {
    let name = wanted.name_any();
    let written = match stored {
        Some(stored) if is_same(stored, wanted) => None,
        Some(stored) => {
            let mut config = MachineConfig { metadata: stored.metadata.clone(), spec: wanted.spec.clone() };
            config.labels_mut().extend(wanted.labels().clone());
            config.annotations_mut().extend(wanted.annotations().clone());
            config.metadata.owner_references.clone_from(&wanted.metadata.owner_references);
            let outcome =
                cluster.all::<MachineConfig>().replace(&name, &PostParams::default(), &config).await;
            Some(outcome.step(|| format!("update machineconfig/{name}"))?)
        }
        None => cluster.create(wanted).await?,
    };
    if let Some(config) = written {
        cluster.announce(
            &config,
            "Generated",
            &format!("generated from {}", super::origin(wanted).unwrap_or_default()),
        );
    }
    Ok(())
}

async fn report<K: Kind>(
    cluster: &Cluster,
    object: &K,
    verdict: &Verdict,
    status: Option<SettingsStatus>,
    place: fn(&mut K) -> &mut Option<SettingsStatus>,
) -> Result<(), Error> {
    let mut object = object.clone();
    let suffix = verdict.suffix.map(|suffix| if suffix == 0 { String::new() } else { suffix.to_string() });
    if let Some(suffix) =
        suffix.filter(|suffix| object.annotations().get(NAME_SUFFIX_ANNOTATION) != Some(suffix))
    {
        object = cluster
            .update(&object, json!({"metadata": {"annotations": {NAME_SUFFIX_ANNOTATION: suffix}}}))
            .await?;
    }
    if status.is_some() {
        *place(&mut object) = status;
        cluster.update_status(&object).await?;
    }
    Ok(())
}
