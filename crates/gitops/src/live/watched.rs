//! Every object of one kind in one cluster, as entries.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

use drover_kubernetes::{Id, watch_complaint};
use futures::stream::{BoxStream, StreamExt};
use kube::api::{ApiResource, DynamicObject, ObjectMeta, PartialObjectMeta};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client};
use parking_lot::RwLock;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::task::AbortHandle;

use super::{Entry, GroupKind, Listeners, Live, REQUEST_TIMEOUT};
use crate::{Error, Kinds, health};

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(15);

/// Whole objects are watched only if their health is assessed, and none is kept.
pub struct Watched {
    pub(super) client: Client,
    pub(super) resource: ApiResource,
    pub is_namespaced: bool,
    pub(super) is_assessed: bool,
    key: GroupKind,
    kinds: Arc<dyn Kinds>,
    store: RwLock<Store>,
    state: watch::Sender<State>,
    listeners: Arc<Listeners>,
    task: AbortHandle,
}

#[derive(Clone, PartialEq, Eq)]
enum State {
    Listing,
    Current,
    /// The entries may be out of date, so they say nothing.
    Failing(String),
    /// The cluster no longer serves the kind in this version.
    Withdrawn,
}

#[derive(Default)]
struct Store {
    entries: HashMap<Id, Arc<Entry>>,
    owned: HashMap<Arc<str>, HashSet<Id>>,
    /// How far the watch has come.
    version: u128,
}

/// An object's metadata, and the rest of it if that was asked for.
pub(super) type Sighting = (ObjectMeta, Option<Value>);

impl Drop for Watched {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Watched {
    pub(super) fn start(
        live: &Live,
        key: &GroupKind,
        resource: ApiResource,
        is_namespaced: bool,
    ) -> Arc<Self> {
        let (ready, when_ready) = tokio::sync::oneshot::channel::<Weak<Self>>();
        let task = tokio::spawn(async move { follow(when_ready.await.unwrap_or_default()).await });
        let watched = Arc::new(Self {
            client: live.cluster.client(),
            resource,
            is_namespaced,
            is_assessed: health::gates(&key.0, &key.1) || live.kinds.assesses(&key.0, &key.1),
            key: key.clone(),
            kinds: live.kinds.clone(),
            store: RwLock::default(),
            state: watch::Sender::new(State::Listing),
            listeners: live.listeners.clone(),
            task: task.abort_handle(),
        });
        drop(ready.send(Arc::downgrade(&watched)));
        watched
    }

    /// Waits for a complete list. Without one, absence means nothing.
    pub(super) async fn listed(&self) -> Result<(), Error> {
        let mut states = self.state.subscribe();
        drop(tokio::time::timeout(REQUEST_TIMEOUT, states.wait_for(|state| *state != State::Listing)).await);
        let cause = match &*self.state.borrow() {
            State::Current | State::Withdrawn => return Ok(()),
            State::Listing => "the list has not arrived".to_owned(),
            State::Failing(cause) => cause.clone(),
        };
        Err(Error::Watch { kind: self.resource.plural.clone(), cause })
    }

    pub(super) fn is_withdrawn(&self) -> bool {
        *self.state.borrow() == State::Withdrawn
    }

    pub fn version(&self) -> &str {
        &self.resource.version
    }

    pub fn get(&self, id: &Id) -> Option<Arc<Entry>> {
        self.store.read().entries.get(id).cloned()
    }

    pub fn owned_by(&self, application: &str) -> Vec<(Id, Arc<Entry>)> {
        let store = self.store.read();
        let ids = store.owned.get(application).into_iter().flatten();
        ids.filter_map(|id| Some((id.clone(), store.entries.get(id)?.clone()))).collect()
    }

    pub(super) fn entry(&self, (mut metadata, rest): Sighting) -> (Id, Arc<Entry>) {
        let part = |text: &Option<String>| Arc::from(text.as_deref().unwrap_or_default());
        let (group, kind) = self.key.clone();
        let id = Id { group, kind, namespace: part(&metadata.namespace), name: part(&metadata.name) };
        let mut entry = Entry::new(&id, &metadata, None);
        if let Some(mut object) = rest.filter(Value::is_object) {
            metadata.managed_fields = None;
            object["metadata"] = json!(metadata);
            // The items of a list need not have these.
            object["apiVersion"] = self.resource.api_version.as_str().into();
            object["kind"] = self.resource.kind.as_str().into();
            entry.health = health::assess(&object)
                .or_else(|| self.kinds.assess(&object).map(crate::summary::assessment));
        }
        (id, Arc::new(entry))
    }

    /// Takes the answer to our own write, unless the watch is past it and may have seen the object go.
    pub(super) fn record(&self, id: Id, entry: Arc<Entry>) {
        let mut store = self.store.write();
        if entry.version > store.version && !store.is_ahead(&id, entry.version) {
            store.put(id, Some(entry), &self.listeners);
        }
    }

