//! How an entry's values are laid over its source file.

use serde_json::json;

use crate::repository::{Generated, Repository, THING};

/// One bare object from `THING` with `source` appended. The entry's fields are on line 8.
fn overlay(source: &str, fields: &str) -> Generated {
    let repository = Repository::with(&[("a.yaml", &format!("{THING}{source}"))]);
    repository.generate(&["mcp: worker", "sourceFiles:", "- fileName: a.yaml", &format!("  {fields}")])
}

#[test]
fn mappings_merge_in_every_section() {
    for section in ["spec", "data", "status", "binaryData", "stringData"] {
        let source = format!("{section}: {{a: 1, b: {{c: 1, d: 1}}, e: text, f: null}}");
        let objects =
            overlay(&source, &format!("{section}: {{b: {{d: 2}}, e: {{g: 2}}, f: 2, h: 2}}")).quietly();
        assert_eq!(
            objects[0][section],
            json!({"a": 1, "b": {"c": 1, "d": 2}, "e": {"g": 2}, "f": 2, "h": 2})
        );
        assert_eq!(overlay("", &format!("{section}: {{}}")).quietly()[0][section], json!({}));
    }
}

#[test]
fn lists_of_mappings_merge_by_position_and_other_lists_are_replaced() {
    let source = "spec: {short: [{a: 1, b: 1}, {a: 1}], long: [{a: 1}], texts: [a, b], hub: [a]}";
    let fields = "spec: {short: [{b: 2}], long: [{}, {b: 2}], texts: [c], hub: '{{hub .Names hub}}'}";
    assert_eq!(
        overlay(source, fields).quietly()[0]["spec"],
        json!({"short": [{"a": 1, "b": 2}, {"a": 1}], "long": [{"a": 1}, {"b": 2}], "texts": ["c"], "hub": "{{hub .Names hub}}"})
    );
}

#[test]
fn placeholders_go_only_from_the_mappings_that_the_entry_reaches() {
    let source = "spec: {a: $a, b: '', c: $c, d: $d, near: {e: $e}, far: {f: $f, g: '', shell: $HOME}}";
    let objects = overlay(source, "spec: {c: '', d: null, near: {}}")
        .saying(&["Warning t.yaml:7:15: a.yaml is generated with `$f` unfilled"]);
    let far = json!({"f": "$f", "g": "", "shell": "$HOME"});
    assert_eq!(objects[0]["spec"], json!({"c": "", "d": null, "near": {}, "far": far}));
}

#[test]
fn string_data_is_left_alone_unless_the_entry_gives_some() {
    let objects = overlay("data: {a: ''}\nstringData: {a: ''}", "").quietly();
    assert_eq!([&objects[0]["data"], &objects[0]["stringData"]], [&json!({}), &json!({"a": ""})]);
}

#[test]
fn a_secrets_value_is_never_reported_as_a_placeholder() {
    let repository =
        Repository::with(&[("a.yaml", &(THING.replace("Thing", "Secret") + "stringData: {a: $ecret}"))]);
    assert_eq!(
        repository.generate(&["sourceFiles: [{fileName: a.yaml}]"]).quietly()[0]["stringData"]["a"],
        "$ecret"
    );
}

#[test]
fn the_pools_name_replaces_mcp_in_keys_and_texts() {
    let source = "spec: {selector: {role/$mcp: '', pools: [a-$mcp-$mcp]}, pool: $mcp}";
    assert_eq!(
        overlay(source, "").quietly()[0]["spec"],
        json!({"selector": {"role/worker": "", "pools": ["a-worker-worker"]}, "pool": "worker"})
    );
    Repository::with(&[("a.yaml", &format!("{THING}{source}"))])
        .generate(&["sourceFiles: [{fileName: a.yaml}]"])
        .saying(&["Warning t.yaml:5:28: a.yaml is generated with `$mcp` unfilled (set `spec.mcp`"]);
    overlay("spec: {role/$mcp: a, role/worker: b}", "")
        .saying(&["Error t.yaml:7:15: git/source-crs/a.yaml has the key `role/worker` twice"]);
}

#[test]
fn metadata_is_merged_as_text() {
    let fields = "metadata: {name: two, namespace: there, labels: {b: 2, c: }, annotations: {d: true}}";
    assert_eq!(
        overlay("  labels: {a: one, unset: $x}", fields).quietly()[0]["metadata"],
        json!({"name": "two", "namespace": "there", "labels": {"a": "one", "b": "2", "c": ""}, "annotations": {"d": "true"}})
    );
}

#[test]
fn an_empty_value_removes_nothing_and_is_warned_of() {
    let objects = overlay("spec: {a: 1, b: [{c: 1}]}", "spec: {a: null, b: []}").saying(&[
        "Warning t.yaml:8:15: an empty `a` removes nothing: the value in a.yaml stays",
        "Warning t.yaml:8:24: an empty list removes nothing",
    ]);
    assert_eq!(objects[0]["spec"], json!({"a": 1, "b": [{"c": 1}]}));
}

#[test]
fn every_value_of_the_wrong_shape_is_refused() {
    overlay(
        "spec: {a: {x: 1}, b: [{x: 1}], c: [{x: 1}], d: [{x: 1}, 2]}",
        "spec: {a: 1, b: 1, c: [1], d: [{}]}",
    )
    .saying(&[
        "Error t.yaml:8:15: `spec.sourceFiles[0].spec.a` must be a mapping, as it is in a.yaml",
        "Error t.yaml:8:21: `spec.sourceFiles[0].spec.b` must be a list",
        "Error t.yaml:8:28: `spec.sourceFiles[0].spec.c[0]` must be a mapping",
        "Error t.yaml:8:32: this list mixes mappings with other items",
    ]);
    overlay("data: [1]", "")
        .saying(&["Error t.yaml:7:15: git/source-crs/a.yaml has a `data` that is not a mapping"]);
}

#[test]
fn a_file_of_several_documents_takes_metadata_but_no_spec() {
    let second = format!("---\n{}---\n", THING.replace("one", "two"));
    let objects = overlay(&second, "metadata: {namespace: there}").quietly();
    assert_eq!(
        objects.iter().map(|object| object["metadata"].clone()).collect::<Vec<_>>(),
        ["one", "two"].map(|name| json!({"name": name, "namespace": "there"}))
    );
    overlay(&second, "spec: {a: 1}").saying(&["Error t.yaml:8:5: a.yaml has 2 documents, so `spec` cannot"]);
}
