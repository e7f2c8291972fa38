//! The overrides that the installer gets: the user's, with the network type and CPU partitioning.

use drover_manifest::{FieldPath, Finding};
use drover_template::go_json;
use serde_json::{Map, Value, json};

use crate::site::text;

/// A warning, if [`overrides`] drops a network type that the user has written.
pub(crate) fn replaced_network_type(spec: &Value) -> Option<Finding> {
    let given: Value = text(&spec["installConfigOverrides"]).parse().ok()?;
    let own = text(&spec["networkType"]);
    (given["networking"]["networkType"].as_str()? != own).then(|| {
        let at = FieldPath::of(&["spec", "installConfigOverrides"]);
        Finding::warning(at, format!("its `networkType` is replaced by {own}"))
            .help("another plugin needs a template of your own")
    })
}

/// The JSON text, or nothing where the operator cannot combine its parts.
pub(crate) fn overrides(spec: &Value) -> Option<String> {
    let given = text(&spec["installConfigOverrides"]);
    let mut fields: Map<_, _> =
        if given.is_empty() { Map::new() } else { serde_json::from_str(given).ok()? };
    let is_partitioned = spec["cpuPartitioningMode"] == "AllNodes";
    if is_partitioned {
        fields.insert("cpuPartitioningMode".into(), "AllNodes".into());
    }
    if let Some(networking) = fields.get_mut("networking") {
        networking.as_object_mut()?.insert("networkType".into(), spec["networkType"].clone());
        return Some(go_json(&fields.into()));
    }
    let networking = json!({"networkType": spec["networkType"]});
    if fields.is_empty() {
        return given.is_empty().then(|| json!({"networking": networking}).to_string());
    }
    // The network type goes first, and the rest keeps the user's spelling unless it had to change.
    let rest = if is_partitioned { go_json(&fields.into()) } else { given.to_owned() };
    Some(format!(r#"{{"networking":{networking},{}"#, rest.strip_prefix('{')?))
}
