//! A watched copy of every object of one kind.

mod retry;

use std::any::Any;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Instant;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Resource, ResourceExt};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, watch};

use self::retry::Retry;
use crate::Kind;

/// An object's namespace, empty if it has none, and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl Key {
    /// The key of this object.
    pub fn of(object: &impl Resource) -> Self {
        Self { namespace: object.namespace().unwrap_or_default(), name: object.name_any() }
    }

    /// The key of an object that has no namespace.
    pub fn named(name: &str) -> Self {
        Self { namespace: String::new(), name: name.to_owned() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() {
            f.write_str(&self.name)
        } else {
            write!(f, "{}/{}", self.namespace, self.name)
        }
    }
}

type Listener<K> = Box<dyn Fn(&K) + Send + Sync>;

/// Every object of one kind, kept current by a watch.
///
/// It may lag behind other writers, but never behind this process's own updates: see [`Cache::record`].
pub struct Cache<K> {
    objects: RwLock<BTreeMap<Key, Entry<K>>>,
    listeners: RwLock<Vec<Listener<K>>>,
    waiters: Mutex<HashMap<Key, Vec<Weak<Notify>>>>,
    listed: watch::Sender<bool>,
    is_current: AtomicBool,
}

struct Entry<K> {
    object: Arc<K>,
    /// The object came from our own write, which the watch has not delivered yet.
    ahead_of_watch: bool,
}

/// `None` for what trying again settles: a watch that fell behind, or a server whose own cache is starting.
pub fn watch_complaint(error: &watcher::Error) -> Option<String> {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        WatchError(status)
        | InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status)) => {
            (![410, 429].contains(&status.code)).then(|| status.message.clone())
        }
        _ => Some(crate::chain(error)),
    }
}

impl<K: Kind> Cache<K> {
    fn new() -> Self {
        Self {
            objects: RwLock::default(),
            listeners: RwLock::default(),
            waiters: Mutex::default(),
            listed: watch::Sender::new(false),
            is_current: AtomicBool::new(false),
        }
    }

    /// A cache of the caller's own, of the objects that a label selector picks. An empty one picks all.
    pub fn watching(api: Api<K>, labels: &str) -> Arc<Self> {
        let config = watcher::Config {
            label_selector: (!labels.is_empty()).then(|| labels.to_owned()),
            ..watcher::Config::default()
        };
        Self::start(api, config)
    }

    pub(crate) fn start(api: Api<K>, config: watcher::Config) -> Arc<Self> {
        let cache = Arc::new(Self::new());
        tokio::spawn(Self::follow(Arc::downgrade(&cache), api, config));
        cache
    }

    async fn follow(weak: Weak<Self>, api: Api<K>, config: watcher::Config) {
        let afresh = || watcher::watcher(api.clone(), config.clone()).boxed();
        let (mut events, mut listing, mut retry) = (afresh(), BTreeMap::new(), Retry::default());
        while let Some((event, cache)) = events.next().await.zip(weak.upgrade()) {
            let Err(error) = event.map(|event| cache.take(event, &mut listing)) else { continue };
            if let Some(cause) = watch_complaint(&error).filter(|_| retry.may_warn(Instant::now())) {
                tracing::warn!("cannot watch {}: {cause}", K::plural(&()));
            }
            // A stream that broke is resumed. After worse, only a list shows that the cache has caught up.
            if !matches!(error, watcher::Error::WatchFailed(_)) {
                cache.is_current.store(false, Ordering::Relaxed);
                events = afresh();
            }
            let is_expired = matches!(&error, watcher::Error::WatchError(status) if status.code == 410);
            tokio::time::sleep(retry.after(is_expired, Instant::now())).await;
        }
    }

    /// False from when its watch fails until it has listed again. Meanwhile, what it holds may be long out of date.
    pub fn is_current(&self) -> bool {
        self.is_current.load(Ordering::Relaxed)
    }

