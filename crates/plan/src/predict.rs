//! What a live object becomes when its source is applied, worked out without a dry run.

pub mod quantity;

use std::collections::HashSet;

use serde_json::{Map, Value};

use crate::diff::{LAST_APPLIED, essence};
use crate::{items, text};

/// The field managers whose fields a sync takes over, and drops when the source does.
const MANAGERS: [&str; 2] = ["drover-gitops", "argocd-controller"];

/// Mappings of users' own keys, in which an empty value counts.
const FREE_FORM: [&str; 8] =
    ["labels", "annotations", "data", "binaryData", "matchLabels", "nodeSelector", "selector", "parameters"];

/// Fields of Kubernetes' own kinds in which a zero is stored, and means something other than absence.
const ZERO_COUNTS: [&str; 10] = [
    "allowPrivilegeEscalation",
    "automountServiceAccountToken",
    "enableServiceLinks",
    "fsGroup",
    "maxUnavailable",
    "minAvailable",
    "runAsGroup",
    "runAsUser",
    "storageClassName",
    "ttlSecondsAfterFinished",
];

/// What Kubernetes' own kinds get by default inside lists that are replaced whole, each value as JSON.
const BUILT_IN_DEFAULTS: [(&str, &str); 12] = [
    ("protocol", "\"TCP\""),
    ("apiGroup", "\"rbac.authorization.k8s.io\""),
    ("apiVersion", "\"v1\""),
    ("kind", "\"PersistentVolumeClaim\""),
    ("volumeMode", "\"Filesystem\""),
    ("status", "{\"phase\":\"Pending\"}"),
    ("scope", "\"*\""),
    ("scheme", "\"HTTP\""),
    ("port", "443"),
    ("defaultMode", "420"),
    ("expirationSeconds", "3600"),
    ("weight", "1"),
];

/// The values that a server gives to fields, by the field's name.
#[derive(Clone, Debug, Default)]
pub struct Defaults(HashSet<(String, String)>);

impl Defaults {
    /// Notes every default in an OpenAPI document.
    pub fn learn(&mut self, schema: &Value) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            self.0.extend(field.get("default").map(|value| (name.clone(), value.to_string())));
        }
        schema.as_object().into_iter().flatten().for_each(|(_, inner)| self.learn(inner));
    }
}

/// Whether an API group is Kubernetes' own, whose objects are normalised when they are stored.
pub fn is_built_in(group: &str) -> bool {
    !group.contains('.') || group.ends_with(".k8s.io")
}

/// `live` with `desired` applied. It equals `live` if they differ only by defaults and spelling.
pub fn applied(live: &Value, desired: Value, defaults: &Defaults) -> Value {
    let managers = items(&live["metadata"]["managedFields"]);
    // What a manager has written with an update includes the defaults, so only an apply says what its source had.
    let is_sync = |entry: &&Value| MANAGERS.contains(&text(&entry["manager"]));
    let own: Vec<_> = managers
        .iter()
        .filter(is_sync)
        .filter(|entry| entry["operation"] == "Apply")
        .map(|entry| &entry["fieldsV1"])
        .collect();
    let last: Option<Value> = serde_json::from_str(text(&live["metadata"]["annotations"][LAST_APPLIED])).ok();
    let last = last.filter(|_| own.is_empty()).map(essence);
    let others = managers
        .iter()
        .filter(|entry| !is_sync(entry) && last.is_none())
        .map(|entry| &entry["fieldsV1"])
        .collect();
    let all = managers.iter().map(|entry| &entry["fieldsV1"]).collect();
    let owners = Owners { own, others, all, last: last.as_ref(), is_atomic: false };
    let group = text(&live["apiVersion"]).split_once('/').map_or("", |(group, _)| group);
    let merger = Merger { defaults, is_built_in: is_built_in(group) };

    let (before, mut desired) = (essence(live.clone()), essence(desired));
    crate::overlay(&mut desired, &serde_json::json!({"apiVersion": live["apiVersion"]}));
    let mut after = merger.value(&before, &desired, &owners, ["", ""]);
    if after == before {
        return live.clone();
    }
    // Consequences depend on these, and no diff shows them.
    crate::overlay(
        &mut after,
        &serde_json::json!({"metadata": {"uid": live["metadata"]["uid"]}, "status": live["status"]}),
    );
    after
}

/// Who has set what, at one place in an object.
#[derive(Default)]
struct Owners<'a> {
    /// The sync's field sets.
    own: Vec<&'a Value>,
    /// The field sets that keep a field which the sync drops.
    others: Vec<&'a Value>,
    all: Vec<&'a Value>,
    /// What client-side apply was last given.
    last: Option<&'a Value>,
    /// Inside something that is replaced whole.
    is_atomic: bool,
}

impl<'a> Owners<'a> {
    fn at(&self, step: &str, last: Option<&'a Value>) -> Self {
        let [own, others, all] = [&self.own, &self.others, &self.all]
            .map(|sets| sets.iter().filter_map(|set| set.get(step)).collect());
        Self { own, others, all, last, is_atomic: self.is_atomic }
    }

