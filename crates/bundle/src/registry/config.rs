//! An administrator's changes to an operator's Deployments.

use serde_json::{Value, json};

use crate::json::{edit_list, items};

pub(crate) fn config_schema() -> Value {
    let mapping = json!({"type": "object"});
    let texts = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let list = json!({"type": "array", "items": mapping});
    let named = json!({"type": "array", "items": {"type": "object", "required": ["name"]}});
    let affinities = json!({"nodeAffinity": mapping, "podAffinity": mapping, "podAntiAffinity": mapping});
    json!({"type": "object", "properties": {
        "affinity": {"type": "object", "properties": affinities},
        "annotations": texts,
        "env": named,
        "envFrom": list,
        "nodeSelector": texts,
        "resources": {"type": "object", "properties": {"claims": list, "limits": mapping, "requests": mapping}},
        "tolerations": list,
        "volumeMounts": named,
        "volumes": named,
    }})
}

pub(super) fn apply(config: &Value, deployment: &mut Value) {
    for (key, value) in config["annotations"].as_object().into_iter().flatten() {
        deployment["metadata"]["annotations"][key] = value.clone();
        let own = &mut deployment["spec"]["template"]["metadata"]["annotations"][key];
        if own.is_null() {
            *own = value.clone();
        }
    }
    let pod = &mut deployment["spec"]["template"]["spec"];
    for container in pod["containers"].as_array_mut().into_iter().flatten() {
        merge(container, config, "env", has_same_name);
        merge(container, config, "volumeMounts", has_same_name);
        merge(container, config, "envFrom", Value::eq);
        replace(container, config, "resources");
    }
    merge(pod, config, "volumes", has_same_name);
    merge(pod, config, "tolerations", Value::eq);
    replace(pod, config, "nodeSelector");
    if let Some(wanted) = config["affinity"].as_object() {
        // Each part that is given replaces the bundle's, and whatever is given empty is removed.
        let mut affinity =
            pod["affinity"].as_object().filter(|_| !wanted.is_empty()).cloned().unwrap_or_default();
        affinity.extend(wanted.clone().into_iter().filter(|(_, part)| !part.is_null()));
        affinity.retain(|_, part| !is_hollow(part));
        match affinity.is_empty() {
            true => drop(pod.as_object_mut().map(|fields| fields.remove("affinity"))),
            false => pod["affinity"] = affinity.into(),
        }
    }
}

fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_hollow),
        Value::Array(items) => items.is_empty(),
        other => other.is_null(),
    }
}

fn has_same_name(one: &Value, other: &Value) -> bool {
    one["name"] == other["name"]
}

fn merge(owner: &mut Value, config: &Value, field: &str, is_same: fn(&Value, &Value) -> bool) {
    for wanted in items(&config[field]) {
        edit_list(&mut owner[field], |list| match list.iter_mut().find(|item| is_same(item, wanted)) {
            Some(item) => *item = wanted.clone(),
            None => list.push(wanted.clone()),
        });
    }
}

fn replace(owner: &mut Value, config: &Value, field: &str) {
    if !config[field].is_null() {
        owner[field] = config[field].clone();
    }
}
