use serde_json::json;

use super::*;

fn rules(field: &str, text: &str) -> Result<Rules, Error> {
    Rules::new(&[serde_json::from_value(json!({"group": "*", "kind": "*", field: [text]})).unwrap()])
}

fn overlaid(field: &str, text: &str, live: &Value, mut onto: Value) -> Value {
    rules(field, text).unwrap().overlay(&Id::new("apps", "Deployment", "web", "a"), live, &mut onto);
    onto
}

#[test]
fn a_rule_covers_by_patterns_of_group_and_kind_and_by_exact_names() {
    let entry = json!({"kind": "Config*", "namespace": "web"});
    let rules = Rules::new(&[serde_json::from_value(entry).unwrap()]).unwrap();
    assert!(rules.cover(&Id::new("", "ConfigMap", "web", "a")));
    assert!(!rules.cover(&Id::new("", "ConfigMap", "db", "a")));
    assert!(!rules.cover(&Id::new("example.com", "ConfigMap", "web", "a")));
}

#[test]
fn a_pointers_field_is_copied_or_removed_with_a_parent_that_holds_nothing_else() {
    for (pointer, live, onto) in [
        ("/a/b", json!({"a": {"b": 1, "c": 1}}), json!({"a": {"b": 2, "c": 1}})),
        ("/a/x~1y~0", json!({"a": {"x/y~": 1}}), json!({})),
        ("/a/b", json!({}), json!({"a": {"b": 2}})),
        ("/a/0", json!({"a": {"0": 1}}), json!({"a": {"0": 2}})),
        ("/a/0", json!({"a": [1]}), json!({})),
        ("/a/1", json!({"a": [1]}), json!({"a": [1, 2]})),
        ("/a/0/name", json!({"a": [{"name": 1}]}), json!({"a": [{"name": 2}]})),
    ] {
        assert_eq!(overlaid("jsonPointers", pointer, &live, onto), live, "{pointer}");
    }
    let kept = overlaid("jsonPointers", "/a/b", &json!({"a": {"b": 1, "c": 1}}), json!({"a": {"c": 2}}));
    assert_eq!(kept, json!({"a": {"b": 1, "c": 2}}));
}

#[test]
fn jq_picks_the_fields_that_it_would_delete() {
    let live = json!({"a": [{"name": "one", "v": 1, "on": true}, {"name": "two", "v": 1}], "x/y": 1});
    let onto = json!({"a": [{"name": "one", "v": 0, "on": true}, {"name": "two", "v": 0}], "x/y": 0});
    for (expression, expected) in [
        (".a[].v", [1, 1, 0]),
        (".a[]?.v?, .\"x/y\"", [1, 1, 1]),
        (".[\"x/y\"]", [0, 0, 1]),
        (".a.[0].v", [1, 0, 0]),
        (".a[-1] | .v", [0, 1, 0]),
        (".missing[].v, .a.v, .a[7].v", [0, 0, 0]),
        (".a[] | select(.name == \"two\").v", [0, 1, 0]),
        (".a[] | select(.name != \"two\" and .on == true) | .v", [1, 0, 0]),
        (".a[] | select(.on or (.name | endswith(\"wo\"))) | .v", [1, 1, 0]),
        (".a[] | select(.name | startswith(\"o\") | not) | .v", [0, 1, 0]),
        (".a[] | select(.name | contains(\"n\") or test(\"^x.$\")) | .v", [1, 0, 0]),
        (".a[] | select(has(\"on\")) | .v", [1, 0, 0]),
        (".\"x/y\" | select(. == 1)", [0, 0, 0]),
    ] {
        let result = overlaid("jqPathExpressions", expression, &live, onto.clone());
        assert_eq!(
            [&result["a"][0]["v"], &result["a"][1]["v"], &result["x/y"]],
            expected.map(Value::from).each_ref(),
            "{expression}"
        );
    }
}

#[test]
fn an_injected_item_is_kept_in_its_place_and_lends_nothing_to_the_others() {
    let live = json!({"c": [{"name": "proxy", "image": "p"}, {"name": "web", "image": "w2"}]});
    let onto = json!({"c": [{"name": "web", "image": "w1"}, {"name": "new", "image": "n"}]});
    let injected = overlaid("jqPathExpressions", ".c[] | select(.name == \"proxy\")", &live, onto.clone());
    assert_eq!(injected["c"], json!([live["c"][0], onto["c"][0], onto["c"][1]]));
    let images = overlaid("jqPathExpressions", ".c[].image", &live, onto.clone());
    assert_eq!(images["c"], json!([live["c"][1], onto["c"][1]]));
}

#[test]
fn a_managers_fields_are_copied_only_where_they_are_already() {
    let live = json!({
        "metadata": {"managedFields": [
            {"manager": "scaler", "fieldsV1": {
                "f:replicas": {}, "f:extra": {}, "f:selector": {}, "f:limits": {}, "f:empty": {},
                "f:ports": {"k:{\"port\":80,\"protocol\":\"TCP\"}": {".": {}, "f:to": {}}},
                "f:args": {"i:1": {}}, "f:set": {"v:\"a\"": {}},
            }},
            {"manager": "other", "fieldsV1": {"f:image": {}, "f:limits": {"f:cpu": {}}}},
        ]},
        "replicas": 5, "extra": 1, "selector": {"a": 1}, "limits": {"cpu": 1}, "empty": {}, "image": "old",
        "ports": [{"port": 80, "protocol": "TCP", "to": 1}], "args": [1, 1], "set": ["a"],
    });
    let mut onto = json!({
        "replicas": 1, "selector": {"b": 2}, "limits": {"cpu": 2}, "empty": {"a": 2}, "image": "new",
        "ports": [{"port": 81, "to": 2}, {"port": 80, "to": 2}], "args": [2, 2], "set": ["b"],
    });
    let result = overlaid("managedFieldsManagers", "scaler", &live, onto.clone());
    for (pointer, value) in [
        ("/replicas", json!(5)),
        ("/selector", json!({"a": 1})),
        ("/ports/1/to", json!(1)),
        ("/args/1", json!(1)),
    ] {
        *onto.pointer_mut(pointer).unwrap() = value;
    }
    assert_eq!(result, onto);
}

#[test]
fn the_rest_of_jq_is_refused_with_its_place() {
    let (deep, long) = ("(".repeat(100), ".a".repeat(1000));
    for (expression, fault) in [
        (".a | map(.b)", "cannot be read from \"map(.b)\""),
        ("..", "cannot be read from \"..\""),
        (".a[1:2]", "cannot be read from \":2]\""),
        (".a.b-c", "cannot be read from \"-c\""),
        (".a | select(.b > 1)", "cannot be read from \"> 1)\""),
        (".a[", "ends too soon"),
        (".a.", "ends too soon"),
        ("", "ends too soon"),
        (".a == 1", "gives a value"),
        ("select(test(\"(\"))", "bad regular expression"),
        (&deep, "deep"),
        (&long, "longer"),
    ] {
        let message = rules("jqPathExpressions", expression).unwrap_err().to_string();
        assert!(message.starts_with(&format!("ignoreDifferences[0]: {expression:?}")), "{message}");
        assert!(message.contains(fault), "{message}");
    }
    assert!(rules("jsonPointers", "spec/replicas").unwrap_err().to_string().contains("starts with /"));
}

#[test]
fn commas_in_a_long_pipe_do_not_multiply_the_work() {
    let expression = format!("{}.a", "(.,.)|".repeat(150));
    assert_eq!(overlaid("jqPathExpressions", &expression, &json!({"a": 1}), json!({})), json!({"a": 1}));
}
