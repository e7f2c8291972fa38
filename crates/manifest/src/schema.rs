//! Checks an object against a CRD's OpenAPI schema without a cluster.

use serde_json::Value;

use crate::{FieldPath, Finding, printable};

/// Wrong types, bad choices and missing fields as errors, and unknown fields as warnings.
pub fn check(value: &Value, schema: &Value, at: &FieldPath) -> Vec<Finding> {
    let mut findings = Vec::new();
    walk(value, schema, at, &mut findings);
    findings
}

/// Removes unknown fields and nulls, as the API server does when it stores an object.
pub fn prune(value: &mut Value, schema: &Value) {
    let is_open = schema["x-kubernetes-preserve-unknown-fields"] == true;
    match value {
        Value::Object(fields) if !is_open => fields.retain(|key, field| {
            let known = schema["properties"].get(key).or(schema.get("additionalProperties"));
            known.inspect(|schema| prune(field, schema));
            !field.is_null() && (known.is_some() || schema.get("properties").is_none())
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| prune(item, &schema["items"])),
        _ => {}
    }
}

/// The error for a value that is not of the OpenAPI type `expected`.
pub fn wrong_type(field: &FieldPath, expected: &str, found: &Value) -> Finding {
    let wanted = match expected {
        "object" => "a mapping",
        "array" => "a list",
        "string" => "text",
        "boolean" => "true or false",
        "integer" => "a whole number",
        _ => "a number",
    };
    let actual = match found {
        Value::Object(_) => "a mapping".to_owned(),
        Value::Array(_) => "a list".to_owned(),
        Value::String(_) => "text".to_owned(),
        Value::Null => "empty".to_owned(),
        scalar => format!("read as {scalar}"),
    };
    let finding = Finding::error(field.clone(), format!("`{field}` must be {wanted}, but it is {actual}"));
    match (expected, found) {
        ("string", Value::Bool(_) | Value::Number(_)) => finding.help("put it in quotes"),
        ("integer", Value::String(text)) if text.parse::<i64>().is_ok() => finding.help("remove the quotes"),
        ("boolean", Value::String(text)) if text.parse::<bool>().is_ok() => finding.help("remove the quotes"),
        ("array", Value::String(_) | Value::Object(_)) => finding.help("start each item with `- `"),
        _ => finding,
    }
}

fn walk(value: &Value, schema: &Value, at: &FieldPath, findings: &mut Vec<Finding>) {
    let expected = match schema["type"].as_str() {
        Some(expected) => expected,
        None if schema["x-kubernetes-int-or-string"] == true && !value.is_string() => "integer",
        None => return,
    };
    match (expected, value) {
        ("object", Value::Object(fields)) => {
            let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            for missing in required.filter(|field| value[field].is_null()) {
                findings.push(Finding::error(at.key(missing), format!("`{}` is required", at.key(missing))));
            }
            let known = schema["properties"].as_object();
            for (key, field) in fields {
                match known.and_then(|known| known.get(key)).or(schema.get("additionalProperties")) {
                    Some(_) if field.is_null() && known.is_none() => {
                        let message = format!("`{}` has no value, so it is dropped", printable(key));
                        findings
                            .push(Finding::warning(at.key(key), message).help("for empty text, write \"\""));
                    }
                    // The API server takes null for absent.
                    Some(_) if field.is_null() => {}
                    Some(schema) => walk(field, schema, &at.key(key), findings),
                    None if known.is_none() || schema["x-kubernetes-preserve-unknown-fields"] == true => {}
                    None => {
                        let known = known.into_iter().flat_map(|known| known.keys()).map(String::as_str);
                        findings.push(Finding::unknown_field(at, key, known));
                    }
                }
            }
        }
        ("array", Value::Array(items)) => {
            for (index, item) in items.iter().enumerate() {
                walk(item, &schema["items"], &at.index(index), findings);
            }
        }
        ("string", Value::String(text)) => {
            let allowed: Vec<_> =
                schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
            if !allowed.is_empty() && !allowed.contains(&text.as_str()) {
                findings.push(Finding::not_one_of(at.clone(), &at.to_string(), text, &allowed));
            }
        }
        ("integer", Value::Number(number)) if !number.is_f64() => {
            let highest = if schema["format"] == "int64" { i64::MAX } else { i32::MAX.into() };
            let lowest = schema["minimum"].as_f64().map_or(-highest, |minimum| minimum as i64);
            if !number.as_i64().is_some_and(|number| (lowest..=highest).contains(&number)) {
                findings
                    .push(Finding::error(at.clone(), format!("`{at}` must be from {lowest} to {highest}")));
            }
        }
        ("number", Value::Number(_)) | ("boolean", Value::Bool(_)) => {}
        _ => findings.push(wrong_type(at, expected, value)),
    }
}
