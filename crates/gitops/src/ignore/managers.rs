//! Copies the fields that some managers own, as `metadata.managedFields` records them.

use serde_json::{Map, Value};

pub(super) fn overlay(managers: &[String], live: &Value, onto: &mut Value) {
    let entries = live["metadata"]["managedFields"].as_array().map_or(&[][..], Vec::as_slice);
    for entry in entries.iter().filter(|entry| managers.iter().any(|manager| entry["manager"] == **manager)) {
        let everyones: Vec<_> = entries.iter().map(|entry| &entry["fieldsV1"]).collect();
        copy(&entry["fieldsV1"], &everyones, live, onto);
    }
}

fn copy(owned: &Value, everyones: &[&Value], live: &Value, onto: &mut Value) {
    for (member, owned) in owned.as_object().into_iter().flatten() {
        let pair = match member.split_once(':') {
            Some(("f", name)) => live.get(name).zip(onto.get_mut(name)),
            Some(("i", at)) => at.parse::<usize>().ok().and_then(|at| live.get(at).zip(onto.get_mut(at))),
            Some(("k", key)) => serde_json::from_str(key)
                .ok()
                .and_then(|key| live.get(position(live, &key)?).zip(onto.get_mut(position(onto, &key)?))),
            // A member of a set (`v:`) is its own value, and `.` is only the parent's presence.
            _ => None,
        };
        let Some((live, onto)) = pair else { continue };
        let everyones: Vec<_> = everyones.iter().filter_map(|fields| fields.get(member)).collect();
        // Without the schema, a map is known to be owned as one value by having fields that nobody owns singly.
        let is_one_value = everyones.iter().all(|fields| is_bare(fields)) && !is_bare(live);
        if is_one_value {
            onto.clone_from(live);
        } else {
            copy(owned, &everyones, live, onto);
        }
    }
}

fn is_bare(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty)
}

/// A manifest may leave out the part of a key that has a default, such as a port's protocol.
fn position(list: &Value, key: &Map<String, Value>) -> Option<usize> {
    let items = list.as_array()?;
    let is_exact = |item: &Value| key.iter().all(|(name, value)| item[name] == *value);
    let is_partial = |item: &Value| {
        key.keys().any(|name| item.get(name).is_some())
            && key.iter().all(|(name, value)| item.get(name).is_none_or(|own| own == value))
    };
    items.iter().position(is_exact).or_else(|| items.iter().position(is_partial))
}
