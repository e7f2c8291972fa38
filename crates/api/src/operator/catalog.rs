//! `olm.operatorframework.io/v1`: a catalog of packages.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Condition, conditions};

/// The label by which an extension's selector picks a catalog by its name.
pub const CATALOG_NAME_LABEL: &str = "olm.operatorframework.io/metadata.name";

/// A registry, a repository, and a tag or a digest.
const IMAGE: &str = concat!(
    r"^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?(:[0-9]+)?(/[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*)+",
    r"(:\w[\w.-]{0,126}|(:\w[\w.-]{0,126})?@[A-Za-z][A-Za-z0-9+._-]*:[0-9A-Fa-f]{32,})$",
);

/// Where a catalog comes from, and how it ranks.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "olm.operatorframework.io", version = "v1", kind = "ClusterCatalog")]
#[kube(status = "ClusterCatalogStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "A file-based catalog, from which ClusterExtensions are installed.")]
#[kube(printcolumn(name = "LastUnpacked", type_ = "date", json_path = ".status.lastUnpacked"))]
#[kube(printcolumn(
    name = "Serving",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Serving\")].status"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct ClusterCatalogSpec {
    /// Where its contents are.
    pub source: CatalogSource,
    /// Of several catalogs that have a package, the highest is used.
    #[serde(default)]
    pub priority: i32,
    /// Whether extensions may use it.
    #[serde(default)]
    pub availability_mode: AvailabilityMode,
}

/// Whether a catalog is in use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum AvailabilityMode {
    /// It is unpacked and used.
    #[default]
    Available,
    /// It is treated as if it were not there.
    Unavailable,
}

/// Where a catalog's contents are.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CatalogSource {
    /// Always `Image`.
    #[serde(rename = "type")]
    #[schemars(extend("enum" = ["Image"]))]
    pub kind: String,
    /// The image.
    pub image: CatalogImage,
}

/// A catalog's image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!self.ref.contains('@') || !has(self.pollIntervalMinutes)",
    "message": "an image with a digest cannot change, so it takes no pollIntervalMinutes",
}]))]
pub struct CatalogImage {
    /// Its registry, repository, and tag or digest.
    #[serde(rename = "ref")]
    #[schemars(length(max = 1000), extend("x-kubernetes-validations" = [{
        "rule": format!("self.matches(r'{IMAGE}')"),
        "message": "write REGISTRY/NAME:TAG or REGISTRY/NAME@DIGEST",
    }]))]
    pub reference: String,
    /// How often a tag is looked up again. Without it, it is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub poll_interval_minutes: Option<i64>,
}

/// What is served of a catalog.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterCatalogStatus {
    /// Serving and Progressing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// The image that is in use, by its digest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved_source: Option<CatalogSource>,
    /// Where upstream serves the contents. drover does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub urls: Option<CatalogUrls>,
    /// When the contents last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_unpacked: Option<Time>,
}

/// Where a catalog is served.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CatalogUrls {
    /// The start of its addresses.
    pub base: String,
}
