//! The names, labels and annotations of generated objects.

use drover_manifest::{Diagnostic, FieldPath, Finding, Severity, printable};
use serde_json::Value;

use crate::GROUP;
use crate::site::{Level, Site, entries, text};

/// The fields of a ClusterInstance that add to an object's metadata, and what each adds to.
pub(crate) const EXTRAS: [(&str, &str); 2] = [("extraAnnotations", "annotations"), ("extraLabels", "labels")];

/// Kubernetes' limit.
const LONGEST_LABEL_VALUE: usize = 63;

pub(crate) fn wave_key() -> String {
    format!("{GROUP}/sync-wave")
}

/// The wave in which an object is applied, unless its annotation is not a number.
pub(crate) fn wave(object: &Value) -> Option<i64> {
    object["metadata"]["annotations"][wave_key()].as_str().map_or(Some(0), |wave| wave.parse().ok())
}

/// What is wrong with a template's output, each as the end of a sentence about it.
pub(crate) fn faults(object: &Value) -> Vec<Diagnostic> {
    let metadata = &object["metadata"];
    let names = [
        ("apiVersion", &object["apiVersion"]),
        ("kind", &object["kind"]),
        ("metadata.name", &metadata["name"]),
    ];
    let missing = names.into_iter().filter(|(_, value)| text(value).is_empty()).map(|(field, _)| {
        Diagnostic::error(format!("has no text for `{field}`"))
            .help("a template prints one object, or only white space")
    });
    let mut faults: Vec<_> = missing.collect();
    for (_, field) in EXTRAS {
        if !metadata[field].is_object() && !metadata[field].is_null() {
            faults.push(Diagnostic::error(format!("has `{field}` that are not a mapping")));
        }
        for (key, _) in entries(&metadata[field]).filter(|(_, value)| !value.is_string() && !value.is_null())
        {
            let message =
                format!("has `{}` in its {field}, which a cluster takes only as text", printable(key));
            faults.push(Diagnostic::new(Severity::Warning, message).help("put the value in quotes"));
        }
    }
    faults
}

/// The value of the label that ties objects to their ClusterInstance.
pub(crate) fn owner(site: &Site, findings: &mut Vec<Finding>) -> String {
    let at = FieldPath::of(&["metadata", "name"]);
    let namespace = site.instance.namespace().unwrap_or_else(|| {
        let message = "it has no namespace, so the owned-by label assumes that of its `clusterName`";
        findings.push(Finding::warning(at.clone(), message).help("set `metadata.namespace`"));
        site.cluster_name()
    });
    let owner = format!("{namespace}_{}", site.instance.name().unwrap_or_default());
    if owner.len() > LONGEST_LABEL_VALUE {
        let message =
            format!("a cluster refuses its owned-by label, which is over {LONGEST_LABEL_VALUE} bytes");
        findings.push(Finding::warning(at, message).help("shorten the name or the namespace"));
    }
    owner
}

/// Adds the owner, and the extras of the first of `levels` that has any for this kind. What the template set stays.
pub(crate) fn complete(object: &mut Value, levels: &[&Level], owner: &str, findings: &mut Vec<Finding>) {
    let kind = text(&object["kind"]).to_owned();
    for (extras, field) in EXTRAS {
        let Some(level) = levels.iter().find(|level| level.fields[extras][&kind].is_object()) else {
            continue;
        };
        for (key, value) in entries(&level.fields[extras][&kind]) {
            if !add(object, field, key, value) {
                let message =
                    format!("`{}` is ignored, since the template sets it to something else", printable(key));
                let finding = Finding::warning(level.at.key(extras).key(&kind).key(key), message);
                findings.push(finding.help("remove it, or use a template of your own"));
            }
        }
    }
    add(object, "labels", &format!("{GROUP}/owned-by"), &owner.into());
}

/// Whether the key now has this value.
fn add(object: &mut Value, field: &str, key: &str, value: &Value) -> bool {
    let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else { return false };
    let section = metadata.entry(field).or_insert(Value::Null);
    if section.is_null() {
        *section = Value::Object(serde_json::Map::new());
    }
    section
        .as_object_mut()
        .is_some_and(|section| section.entry(key).or_insert_with(|| value.clone()) == value)
}
