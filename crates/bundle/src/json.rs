//! Reading objects whose parts may be missing.

use serde_json::Value;

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn texts(value: &Value) -> Vec<&str> {
    items(value).iter().filter_map(Value::as_str).collect()
}

pub(crate) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// What tells an object from all others in a cluster.
pub(crate) fn identity(object: &Value) -> [String; 4] {
    let group = text(&object["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
    [group, text(&object["kind"]), text(&object["metadata"]["namespace"]), name(object)].map(str::to_owned)
}

/// Changes a list, which is made if it is missing.
pub(crate) fn edit_list(list: &mut Value, edit: impl FnOnce(&mut Vec<Value>)) {
    let mut items = if let Value::Array(items) = list.take() { items } else { Vec::new() };
    edit(&mut items);
    *list = items.into();
}

/// A mapping less its null fields.
pub(crate) fn without_nulls(mut value: Value) -> Value {
    value.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, field| !field.is_null()));
    value
}
