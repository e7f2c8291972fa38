//! All that a plan has to say.

use std::collections::BTreeSet;

use drover_kubernetes::Id;
use foldhash::HashMap;
use serde::Serialize;
use serde_json::Value;

use crate::{Change, Comparison, Consequence, Gate, Object, diff};

/// What a sync does with an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    /// It is deleted.
    Delete,
    /// It is deleted once a hold is approved.
    Hold,
    /// It has left the source, and stays.
    Keep,
    /// It is changed.
    Update,
    /// It is created.
    Create,
    /// What it is now cannot be seen.
    Unknown,
}

/// Which objects come with a diff.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Diffs {
    /// None, and no cause does either.
    None,
    /// Those that are changed.
    Changed,
    /// Those that are created and deleted too.
    All,
}

/// One object that the change touches.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// What is done with it.
    pub action: Action,
    /// Its API group.
    pub group: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace, or empty.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The file that it comes from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Why it is held, kept or unknown.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// A masked unified diff.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub diff: String,
    /// The index of an earlier entry that changes in the same way, and has the diff.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub same_as: Option<usize>,
}

impl Entry {
    /// An entry with no diff.
    pub fn new(action: Action, object: &Object, reason: impl Into<String>) -> Self {
        let Id { group, kind, namespace, name } = object.id();
        let [group, kind, namespace, name] = [group, kind, namespace, name].map(|part| part.to_string());
        let (source, reason) = (object.source().map(str::to_owned), reason.into());
        Self { action, group, kind, namespace, name, source, reason, diff: String::new(), same_as: None }
    }

    fn id(&self) -> Id {
        Id::new(&self.group, &self.kind, &self.namespace, &self.name)
    }
}

/// A plan.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// What is planned.
    pub path: String,
    /// What it is compared with.
    pub against: String,
    /// Whether every deletion is listed.
    pub deletions_known: bool,
    /// The objects, deletions first.
    pub objects: Vec<Entry>,
    /// What follows, the gravest first.
    pub consequences: Vec<Consequence>,
    /// What a reader must know to trust the rest.
    pub notes: Vec<String>,
    /// The gates that were asked for and are tripped.
    pub failed_on: BTreeSet<Gate>,
}

impl Report {
    /// Orders and groups what has been gathered, adds the diffs, and tries the gates.
    pub fn conclude(&mut self, comparison: &Comparison, diffs: Diffs, gates: &[Gate]) {
        self.objects.sort_by_cached_key(|entry| (entry.action, entry.kind.clone(), entry.id()));
        self.consequences = Consequence::grouped(std::mem::take(&mut self.consequences));
        let expected = self.consequences.iter().filter(|each| each.when.is_expected());
        self.failed_on = expected
            .flat_map(|each| each.effect.gates())
            .filter(|gate| gates.contains(gate))
            .copied()
            .collect();
        if diffs == Diffs::None {
            return self
                .consequences
                .iter_mut()
                .flat_map(|each| &mut each.causes)
                .for_each(|cause| cause.diff.clear());
        }
        let changes: HashMap<_, _> = comparison.changes.iter().map(|change| (change.id(), change)).collect();
        let mut first_with = HashMap::default();
        for (index, entry) in self.objects.iter_mut().enumerate() {
            let is_wanted = diffs == Diffs::All || entry.action == Action::Update;
            let Some(change) = changes.get(&entry.id()).filter(|_| is_wanted) else { continue };
            let [old, new] = abridged(change);
            // One change to many objects is told once.
            let mut delta = Vec::new();
            diff::each_difference([old.as_ref(), new.as_ref()], "", &mut |field, sides| {
                delta.push((field.to_owned(), sides.map(Option::<&Value>::cloned)))
            });
            match *first_with.entry((entry.action, entry.kind.clone(), delta)).or_insert(index) {
                first if first == index => entry.diff = comparison.diff(old.as_ref(), new.as_ref()),
                first => entry.same_as = Some(first),
            }
        }
    }
}

/// Leaves out a ConfigMap's unchanged entries, which for a site are all its other extra manifests.
fn abridged(change: &Change) -> [Option<Value>; 2] {
    let mut sides = change.values().map(|side| side.map(diff::essence));
    if let [Some(old), Some(new)] = &mut sides
        && change.id().is("", "ConfigMap")
        && let (Some(Value::Object(old)), Some(Value::Object(new))) =
            (old.get_mut("data"), new.get_mut("data"))
    {
        old.retain(|key, value| new.get(key) != Some(value) || new.remove(key).is_none());
    }
    sides
}
