//! Where an Application's objects come from, and how they are rendered.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{NamedValue, Others};
use crate::schemas::{any_object, any_objects};

/// A directory of a git repository, or a chart in a Helm repository.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// The repository.
    #[serde(rename = "repoURL")]
    pub repo_url: String,
    /// The directory in a git repository.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
    /// A branch, tag or commit, or a chart's version. The default is HEAD.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub target_revision: String,
    /// The chart's name, in a Helm repository.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub chart: String,
    /// Makes the path a directory of manifests, whatever is in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory: Option<Directory>,
    /// Changes to a kustomization.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kustomize: Option<Kustomize>,
    /// A chart's values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub helm: Option<Helm>,
    /// `drover` renders the path as `drover render` does. No other plugin is run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<Plugin>,
    /// Lets other sources name this one's files, as `$NAME/path`.
    #[serde(default, skip_serializing_if = "String::is_empty", rename = "ref")]
    pub reference: String,
    /// A name for people.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// Which files of a directory are manifests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Directory {
    /// Whether directories inside it are read too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub recurse: bool,
    /// Only files that match this pattern.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub include: String,
    /// No files that match this pattern.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub exclude: String,
    /// Stored. A directory that holds Jsonnet is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub jsonnet: Option<Value>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// Changes that are laid over a kustomization.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kustomize {
    /// Put before each name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name_prefix: String,
    /// Put after each name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name_suffix: String,
    /// The namespace of every object.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Images to replace, as `kustomize edit set image` takes them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<String>,
    /// Sizes of workloads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replicas: Vec<Replicas>,
    /// Labels for every object.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub common_labels: BTreeMap<String, String>,
    /// Annotations for every object.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub common_annotations: BTreeMap<String, String>,
    /// Keeps `commonLabels` out of selectors.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub label_without_selector: bool,
    /// Still puts them in pod templates.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub label_include_templates: bool,
    /// Patches, as a kustomization has them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "any_objects")]
    pub patches: Vec<Value>,
    /// Components to add, relative to the path.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<String>,
    /// Whether a component that is not there is passed over.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignore_missing_components: bool,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// The size of one workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Replicas {
    /// The workload.
    pub name: String,
    /// Its size.
    pub count: IntOrString,
}

/// How a chart is rendered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Helm {
    /// The default is the Application's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub release_name: String,
    /// The release's namespace. The default is the destination's.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// Files of values, relative to the chart.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub value_files: Vec<String>,
    /// Whether one that is not there is passed over.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub ignore_missing_value_files: bool,
    /// Values, as YAML.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub values: String,
    /// Values, in place of `values`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "any_object")]
    pub values_object: Option<Value>,
    /// Single values, which win over the rest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub parameters: Vec<HelmParameter>,
    /// Single values that are files' contents.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub file_parameters: Vec<HelmFileParameter>,
    /// Leaves out the chart's `crds` directory.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skip_crds: bool,
    /// Leaves out its tests.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skip_tests: bool,
    /// Does not check the values against its schema.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skip_schema_validation: bool,
    /// The Kubernetes version that it sees. The default is the destination's.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kube_version: String,
    /// The API versions that it sees. The default is the destination's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub api_versions: Vec<String>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}

/// One value of a chart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmParameter {
    /// Its path.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// What it is set to.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub value: String,
    /// Whether it is text, whatever it looks like.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub force_string: bool,
}

/// One value of a chart, from a file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmFileParameter {
    /// Its path.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The file.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
}

/// A program that renders a source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plugin {
    /// Its name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Stored, but not acted on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env: Vec<NamedValue>,
    /// Stored, but not acted on.
    #[serde(flatten)]
    pub others: Others,
}
