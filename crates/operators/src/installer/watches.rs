//! Wakes an owner when one of its objects changes. A kind is watched for as long as anyone has one of it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use drover_kubernetes::{Cluster, watch_complaint};
use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject};
use kube::core::{GroupVersionKind, PartialObjectMeta};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use crate::job::Waker;
use crate::owner::INSTALLED;
use crate::place::Place;

#[derive(Clone, Default)]
pub(crate) struct Watches(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    owners: HashMap<String, (Waker, HashSet<Place>)>,
    kinds: HashMap<Place, AbortHandle>,
}

impl Watches {
    /// Replaces the objects that are watched for the owner with this mark.
    pub fn set(&self, cluster: &Cluster, mark: String, waker: &Waker, places: HashSet<Place>) {
        let mut state = self.0.lock();
        let before = match places.is_empty() {
            true => state.owners.remove(&mark),
            false => state.owners.insert(mark, (waker.clone(), places.clone())),
        };
        if before.unzip().1.unwrap_or_default() == places {
            return;
        }
        let all = state.owners.values().flat_map(|(_, places)| places);
        let wanted: HashSet<_> = all.map(|place| place.at("", "")).collect();
        state.kinds.extract_if(|kind, _| !wanted.contains(kind)).for_each(|(_, task)| task.abort());
        for kind in wanted {
            state.kinds.entry(kind).or_insert_with_key(|kind| {
                tokio::spawn(watch(cluster.clone(), kind.clone(), Arc::downgrade(&self.0))).abort_handle()
            });
        }
    }
}

async fn watch(cluster: Cluster, kind: Place, state: Weak<Mutex<State>>) {
    let (group, version) = kind.group_version();
    let resource =
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, &kind.kind), &kind.plural);
    let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(cluster.client(), &resource);
    let mut events =
        watcher::watcher(api, watcher::Config::default().labels(INSTALLED)).default_backoff().boxed();
    while let Some((event, state)) = events.next().await.zip(state.upgrade()) {
        let changed = match event {
            Ok(Event::Apply(object) | Event::Delete(object)) => {
                Some(kind.at(&object.namespace().unwrap_or_default(), &object.name_any()))
            }
            // Anything may have happened while there was no watch.
            Ok(Event::InitDone) => None,
            Ok(Event::Init | Event::InitApply(_)) => continue,
            Err(error) => {
                watch_complaint(&error)
                    .inspect(|cause| tracing::warn!("cannot watch {}: {cause}", kind.plural));
                continue;
            }
        };
        let is_concerned = |places: &HashSet<Place>| match &changed {
            Some(place) => places.contains(place),
            None => places.iter().any(|place| place.kind == kind.kind),
        };
        state
            .lock()
            .owners
            .values()
            .filter(|(_, places)| is_concerned(places))
            .for_each(|(waker, _)| waker.wake());
    }
}
