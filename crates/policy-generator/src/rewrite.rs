//! What text loses each time upstream writes it as YAML.
//!
//! A file in a MachineConfig that differs by one line break costs a reboot, so the loss is kept.

use drover_manifest::emit::{self, Layout};
use serde_json::Value;

/// Drops the first line break of each block of text that starts with one, as upstream's YAML library does.
pub(crate) fn drop_leading_breaks(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(drop_leading_breaks),
        Value::Array(items) => items.iter_mut().for_each(drop_leading_breaks),
        Value::String(text) if text.starts_with('\n') && is_written_as_block(text) => drop(text.remove(0)),
        _ => {}
    }
}

/// The added letter keeps `emit` from quoting a start that upstream does not.
fn is_written_as_block(text: &str) -> bool {
    emit::to_string(&format!("x{text}").into(), Layout::Generator).starts_with('|')
}
