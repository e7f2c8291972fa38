//! Reads objects that may be partial, or from any release of their controller.

use serde_json::Value;

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(crate) fn namespace(object: &Value) -> &str {
    text(&object["metadata"]["namespace"])
}

pub(crate) fn label<'a>(object: &'a Value, key: &str) -> &'a str {
    text(&object["metadata"]["labels"][key])
}

pub(crate) fn annotation<'a>(object: &'a Value, key: &str) -> &'a str {
    text(&object["metadata"]["annotations"][key])
}

pub(crate) fn is_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub(crate) fn owners(object: &Value) -> &[Value] {
    items(&object["metadata"]["ownerReferences"])
}

pub(crate) fn is_owned_by(object: &Value, owner: &Value) -> bool {
    owners(object).iter().any(|each| each["kind"] == owner["kind"] && each["name"] == name(owner))
}

/// The condition of this kind, if it has this status.
pub(crate) fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"])
        .iter()
        .find(|each| each["type"] == kind && each["status"] == status)
}

/// The message of a condition or a status, or else its reason.
pub(crate) fn words(condition: &Value) -> &str {
    let message = text(&condition["message"]);
    if message.is_empty() { text(&condition["reason"]) } else { message }
}
