//! `operator.openshift.io/v1`: settings for all of node configuration.

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Condition;
use crate::application::Others;

/// The one MachineConfiguration that counts.
pub const NAME: &str = "cluster";

/// The most files, and the most units, that a spec may list.
pub const MOST_ENTRIES: usize = 50;

/// The most actions of one entry.
pub const MOST_ACTIONS: usize = 10;

/// The longest name of a unit, in bytes.
pub const LONGEST_UNIT_NAME: usize = 255;

/// What a unit's name may end in.
pub const UNIT_TYPES: [&str; 12] = [
    "automount",
    "device",
    "mount",
    "path",
    "scope",
    "service",
    "slice",
    "snapshot",
    "socket",
    "swap",
    "target",
    "timer",
];

/// Settings for all of node configuration.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "operator.openshift.io", version = "v1", kind = "MachineConfiguration")]
#[kube(status = "MachineConfigurationStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Settings for all of node configuration. Only the one named cluster counts.")]
pub struct MachineConfigurationSpec {
    /// The changes that need less than a reboot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "users_policy")]
    pub node_disruption_policy: Option<NodeDisruptionPolicy>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// What is in force.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MachineConfigurationStatus {
    /// The generation that this describes.
    #[serde(default)]
    pub observed_generation: i64,
    /// Stored, but not acted on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "crate::schemas::conditions")]
    pub conditions: Vec<Condition>,
    /// The policy that nodes follow.
    #[serde(default)]
    pub node_disruption_policy_status: PolicyStatus,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// The policy that nodes follow.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PolicyStatus {
    /// The defaults, with the spec's entries in place of theirs or after them.
    #[serde(default)]
    pub cluster_policies: NodeDisruptionPolicy,
}

/// What is done, in place of a reboot, when parts of a config change.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NodeDisruptionPolicy {
    /// For files, and for directories with all that is beneath them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileEntry>,
    /// For units.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub units: Vec<UnitEntry>,
    /// For SSH keys and password hashes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sshkey: Option<KeysEntry>,
}

/// What a change at or beneath a path needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct FileEntry {
    /// The path.
    pub path: String,
    /// In order.
    pub actions: Vec<Action>,
}

/// What a change to a unit or its drop-ins needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct UnitEntry {
    /// The unit's full name.
    pub name: String,
    /// In order.
    pub actions: Vec<Action>,
}

/// What a change to SSH keys needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct KeysEntry {
    /// In order.
    #[serde(default)]
    pub actions: Vec<Action>,
}

/// One step that puts a change into effect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Action {
    /// Which.
    #[serde(rename = "type")]
    pub kind: ActionKind,
    /// The unit of a Reload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reload: Option<Service>,
    /// The unit of a Restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restart: Option<Service>,
}

/// The kinds of action.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ActionKind {
    /// Drain and reboot.
    Reboot,
    /// Move the node's pods first.
    Drain,
    /// Have a unit read its configuration again.
    Reload,
    /// Stop a unit and start it.
    Restart,
    /// Have systemd read its units again.
    DaemonReload,
    /// Nothing.
    None,
    /// What a change to the container runtime's registries needs. A spec may not have it.
    Special,
}

/// A unit to act on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Service {
    /// Its full name.
    pub service_name: String,
}

/// A spec is held to rules that a status, which has the defaults too, is not.
fn users_policy(_: &mut SchemaGenerator) -> Schema {
    let pattern = format!(r"^[a-zA-Z0-9:._@\\-]+\.({})$", UNIT_TYPES.join("|"));
    let unit = json!({"type": "string", "maxLength": LONGEST_UNIT_NAME, "pattern": pattern});
    let service = json!({"type": "object", "required": ["serviceName"], "properties": {"serviceName": unit}});
    let paired = [("Reload", "reload"), ("Restart", "restart")].map(|(kind, field)| {
        json!({
            "rule": format!("has(self.{field}) == (self.type == '{kind}')"),
            "message": format!("a {kind} needs `{field}`, and no other action may have it"),
        })
    });
    let kind =
        json!({"type": "string", "enum": ["Reboot", "Drain", "Reload", "Restart", "DaemonReload", "None"]});
    let actions = json!({
        "type": "array",
        "maxItems": MOST_ACTIONS,
        "x-kubernetes-validations": [{
            "rule": "size(self) < 2 || self.all(each, each.type != 'Reboot' && each.type != 'None')",
            "message": "Reboot and None must each stand alone",
        }],
        "items": {
            "type": "object",
            "required": ["type"],
            "properties": {"type": kind, "reload": service, "restart": service},
            "x-kubernetes-validations": paired,
        },
    });
    let entries = |key: &str, schema| {
        json!({
            "type": "array",
            "maxItems": MOST_ENTRIES,
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": [key],
            "items": {"type": "object", "required": [key, "actions"], "properties": {key: schema, "actions": actions}},
        })
    };
    json_schema!({
        "type": "object",
        "properties": {
            "files": entries("path", json!({"type": "string"})),
            "units": entries("name", unit),
            "sshkey": {"type": "object", "properties": {"actions": actions}},
        },
    })
}
