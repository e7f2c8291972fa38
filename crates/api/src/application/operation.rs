//! A sync: the request for one, and how far it has come.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{NamedValue, Others, Source};
use crate::schemas::any_object;

/// How far a sync or a hook has come: Running, Terminating, Succeeded, Failed or Error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
// Any text is stored, since a manifest that Go wrote may have an empty one.
#[schemars(with = "String")]
pub enum Phase {
    #[default]
    Running,
    Terminating,
    Succeeded,
    Failed,
    #[serde(other)]
    Error,
}

impl Phase {
    /// Whether it is over.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Running | Self::Terminating)
    }
}

/// A request for a sync.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    /// What to sync.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync: Option<SyncRequest>,
    /// Who asked.
    #[serde(default)]
    pub initiated_by: Initiator,
    /// Notes about it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub info: Vec<NamedValue>,
    /// How it is tried again if it fails.
    #[serde(default)]
    pub retry: Retry,
}

/// What to sync, and how.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SyncRequest {
    /// A revision in place of the source's own.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
    /// One for each of several sources.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<String>,
    /// Whether what has left the repository is deleted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prune: bool,
    /// Whether the API server is only asked what it would do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// Only these objects, and no hooks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ResourceName>,
    /// Options on top of the Application's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sync_options: Vec<String>,
    /// With `apply` in it, hooks are not run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub sync_strategy: Option<Value>,
    /// Set when the sync undoes a change in the cluster: how many have done so in a row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto_heal_attempts_count: Option<i64>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// One object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceName {
    /// Its API group.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace. Empty means any.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Its name.
    pub name: String,
}

/// Who asked for a sync.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Initiator {
    /// Whether the controller did.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub automated: bool,
    /// Otherwise, the person.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub username: String,
}

/// How a failed sync is tried again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Retry {
    /// How often. A negative number is for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<i64>,
    /// How long to wait before each try.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backoff: Option<Backoff>,
    /// Whether a sync that a person asked for moves on to a newer revision.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub refresh: bool,
}

/// The waits between tries.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Backoff {
    /// The first, in seconds or as in `2m`. The default is 5 s.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub duration: String,
    /// What each is multiplied by. The default is 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub factor: Option<i64>,
    /// The longest. The default is 3 minutes.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub max_duration: String,
}

/// The running sync, or else the last.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OperationState {
    /// What was asked for.
    #[serde(default)]
    pub operation: Operation,
    /// How far it has come.
    #[serde(default)]
    pub phase: Phase,
    /// What it is waiting for, or how it ended.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When it started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,
    /// When it ended, or when its last try failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
    /// How many tries have failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_count: Option<i64>,
    /// What it has done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync_result: Option<SyncResult>,
}

/// What a sync has done.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SyncResult {
    /// The revision that it applies.
    #[serde(default)]
    pub revision: String,
    /// One for each of several sources.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revisions: Vec<String>,
    /// The source that it applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// Or the several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
    /// Hooks, failures and then other objects, as many as fit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<ResourceResult>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// What a sync did to one object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceResult {
    /// Its API group.
    #[serde(default)]
    pub group: String,
    /// Its API version.
    #[serde(default)]
    pub version: String,
    /// Its kind.
    #[serde(default)]
    pub kind: String,
    /// Its namespace.
    #[serde(default)]
    pub namespace: String,
    /// Its name.
    #[serde(default)]
    pub name: String,
    /// Synced, SyncFailed, Pruned or PruneSkipped.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub status: String,
    /// What happened.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The kind of hook, if it is one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub hook_type: String,
    /// How far it has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook_phase: Option<Phase>,
    /// PreSync, Sync, PostSync or SyncFail.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub sync_phase: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}
