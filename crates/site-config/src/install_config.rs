//! Joins a cluster's network type and CPU partitioning with its own overrides of the install config.

use drover_manifest::{FieldPath, Finding};
use drover_template::go_json;
use serde_json::{Map, Value, json};

use crate::model::Cluster;

/// Leaves the result in `network_type`, where overrides of the AgentClusterInstall expect it.
///
/// The text has upstream's bytes, so that moving to drover changes no annotation on a live hub.
pub(crate) fn complete(cluster: &mut Cluster, at: &FieldPath) -> Result<(), Finding> {
    let fault = |message| Finding::error(at.key("installConfigOverrides"), message);
    let mut overrides = Map::new();
    if !cluster.install_config_overrides.is_empty() {
        overrides = match serde_json::from_str(&cluster.install_config_overrides) {
            Ok(Value::Object(fields)) => fields,
            Ok(_) => return Err(fault("`installConfigOverrides` must be a JSON object".to_owned())),
            Err(cause) => return Err(fault(format!("`installConfigOverrides` is not JSON: {cause}"))),
        };
    }
    if cluster.cpu_partitioning_mode == "AllNodes" {
        overrides.insert("cpuPartitioningMode".to_owned(), "AllNodes".into());
        cluster.install_config_overrides = go_json(&json!(overrides));
    }
    let networking = json!({"networkType": cluster.network_type});
    let is_empty = overrides.is_empty();
    cluster.network_type = match overrides.get_mut("networking") {
        Some(Value::Object(own)) => {
            own.insert("networkType".to_owned(), cluster.network_type.as_str().into());
            go_json(&json!(overrides))
        }
        Some(_) => {
            return Err(fault("`networking` in `installConfigOverrides` must be an object".to_owned()));
        }
        None if is_empty => format!(r#"{{"networking":{networking}}}"#),
        None => {
            let rest = cluster.install_config_overrides.trim_start().strip_prefix('{').unwrap_or_default();
            format!(r#"{{"networking":{networking},{rest}"#)
        }
    };
    Ok(())
}
