//! A placement's selector: a Kubernetes label selector, or a plain mapping from labels to values.

use drover_manifest::schema::wrong_type;
use drover_manifest::{FieldPath, Finding};
use serde_json::{Map, Value, json};

/// The label selector for what was written.
pub(super) fn to_label_selector(written: &Map<String, Value>) -> Value {
    if label_selector_faults(written, &FieldPath::default()).is_empty() {
        return written.clone().into();
    }
    let mut labels: Vec<_> = written.iter().collect();
    labels.sort_by_key(|(key, _)| *key);
    let term = |(key, value): (&String, &Value)| match value.as_str() {
        Some("") => json!({ "key": key, "operator": "Exists" }),
        _ => json!({ "key": key, "operator": "In", "values": [value] }),
    };
    json!({ "matchExpressions": labels.into_iter().map(term).collect::<Value>() })
}

/// Why it is of neither form, judged as the form that it is nearer to.
pub(crate) fn faults(written: &Map<String, Value>, at: &FieldPath) -> Vec<Finding> {
    let as_selector = label_selector_faults(written, at);
    if as_selector.is_empty() || written.values().all(Value::is_string) {
        return Vec::new();
    }
    if written.iter().any(|(key, value)| key.starts_with("match") && (value.is_object() || value.is_array()))
    {
        return as_selector;
    }
    let wrong = written.iter().filter(|(_, value)| !value.is_string());
    wrong.map(|(key, value)| wrong_type(&at.key(key), "string", value)).collect()
}

/// The shapes that make up a label selector.
enum Shape {
    Text,
    List(&'static Shape),
    Map(&'static Shape),
    Fields(&'static [(&'static str, Shape)]),
}

const TERM: Shape =
    Shape::Fields(&[("key", Shape::Text), ("operator", Shape::Text), ("values", Shape::List(&Shape::Text))]);
const SELECTOR: Shape =
    Shape::Fields(&[("matchLabels", Shape::Map(&Shape::Text)), ("matchExpressions", Shape::List(&TERM))]);

fn label_selector_faults(written: &Map<String, Value>, at: &FieldPath) -> Vec<Finding> {
    SELECTOR.faults(&written.clone().into(), at)
}

impl Shape {
    /// As Go reads JSON: null fits anywhere, and the case of a field's name does not count.
    fn faults(&self, value: &Value, at: &FieldPath) -> Vec<Finding> {
        match (self, value) {
            (_, Value::Null) | (Self::Text, Value::String(_)) => Vec::new(),
            (Self::List(shape), Value::Array(items)) => items
                .iter()
                .enumerate()
                .flat_map(|(index, item)| shape.faults(item, &at.index(index)))
                .collect(),
            (Self::Map(shape), Value::Object(fields)) => {
                fields.iter().flat_map(|(key, field)| shape.faults(field, &at.key(key))).collect()
            }
            (Self::Fields(known), Value::Object(fields)) => {
                let check = |(key, field): (&String, &Value)| {
                    if let Some((_, shape)) = known.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)) {
                        return shape.faults(field, &at.key(key));
                    }
                    let names: Vec<_> = known.iter().map(|(name, _)| *name).collect();
                    vec![Finding::not_one_of(at.key(key), "selector field", key, &names)]
                };
                fields.iter().flat_map(check).collect()
            }
            (Self::Text, _) => vec![wrong_type(at, "string", value)],
            (Self::List(_), _) => vec![wrong_type(at, "array", value)],
            (Self::Map(_) | Self::Fields(_), _) => vec![wrong_type(at, "object", value)],
        }
    }
}
