//! Schemas that cannot be derived.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, ValidationRule,
};
use schemars::{Schema, SchemaGenerator, json_schema};

use crate::Condition;

/// An object that is stored as given.
pub(crate) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// A list of such objects.
pub(crate) fn any_objects(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": any_object(generator)})
}

/// A number, or one with a suffix such as `Mi`.
pub(crate) fn quantity(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"x-kubernetes-int-or-string": true})
}

/// Conditions, with whichever further fields their upstream gives them.
pub(crate) fn conditions(generator: &mut SchemaGenerator) -> Schema {
    let mut condition = generator.subschema_for::<Condition>();
    condition.insert("x-kubernetes-preserve-unknown-fields".to_owned(), true.into());
    json_schema!({"type": "array", "items": condition})
}

pub(crate) fn roots(crd: &mut CustomResourceDefinition) -> impl Iterator<Item = &mut JSONSchemaProps> {
    crd.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut())
}

/// For a kind whose fields stand at the top, with no `spec` around them.
pub(crate) fn with_spec_at_top(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    for root in roots(&mut crd) {
        let fields = root.properties.get_or_insert_default();
        let spec = fields.remove("spec").unwrap_or_default();
        fields.extend(spec.properties.unwrap_or_default());
        root.required = spec.required;
    }
    crd
}

/// For a kind whose status drover does not write, but which manifests exported from upstream have.
pub(crate) fn with_any_status(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    for root in roots(&mut crd) {
        let status = JSONSchemaProps {
            type_: Some("object".to_owned()),
            x_kubernetes_preserve_unknown_fields: Some(true),
            ..JSONSchemaProps::default()
        };
        root.properties.get_or_insert_default().insert("status".to_owned(), status);
    }
    crd
}

/// Upstream accepts these kinds without a `spec`, and the derived schema would not.
pub(crate) fn with_optional_spec(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    for root in roots(&mut crd) {
        root.required = None;
        let spec = root.properties.as_mut().and_then(|fields| fields.get_mut("spec"));
        // The API server refuses a default that lacks a required field.
        if let Some(spec) = spec.filter(|spec| spec.required.is_none()) {
            spec.default = Some(JSON(serde_json::json!({})));
        }
    }
    crd
}

/// A set whose selector changed would forget its machines, and make as many again.
pub(crate) fn with_fixed_selector(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    for selector in roots(&mut crd).filter_map(|schema| {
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
