//! Keeps a pool's rendered config in the cluster, once its configs have stopped changing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_api::machine_config::{Configuration, MachineConfig, MachineConfigPool};
use drover_kubernetes::{Cluster, Error, Key, Step};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::PostParams;
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use crate::pool_status::RenderReport;
use crate::render::{self, Rendering};
use crate::{pools, retention, validate};

/// How long a pool's configs must stay as they are, so that a burst of changes costs one reboot.
pub(super) const QUIET: Duration = Duration::from_secs(1);

/// The last merge of each pool. A pool has a pass whenever a node changes, and merging each time is waste.
#[derive(Default)]
pub(super) struct Publisher(Mutex<HashMap<String, Arc<Merge>>>);

struct Merge {
    /// The name and version of each source, in order.
    inputs: Vec<(String, Option<String>)>,
    rendering: Rendering,
    at: Instant,
}

pub(super) struct Published {
    /// The pool, with its new target if it has one.
    pub pool: MachineConfigPool,
    pub report: RenderReport,
    /// When the quiet will have lasted long enough.
    pub settles_in: Option<Duration>,
}

impl Publisher {
    pub fn forget(&self, pool: &str) {
        self.0.lock().remove(pool);
    }

    /// The rendered config is stored before the pool names it, so no node is ever sent to a missing one.
    pub async fn publish(
        &self,
        cluster: &Cluster,
        pool: &MachineConfigPool,
        syncing: Option<Duration>,
    ) -> Result<Published, Error> {
        let merge = self.merge(pool, &cluster.cache::<MachineConfig>().list());
        let mut published =
            Published { pool: pool.clone(), report: report(pool, &merge.rendering), settles_in: None };
        let Some(rendered) = merge.rendering.config.as_ref().filter(|_| published.report.errors.is_empty())
        else {
            return Ok(published);
        };
        let name = rendered.name_any();
        let is_new = pools::target(pool) != Some(&name);
        published.settles_in = QUIET.checked_sub(merge.at.elapsed()).max(syncing).filter(|_| is_new);
        published.report.is_settling = published.settles_in.is_some();
        if published.report.is_settling {
            return Ok(published);
        }
        match store(cluster, pool, rendered).await {
            Err(error) if !error.is_stale() && error.status().is_some() => {
                published.report.errors.push(error.to_string());
                published.settles_in = Some(10 * QUIET);
                return Ok(published);
            }
            outcome => outcome?,
        }
        let reference = |name: &String| ObjectReference {
            api_version: Some(MachineConfig::api_version(&()).into()),
            kind: Some(MachineConfig::kind(&()).into()),
            name: Some(name.clone()),
            ..ObjectReference::default()
        };
        let configuration = Configuration {
            rendered: ObjectReference { name: Some(name.clone()), ..ObjectReference::default() },
            source: merge.inputs.iter().map(|(name, _)| reference(name)).collect(),
        };
        if is_new || pool.spec.configuration.as_ref().is_some_and(|old| old.source != configuration.source) {
            let patch = json!({"spec": {"configuration": {"name": name, "source": configuration.source}}});
            published.pool = cluster.update(pool, patch).await?;
        }
        if is_new {
            cluster.announce(pool, "RenderedConfigGenerated", &format!("rendered {name}"));
        }
        Ok(published)
    }

    fn merge(&self, pool: &MachineConfigPool, configs: &[Arc<MachineConfig>]) -> Arc<Merge> {
        let sources = render::sources(pool, configs.iter().map(Arc::as_ref));
        // A change to a config's metadata alone must not put its pool's rollout off.
        let version =
            |config: &MachineConfig| Some(format!("{}/{}", config.uid()?, config.metadata.generation?));
        let inputs: Vec<_> = sources.iter().map(|source| (source.name_any(), version(source))).collect();
        let name = pool.name_any();
        if let Some(known) = self.0.lock().get(&name).filter(|known| known.inputs == inputs) {
            return known.clone();
        }
        let merge =
            Arc::new(Merge { inputs, rendering: render::render(&name, &sources), at: Instant::now() });
        self.0.lock().insert(name, merge.clone());
        merge
    }
}

fn report(pool: &MachineConfigPool, rendering: &Rendering) -> RenderReport {
    let own = validate::pool(pool).into_iter().map(|finding| (finding.is_error(), finding.to_string()));
    let configs = rendering.findings.iter();
    let configs =
        configs.map(|(name, finding)| (finding.is_error(), format!("MachineConfig {name}: {finding}")));
    let mut report = RenderReport::default();
    for (is_error, text) in own.chain(configs) {
        if is_error { &mut report.errors } else { &mut report.warnings }.push(text);
    }
    report
}

/// Also puts back a rendered config that someone has deleted or edited.
async fn store(cluster: &Cluster, pool: &MachineConfigPool, rendered: &MachineConfig) -> Result<(), Error> {
    match cluster.cache::<MachineConfig>().get(&Key::of(rendered)) {
        Some(stored) if stored.spec == rendered.spec => {}
        Some(stored) => {
            let name = stored.name_any();
            let restored = MachineConfig { metadata: stored.metadata.clone(), spec: rendered.spec.clone() };
            let outcome =
                cluster.all::<MachineConfig>().replace(&name, &PostParams::default(), &restored).await;
            outcome.step(|| format!("restore machineconfig/{name}"))?;
            cluster.warn(&restored, "Restored", "a rendered config cannot be edited, so the edit was undone");
        }
        None => {
            let mut owned = rendered.clone();
            owned.owner_references_mut().extend(pool.controller_owner_ref(&()));
            owned.finalizers_mut().push(retention::FINALIZER.to_owned());
            cluster.create(&owned).await?;
        }
    }
    Ok(())
}
