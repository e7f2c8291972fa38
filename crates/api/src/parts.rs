//! Parts that the kinds of sites and policies share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Condition;
use crate::application::Others;
use crate::schemas::conditions;

/// Another object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    /// Its name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Its namespace, where that may differ from this object's.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// What a controller last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The aspects of its state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}
