//! `config.openshift.io/v1` and `operator.openshift.io/v1alpha1`: where else nodes look for images.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Mirrors for images that are named by digest.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "config.openshift.io", version = "v1", kind = "ImageDigestMirrorSet", shortname = "idms")]
#[kube(derive = "Default", derive = "PartialEq")]
#[kube(doc = "Mirrors that every node tries for images that are named by digest.")]
pub struct ImageDigestMirrorSetSpec {
    /// The sources and their mirrors.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_digest_mirrors: Option<Vec<Mirrors>>,
}

/// Mirrors for images that are named by tag.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "config.openshift.io", version = "v1", kind = "ImageTagMirrorSet", shortname = "itms")]
#[kube(derive = "Default", derive = "PartialEq")]
#[kube(doc = "Mirrors that every node tries for images that are named by tag.")]
pub struct ImageTagMirrorSetSpec {
    /// The sources and their mirrors.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_tag_mirrors: Option<Vec<Mirrors>>,
}

/// The older form of an ImageDigestMirrorSet.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "operator.openshift.io", version = "v1alpha1", kind = "ImageContentSourcePolicy")]
#[kube(plural = "imagecontentsourcepolicies", derive = "Default", derive = "PartialEq")]
#[kube(doc = "The older form of an ImageDigestMirrorSet.")]
pub struct ImageContentSourcePolicySpec {
    /// The sources and their mirrors.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository_digest_mirrors: Option<Vec<RepositoryMirrors>>,
}

/// One source's mirrors.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Mirrors {
    /// A registry, a namespace or repository in one, or `*.DOMAIN`.
    pub source: String,
    /// What takes the source's place, in the order to try them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirrors: Option<Vec<String>>,
    /// Whether the source is tried when no mirror has an image. By default it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("enum" = ["NeverContactSource", "AllowContactingSource"]))]
    pub mirror_source_policy: Option<String>,
}

/// One source's mirrors, in an ImageContentSourcePolicy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RepositoryMirrors {
    /// A registry, or a namespace or repository in one.
    pub source: String,
    /// What takes the source's place, in the order to try them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirrors: Option<Vec<String>>,
}
