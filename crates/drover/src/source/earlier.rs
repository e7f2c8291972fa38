//! Migrates `STATE/source.json`, the list of what a source applied before objects were marked as an Application's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use drover_api::application::{Application, KindName, NAMESPACE};
use drover_kubernetes::apply::{Applied, Applier};
use drover_kubernetes::{Cluster, Id, Step, tracking};
use drover_local::state::{read_json, write_json};
use kube::Api;
use serde::{Deserialize, Serialize};
use serde_json::json;

const FILE: &str = "source.json";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u64,
    /// By absolute path.
    sources: BTreeMap<String, Vec<Applied>>,
}

/// Marks what `source` applied as `application`'s. The list is dropped last, so this is safe to interrupt.
pub async fn take_over(
    cluster: &Cluster,
    applier: &mut Applier,
    state: &Path,
    source: &Path,
    application: &str,
) -> anyhow::Result<()> {
    let file = state.join(FILE);
    if !file.try_exists()? {
        return Ok(());
    }
    let mut stored: Stored = read_json(&file, VERSION)?;
    let Some(objects) = stored.sources.remove(&*source.to_string_lossy()) else { return Ok(()) };
    let mut kinds = BTreeSet::new();
    for object in &objects {
        let group = object.api_version.split_once('/').map_or("", |(group, _)| group);
        let id = Id::new(group, &object.kind, object.namespace.as_deref().unwrap_or_default(), &object.name);
        let mark = json!({tracking::OWNER: tracking::mark(application, &id, "default")});
        applier.hand_over(object, drover_gitops::MANAGER, mark).await?;
        kinds.insert((group, &object.kind));
    }
    let api = Api::<Application>::namespaced(cluster.client(), NAMESPACE);
    let found = api.get(application).await.step(|| format!("read application/{application}"))?;
    let mut recorded = found.status.inventory.clone().unwrap_or_default().kinds;
    recorded.extend(
        kinds.into_iter().map(|(group, kind)| KindName { group: group.to_owned(), kind: kind.clone() }),
    );
    cluster.update(&found, json!({"status": {"inventory": {"kinds": recorded}}})).await?;
    Ok(write_json(&file, &stored)?)
}
