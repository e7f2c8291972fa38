//! Operators: OLM v1's catalogs and extensions, and rukpak's BundleDeployments.

mod catalog;
mod deployment;
mod extension;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps,
};
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResourceExt;
use schemars::{Schema, SchemaGenerator, json_schema};

pub use self::catalog::*;
pub use self::deployment::*;
pub use self::extension::*;

/// The most bytes that a condition's message may have.
pub const MESSAGE_BYTES: usize = 32_768;

/// Where the ConfigMaps and Secrets that BundleDeployments name are.
pub const NAMESPACE: &str = "rukpak-system";

/// Leaves room in the names that are made from a BundleDeployment's, such as its Helm release's.
const DEPLOYMENT_NAME_LENGTH: i64 = 52;

const LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
const SUBDOMAIN: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";

pub(crate) fn crds() -> Vec<CustomResourceDefinition> {
    let mut deployments = BundleDeployment::crd();
    for root in crate::schemas::roots(&mut deployments) {
        let typed = |name: &str| JSONSchemaProps { type_: Some(name.to_owned()), ..Default::default() };
        let name = JSONSchemaProps { max_length: Some(DEPLOYMENT_NAME_LENGTH), ..typed("string") };
        let metadata =
            JSONSchemaProps { properties: Some([("name".to_owned(), name)].into()), ..typed("object") };
        root.properties.get_or_insert_default().insert("metadata".to_owned(), metadata);
    }
    vec![ClusterCatalog::crd(), ClusterExtension::crd(), deployments]
}

fn conditions(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
        "items": {
            "type": "object",
            "required": ["type", "status", "reason", "message", "lastTransitionTime"],
            "properties": {
                "type": {"type": "string", "maxLength": 316},
                "status": {"type": "string", "enum": ["True", "False", "Unknown"]},
                "reason": {"type": "string", "minLength": 1, "maxLength": 1024},
                "message": {"type": "string", "maxLength": MESSAGE_BYTES},
                "lastTransitionTime": {"type": "string", "format": "date-time"},
                "observedGeneration": {"type": "integer", "format": "int64", "minimum": 0},
            },
        },
    })
}
