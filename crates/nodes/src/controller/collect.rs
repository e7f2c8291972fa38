//! Deletes rendered configs that nothing uses, and holds the deletion of the others.

use std::sync::Arc;
use std::time::Duration;

use drover_api::machine_config::{MachineConfig, MachineConfigPool};
use drover_kubernetes::{Cluster, Error, Key, Next, Queue, Step as _};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, ResourceExt};
use serde_json::json;

use crate::retention::{self, FINALIZER, Step};

/// Nothing here is urgent, and a rollout changes nodes many times a second.
const PAUSE: Duration = Duration::from_millis(500);

/// No watch tells that a config has grown old, or that its CRD is being deleted.
const LOOK_AGAIN: Duration = Duration::from_secs(60);

pub(super) async fn run(cluster: &Cluster) {
    let (pools, configs) = (cluster.cache::<MachineConfigPool>(), cluster.cache::<MachineConfig>());
    let nodes = cluster.cache::<Node>();
    tokio::join!(pools.listed(), configs.listed(), nodes.listed());
    let (queue, key) = (Queue::default(), || Key::named("rendered configs"));
    let [on_pool, on_config, on_node] = [(); 3].map(|()| queue.clone());
    pools.on_change(move |_| on_pool.add(key()));
    configs.on_change(move |_| on_config.add(key()));
    nodes.on_change(move |_| on_node.add(key()));
    queue.run(1, |_| pass(cluster)).await;
}

/// A config that comes back into use in mid-pass is stored again by its pool.
async fn pass(cluster: &Cluster) -> Result<Next, Error> {
    tokio::time::sleep(PAUSE).await;
    let (configs, pools) =
        (cluster.cache::<MachineConfig>().list(), cluster.cache::<MachineConfigPool>().list());
    let nodes = cluster.cache::<Node>().list();
    let in_use = retention::in_use(&borrowed(&pools), &borrowed(&nodes));
    for (config, step) in retention::decide(&borrowed(&configs), &in_use, Timestamp::now()) {
        let mut finalizers = config.finalizers().to_vec();
        match step {
            Step::Collect => {
                cluster.delete(config).await?;
                continue;
            }
            Step::Hold if !is_kind_going(cluster).await? => continue,
            Step::Hold | Step::Release => finalizers.retain(|finalizer| finalizer != FINALIZER),
            Step::Protect => finalizers.push(FINALIZER.to_owned()),
        }
        cluster.update(config, json!({"metadata": {"finalizers": finalizers}})).await?;
    }
    Ok(Next::After(LOOK_AGAIN))
}

fn borrowed<K>(objects: &[Arc<K>]) -> Vec<&K> {
    objects.iter().map(Arc::as_ref).collect()
}

/// Nodes go on naming their configs, which would hold up the deletion of the CRD for ever.
async fn is_kind_going(cluster: &Cluster) -> Result<bool, Error> {
    let name = MachineConfig::crd_name();
    let found = cluster.all::<CustomResourceDefinition>().get_metadata(name).await;
    Ok(found.step(|| format!("read the CRD {name}"))?.metadata.deletion_timestamp.is_some())
}
