//! Finds a cache's objects by something other than their names.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Cache, Key, Kind};

/// The objects of a cache, by each of the terms that a function gives for them.
pub struct Index<K> {
    cache: Arc<Cache<K>>,
    entries: Arc<Mutex<BTreeSet<(String, Key)>>>,
}

impl<K: Kind> Index<K> {
    /// It is current by the time that any listener added later is called.
    pub fn new(cache: Arc<Cache<K>>, terms: fn(&K) -> Vec<String>) -> Self {
        let index = Self { cache, entries: Arc::default() };
        let (cache, entries) = (Arc::downgrade(&index.cache), index.entries.clone());
        // A listener cannot tell an old form from a new one, or a change from a deletion, so the cache is asked.
        index.cache.on_change(move |form| {
            let (key, mut entries) = (Key::of(form), entries.lock());
            for term in terms(form) {
                entries.remove(&(term, key.clone()));
            }
            let current = cache.upgrade().and_then(|cache| cache.get(&key));
            entries.extend(current.iter().flat_map(|current| terms(current)).map(|term| (term, key.clone())));
        });
        index
    }

    /// The objects that have any of these terms. One with several of them comes more than once.
    pub fn find(&self, terms: &[String]) -> Vec<Arc<K>> {
        let entries = self.entries.lock();
        let with = |term: &'_ String| {
            let (term, first) = (term.clone(), (term.clone(), Key::named("")));
            entries.range(first..).take_while(move |(each, _)| *each == term)
        };
        terms.iter().flat_map(with).filter_map(|(_, key)| self.cache.get(key)).collect()
    }
}
