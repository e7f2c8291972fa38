//! Reads a `providerSpec.value` into a provider's own type.

use drover_api::machine::Machine;
use drover_machines::ProviderError;
use drover_manifest::{FieldPath, Finding};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A value's settings, or the place at which it has the wrong shape.
pub(crate) fn parse<T: DeserializeOwned>(value: &Value, at: &FieldPath) -> Result<T, Finding> {
    serde_path_to_error::deserialize(without_nulls(value)).map_err(|error| {
        let field = error.path().iter().fold(at.clone(), |field, segment| match segment {
            serde_path_to_error::Segment::Seq { index } => field.index(*index),
            serde_path_to_error::Segment::Map { key } => field.key(key),
            _ => field,
        });
        Finding::error(field, error.into_inner().to_string())
    })
}

/// A machine's settings, however faulty they are beyond their shape. That is enough to find or delete an instance.
pub(crate) fn of<T: DeserializeOwned>(machine: &Machine) -> Result<T, ProviderError> {
    parse(value_of(machine), &place()).map_err(|finding| refusal(&[finding]))
}

/// Fails a machine in whose settings `validate` finds an error.
pub(crate) fn require_valid(
    machine: &Machine,
    validate: fn(&Value, &FieldPath) -> Vec<Finding>,
) -> Result<(), ProviderError> {
    let mut errors = validate(value_of(machine), &place());
    errors.retain(Finding::is_error);
    if errors.is_empty() { Ok(()) } else { Err(refusal(&errors)) }
}

fn value_of(machine: &Machine) -> &Value {
    machine.spec.provider_spec.value.as_ref().unwrap_or(&Value::Null)
}

fn place() -> FieldPath {
    FieldPath::of(&["spec", "providerSpec", "value"])
}

fn refusal(findings: &[Finding]) -> ProviderError {
    ProviderError::Invalid(findings.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))
}

/// Go writes `null` for an empty list, and reads it as an absent field.
pub(crate) fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let present = fields.iter().filter(|(_, field)| !field.is_null());
            present.map(|(key, field)| (key.clone(), without_nulls(field))).collect()
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}