    /// Notes our own deletion, so that the next decision does not repeat it.
    pub(super) fn record_deletion(&self, id: &Id, uid: &str) {
        if let Some(entry) = self.store.write().entries.get_mut(id).filter(|entry| *entry.uid == *uid) {
            Arc::make_mut(entry).is_terminating = true;
        }
    }

    fn events(&self) -> BoxStream<'static, watcher::Result<Event<Sighting>>> {
        let (client, config) = (self.client.clone(), watcher::Config::default());
        if self.is_assessed {
            let events = watcher::watcher(Api::<DynamicObject>::all_with(client, &self.resource), config);
            events.map(|event| Ok(converted(event?, |object| (object.metadata, Some(object.data))))).boxed()
        } else {
            let events = watcher::watcher(
                Api::<PartialObjectMeta<DynamicObject>>::all_with(client, &self.resource),
                config,
            );
            events.map(|event| Ok(converted(event?, |object| (object.metadata, None)))).boxed()
        }
    }

    fn take(&self, event: Event<Sighting>, listing: &mut HashMap<Id, Arc<Entry>>) {
        let is_gone = matches!(event, Event::Delete(_));
        match event {
            Event::Apply(sighting) | Event::Delete(sighting) => {
                let (id, entry) = self.entry(sighting);
                let mut store = self.store.write();
                store.version = entry.version;
                if !store.is_ahead(&id, entry.version) {
                    store.put(id, Some(entry).filter(|_| !is_gone), &self.listeners);
                }
            }
            Event::Init => listing.clear(),
            Event::InitApply(sighting) => listing.extend([self.entry(sighting)]),
            Event::InitDone => {
                let mut store = self.store.write();
                let gone: Vec<_> =
                    store.entries.keys().filter(|id| !listing.contains_key(id)).cloned().collect();
                gone.into_iter().for_each(|id| store.put(id, None, &self.listeners));
                store.version = listing.values().map(|entry| entry.version).max().unwrap_or_default();
                std::mem::take(listing)
                    .into_iter()
                    .for_each(|(id, entry)| store.put(id, Some(entry), &self.listeners));
                drop(store);
                self.enter(State::Current);
            }
        }
    }

    fn enter(&self, state: State) {
        let before = self.state.send_replace(state.clone());
        if before != state && before != State::Listing {
            self.listeners.wake_all();
        }
    }
}

impl Store {
    fn is_ahead(&self, id: &Id, version: u128) -> bool {
        self.entries.get(id).is_some_and(|entry| entry.version > version)
    }

    fn put(&mut self, id: Id, new: Option<Arc<Entry>>, listeners: &Listeners) {
        let old = match &new {
            Some(entry) => self.entries.insert(id.clone(), entry.clone()),
            None => self.entries.remove(&id),
        };
        if old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.is_like(new)) {
            return;
        }
        let owner = |entry: Option<Arc<Entry>>| Some(entry?.owned.as_ref()?.application.clone());
        if let Some(former) = owner(old) {
            self.owned.get_mut(&former).map(|ids| ids.remove(&id));
            listeners.wake(&former);
        }
        if let Some(present) = owner(new) {
            listeners.wake(&present);
            self.owned.entry(present).or_default().insert(id);
        }
    }
}

/// After a failure it lists afresh, since a resumed watch gives no sign that it has caught up.
async fn follow(weak: Weak<Watched>) {
    let mut wait = FIRST_RETRY;
    while let Some(mut events) = weak.upgrade().map(|watched| watched.events()) {
        let mut listing = HashMap::new();
        while let Some((event, watched)) = events.next().await.zip(weak.upgrade()) {
            match event {
                Ok(event) => {
                    wait = if matches!(event, Event::Apply(_)) { FIRST_RETRY } else { wait };
                    watched.take(event, &mut listing);
                }
                Err(watcher::Error::InitialListFailed(kube::Error::Api(status))) if status.code == 404 => {
                    return watched.enter(State::Withdrawn);
                }
                Err(error) => {
                    let is_withdrawn = matches!(&error, watcher::Error::WatchStartFailed(kube::Error::Api(status)) if status.code == 404);
                    watch_complaint(&error)
                        .filter(|_| !is_withdrawn)
                        .into_iter()
                        .for_each(|cause| watched.enter(State::Failing(cause)));
                    break;
                }
            }
        }
        tokio::time::sleep(wait).await;
        wait = (2 * wait).min(LONGEST_RETRY);
    }
}

fn converted<A, B>(event: Event<A>, convert: impl Fn(A) -> B) -> Event<B> {
    match event {
        Event::Apply(object) => Event::Apply(convert(object)),
        Event::Delete(object) => Event::Delete(convert(object)),
        Event::InitApply(object) => Event::InitApply(convert(object)),
        Event::Init => Event::Init,
        Event::InitDone => Event::InitDone,
    }
}
