//! Brings a config into the shape that the schema gives.

use std::collections::HashSet;

use drover_manifest::schema::wrong_type;
use drover_manifest::{FieldPath, Finding, printable};
use serde_json::{Map, Value};

use crate::schema::{Field, Identity, Shape, items};

/// `value` with only the fields that spec 3.`minor` knows and that have the right type. Lists keep their
/// length, so that later findings still point at the right item.
pub(crate) fn normalise(
    value: &Value,
    shape: &Shape,
    minor: u8,
    at: &FieldPath,
    findings: &mut Vec<Finding>,
) -> Value {
    let expected = match (shape, value) {
        (Shape::Object(known), Value::Object(fields)) => return object(fields, known, minor, at, findings),
        (Shape::List(item, _), Value::Array(list)) => {
            let each = |(index, value)| normalise(value, item, minor, &at.index(index), findings);
            return list.iter().enumerate().map(each).collect();
        }
        (Shape::Text, Value::String(_)) | (Shape::Flag, Value::Bool(_)) => return value.clone(),
        (Shape::Integer, _) if value.is_i64() => return value.clone(),
        (Shape::Object(_), _) => "object",
        (Shape::List(..), _) => "array",
        (Shape::Text, _) => "string",
        (Shape::Flag, _) => "boolean",
        (Shape::Integer, _) => "integer",
    };
    findings.push(wrong_type(at, expected, value));
    Value::Null
}

fn object(
    fields: &Map<String, Value>,
    known: &[Field],
    minor: u8,
    at: &FieldPath,
    findings: &mut Vec<Finding>,
) -> Value {
    let mut kept = Map::new();
    for (key, value) in fields {
        // Ignition decodes with Go's JSON reader, which ignores case.
        match known.iter().find(|field| field.name.eq_ignore_ascii_case(key)) {
            None => findings.push(Finding::unknown_field(at, key, known.iter().map(|field| field.name))),
            Some(_) if value.is_null() => {}
            Some(field) if field.since > minor => findings.push(
                Finding::warning(
                    at.key(key),
                    format!("`{key}` is ignored before Ignition 3.{}.0", field.since),
                )
                .help("raise `ignition.version`"),
            ),
            Some(field) => {
                if field.name != key {
                    findings.push(Finding::warning(
                        at.key(key),
                        format!("`{key}` is taken for `{}`", field.name),
                    ));
                }
                let value = normalise(value, &field.shape, minor, &at.key(key), findings);
                if !value.is_null() {
                    kept.insert(field.name.to_owned(), value);
                }
            }
        }
    }
    kept.into()
}

/// Finds items that have no key, or the key of an earlier item in their space.
pub(crate) fn check_keys(value: &Value, shape: &Shape, at: &FieldPath, findings: &mut Vec<Finding>) {
    let Shape::Object(known) = shape else { return };
    let mut seen = HashSet::new();
    for field in known.iter().filter(|field| !value[field.name].is_null()) {
        let at = at.key(field.name);
        let Shape::List(shape, identity) = field.shape else {
            check_keys(&value[field.name], &field.shape, &at, findings);
            continue;
        };
        for (index, item) in items(&value[field.name]).enumerate().filter(|(_, item)| !item.is_null()) {
            let at = at.index(index);
            check_keys(item, shape, &at, findings);
            match (identity.of(item), identity) {
                (None, Identity::By(key)) => {
                    findings
                        .push(Finding::error(at, format!("this item of `{}` has no `{key}`", field.name)));
                }
                (Some(key), _) if !seen.insert((field.space, key.clone())) => {
                    findings.push(duplicate(&at, field.name, identity, &key));
                }
                _ => {}
            }
        }
    }
}

fn duplicate(at: &FieldPath, list: &str, identity: Identity, key: &str) -> Finding {
    let finding = match identity {
        Identity::By(field @ ("path" | "name" | "device")) => {
            Finding::error(at.key(field), format!("duplicate {field} `{}`", printable(key)))
        }
        // Other keys, such as a source, may be secret.
        _ => Finding::error(at.clone(), format!("duplicate item in `{list}`")),
    };
    finding.help("keep one; to override an entry, put the new one in a config whose name sorts later")
}

/// Removes nulls and empty lists and mappings, so that configs that mean the same are the same.
pub(crate) fn prune(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|_, field| {
            prune(field);
            !field.is_null()
                && !field.as_object().is_some_and(Map::is_empty)
                && !field.as_array().is_some_and(Vec::is_empty)
        }),
        Value::Array(list) => list.iter_mut().for_each(prune),
        _ => {}
    }
}
