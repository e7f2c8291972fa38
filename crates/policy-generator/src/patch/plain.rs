//! Applies, without starting a process, the patches for which kustomize only merges mappings.
//!
//! There a mapping merges, null deletes, and anything else replaces. Each function gives `None` wherever
//! kustomize might do something more, or fail, and the patches then go to kustomize.

use std::collections::HashSet;

use serde_json::{Map, Value};

use super::schemas::Schemas;
use crate::{identity, text_at};

/// The kinds, of any group, in which kustomize follows references to other objects.
const REFERRING_KINDS: &str = "APIService ClusterRole ClusterRoleBinding CronJob DaemonSet Deployment \
    HorizontalPodAutoscaler Ingress Job MutatingWebhookConfiguration Node PersistentVolume PersistentVolumeClaim \
    Pod PodTemplate ReplicaSet ReplicationController Role RoleBinding Service ServiceAccount StatefulSet \
    StorageClass ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration";

pub(super) fn apply(objects: &[Value], patches: &[Value], schemas: &Schemas) -> Option<Vec<Value>> {
    let mut identities = HashSet::new();
    let is_distinct = objects.iter().all(|object| identities.insert(identity(object)));
    if !is_distinct || !objects.iter().chain(patches).all(|each| is_plain_object(each) && is_plain(each)) {
        return None;
    }
    let mut objects = objects.to_vec();
    for patch in patches {
        let object = objects.iter_mut().find(|object| identity(object) == identity(patch))?;
        let namespace = text_at(patch, "/metadata/namespace");
        if text_at(object, "/metadata/namespace") != namespace {
            return None;
        }
        merge(object, patch, schemas, false)?;
        if namespace.is_empty() {
            object.get_mut("metadata")?.as_object_mut()?.remove("namespace");
        }
    }
    for object in &mut objects {
        let metadata = object.get_mut("metadata")?.as_object_mut()?;
        match metadata.get("annotations").and_then(Value::as_object) {
            Some(annotations) if !annotations.values().all(Value::is_string) => return None,
            Some(annotations) if !annotations.is_empty() => {}
            _ => drop(metadata.remove("annotations")),
        }
    }
    Some(objects)
}

/// Merges into a mapping. `patch` is a mapping, or null where the patch says nothing.
fn merge(target: &mut Value, patch: &Value, schemas: &Schemas, in_schema: bool) -> Option<()> {
    let in_schema = in_schema || schemas.may_describe(target) || schemas.may_describe(patch);
    let fields = target.as_object_mut()?;
    for (key, new) in patch.as_object().into_iter().flatten() {
        let old = fields.entry(key).or_insert(Value::Null);
        match (&*old, new) {
            (Value::Array(_), _) | (_, Value::Array(_)) if in_schema => return None,
            (_, Value::Null) => drop(fields.remove(key)),
            (Value::Null, Value::Object(_)) => {
                *old = Map::new().into();
                merge(old, new, schemas, in_schema)?;
            }
            (Value::Object(_), Value::Object(_)) => merge(old, new, schemas, in_schema)?,
            (Value::Null, _)
            | (Value::Array(_), Value::Array(_))
            | (Value::String(_) | Value::Bool(_) | Value::Number(_), Value::String(_))
            | (Value::Bool(_) | Value::Number(_), Value::Bool(_) | Value::Number(_)) => *old = new.clone(),
            // Shapes that differ are an error, and a number that replaces quoted text becomes text.
            _ => return None,
        }
    }
    // kustomize rewrites a list that merges by key even if the patch leaves it alone.
    for (_, untouched) in fields.iter_mut().filter(|(key, _)| patch.get(key).is_none()) {
        match untouched {
            Value::Array(_) if in_schema => return None,
            Value::Object(_) => merge(untouched, &Value::Null, schemas, in_schema)?,
            _ => {}
        }
    }
    Some(())
}

/// Whether kustomize reads nothing special in its kind and metadata.
fn is_plain_object(object: &Value) -> bool {
    let [_, kind, _] = identity(object);
    let metadata = &object["metadata"];
    let is_text_map = |map: &Value| {
        let is_plain_entry = |(key, value): (&String, &Value)| {
            let is_directive =
                ["config.kubernetes.io", "config.k8s.io"].iter().any(|group| key.contains(group));
            !is_directive && (value.is_string() || value.is_null())
        };
        map.as_object().map_or(map.is_null(), |entries| entries.iter().all(is_plain_entry))
    };
    !kind.ends_with("List")
        && !REFERRING_KINDS.split(' ').any(|referring| referring == kind)
        && metadata.get("namespace").is_none_or(Value::is_string)
        && is_text_map(&metadata["annotations"])
        && is_text_map(&metadata["labels"])
}

/// Whether it has no directive, and comes unchanged through kustomize's YAML and JSON.
fn is_plain(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.iter().all(|(key, field)| is_plain_key(key) && is_plain(field)),
        Value::Array(items) => items.iter().all(is_plain),
        Value::String(text) => is_plain_text(text),
        Value::Number(number) => number.is_i64(),
        Value::Bool(_) | Value::Null => true,
    }
}

fn is_plain_key(key: &str) -> bool {
    key.starts_with(|first: char| first.is_ascii_alphabetic())
        && key.chars().all(|character| character.is_ascii_graphic())
        && !["true", "false", "null"].iter().any(|word| key.eq_ignore_ascii_case(word))
}

fn is_plain_text(text: &str) -> bool {
    let is_ordinary =
        |character: char| matches!(character, ' '..='~' | '\n' | '\t') || character.is_alphanumeric();
    // Text takes the style of what it replaces, and Go cannot always read back a block that starts so.
    let is_indented_block = text.starts_with(['\t', '\n']) || (text.starts_with(' ') && text.contains('\n'));
    text.chars().all(is_ordinary) && !is_indented_block && text != "<<"
}
