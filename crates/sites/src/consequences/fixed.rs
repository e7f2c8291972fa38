//! Updates that the API server refuses, by the table that the CRDs are made from.

use drover_api::site::{FIXED_FIELDS, FixedFields, Since};
use drover_plan::{Cause, Change, Comparison, Consequence, Effect, items};
use serde_json::Value;

/// A file may leave these out, and the API server fills them in before it compares.
const DEFAULTS: [(&str, &str); 2] = [("cpuPartitioningMode", "None"), ("networkType", "OVNKubernetes")];

pub(super) fn of(comparison: &Comparison) -> Vec<Consequence> {
    let changes =
        FIXED_FIELDS.iter().flat_map(|row| comparison.changes_to(row.kind).map(move |each| (each, row)));
    changes.filter_map(|(change, row)| refusal(change, row, comparison.is_live)).collect()
}

fn refusal(change: &Change, row: &FixedFields, is_live: bool) -> Option<Consequence> {
    let [Some(old), Some(new)] = change.values() else { return None };
    let has_come = match row.since {
        Since::Creation => true,
        Since::Installed => old["spec"]["installed"] == true,
        // A file has no status, and most sites in a repository are installed.
        Since::Condition(kind) => {
            let holds = |each: &Value| each["type"] == kind && each["status"] == "True";
            !is_live || items(&old["status"]["conditions"]).iter().any(holds)
        }
    };
    let stored = |side: &Value, field: &str| match &side["spec"][field] {
        Value::Null => DEFAULTS.iter().find(|(name, _)| *name == field).map(|(_, value)| *value).into(),
        value => value.clone(),
    };
    let changed = row.fields.iter().filter(|field| has_come && stored(&old, field) != stored(&new, field));
    let causes: Vec<_> = changed.map(|field| Cause::new(format!("spec.{field}"), "changes")).collect();
    let summary = format!("these fields are immutable {}", row.since.words());
    (!causes.is_empty()).then(|| Consequence::on(&change.object, Effect::Refused, summary).because(causes))
}