    /// Waits for the first complete list. Until then, absence means nothing.
    pub async fn listed(&self) {
        // The sender lives in `self`, so the wait cannot fail.
        drop(self.listed.subscribe().wait_for(|listed| *listed).await);
    }

    /// One object.
    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.objects.read().get(key).map(|entry| entry.object.clone())
    }

    /// All of them, by namespace and name.
    pub fn list(&self) -> Vec<Arc<K>> {
        self.objects.read().values().map(|entry| entry.object.clone()).collect()
    }

    /// Those in one namespace, by name.
    pub fn list_in(&self, namespace: &str) -> Vec<Arc<K>> {
        let (objects, first) =
            (self.objects.read(), Key { namespace: namespace.to_owned(), name: String::new() });
        let within = objects.range(first..).take_while(|(key, _)| key.namespace == namespace);
        within.map(|(_, entry)| entry.object.clone()).collect()
    }

    /// Calls `listener` with each object now, and then with the old and the new form of each that changes.
    pub fn on_change(&self, listener: impl Fn(&K) + Send + Sync + 'static) {
        let mut listeners = self.listeners.write();
        self.list().iter().for_each(|object| listener(object));
        listeners.push(Box::new(listener));
    }

    /// A signal for changes to one object, which lasts as long as it is held.
    pub fn changes_to(&self, key: Key) -> Arc<Notify> {
        let signal = Arc::new(Notify::new());
        let mut waiters = self.waiters.lock();
        waiters.retain(|_, signals| signals.iter().any(|signal| signal.strong_count() > 0));
        waiters.entry(key).or_default().push(Arc::downgrade(&signal));
        signal
    }

    /// Takes the server's answer to our own update, so that the next decision sees it.
    ///
    /// An object that the cache does not hold is ignored: the watch may have removed it already.
    pub fn record(&self, written: K) {
        let new = trimmed(written);
        let old = match self.objects.write().get_mut(&Key::of(&*new)) {
            Some(entry) if entry.object.uid() == new.uid() && is_newer(&*new, &entry.object) => {
                std::mem::replace(entry, Entry { object: new.clone(), ahead_of_watch: true }).object
            }
            _ => return,
        };
        self.announce(&[old, new]);
    }

    fn take(&self, event: Event<K>, listing: &mut BTreeMap<Key, Arc<K>>) {
        match event {
            Event::Apply(object) => self.store(trimmed(object)),
            Event::Delete(object) => self.remove(&Key::of(&object)),
            Event::Init => {
                listing.clear();
                // The coming list includes every write made so far.
                self.objects.write().values_mut().for_each(|entry| entry.ahead_of_watch = false);
            }
            Event::InitApply(object) => drop(listing.insert(Key::of(&object), trimmed(object))),
            Event::InitDone => {
                let gone: Vec<_> =
                    self.objects.read().keys().filter(|key| !listing.contains_key(key)).cloned().collect();
                std::mem::take(listing).into_values().for_each(|object| self.store(object));
                gone.iter().for_each(|key| self.remove(key));
                self.is_current.store(true, Ordering::Relaxed);
                self.listed.send_replace(true);
            }
        }
    }

    fn store(&self, new: Arc<K>) {
        let key = Key::of(&*new);
        let mut objects = self.objects.write();
        if objects.get(&key).is_some_and(|entry| entry.ahead_of_watch && is_newer(&*entry.object, &new)) {
            return;
        }
        let old = objects.insert(key, Entry { object: new.clone(), ahead_of_watch: false });
        drop(objects);
        match old {
            Some(old) if old.object.meta().resource_version == new.meta().resource_version => {}
            Some(old) => self.announce(&[old.object, new]),
            None => self.announce(&[new]),
        }
    }

    fn remove(&self, key: &Key) {
        let old = self.objects.write().remove(key);
        self.announce(old.map(|entry| entry.object).as_slice());
    }

    fn announce(&self, forms: &[Arc<K>]) {
        let Some(any) = forms.first() else { return };
        for listener in self.listeners.read().iter() {
            forms.iter().for_each(|form| listener(form));
        }
        let waiters = self.waiters.lock();
        let signals = waiters.get(&Key::of(&**any)).into_iter().flatten();
        signals.filter_map(Weak::upgrade).for_each(|signal| signal.notify_one());
    }
}

