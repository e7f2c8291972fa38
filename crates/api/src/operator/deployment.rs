//! `core.rukpak.io/v1alpha2`: one bundle that is kept installed, with no catalog.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Condition, LABEL, conditions};
use crate::application::Hold;
use crate::schemas::any_object;

/// Which bundle is installed, and where.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "core.rukpak.io", version = "v1alpha2", kind = "BundleDeployment")]
#[kube(shortname = "bd", shortname = "bds")]
#[kube(status = "BundleDeploymentStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Keeps plain manifests, a registry+v1 bundle or a Helm chart installed.")]
#[kube(printcolumn(
    name = "Install State",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Installed\")].reason"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(
    name = "Provisioner",
    type_ = "string",
    json_path = ".spec.provisionerClassName",
    priority = 1
))]
pub struct BundleDeploymentSpec {
    /// Where objects go that name no namespace. It must exist.
    #[schemars(length(max = 63), extend("pattern" = LABEL))]
    pub install_namespace: String,
    /// `core-rukpak-io-plain`, `core-rukpak-io-registry` or `core-rukpak-io-helm`. Any other is another's to install.
    #[schemars(extend("pattern" = LABEL))]
    pub provisioner_class_name: String,
    /// Where the bundle is.
    #[schemars(extend("x-kubernetes-validations" = [
        {
            "rule": "[has(self.image), has(self.git), has(self.configMaps), has(self.http)].exists_one(set, set)",
            "message": "set exactly one of image, git, configMaps and http",
        },
        {
            "rule": "self.type == 'image' ? has(self.image) : self.type == 'git' ? has(self.git) \
                     : self.type == 'http' ? has(self.http) \
                     : self.type == 'configMaps' && has(self.configMaps) && size(self.configMaps) > 0",
            "message": "type must be image, git, configMaps or http, and name the field that is set",
        },
    ]))]
    pub source: BundleSource,
    /// Settings for the provisioner. Helm's takes `values`, a string of YAML.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    #[schemars(schema_with = "any_object")]
    pub config: Value,
    /// Checks before an upgrade.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preflight: Option<DeploymentPreflight>,
}

/// Where a bundle is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BundleSource {
    /// The name of the field that is set.
    #[serde(rename = "type")]
    pub kind: String,
    /// In an image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<ImageSource>,
    /// In a git repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git: Option<GitSource>,
    /// In ConfigMaps, each key a file.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub config_maps: Vec<ConfigMapSource>,
    /// In a gzipped tar file on a web server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http: Option<HttpSource>,
}

/// A bundle's image.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageSource {
    /// Its name.
    #[serde(rename = "ref")]
    pub reference: String,
    /// A pull secret in the provisioner's namespace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub pull_secret: String,
    /// Whether any certificate is accepted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not", rename = "insecureSkipTLSVerify")]
    pub insecure_skip_tls_verify: bool,
    /// More authorities to trust, as PEM.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub certificate_data: String,
}

/// A bundle in git.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GitSource {
    /// The repository's URL.
    pub repository: String,
    /// The bundle's directory in it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub directory: String,
    /// The revision.
    #[serde(rename = "ref")]
    pub reference: GitRef,
    /// How to log in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth: Option<Authorization>,
}

/// A revision.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.branch), has(self.tag), has(self.commit)].exists_one(set, set)",
    "message": "set exactly one of branch, tag and commit",
}]))]
pub struct GitRef {
    /// A branch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// A tag.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    /// A commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

/// Some of a bundle's files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConfigMapSource {
    /// A ConfigMap in the provisioner's namespace.
    pub config_map: LocalName,
    /// The directory of the bundle that its files are in.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub path: String,
}

/// A bundle on a web server.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct HttpSource {
    /// Its address.
    pub url: String,
    /// How to log in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auth: Option<Authorization>,
}

/// How to log in to a server.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Authorization {
    /// A Secret in the provisioner's namespace: `username` and `password`, or `ssh-privatekey` and `ssh-knownhosts`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<LocalName>,
    /// Whether any certificate is accepted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub insecure_skip_verify: bool,
}

/// An object in the provisioner's namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct LocalName {
    /// Its name.
    #[serde(default)]
    pub name: String,
}

/// Checks before an upgrade.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeploymentPreflight {
    /// The check that stored objects stay valid under the new CRDs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crd_upgrade_safety: Option<Switch>,
}

/// A check that is made unless it is turned off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Switch {
    /// Whether it is off.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub disabled: bool,
}

/// What is installed, and how it is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BundleDeploymentStatus {
    /// Unpacked, HasValidBundle, Installed, Healthy, Progressing, and on a FIPS cluster FIPSCompatible.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// The source of what is installed, with its digest or commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved_source: Option<BundleSource>,
    /// Where upstream serves the contents. drover does not.
    #[serde(skip_serializing_if = "Option::is_none", rename = "contentURL")]
    pub content_url: Option<String>,
    /// The generation that this describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// What waits for an approval. Only drover sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
}
