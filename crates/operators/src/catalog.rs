//! Unpacks ClusterCatalogs, and keeps their indexes for the extensions.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_api::operator::{
    AvailabilityMode, CATALOG_NAME_LABEL, CatalogImage, CatalogSource, ClusterCatalog,
};
use drover_bundle::{Access, Catalog};
use drover_kubernetes::{Error, Key, Next, Queue};
use drover_manifest::counted;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Instant;

use crate::access;
use crate::conditions::{Conditions, PROGRESSING, SUCCEEDED};
use crate::controller::Context;
use crate::job::{Job, Waker, blocking};
use crate::obstacle::Obstacle;

const SERVING: &str = "Serving";

/// A catalog's index, and the image that it is from.
#[derive(Clone)]
pub(crate) struct Unpacked {
    resolved: String,
    pub index: Arc<Catalog>,
}

/// The catalogs that this process has, by name.
#[derive(Default)]
pub(crate) struct Shelf(Mutex<HashMap<String, Entry>>);

#[derive(Default)]
struct Entry {
    uid: Option<String>,
    job: Job<Unpacked>,
    /// The last that was unpacked. It stays in use if the next cannot be.
    served: Option<Unpacked>,
    /// The generation that the job has an outcome for, and its fault if any.
    seen: Option<(Option<i64>, Option<Obstacle>)>,
}

impl Shelf {
    /// `None` until this generation of the catalog has been tried.
    pub fn get(&self, catalog: &ClusterCatalog) -> Option<Result<Unpacked, Obstacle>> {
        let entries = self.0.lock();
        let entry = entries.get(&catalog.name_any()).filter(|entry| entry.uid == catalog.metadata.uid)?;
        let (_, fault) =
            entry.seen.as_ref().filter(|(generation, _)| *generation == catalog.metadata.generation)?;
        entry.served.clone().map(Ok).or(fault.clone().map(Err))
    }
}

/// `on_change` is called whenever the shelf may have changed.
pub(crate) async fn run(context: &Arc<Context>, on_change: impl Fn()) {
    let queue = Queue::default();
    let adding = queue.clone();
    context.cluster.cache::<ClusterCatalog>().on_change(move |catalog| adding.add(Key::of(catalog)));
    queue.run(4, |key| pass(context, Waker(queue.clone(), key), &on_change)).await;
}

async fn pass(context: &Arc<Context>, waker: Waker, on_change: &impl Fn()) -> Result<Next, Error> {
    let (cluster, name) = (&context.cluster, &waker.1.name);
    let Some(catalog) = cluster.cache::<ClusterCatalog>().get(&waker.1) else {
        context.shelf.0.lock().remove(name);
        return Ok(Next::OnChange);
    };
    // A longer name is not a label's value. Selectors match it all the same.
    if catalog.labels().get(CATALOG_NAME_LABEL) != Some(name) && name.len() < 64 {
        cluster.update(&*catalog, json!({"metadata": {"labels": {CATALOG_NAME_LABEL: name}}})).await?;
        return Ok(Next::OnChange);
    }
    let (updated, due) = {
        let mut entries = context.shelf.0.lock();
        let entry = entries.entry(name.clone()).or_default();
        let is_wanted = catalog.spec.availability_mode == AvailabilityMode::Available;
        if entry.uid != catalog.metadata.uid || !is_wanted {
            *entry = Entry { uid: catalog.uid(), ..Entry::default() };
        }
        let outcome = is_wanted.then(|| poll(context, &catalog, entry, &waker)).flatten();
        (reported(&catalog, outcome, entry.served.as_ref(), Timestamp::now()), entry.job.due)
    };
    on_change();
    if updated != *catalog {
        cluster.update_status(&updated).await?;
    }
    Ok(due.map_or(Next::OnChange, |due| Next::After(due.saturating_duration_since(Instant::now()))))
}

fn poll(
    context: &Arc<Context>,
    catalog: &ClusterCatalog,
    entry: &mut Entry,
    waker: &Waker,
) -> Option<Result<(), Obstacle>> {
    let image = &catalog.spec.source.image;
    let interval = image
        .poll_interval_minutes
        .map(|minutes| Duration::from_secs(minutes.unsigned_abs().saturating_mul(60)));
    let reference = pinned(catalog).filter(|_| interval.is_none()).unwrap_or(&image.reference).clone();
    let work = || unpack(context.clone(), reference, entry.served.clone());
    let outcome = entry.job.poll(&json!(image).to_string(), |_| interval, waker, work)?;
    entry.seen = Some((catalog.metadata.generation, outcome.as_ref().err().cloned()));
    Some(outcome.map(|unpacked| entry.served = Some(unpacked)))
}

/// The digest that this generation was served from, so that a restart does not move a tag that is not polled.
fn pinned(catalog: &ClusterCatalog) -> Option<&String> {
    let status = catalog.status.as_ref()?;
    let progressing = status.conditions.iter().find(|each| each.type_ == PROGRESSING)?;
    let is_current =
        progressing.reason == SUCCEEDED && progressing.observed_generation == catalog.metadata.generation;
    Some(&status.resolved_source.as_ref().filter(|_| is_current)?.image.reference)
}

async fn unpack(
    context: Arc<Context>,
    reference: String,
    last: Option<Unpacked>,
) -> Result<Unpacked, Obstacle> {
    let access = Access {
        image: access::of(&context.cluster, context.settings.is_confined).await?,
        ..Access::default()
    };
    blocking(move || {
        let resolved = context.fetcher.resolve_image(&reference, &access)?;
        match last.filter(|last| last.resolved == resolved) {
            Some(same) => Ok(same),
            None => Ok(Unpacked { index: Arc::new(context.fetcher.catalog(&resolved, &access)?), resolved }),
        }
    })
    .await
}

fn reported(
    catalog: &ClusterCatalog,
    outcome: Option<Result<(), Obstacle>>,
    served: Option<&Unpacked>,
    now: Timestamp,
) -> ClusterCatalog {
    let mut updated = catalog.clone();
    let status = updated.status.get_or_insert_default();
    let mut conditions =
        Conditions { all: &mut status.conditions, generation: catalog.metadata.generation, now };
    let is_off = catalog.spec.availability_mode == AvailabilityMode::Unavailable;
    match outcome {
        _ if is_off => conditions.set(PROGRESSING, Some(true), SUCCEEDED, "it is turned off"),
        // After a restart, what was last said stands until the catalog has been read again.
        None if conditions.current(PROGRESSING).is_some() => return updated,
        None => conditions.working(&format!("unpacking {}", catalog.spec.source.image.reference)),
        Some(Ok(())) => conditions.set(PROGRESSING, Some(true), SUCCEEDED, "it is unpacked"),
        Some(Err(obstacle)) => conditions.stopped(&obstacle),
    }
    match served {
        Some(Unpacked { index, .. }) => {
            let message = format!(
                "it has {} and {}",
                counted(index.packages(), "package"),
                counted(index.bundles(), "bundle")
            );
            conditions.set(SERVING, Some(true), "Available", &message);
        }
        None if is_off => {
            conditions.set(SERVING, Some(false), "UserSpecifiedUnavailable", "it is turned off")
        }
        None => conditions.set(SERVING, Some(false), "Unavailable", "it is not unpacked"),
    }
    let source = served.map(|served| CatalogSource {
        kind: "Image".to_owned(),
        image: CatalogImage { reference: served.resolved.clone(), poll_interval_minutes: None },
    });
    if status.resolved_source != source {
        status.last_unpacked = source.is_some().then_some(Time(now));
        status.resolved_source = source;
    }
    updated
}
