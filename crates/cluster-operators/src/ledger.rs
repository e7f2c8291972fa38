//! The unhealthy objects of one kind. Only an object that has changed is assessed again, so a large fleet costs little.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_kubernetes::{Cache, Health, Key, Kind};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::decide::Tally;

/// A subsystem's verdict on one of its objects. `None` leaves the object out.
pub type Assessor = fn(&Value) -> Option<(Health, String)>;

pub(crate) trait Ledger: Send + Sync {
    /// It waits for the first complete list.
    fn tally(&self) -> BoxFuture<'_, Tally>;
}

pub(crate) struct Watched<K> {
    cache: Arc<Cache<K>>,
    assess: Assessor,
    changed: Arc<Mutex<BTreeSet<Key>>>,
    unwell: Mutex<BTreeMap<Key, (Health, String)>>,
}

impl<K: Kind> Watched<K> {
    pub fn new(cache: Arc<Cache<K>>, assess: Assessor, wake: impl Fn() + Send + Sync + 'static) -> Self {
        let changed = Arc::new(Mutex::new(BTreeSet::new()));
        let noted = changed.clone();
        cache.on_change(move |object| {
            noted.lock().insert(Key::of(object));
            wake();
        });
        Self { cache, assess, changed, unwell: Mutex::default() }
    }
}

impl<K: Kind> Ledger for Watched<K> {
    fn tally(&self) -> BoxFuture<'_, Tally> {
        Box::pin(async {
            self.cache.listed().await;
            let (changed, mut unwell) = (std::mem::take(&mut *self.changed.lock()), self.unwell.lock());
            for key in changed {
                let verdict = self.cache.get(&key).and_then(|object| (self.assess)(&json!(*object)));
                match verdict.filter(|(health, _)| *health != Health::Healthy) {
                    Some((health, message)) => {
                        unwell.insert(key, (health, drover_workload::one_line(&message)))
                    }
                    None => unwell.remove(&key),
                };
            }
            Tally {
                group: K::group(&()).into(),
                kind: K::kind(&()).to_lowercase(),
                resource: K::plural(&()).into(),
                unwell: unwell.clone(),
            }
        })
    }
}
