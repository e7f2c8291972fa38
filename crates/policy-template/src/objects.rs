//! Makes an entry's objects from the documents of its source file.

use std::collections::BTreeSet;

use drover_generator::Parsed;
use drover_manifest::{Finding, printable};
use serde_json::{Map, Value};

use crate::overlay::Overlay;
use crate::template::{Entry, SECTIONS, nonempty};

const POOL_PLACEHOLDER: &str = "$mcp";

/// The sections that cannot be given for a file of several documents.
const SINGLE_DOCUMENT_SECTIONS: [&str; 3] = ["spec", "data", "status"];

/// The objects, with the pool's name and the entry's values in them. `None` if the file cannot be used.
pub(crate) fn build(
    source: &Parsed,
    entry: &Entry<'_>,
    mcp: Option<&str>,
    findings: &mut Vec<Finding>,
) -> Option<Vec<Value>> {
    let (file, count) = (entry.shown_file(), source.documents.len());
    let is_given = |name: &&str| entry.section(name).is_some_and(|values| !values.is_empty());
    if let Some(section) = SINGLE_DOCUMENT_SECTIONS.into_iter().find(is_given).filter(|_| count > 1) {
        let message = format!("{file} has {count} documents, so `{section}` cannot be laid over it");
        findings
            .push(Finding::error(entry.at.key(section), message).help("give each object a file of its own"));
        return None;
    }
    let mut objects = Vec::with_capacity(count);
    for document in &source.documents {
        let mut object = document.value().clone();
        let built = mcp
            .map_or(Ok(()), |pool| name_pool(&mut object, pool))
            .and_then(|()| apply(&mut object, entry, findings));
        if let Err(fault) = built {
            findings
                .push(Finding::error(entry.file_field(), format!("{} {fault}", printable(document.file()))));
            return None;
        }
        objects.push(object);
    }
    findings.extend(unfilled(&objects, entry, mcp));
    Some(objects)
}

/// Replaces `$mcp` in every key and every text.
fn name_pool(value: &mut Value, pool: &str) -> Result<(), String> {
    match value {
        Value::String(text) if text.contains(POOL_PLACEHOLDER) => {
            *text = text.replace(POOL_PLACEHOLDER, pool)
        }
        Value::Array(items) => items.iter_mut().try_for_each(|item| name_pool(item, pool))?,
        Value::Object(fields) => {
            fields.values_mut().try_for_each(|field| name_pool(field, pool))?;
            if fields.keys().any(|key| key.contains(POOL_PLACEHOLDER)) {
                for (key, field) in std::mem::take(fields) {
                    let key = key.replace(POOL_PLACEHOLDER, pool);
                    if fields.insert(key.clone(), field).is_some() {
                        return Err(format!(
                            "has the key `{}` twice once `$mcp` is replaced",
                            printable(&key)
                        ));
                    }
                }
            }
        }
        _ => {}
    }
    Ok(())
}

/// The error is a fault of the source file. Those of the entry go to `findings`.
fn apply(object: &mut Value, entry: &Entry<'_>, findings: &mut Vec<Finding>) -> Result<(), String> {
    let object = object.as_object_mut().ok_or("has a document that is not a mapping")?;
    let mut overlay = Overlay { entry, findings };
    let given = &entry.fields["metadata"];
    for key in ["name", "namespace"] {
        if let Some(text) = nonempty(&given[key]) {
            metadata(object)?.insert(key.to_owned(), text.into());
        }
    }
    for key in ["labels", "annotations"] {
        if let Some(values) = given[key].as_object().filter(|values| !values.is_empty()) {
            overlay.mapping(mapping(metadata(object)?, key)?, values, &entry.at.key("metadata").key(key));
        }
    }
    for section in SECTIONS {
        let values = entry.section(section);
        // Release 4.17 leaves `stringData` alone, placeholders and all.
        let is_cleaned = section != "stringData" && object.get(section).is_some_and(|found| !found.is_null());
        if values.is_some() || is_cleaned {
            overlay.mapping(mapping(object, section)?, values.unwrap_or(&Map::new()), &entry.at.key(section));
        }
    }
    Ok(())
}

fn metadata(object: &mut Map<String, Value>) -> Result<&mut Map<String, Value>, &'static str> {
    object
        .get_mut("metadata")
        .and_then(Value::as_object_mut)
        .ok_or("has no `metadata` to lay this entry's over")
}

/// The mapping under `key`, which is made if there is none.
fn mapping<'a>(parent: &'a mut Map<String, Value>, key: &str) -> Result<&'a mut Map<String, Value>, String> {
    let field = parent.entry(key).or_insert(Value::Null);
    if field.is_null() {
        *field = Map::new().into();
    }
    field.as_object_mut().ok_or_else(|| format!("has a `{key}` that is not a mapping"))
}

/// The warning for placeholders that would reach clusters as they are.
fn unfilled(objects: &[Value], entry: &Entry<'_>, mcp: Option<&str>) -> Option<Finding> {
    let mut left = BTreeSet::new();
    objects.iter().for_each(|object| placeholders(object, &mut left));
    let first = *left.first()?;
    let help = match (left.contains(POOL_PLACEHOLDER), mcp) {
        (true, None) => "set `spec.mcp` to the name of a MachineConfigPool",
        (true, Some(_)) if first == POOL_PLACEHOLDER => {
            "`$mcp` is replaced only in source files: write the pool's name here"
        }
        _ => "give each a value in this entry",
    };
    let names: Vec<_> = left.iter().map(|name| format!("`{name}`")).collect();
    let message = format!("{} is generated with {} unfilled", entry.shown_file(), names.join(", "));
    Some(Finding::warning(entry.file_field(), message).help(help))
}

fn placeholders<'a>(value: &'a Value, found: &mut BTreeSet<&'a str>) {
    match value {
        Value::String(text) if text.contains(POOL_PLACEHOLDER) => drop(found.insert(POOL_PLACEHOLDER)),
        Value::String(text) if is_placeholder_name(text) => drop(found.insert(text)),
        Value::Array(items) => items.iter().for_each(|item| placeholders(item, found)),
        // A password may look like a placeholder, and must not be printed.
        Value::Object(fields) if value["kind"] != "Secret" => {
            found.extend(fields.keys().any(|key| key.contains(POOL_PLACEHOLDER)).then_some(POOL_PLACEHOLDER));
            fields.values().for_each(|field| placeholders(field, found));
        }
        _ => {}
    }
}

/// `$likeThis`. Shell variables, which are in capitals, and `$1` are meant as they are.
fn is_placeholder_name(text: &str) -> bool {
    text.strip_prefix('$').is_some_and(|name| {
        name.starts_with(|first: char| first.is_ascii_lowercase())
            && name.chars().all(|character| character.is_ascii_alphanumeric() || "_-".contains(character))
    })
}
