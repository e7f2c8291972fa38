//! `olm.operatorframework.io/v1`: a package that is kept installed.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Condition, LABEL, SUBDOMAIN, conditions};
use crate::application::Hold;
use crate::schemas::any_object;

fn immutable(field: &str) -> Value {
    json!([{"rule": "self == oldSelf", "message": format!("{field} is immutable")}])
}

/// Comparisons, joined by spaces, commas or `||`.
fn range() -> Value {
    let one = r"(=|!=|>|<|>=|=>|<=|=<|~|~>|\^)?\s*v?([0-9]+|[xX*])(\.([0-9]+|[xX*])){0,2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?";
    json!([{
        "rule": format!(r"self.matches(r'^\s*{one}((\s+|\s*,\s*|\s*\|\|\s*){one})*\s*$')"),
        "message": "write a version or a range, such as 1.2.3, 1.2.x or >=1.2, <2",
    }])
}

/// Which package is installed, and where.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "olm.operatorframework.io", version = "v1", kind = "ClusterExtension")]
#[kube(status = "ClusterExtensionStatus", derive = "Default", derive = "PartialEq")]
#[kube(doc = "Keeps a package from a catalog installed.")]
#[kube(printcolumn(name = "Installed Bundle", type_ = "string", json_path = ".status.install.bundle.name"))]
#[kube(printcolumn(name = "Version", type_ = "string", json_path = ".status.install.bundle.version"))]
#[kube(printcolumn(
    name = "Installed",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Installed')].status"
))]
#[kube(printcolumn(
    name = "Progressing",
    type_ = "string",
    json_path = ".status.conditions[?(@.type=='Progressing')].status"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
pub struct ClusterExtensionSpec {
    /// Where its objects go. It must exist.
    #[schemars(length(max = 63), extend("pattern" = LABEL, "x-kubernetes-validations" = immutable("namespace")))]
    pub namespace: String,
    /// The account in that namespace whose rights the objects are applied with. Without one, the controller's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account: Option<ServiceAccountName>,
    /// Where the package comes from.
    pub source: ExtensionSource,
    /// Checks before an upgrade.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install: Option<InstallOptions>,
    /// Settings of the bundle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<ExtensionConfig>,
    /// How long an upgrade has to become healthy before it is rolled back. Without it, 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 10, max = 720))]
    pub progress_deadline_minutes: Option<i32>,
}

/// A service account.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServiceAccountName {
    /// Its name.
    #[schemars(length(max = 253), extend("pattern" = SUBDOMAIN, "x-kubernetes-validations" = immutable("name")))]
    pub name: String,
}

/// Where a package comes from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExtensionSource {
    /// Always `Catalog`.
    #[schemars(extend("enum" = ["Catalog"]))]
    pub source_type: String,
    /// What is looked for in the catalogs.
    pub catalog: CatalogFilter,
}

/// Which bundles will do. The highest version among them is installed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CatalogFilter {
    /// The package.
    #[schemars(length(max = 253))]
    #[schemars(extend("pattern" = SUBDOMAIN, "x-kubernetes-validations" = immutable("packageName")))]
    pub package_name: String,
    /// A version, or a range of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = range()))]
    pub version: Option<String>,
    /// The channels to look in. Without any, all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), extend("items" = {"type": "string", "maxLength": 253, "pattern": SUBDOMAIN}))]
    pub channels: Vec<String>,
    /// The catalogs to look in. Without it, all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
    /// Which versions may follow the installed one.
    #[serde(default)]
    pub upgrade_constraint_policy: UpgradeConstraintPolicy,
}

/// Which versions may follow the installed one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UpgradeConstraintPolicy {
    /// Those that the catalog's edges lead to.
    #[default]
    CatalogProvided,
    /// Any, even an older one.
    SelfCertified,
}

/// How a bundle is installed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InstallOptions {
    /// Checks before an upgrade.
    pub preflight: ExtensionPreflight,
}

/// Checks before an upgrade.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExtensionPreflight {
    /// The check that stored objects stay valid under the new CRDs.
    pub crd_upgrade_safety: CrdSafety,
}

/// The check that stored objects stay valid under the new CRDs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CrdSafety {
    /// Whether it is made.
    pub enforcement: Enforcement,
}

/// Whether a check is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Enforcement {
    /// It is not.
    None,
    /// It is, and a finding blocks the upgrade.
    Strict,
}

/// Settings of a bundle.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExtensionConfig {
    /// Always `Inline`.
    #[schemars(extend("enum" = ["Inline"]))]
    pub config_type: String,
    /// The settings, such as `watchNamespace`.
    #[schemars(schema_with = "any_object", extend("minProperties" = 1))]
    pub inline: Value,
}

/// What is installed, and how it is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterExtensionStatus {
    /// Installed, Progressing, Healthy, the four of deprecation, and on a FIPS cluster FIPSCompatible.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions")]
    pub conditions: Vec<Condition>,
    /// What is installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install: Option<InstallStatus>,
    /// What waits for an approval. Only drover sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
}

/// What is installed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InstallStatus {
    /// The bundle.
    pub bundle: BundleMetadata,
}

/// One bundle of a package.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct BundleMetadata {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
}
