use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;

/// The places at which the API server would drop a field that is not declared.
fn closed(schema: &Value, path: &str, found: &mut Vec<String>) {
    let Some(fields) = schema.get("items").unwrap_or(schema)["properties"].as_object() else { return };
    let is_selector = fields.contains_key("matchLabels") || fields.contains_key("values");
    if schema.get("items").unwrap_or(schema)["x-kubernetes-preserve-unknown-fields"] != true && !is_selector {
        found.push(path.to_owned());
    }
    fields.iter().for_each(|(name, field)| closed(field, &format!("{path}.{name}"), found));
}

#[test]
fn the_crds_of_sites_and_policies_keep_unknown_fields_everywhere_below_the_top() {
    for crd in [site_crds(), policy_crds()].concat() {
        let (kind, mut found) = (&crd.spec.names.kind, Vec::new());
        closed(&json!(crd.spec.versions[0].schema)["openAPIV3Schema"], kind, &mut found);
        assert_eq!(found, [kind.as_str()]);
    }
}

fn assert_kept<T: Serialize + DeserializeOwned>(object: Value) {
    assert_eq!(json!(serde_json::from_value::<T>(object.clone()).unwrap()), object);
}

#[test]
fn a_host_keeps_the_fields_that_its_type_does_not_know() {
    assert_kept::<site::BareMetalHost>(json!({
        "apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": {"name": "a"},
        "spec": {"online": false, "raid": {"x": null}, "rootDeviceHints": {"rotational": false, "new": 1}},
        "status": {"poweredOn": false, "provisioning": {"ID": "1"}, "operationHistory": {}},
    }));
}

#[test]
fn a_bindings_fields_stand_at_the_top() {
    let subject = json!({"apiGroup": "policy.open-cluster-management.io", "kind": "Policy", "name": "a"});
    assert_kept::<policy::PlacementBinding>(json!({
        "apiVersion": "policy.open-cluster-management.io/v1", "kind": "PlacementBinding", "metadata": {},
        "placementRef": {"apiGroup": "cluster.open-cluster-management.io", "kind": "Placement", "name": "b"},
        "subjects": [subject],
    }));
    let crd = policy_crds().into_iter().find(|crd| crd.spec.names.kind == "PlacementBinding").unwrap();
    let root = &json!(crd.spec.versions[0].schema)["openAPIV3Schema"];
    assert_eq!(root["required"], json!(["placementRef", "subjects"]));
    assert_eq!(root["properties"].get("spec"), None);
}

#[test]
fn the_status_of_an_exported_application_or_project_is_accepted() {
    let crds = gitops_crds();
    let [application, project] = [0, 1]
        .map(|at| json!(crds[at].spec.versions[0].schema)["openAPIV3Schema"]["properties"]["status"].take());
    let code = &application["properties"]["sync"]["properties"]["status"];
    assert_eq!((&code["type"], code.get("enum")), (&json!("string"), None));
    assert_eq!(project["x-kubernetes-preserve-unknown-fields"], true);
}
