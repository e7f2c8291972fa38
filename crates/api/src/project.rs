//! `argoproj.io/v1alpha1`: limits on Applications.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::application::{Destination, Others};
use crate::schemas::{any_object, any_objects};

/// What a project's Applications may do.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "argoproj.io", version = "v1alpha1", kind = "AppProject", namespaced)]
#[kube(shortname = "appproj", shortname = "appprojs", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Limits on the sources, destinations and kinds of a group of Applications.")]
pub struct AppProjectSpec {
    /// A note for people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Patterns of the repositories that they may read. One that starts with `!` forbids.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub source_repos: Vec<String>,
    /// Patterns of the clusters and namespaces that they may write to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub destinations: Vec<Destination>,
    /// The kinds without a namespace that they may have. The default is none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_resource_whitelist: Vec<KindPattern>,
    /// Those that they may not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_resource_blacklist: Vec<KindPattern>,
    /// The kinds with a namespace that they may have. The default is all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_resource_whitelist: Option<Vec<KindPattern>>,
    /// Those that they may not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespace_resource_blacklist: Vec<KindPattern>,
    /// Patterns of the namespaces that they may be in, besides the project's own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub source_namespaces: Vec<String>,
    /// Whether they may write only to clusters whose Secrets name this project.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub permit_only_project_scoped_clusters: bool,
    /// When they may sync.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sync_windows: Vec<SyncWindow>,
    /// Signatures are not checked, so a project with these syncs nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "any_objects")]
    pub signature_keys: Vec<Value>,
    /// Signatures are not checked, so a project with this syncs nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub source_integrity: Option<Value>,
    /// Nobody is impersonated, so a project with these syncs nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "any_objects")]
    pub destination_service_accounts: Vec<Value>,
    /// Stored, but not acted on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub orphaned_resources: Option<Value>,
    /// Stored, but not acted on. Kubernetes' own RBAC governs who may change an Application.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "any_objects")]
    pub roles: Vec<Value>,
}

/// Patterns of a kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KindPattern {
    /// Its API group.
    pub group: String,
    /// Its name.
    pub kind: String,
    /// Only objects whose names match.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
}

/// A time at which syncs are allowed, or denied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SyncWindow {
    /// `allow` or `deny`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// When it starts, as in a crontab.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub schedule: String,
    /// How long it lasts, as in `1h30m`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub duration: String,
    /// The schedule's zone. The default is UTC.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub time_zone: String,
    /// Patterns of the Applications that it governs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub applications: Vec<String>,
    /// Patterns of their destinations' namespaces.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// Patterns of their destinations' names or addresses.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<String>,
    /// Whether all three lists must match, and not any.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub and_operator: bool,
    /// Whether a person may still sync.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub manual_sync: bool,
    /// A note for people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}