    fn was_in_source(&self) -> bool {
        !self.own.is_empty() || self.last.is_some()
    }
}

struct Merger<'a> {
    defaults: &'a Defaults,
    is_built_in: bool,
}

impl Merger<'_> {
    /// `keys` are those of the parent and of the value itself.
    fn value(&self, live: &Value, desired: &Value, owners: &Owners<'_>, keys: [&str; 2]) -> Value {
        match (live, desired) {
            (Value::Object(live), Value::Object(desired)) => {
                self.mapping(live, desired, owners, keys[1]).into()
            }
            (Value::Array(live), Value::Array(desired)) => self.list(live, desired, owners, keys).into(),
            _ if live.is_f64() != desired.is_f64()
                && live.is_number()
                && live.as_f64() == desired.as_f64() =>
            {
                live.clone()
            }
            _ if self.is_built_in && quantity::is_field(keys) && quantity::are_equal(live, desired) => {
                live.clone()
            }
            _ => desired.clone(),
        }
    }

    fn mapping(
        &self,
        live: &Map<String, Value>,
        desired: &Map<String, Value>,
        owners: &Owners<'_>,
        name: &str,
    ) -> Map<String, Value> {
        let is_leaf = |set: &&Value| set.as_object().is_some_and(Map::is_empty);
        let is_whole = !desired.is_empty() && !owners.own.is_empty() && owners.all.iter().all(is_leaf);
        let is_free_form = FREE_FORM.contains(&name);
        let mut merged = Map::new();
        for (key, field) in live {
            let mut inner = owners.at(&format!("f:{key}"), owners.last.and_then(|last| last.get(key)));
            inner.is_atomic |= is_whole;
            let is_dropped = match inner.is_atomic {
                true => inner.was_in_source() || is_free_form || !self.is_default(key, field),
                false => inner.was_in_source(),
            };
            let kept = match desired.get(key).filter(|wanted| !wanted.is_null()) {
                Some(wanted) => Some(self.value(field, wanted, &inner, [name, key])),
                None if !is_dropped || is_empty(field) => Some(field.clone()),
                None if field.is_object()
                    && (!inner.others.is_empty() || inner.last.is_some() || name == "metadata") =>
                {
                    Some(self.value(field, &Map::new().into(), &inner, [name, key]))
                        .filter(|rest| !is_empty(rest))
                }
                None if inner.others.is_empty() => None,
                None if field.is_array() && !inner.own.iter().all(is_leaf) => {
                    Some(self.value(field, &Value::Array(Vec::new()), &inner, [name, key]))
                }
                None => Some(field.clone()),
            };
            merged.extend(kept.map(|kept| (key.clone(), kept)));
        }
        let is_left_out = |key: &str, field: &Value| {
            let is_omitted =
                self.is_built_in && !is_free_form && is_zero(field) && !ZERO_COUNTS.contains(&key);
            is_omitted || is_empty(field)
        };
        let added =
            desired.iter().filter(|(key, field)| !live.contains_key(*key) && !is_left_out(key, field));
        merged.extend(added.map(|(key, field)| (key.clone(), field.clone())));
        merged
    }

    fn list(&self, live: &[Value], desired: &[Value], owners: &Owners<'_>, keys: [&str; 2]) -> Vec<Value> {
        let steps = owners.all.iter().filter_map(|set| set.as_object()).flat_map(Map::keys);
        let steps: Vec<(&String, Value)> = steps
            .filter_map(|step| {
                Some((step, serde_json::from_str(step.strip_prefix("k:").or(step.strip_prefix("v:"))?).ok()?))
            })
            .collect();
        let last = owners.last.map_or(&[][..], items);
        if steps.is_empty() {
            let item = |(index, wanted): (usize, &Value)| match live.get(index) {
                Some(item) => self.value(
                    item,
                    wanted,
                    &Owners { last: last.get(index), is_atomic: true, ..Owners::default() },
                    keys,
                ),
                None => wanted.clone(),
            };
            return desired.iter().enumerate().map(item).collect();
        }
        let (mut merged, mut slots, mut wanted) =
            (Vec::new(), Vec::new(), desired.iter().cloned().map(|item| (item, false)).collect::<Vec<_>>());
        for item in live {
            let Some((step, key)) = steps.iter().find(|(_, key)| has_key(item, key)) else {
                merged.extend((!desired.contains(item)).then(|| item.clone()));
                continue;
            };
            let inner = owners.at(step, last.iter().find(|each| has_key(each, key)));
            match wanted.iter_mut().find(|(each, is_taken)| !is_taken && has_key(each, key)) {
                Some(found) => {
                    *found = (self.value(item, &found.0, &inner, keys), true);
                    slots.push(merged.len());
                    merged.push(Value::Null);
                }
                None if inner.was_in_source() && inner.others.is_empty() => {}
                None => merged.push(item.clone()),
            }
        }
        // The source's items take each other's places, so that only a change of their own order shows.
        let mut slots = slots.into_iter();
        for (item, _) in wanted {
            match slots.next() {
                Some(slot) => merged[slot] = item,
                None => merged.push(item),
            }
        }
        merged
    }

    fn is_default(&self, key: &str, value: &Value) -> bool {
        let json = value.to_string();
        match self.is_built_in {
            true => is_zero(value) || BUILT_IN_DEFAULTS.contains(&(key, &json)),
            false => self.defaults.0.contains(&(key.to_owned(), json)),
        }
    }
}

