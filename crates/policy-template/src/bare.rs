//! The objects that go into no policy.

use std::collections::HashMap;
use std::path::Path;

use drover_manifest::{Finding, printable};
use serde_json::Value;

use crate::template::{Entry, nonempty};

/// Bare objects, in the order of their entries. Upstream files each entry's under a name, and keeps the last.
#[derive(Default)]
pub(crate) struct BareObjects {
    groups: Vec<Vec<Value>>,
    positions: HashMap<String, usize>,
}

impl BareObjects {
    /// Adds one entry's objects.
    pub fn add(&mut self, entry: &Entry<'_>, objects: Vec<Value>, findings: &mut Vec<Finding>) {
        let file = entry.shown_file();
        let identities: Option<Vec<_>> = objects.iter().map(identity).collect();
        let (key, what) = match identities.as_deref() {
            Some([only]) => (only.join("-"), printable(&only.join(" "))),
            Some([]) => {
                return findings.push(Finding::error(entry.file_field(), format!("{file} has no objects")));
            }
            Some(_) => {
                (format!("Multiple-{}", Path::new(entry.file_name).with_extension("").display()), file)
            }
            None => {
                let message = format!("{file} has an object without a `kind` or a `metadata.name`");
                let help = "outside a policy an object needs both, as text";
                return findings.push(Finding::error(entry.file_field(), message).help(help));
            }
        };
        let earlier = self.positions.insert(key, self.groups.len()).and_then(|at| self.groups.get_mut(at));
        if earlier.map(std::mem::take).is_some_and(|earlier| earlier != objects) {
            let message = format!("{what} replaces what an earlier entry generated, which is dropped");
            let help = "remove one of the entries, or put them in policies";
            findings.push(Finding::warning(entry.file_field(), message).help(help));
        }
        self.groups.push(objects);
    }

    pub fn into_objects(self) -> impl Iterator<Item = Value> {
        let mut objects = Vec::new();
        self.groups.into_iter().flatten().for_each(|object| as_kustomize_reads(object, &mut objects));
        objects.into_iter()
    }
}

/// kustomize opens Lists, makes every annotation text, and drops `annotations` if there are none.
fn as_kustomize_reads(mut object: Value, objects: &mut Vec<Value>) {
    let is_list = object["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    if let Some(Value::Array(items)) = object.get_mut("items").filter(|_| is_list) {
        return items.drain(..).filter(Value::is_object).for_each(|item| as_kustomize_reads(item, objects));
    }
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut)
        && let Some(Value::Object(mut annotations)) = metadata.remove("annotations")
        && !annotations.is_empty()
    {
        for value in annotations.values_mut().filter(|value| !value.is_string()) {
            *value = if value.is_array() || value.is_object() { "".into() } else { value.to_string().into() };
        }
        metadata.insert("annotations".to_owned(), annotations.into());
    }
    objects.push(object);
}

/// Kind, name and any namespace.
fn identity(object: &Value) -> Option<Vec<&str>> {
    let mut parts = vec![nonempty(&object["kind"])?, nonempty(&object["metadata"]["name"])?];
    match &object["metadata"]["namespace"] {
        Value::Null => {}
        namespace => parts.push(namespace.as_str()?),
    }
    Some(parts)
}
