//! `argoproj.io/v1alpha1`: a repository's objects, and the cluster that should have them.

mod operation;
mod source;
mod status;

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps,
};
use kube::api::{ObjectMeta, TypeMeta};
use kube::{CustomResource, CustomResourceExt, Resource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::operation::*;
pub use self::source::*;
pub use self::status::*;
use crate::schemas::any_object;

/// Where Applications, projects and their Secrets live by convention.
pub const NAMESPACE: &str = "openshift-gitops";

/// The destination that means the cluster in which the Application is.
pub const LOCAL_SERVER: &str = "https://kubernetes.default.svc";

/// Asks for a look at the repository now: `normal`, or `hard` to render it again too.
pub const REFRESH_ANNOTATION: &str = "argocd.argoproj.io/refresh";

/// While this is `true`, the Application is left alone.
pub const SKIP_ANNOTATION: &str = "argocd.argoproj.io/skip-reconcile";

/// With this, alone or followed by `/background` or `/foreground`, deleting an Application deletes its objects.
pub const CASCADE_FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

/// Fields that drover does not know, kept as they are.
pub type Others = BTreeMap<String, Value>;

/// An Application. It is written by hand, because `operation` stands beside `spec`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Application {
    /// Its API version and kind.
    #[serde(flatten)]
    pub types: TypeMeta,
    /// Its name, annotations and so on.
    pub metadata: ObjectMeta,
    /// What should be.
    pub spec: ApplicationSpec,
    /// A sync that has been asked for, until the controller takes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation: Option<Operation>,
    /// What is.
    #[serde(default)]
    pub status: ApplicationStatus,
}

impl Application {
    /// A new one.
    pub fn new(namespace: &str, name: &str, spec: ApplicationSpec) -> Self {
        let metadata = ObjectMeta {
            name: Some(name.into()),
            namespace: Some(namespace.into()),
            ..ObjectMeta::default()
        };
        Self { types: TypeMeta::resource::<Self>(), metadata, spec, ..Self::default() }
    }
}

impl Resource for Application {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        Definition::kind(&())
    }

    fn group((): &()) -> Cow<'_, str> {
        Definition::group(&())
    }

    fn version((): &()) -> Cow<'_, str> {
        Definition::version(&())
    }

    fn plural((): &()) -> Cow<'_, str> {
        Definition::plural(&())
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// As upstream, status is no subresource, so that one write takes an operation and records its start.
pub(crate) fn crd() -> CustomResourceDefinition {
    let mut crd = Definition::crd();
    for version in &mut crd.spec.versions {
        version.subresources = None;
        let root = version
            .schema
            .as_mut()
            .and_then(|schema| schema.open_api_v3_schema.as_mut()?.properties.as_mut());
        let Some(root) = root else { continue };
        let operation = ["operationState", "operation"]
            .iter()
            .fold(root.get("status"), |schema, field| schema?.properties.as_ref()?.get(*field));
        // With a default, every Application would always be asking for a sync.
        root.extend(
            operation
                .cloned()
                .map(|schema| ("operation".to_owned(), JSONSchemaProps { default: None, ..schema })),
        );
    }
    crd
}

/// Where objects come from, where they go, and when.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "argoproj.io", version = "v1alpha1", kind = "Application", root = "Definition", namespaced)]
#[kube(shortname = "app", shortname = "apps", status = "ApplicationStatus")]
#[kube(doc = "The objects of a repository, kept applied to a cluster.")]
#[kube(printcolumn(name = "Sync Status", type_ = "string", json_path = ".status.sync.status"))]
#[kube(printcolumn(name = "Health Status", type_ = "string", json_path = ".status.health.status"))]
#[kube(printcolumn(name = "Revision", type_ = "string", json_path = ".status.sync.revision", priority = 10))]
#[kube(printcolumn(name = "Project", type_ = "string", json_path = ".spec.project", priority = 10))]
pub struct ApplicationSpec {
    /// The AppProject whose limits apply. Empty means `default`.
    pub project: String,
    /// Where the objects come from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// Several sources, in place of `source`. Where two give one object, the later wins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
    /// Where the objects go.
    pub destination: Destination,
    /// When and how to sync.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync_policy: Option<SyncPolicy>,
    /// Fields whose live values may differ from the repository's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignore_differences: Vec<IgnoreDifferences>,
    /// Notes for people.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub info: Vec<NamedValue>,
    /// How many syncs the history keeps. The default is 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision_history_limit: Option<i64>,
    /// Stored, but not acted on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub source_hydrator: Option<Value>,
}

impl ApplicationSpec {
    /// `sources` if there are any, and otherwise `source`.
    pub fn all_sources(&self) -> &[Source] {
        if self.sources.is_empty() { self.source.as_slice() } else { &self.sources }
    }

    /// The settings of automated sync, if it is on.
    pub fn automated(&self) -> Option<&Automated> {
        self.sync_policy.as_ref()?.automated.as_ref().filter(|automated| automated.enabled != Some(false))
    }

    /// The sync options, each as `Key=value`.
    pub fn options(&self) -> impl Iterator<Item = &str> + Clone {
        self.sync_policy.iter().flat_map(|policy| &policy.sync_options).map(String::as_str)
    }

    /// The name of its project.
    pub fn project_name(&self) -> &str {
        if self.project.is_empty() { "default" } else { &self.project }
    }
}

/// A cluster, by its address or its name, and a namespace in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Destination {
    /// The address of its API server.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub server: String,
    /// Its name, in place of `server`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The namespace of objects that name none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
}

/// When and how to sync.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SyncPolicy {
    /// With this, each new revision is synced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub automated: Option<Automated>,
    /// Options such as `CreateNamespace=true`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sync_options: Vec<String>,
    /// How a failed sync is tried again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// For the namespace that `CreateNamespace=true` makes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub managed_namespace_metadata: Option<NamespaceMetadata>,
}

/// The settings of automated sync.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Automated {
    /// Whether what has left the repository is deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prune: Option<bool>,
    /// Whether changes made in the cluster are undone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub self_heal: Option<bool>,
    /// Whether a repository that gives nothing is synced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_empty: Option<bool>,
    /// False turns automated sync off, and keeps these settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled: Option<bool>,
}

/// Labels and annotations for a namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NamespaceMetadata {
    /// Labels to set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations to set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// Fields of some objects that are left out of comparisons.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IgnoreDifferences {
    /// The objects' API group, or a pattern.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub group: String,
    /// Their kind, or a pattern.
    pub kind: String,
    /// Only the object of this name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Only objects in this namespace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The fields, as JSON pointers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub json_pointers: Vec<String>,
    /// The fields, as jq paths.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub jq_path_expressions: Vec<String>,
    /// Every field that one of these managers owns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub managed_fields_managers: Vec<String>,
}

/// A name and its value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NamedValue {
    /// The name.
    pub name: String,
    /// The value.
    pub value: String,
}