/// Without the bulky parts that no controller reads.
fn trimmed<K: Kind>(mut object: K) -> Arc<K> {
    let metadata = object.meta_mut();
    metadata.managed_fields = None;
    metadata.annotations.as_mut().map(|all| all.remove("kubectl.kubernetes.io/last-applied-configuration"));
    if let Some(Node { status: Some(status), .. }) = (&mut object as &mut dyn Any).downcast_mut() {
        status.images = None;
    }
    Arc::new(object)
}

/// Versions of one kind are increasing numbers on every conformant API server.
fn is_newer<K: Kind>(this: &K, that: &K) -> bool {
    let version = |object: &K| object.meta().resource_version.as_ref()?.parse::<u128>().ok();
    version(this) > version(that)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Index;

    fn node(name: &str, version: u32) -> Node {
        let metadata = serde_json::json!({"name": name, "uid": name, "resourceVersion": version.to_string()});
        serde_json::from_value(serde_json::json!({"metadata": metadata})).unwrap()
    }

    fn after(cache: &Cache<Node>, events: impl IntoIterator<Item = Event<Node>>) -> Vec<String> {
        let mut listing = BTreeMap::new();
        events.into_iter().for_each(|event| cache.take(event, &mut listing));
        cache
            .list()
            .iter()
            .map(|node| format!("{}@{}", node.name_any(), node.resource_version().unwrap()))
            .collect()
    }

    #[test]
    fn a_lagging_watch_does_not_undo_our_own_write() {
        let cache = Cache::new();
        after(&cache, [Event::Apply(node("a", 8))]);
        cache.record(node("a", 10));
        assert_eq!(after(&cache, [Event::Apply(node("a", 9))]), ["a@10"]);
        assert_eq!(after(&cache, [Event::Apply(node("a", 11))]), ["a@11"]);
    }

    #[test]
    fn an_index_follows_changes_and_deletions() {
        let cache = Arc::new(Cache::new());
        after(&cache, [Event::Apply(node("a", 1))]);
        let index = Index::new(cache.clone(), |node: &Node| Vec::from_iter(node.resource_version()));
        let found =
            |term: &str| Vec::from_iter(index.find(&[term.to_owned()]).iter().map(|node| node.name_any()));
        after(&cache, [Event::Apply(node("b", 1))]);
        assert_eq!(found("1"), ["a", "b"]);
        after(&cache, [Event::Apply(node("a", 2)), Event::Delete(node("b", 3)), Event::Apply(node("b", 4))]);
        assert_eq!([found("1"), found("2")], [vec![], vec!["a"]]);
    }

    #[test]
    fn a_late_answer_does_not_bring_back_a_deleted_object() {
        let cache = Cache::new();
        after(&cache, [Event::Apply(node("a", 1)), Event::Delete(node("a", 3))]);
        cache.record(node("a", 2));
        assert_eq!(after(&cache, []), [""; 0]);
    }

    #[test]
    fn only_a_finished_list_removes_objects_and_it_may_go_back_in_time() {
        let cache = Cache::new();
        after(&cache, [Event::Apply(node("a", 5)), Event::Apply(node("b", 6))]);
        cache.record(node("a", 7));
        assert_eq!(after(&cache, [Event::Init, Event::InitApply(node("a", 2))]), ["a@7", "b@6"]);
        assert_eq!(after(&cache, [Event::Init, Event::InitApply(node("a", 2)), Event::InitDone]), ["a@2"]);
    }
}
