//! The rule for laying an entry's values over a source object's.

use drover_manifest::{FieldPath, Finding, printable};
use serde_json::{Map, Value};

use crate::template::Entry;

type Fields = Map<String, Value>;

/// Merges for one entry. Its recursion is bounded by the depth that the YAML reader allows.
pub(crate) struct Overlay<'a> {
    pub entry: &'a Entry<'a>,
    pub findings: &'a mut Vec<Finding>,
}

fn is_placeholder(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.is_empty() || text.starts_with('$'))
}

impl Overlay<'_> {
    /// Merges `values` into `source`, and removes the placeholders that they leave unfilled.
    ///
    /// Only the mappings that `values` reach lose their placeholders: deeper ones keep them.
    pub fn mapping(&mut self, source: &mut Fields, values: &Fields, at: &FieldPath) {
        source.retain(|_, field| !is_placeholder(field));
        for (key, value) in values {
            match source.get_mut(key) {
                Some(field) if !field.is_null() => self.field(field, value, key, at),
                _ => drop(source.insert(key.clone(), value.clone())),
            }
        }
    }

    fn field(&mut self, field: &mut Value, value: &Value, key: &str, parent: &FieldPath) {
        match (&mut *field, value) {
            (_, Value::Null) => self.kept(parent.key(key), &format!("an empty `{}`", printable(key))),
            (Value::Object(fields), Value::Object(values)) => self.mapping(fields, values, &parent.key(key)),
            (Value::Object(_), _) => self.mismatch(parent.key(key), "a mapping"),
            (Value::Array(items), _) if items.first().is_some_and(Value::is_object) => match value.as_array()
            {
                Some(values) => self.list(items, values, parent.key(key)),
                None => self.mismatch(parent.key(key), "a list"),
            },
            _ => *field = value.clone(),
        }
    }

    /// Lists of mappings are merged by position.
    fn list(&mut self, items: &mut Vec<Value>, values: &[Value], at: FieldPath) {
        if !items.iter().all(Value::is_object) {
            let file = self.entry.shown_file();
            let message =
                format!("this list mixes mappings with other items in {file}, so it cannot be merged");
            return self.findings.push(Finding::error(at, message).help(own_copy(self.entry)));
        }
        if values.is_empty() {
            return self.kept(at, "an empty list");
        }
        for (index, value) in values.iter().enumerate() {
            match (items.get_mut(index).and_then(Value::as_object_mut), value.as_object()) {
                (Some(fields), Some(values)) => self.mapping(fields, values, &at.index(index)),
                (None, Some(_)) => items.push(value.clone()),
                (_, None) => self.mismatch(at.index(index), "a mapping"),
            }
        }
    }

    fn kept(&mut self, at: FieldPath, what: &str) {
        let message = format!("{what} removes nothing: the value in {} stays", self.entry.shown_file());
        self.findings.push(Finding::warning(at, message).help(own_copy(self.entry)));
    }

    fn mismatch(&mut self, at: FieldPath, shape: &str) {
        let message = format!("`{at}` must be {shape}, as it is in {}", self.entry.shown_file());
        self.findings.push(Finding::error(at, message).help(own_copy(self.entry)));
    }
}

fn own_copy(entry: &Entry<'_>) -> String {
    format!("to replace the value whole, keep a copy of {} without it in source-crs", entry.shown_file())
}
