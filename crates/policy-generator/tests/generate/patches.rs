//! Which patches are applied in process, and what kustomize is given for the rest.

use serde_json::json;

use crate::repository::{Repository, yaml};

const WIDGET: &str = "
apiVersion: example.com/v1
kind: Widget
metadata: {name: w, annotations: {old: x}}
spec: {keep: null, drop: 1, size: '1', ports: [1, 2], deep: {a: 1}}";

const DEPLOYMENT: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: d}}";

fn schema(name: &str, kind: &str) -> String {
    json!({ "definitions": { name: { "x-kubernetes-group-version-kind": [{ "kind": kind }] } } }).to_string()
}

#[test]
fn mappings_merge_lists_replace_and_null_deletes_without_kustomize() {
    let repository = Repository::with(&[("w.yaml", WIDGET)]);
    let rendered = repository.policy(
        "manifests: [{path: w.yaml, patches: [{
          metadata: {name: new, namespace: moved, annotations: {old: null}},
          spec: {drop: null, ports: [3], deep: {b: {c: null}}}}]}]",
    );
    assert_eq!(rendered.wrapped("/metadata"), yaml("[{name: new, namespace: moved}]"));
    assert_eq!(rendered.wrapped("/spec"), yaml("[{keep: null, size: '1', ports: [3], deep: {a: 1, b: {}}}]"));
    assert_eq!(repository.services.kustomize_calls.lock().unwrap().len(), 0);
}

#[test]
fn whatever_kustomize_might_treat_specially_goes_to_it() {
    let files = [("w.yaml", WIDGET), ("d.yaml", DEPLOYMENT), ("s.json", "{}")];
    for manifest in [
        "path: w.yaml, patches: [{spec: {deep: {$patch: replace}}}]",
        "path: w.yaml, patches: [{spec: {size: 2}}]",
        "path: w.yaml, patches: [{spec: {deep: [1]}}]",
        "path: w.yaml, patches: [{metadata: {annotations: {count: 1}}}]",
        "path: w.yaml, patches: [{spec: {pod: {apiVersion: v1, kind: Pod, spec: {containers: []}}}}]",
        "path: w.yaml, patches: [{}], openapi: {path: s.json}",
        "path: cm.yaml, patches: [{metadata: {finalizers: [a]}}]",
        "path: d.yaml, patches: [{}]",
    ] {
        let rendered = Repository::with(&files).policy(&format!("manifests: [{{{manifest}}}]"));
        assert_eq!(rendered.wrapped("/kind"), json!(["FakePatched"]), "{manifest}");
    }
}

#[test]
fn kustomize_gets_numbered_files_and_patches_that_name_their_object() {
    let repository = Repository::with(&[("d.yaml", DEPLOYMENT)]);
    repository.policy("manifests: [{path: d.yaml, patches: [{metadata: {name: ../up}}]}]");
    let files = repository.services.kustomize_calls.lock().unwrap().remove(0);
    assert_eq!(files.keys().collect::<Vec<_>>(), ["kustomization.yaml", "object0.yaml", "patch0.yaml"]);
    assert_eq!(
        yaml(&files["kustomization.yaml"]),
        yaml("{resources: [object0.yaml], patches: [{path: patch0.yaml}], sortOptions: {order: fifo}}")
    );
    assert_eq!(
        yaml(&files["patch0.yaml"]),
        yaml("{apiVersion: apps/v1, kind: Deployment, metadata: {name: ../up, namespace: ''}}")
    );
}

#[test]
fn a_schema_stays_in_force_for_later_manifests() {
    let (first, second) = (schema("First", "Widget"), schema("Second", "Widget"));
    let repository = Repository::with(&[("w.yaml", WIDGET), ("1.json", &first), ("2.json", &second)]);
    repository.policy(
        "manifests: [{path: cm.yaml, patches: [{}], openapi: {path: 1.json}},
          {path: cm.yaml, patches: [{}], openapi: {path: 2.json}}, {path: w.yaml, patches: [{}]}]",
    );
    let calls = repository.services.kustomize_calls.lock().unwrap();
    let files = calls.iter().find(|files| files["object0.yaml"].contains("Widget")).unwrap();
    let mut expected = yaml(&second);
    expected["definitions"]["First"] = json!({ "x-kubernetes-group-version-kind": [] });
    assert_eq!(yaml(&files["schema.json"]), expected);
}

#[test]
fn kubernetes_schema_is_kept_only_if_a_patch_came_before_any_other_schema() {
    let (plain, own) =
        ("{path: cm.yaml, patches: [{}]}", "{path: w.yaml, patches: [{}], openapi: {path: s.json}}");
    let files = [("w.yaml", WIDGET), ("d.yaml", DEPLOYMENT), ("s.json", "{}")];
    for (first, second, is_kept) in [(plain, own, true), (own, plain, false)] {
        let repository = Repository::with(&files);
        let rendered = repository.policy(&format!(
            "manifests: [{first}, {second}, {{path: d.yaml, patches: [{{spec: {{a: []}}}}]}}]"
        ));
        let calls = repository.services.kustomize_calls.lock().unwrap();
        assert_eq!(calls.iter().any(|files| files.contains_key("primer/kustomization.yaml")), is_kept);
        rendered.assert_warnings(if is_kept { &[] } else { &["replaces whole lists"] });
    }
}

#[test]
fn a_patch_must_pick_an_object_that_is_there() {
    let mut repository = Repository::with(&[("two/w.yaml", WIDGET), ("two/d.yaml", DEPLOYMENT)]);
    repository.services.kustomize_error = Some("Error: no match".to_owned());
    let vague =
        repository.policy("manifests: [{path: two, patches: [{apiVersion: apps/v1, kind: Deployment}]}]");
    vague.assert_errors(&["needs `metadata.name` to pick one of 2 objects"]);
    let renamed = repository.policy("manifests: [{path: cm.yaml, patches: [{}, {metadata: {name: new}}]}]");
    renamed.assert_errors(&[
        "is for `v1 ConfigMap new`, which is not there (the path holds `v1 ConfigMap motd`",
    ]);
}

#[test]
fn values_that_kustomize_quotes_stay_out_of_the_error() {
    for error in [
        "Error: the cause: node contents:\nhunter2\n",
        "# Warning\nError: map[string]interface {}{\"password\":\"hunter2\"}: the cause",
    ] {
        let mut repository = Repository::with(&[]);
        repository.services.kustomize_error = Some(error.to_owned());
        let rendered = repository.policy("manifests: [{path: cm.yaml, patches: [{data: hunter2}]}]");
        rendered.assert_errors(&["kustomize cannot apply these patches: the cause ("]);
        assert!(!rendered.errors[0].contains("hunter2"));
    }
}
