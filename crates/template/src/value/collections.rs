//! Lists, which never change, and maps, which change in place.

use std::collections::{BTreeMap, HashSet};
use std::ops::Deref;
use std::sync::Arc;

use parking_lot::Mutex;

use super::Value;

const ANY_TYPE: &str = "interface {}";

/// Go's slice.
#[derive(Clone, Debug)]
pub struct List {
    items: Arc<Vec<Value>>,
    pub(crate) item_type: &'static str,
    pub(crate) is_nil: bool,
}

impl List {
    /// A list of these items.
    pub fn new(items: impl IntoIterator<Item = Value>) -> Self {
        Self { items: Arc::new(items.into_iter().collect()), item_type: ANY_TYPE, is_nil: false }
    }

    /// A list that was never set: it is empty, and `null` in JSON.
    pub fn nil() -> Self {
        Self { is_nil: true, ..Self::new([]) }
    }

    pub(crate) fn of(self, item_type: &'static str) -> Self {
        Self { item_type, ..self }
    }
}

impl Deref for List {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.items
    }
}

impl PartialEq for List {
    fn eq(&self, other: &Self) -> bool {
        self.items == other.items
    }
}

/// Go's map, always in the order of its keys.
#[derive(Clone, Debug)]
pub struct Map(Arc<Mutex<Contents>>);

#[derive(Debug)]
struct Contents {
    entries: BTreeMap<Arc<str>, Value>,
    zero: Value,
    is_nil: bool,
}

impl Map {
    /// A map of these entries.
    pub fn new<K: Into<Arc<str>>>(entries: impl IntoIterator<Item = (K, Value)>) -> Self {
        let entries = entries.into_iter().map(|(key, value)| (key.into(), value)).collect();
        Self(Arc::new(Mutex::new(Contents { entries, zero: Value::Nil, is_nil: false })))
    }

    /// A map that was never set: it is empty, and `null` in JSON.
    pub fn nil() -> Self {
        let map = Self::new::<&str>([]);
        map.0.lock().is_nil = true;
        map
    }

    /// Sets what `index` gives for a missing key, such as `""` for Go's `map[string]string`.
    #[must_use]
    pub fn with_zero(self, zero: Value) -> Self {
        self.0.lock().zero = zero;
        self
    }

    /// The value of a key.
    pub fn get(&self, key: &str) -> Option<Value> {
        self.0.lock().entries.get(key).cloned()
    }

    /// Its entries as they are now.
    pub fn entries(&self) -> Vec<(Arc<str>, Value)> {
        self.0.lock().entries.iter().map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// How many entries it has.
    pub fn len(&self) -> usize {
        self.0.lock().entries.len()
    }

    /// Whether it has no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn zero(&self) -> Value {
        self.0.lock().zero.clone()
    }

    pub(crate) fn is_nil(&self) -> bool {
        self.0.lock().is_nil
    }

    pub(crate) fn item_type(&self) -> String {
        match self.zero() {
            Value::Nil => ANY_TYPE.into(),
            zero => zero.type_name(),
        }
    }

    pub(crate) fn remove(&self, key: &str) {
        self.0.lock().entries.remove(key);
    }

    /// Sets a key. A map that held itself could never be printed or freed, so that is refused.
    pub(crate) fn insert(&self, key: Arc<str>, value: Value) -> Result<(), String> {
        if self.is_inside(&value) {
            return Err("a map cannot be put inside itself".into());
        }
        let mut contents = self.0.lock();
        contents.is_nil = false;
        contents.entries.insert(key, value);
        Ok(())
    }

    fn is_inside(&self, value: &Value) -> bool {
        let (mut pending, mut seen) = (vec![value.clone()], HashSet::new());
        while let Some(value) = pending.pop() {
            match value.target() {
                Value::Map(map) if Arc::ptr_eq(&map.0, &self.0) => return true,
                Value::Map(map) if seen.insert(Arc::as_ptr(&map.0).addr()) => {
                    pending.extend(map.0.lock().entries.values().cloned());
                }
                Value::List(list) if seen.insert(Arc::as_ptr(&list.items).addr()) => {
                    pending.extend(list.iter().cloned());
                }
                Value::Struct(fields) => pending.extend(fields.iter().map(|(_, field)| field.clone())),
                _ => {}
            }
        }
        false
    }
}

impl PartialEq for Map {
    fn eq(&self, other: &Self) -> bool {
        self.entries() == other.entries()
    }
}

/// `set` can chain maps to any depth, so they are freed without recursion.
impl Drop for Contents {
    fn drop(&mut self) {
        let mut pending: Vec<_> = std::mem::take(&mut self.entries).into_values().collect();
        while let Some(value) = pending.pop() {
            match value {
                Value::Map(Map(shared)) => {
                    let last =
                        Arc::into_inner(shared).map(|last| std::mem::take(&mut last.into_inner().entries));
                    pending.extend(last.into_iter().flat_map(BTreeMap::into_values));
                }
                Value::List(list) => pending.extend(Arc::into_inner(list.items).unwrap_or_default()),
                _ => {}
            }
        }
    }
}
