//! A cluster's objects before and after a change.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_kubernetes::Id;
use foldhash::HashMap;
use serde_json::Value;

use crate::Object;
use crate::diff::{self, Private};

/// An API group and a kind.
pub type Kind = (&'static str, &'static str);

/// What a subsystem must see of a live cluster, besides the objects that are planned.
#[derive(Clone, Copy, Debug)]
pub struct Needs {
    /// It needs nothing unless an object of one of these API groups is planned.
    pub groups: &'static [&'static str],
    /// Every object of these kinds.
    pub kinds: &'static [Kind],
}

/// The objects on one side.
#[derive(Clone, Debug, Default)]
pub struct State(HashMap<Id, Object>);

impl State {
    /// One object.
    pub fn get(&self, id: &Id) -> Option<&Object> {
        self.0.get(id)
    }

    /// Adds or replaces an object.
    pub fn insert(&mut self, object: Object) {
        self.0.insert(object.id().clone(), object);
    }

    /// Takes an object out.
    pub fn remove(&mut self, id: &Id) -> Option<Object> {
        self.0.remove(id)
    }

    /// Every object, in no order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Object> {
        self.0.values()
    }

    /// The objects of a kind, by namespace and name.
    pub fn of_kind(&self, (group, kind): Kind) -> Vec<&Object> {
        let mut found: Vec<_> = self.iter().filter(|object| object.id().is(group, kind)).collect();
        found.sort_by_key(|object| object.id());
        found
    }
}

impl FromIterator<Object> for State {
    fn from_iter<I: IntoIterator<Item = Object>>(objects: I) -> Self {
        Self(objects.into_iter().map(|object| (object.id().clone(), object)).collect())
    }
}

/// An object that is created, changed or deleted.
#[derive(Clone, Debug)]
pub struct Change {
    /// Its last version: the new one, unless it is deleted.
    pub object: Object,
    /// What it was.
    pub old: Option<Object>,
    /// What it will be.
    pub new: Option<Object>,
}

impl Change {
    /// Which object it is.
    pub fn id(&self) -> &Id {
        self.object.id()
    }

    /// Both sides, unpacked.
    pub fn values(&self) -> [Option<Value>; 2] {
        [&self.old, &self.new].map(|side| side.as_ref().map(Object::value))
    }
}

/// Two states and what differs between them.
#[derive(Clone, Debug, Default)]
pub struct Comparison {
    /// Before the change.
    pub old: State,
    /// After it.
    pub new: State,
    /// In the order of their identities.
    pub changes: Vec<Change>,
    /// Whether the old side is a cluster, so that what is not in it does not exist.
    pub is_live: bool,
    /// Objects that may have changed in a way that cannot be seen. They are alike on both sides.
    pub unknown: BTreeSet<Id>,
    /// The groups and kinds that a cluster would not list in full.
    pub unlisted: BTreeSet<(String, String)>,
    /// The files that no diff may show.
    pub private: Arc<Private>,
}

impl Comparison {
    /// Compares two states that are known in full, and are not a cluster's.
    pub fn new(old: State, new: State) -> Self {
        let changed = new.iter().filter_map(|object| {
            let before = old.get(object.id());
            let is_alike = |before: &Object| {
                before.is_same(object) || diff::essence(before.value()) == diff::essence(object.value())
            };
            let change =
                || Change { object: object.clone(), old: before.cloned(), new: Some(object.clone()) };
            (!before.is_some_and(is_alike)).then(change)
        });
        let deleted = old.iter().filter(|object| new.get(object.id()).is_none());
        let deleted =
            deleted.map(|object| Change { object: object.clone(), old: Some(object.clone()), new: None });
        let mut changes: Vec<_> = changed.chain(deleted).collect();
        changes.sort_by(|left, right| left.id().cmp(right.id()));
        Self { old, new, changes, ..Self::default() }
    }

    /// Compares two lists of objects.
    pub fn of(old: &[Value], new: &[Value]) -> Self {
        let [old, new] = [old, new].map(|side| side.iter().map(|value| Object::new(value, None)).collect());
        Self::new(old, new)
    }

    /// The changes to objects of a kind.
    pub fn changes_to(&self, (group, kind): Kind) -> impl Iterator<Item = &Change> {
        self.changes.iter().filter(move |change| change.id().is(group, kind))
    }

    /// Whether there may be objects of this kind that neither side has.
    pub fn is_blind_to(&self, (group, kind): Kind) -> bool {
        self.unlisted.contains(&(group.to_owned(), kind.to_owned()))
    }

    /// A masked diff of two objects.
    pub fn diff(&self, old: Option<&Value>, new: Option<&Value>) -> String {
        diff::objects_hiding(old, new, &self.private)
    }
}