/// A source may leave out a part of the key that has a default, such as a port's protocol.
fn has_key(item: &Value, key: &Value) -> bool {
    match key.as_object() {
        Some(parts) => parts.iter().all(|(name, part)| item.get(name).is_none_or(|own| own == part)),
        None => item == key,
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_empty),
        Value::Array(items) => items.is_empty(),
        other => other.is_null(),
    }
}

/// Kubernetes' own kinds leave most of these out.
fn is_zero(value: &Value) -> bool {
    *value == false || *value == 0 || *value == ""
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The spec that results, where `drover-gitops` and another manager own these fields of it.
    fn spec(version: &str, live: &Value, own: Value, other: Value, desired: Value) -> Value {
        let entry = |manager, fields| json!({"manager": manager, "operation": "Apply", "fieldsV1": {"f:spec": fields}});
        let metadata =
            json!({"name": "a", "managedFields": [entry("drover-gitops", own), entry("other", other)]});
        let mut defaults = Defaults::default();
        defaults.learn(&json!({"items": {"properties": {"role": {"default": "master"}}}}));
        let live = json!({"apiVersion": version, "metadata": metadata, "spec": live});
        applied(&live, json!({"metadata": {"name": "a"}, "spec": desired}), &defaults)["spec"].clone()
    }

    #[test]
    fn defaults_and_spelling_are_no_change() {
        let live = json!({"limits": {"cpu": "2", "memory": "1Gi"}, "policy": "Always", "block": {}, "ports": [{"port": 80, "protocol": "TCP"}]});
        let own = json!({"f:limits": {"f:cpu": {}, "f:memory": {}}, "f:block": {}, "f:ports": {}});
        let desired = json!({"limits": {"cpu": "2000m", "memory": "1024Mi"}, "other": {"a": []}, "paused": false, "ports": [{"port": 80}]});
        assert_eq!(spec("apps/v1", &live, own, json!({}), desired), live);
        let live = json!({"nodes": [{"name": "a", "role": "master"}]});
        assert_eq!(
            spec("a.example/v1", &live, json!({"f:nodes": {}}), json!({}), json!({"nodes": [{"name": "a"}]})),
            live
        );
    }

    #[test]
    fn what_the_source_drops_goes_unless_another_manager_has_it() {
        let live = json!({"a": 1, "shared": 2, "theirs": 3, "files": [{"path": "/a", "mode": 384}], "labels": {"x": ""}});
        let own = json!({"f:a": {}, "f:shared": {}, "f:files": {}, "f:labels": {"f:x": {}}});
        let desired = json!({"files": [{"path": "/a"}], "labels": {"y": ""}});
        let expected = json!({"shared": 2, "theirs": 3, "files": [{"path": "/a"}], "labels": {"y": ""}});
        assert_eq!(
            spec("a.example/v1", &live, own, json!({"f:shared": {}, "f:theirs": {}}), desired),
            expected
        );
    }

    #[test]
    fn a_keyed_list_keeps_others_items_and_its_items_defaults() {
        let live = json!({"pods": [{"name": "sidecar"}, {"name": "a", "image": "1", "pull": "Always"}, {"name": "b"}]});
        let own = json!({"f:pods": {r#"k:{"name":"a"}"#: {"f:name": {}, "f:image": {}}, r#"k:{"name":"b"}"#: {"f:name": {}}}});
        let other = json!({"f:pods": {r#"k:{"name":"sidecar"}"#: {}}});
        let expected = json!({"pods": [{"name": "sidecar"}, {"name": "a", "image": "2", "pull": "Always"}]});
        assert_eq!(spec("v1", &live, own, other, json!({"pods": [{"name": "a", "image": "2"}]})), expected);
    }

    #[test]
    fn after_a_client_side_apply_the_annotation_says_what_the_source_had() {
        let fields = json!({"f:spec": {"f:a": {}, "f:default": {}}});
        let manager = json!({"manager": "argocd-controller", "operation": "Update", "fieldsV1": fields});
        let metadata =
            json!({"annotations": {LAST_APPLIED: r#"{"spec": {"a": 1}}"#}, "managedFields": [manager]});
        let live = json!({"apiVersion": "v1", "metadata": metadata, "spec": {"a": 1, "default": 2}});
        assert_eq!(applied(&live, json!({"spec": {}}), &Defaults::default())["spec"], json!({"default": 2}));
    }
}
