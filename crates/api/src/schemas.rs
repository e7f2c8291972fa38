//! Schemas that cannot be derived.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, ValidationRule,
};
use schemars::{Schema, SchemaGenerator, json_schema};

/// An object that is stored as given.
pub(crate) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// A list of such objects.
pub(crate) fn any_objects(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": any_object(generator)})
}

/// Upstream accepts these kinds without a `spec`, and the derived schema would not.
pub(crate) fn with_optional_spec(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    for root in crd
        .spec
        .versions
        .iter_mut()
        .filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut())
    {
        root.required = None;
        if let Some(spec) = root.properties.as_mut().and_then(|fields| fields.get_mut("spec")) {
            spec.default = Some(JSON(serde_json::json!({})));
        }
    }
    crd
}

/// A set whose selector changed would forget its machines, and make as many again.
pub(crate) fn with_fixed_selector(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let schemas = crd
        .spec
        .versions
        .iter_mut()
        .filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut());
    for selector in schemas.filter_map(|schema| {
        schema.properties.as_mut()?.get_mut("spec")?.properties.as_mut()?.get_mut("selector")
    }) {
        let message = Some("the selector cannot be changed; make a new MachineSet".to_owned());
        selector.x_kubernetes_validations = Some(vec![ValidationRule {
            rule: "self == oldSelf".to_owned(),
            message,
            ..ValidationRule::default()
        }]);
    }
    crd
}
