//! The data that a template reads and makes.

mod collections;
mod json;
mod structs;

use std::sync::Arc;

pub use self::collections::{List, Map};
pub use self::json::go_json;
pub(crate) use self::json::{JsonStyle, write_json};
pub use self::structs::Struct;
use crate::limits::{self, BYTES_PER_STEP, DEEPEST_NESTING, MOST_ITEMS};

/// A Go value. Cloning is cheap, and the clones of a map are one map.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    /// Nothing, as from a key that a map lacks. It prints as `<no value>`.
    #[default]
    Nil,
    /// True or false.
    Bool(bool),
    /// Any of Go's whole numbers.
    Int(i64),
    /// Go's `float64`.
    Float(f64),
    /// Text.
    String(Arc<str>),
    /// Go's slice.
    List(List),
    /// Go's map with text for keys.
    Map(Map),
    /// Named fields, where any other name is an error.
    Struct(Arc<Struct>),
    /// An optional field: true if it is set, even to `false`, and `<nil>` if not.
    Pointer(Option<Arc<Value>>),
}

impl Value {
    /// A list of these items.
    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::List(List::new(items))
    }

    /// A map of these entries.
    pub fn map<K: Into<Arc<str>>>(entries: impl IntoIterator<Item = (K, Self)>) -> Self {
        Self::Map(Map::new(entries))
    }

    /// A struct whose fields have the same names in JSON. [`Struct`] builds one where they differ.
    pub fn record<'a>(fields: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        fields.into_iter().fold(Struct::default(), |all, (name, value)| all.field(name, name, value)).into()
    }

    /// The text, if it is text.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// Whether `if` takes it as true.
    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(truth) => *truth,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::String(text) => !text.is_empty(),
            Self::List(list) => !list.is_empty(),
            Self::Map(map) => !map.is_empty(),
            Self::Struct(_) => true,
            Self::Pointer(target) => target.is_some(),
        }
    }

    pub(crate) fn strings<T: Into<Self>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(List::new(items.into_iter().map(Into::into)).of("string"))
    }

    /// What it points to, or itself.
    pub(crate) fn target(&self) -> &Self {
        if let Self::Pointer(Some(target)) = self { target.target() } else { self }
    }

    /// Its kind, for messages.
    pub(crate) fn noun(&self) -> &'static str {
        match self {
            Self::Nil | Self::Pointer(None) => "nothing",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "a whole number",
            Self::Float(_) => "a decimal number",
            Self::String(_) => "text",
            Self::List(_) => "a list",
            Self::Map(_) => "a map",
            Self::Struct(_) => "a struct",
            Self::Pointer(Some(_)) => "a pointer",
        }
    }

    /// Go's name for its type.
    pub(crate) fn type_name(&self) -> String {
        match self {
            Self::Nil => "<nil>".into(),
            Self::List(list) => format!("[]{}", list.item_type),
            Self::Map(map) => format!("map[string]{}", map.item_type()),
            Self::Pointer(Some(target)) => format!("*{}", target.type_name()),
            _ => self.kind_name().into(),
        }
    }

    /// Go's name for its kind.
    pub(crate) fn kind_name(&self) -> &'static str {
        match self {
            Self::Nil => "invalid",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Float(_) => "float64",
            Self::String(_) => "string",
            Self::List(_) => "slice",
            Self::Map(_) => "map",
            Self::Struct(_) => "struct",
            Self::Pointer(_) => "ptr",
        }
    }

    /// The steps that it costs to go through all of it. Values share their parts, so one that was cheap to
    /// make can be vast: whatever recurses into a value weighs it first.
    pub(crate) fn weigh(&self) -> Result<usize, String> {
        let mut weight = 0;
        self.add_weight(0, &mut weight).map(|()| weight)
    }

    fn add_weight(&self, depth: usize, weight: &mut usize) -> Result<(), String> {
        *weight += 1 + self.as_str().map_or(0, |text| text.len() / BYTES_PER_STEP);
        if depth > DEEPEST_NESTING {
            return Err(limits::too_deep());
        }
        if *weight > MOST_ITEMS {
            return Err(limits::too_large());
        }
        match self {
            Self::List(list) => list.iter().try_for_each(|item| item.add_weight(depth + 1, weight)),
            Self::Map(map) => map.entries().iter().try_for_each(|(key, item)| {
                *weight += key.len() / BYTES_PER_STEP;
                item.add_weight(depth + 1, weight)
            }),
            Self::Struct(fields) => {
                fields.iter().try_for_each(|(_, item)| item.add_weight(depth + 1, weight))
            }
            Self::Pointer(Some(target)) => target.add_weight(depth + 1, weight),
            _ => Ok(()),
        }
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Float(number)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::String(text.into())
    }
}

impl From<Struct> for Value {
    fn from(fields: Struct) -> Self {
        Self::Struct(Arc::new(fields))
    }
}
