//! Which changes to a CRD are safe.

use drover_bundle::{fit, unsafe_changes};
use serde_json::{Value, json};

use crate::assert_has;

fn crd(versions: &[(&str, &Value)]) -> Value {
    let version = |(name, spec): &(&str, &Value)| json!({"name": name, "served": true, "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}});
    json!({"metadata": {"name": "w"}, "spec": {"scope": "Cluster", "versions": Vec::from_iter(versions.iter().map(version))}})
}

#[test]
fn a_schema_may_only_grow_looser() {
    let (text, nested) = (json!({"type": "string"}), json!({"properties": {"deep": {}}}));
    for (old, new, expected) in [
        (
            json!({}),
            json!({"properties": {"a": {"required": ["b"]}}, "description": "x", "x-unknown": 1}),
            "",
        ),
        (json!({"required": ["a", "b"], "enum": [1]}), json!({"required": ["b"], "enum": [2, 1.0]}), ""),
        (json!({"minimum": 1, "maxItems": 3, "maxLength": 1}), json!({"minimum": 0.5, "maxItems": 4}), ""),
        (json!({"default": 1}), json!({"default": 1.0, "nullable": false, "required": [], "format": ""}), ""),
        (json!({"properties": {"a": nested}}), json!({}), ".spec.a is removed"),
        (json!({}), json!({"required": ["a"]}), r#".spec now requires "a""#),
        (json!({"enum": ["a", "b"]}), json!({"enum": ["a"]}), r#".spec no longer lists "b" in its enum"#),
        (json!({}), json!({"enum": ["a"]}), ".spec gets an enum"),
        (json!({}), json!({"default": false}), ".spec changes default from nothing to false"),
        (json!({"minimum": 1}), json!({"minimum": 2}), ".spec changes minimum from 1 to 2"),
        (json!({}), json!({"maxLength": 9}), ".spec changes maxLength from nothing to 9"),
        (
            json!({"items": text}),
            json!({"items": {"type": "integer"}}),
            r#".spec[*] changes type from "string" to "integer""#,
        ),
        (
            json!({"additionalProperties": nested}),
            json!({"additionalProperties": {}}),
            ".spec.*.deep is removed",
        ),
        (json!({}), json!({"pattern": "a"}), r#".spec changes pattern from nothing to "a""#),
    ] {
        let findings = unsafe_changes(&crd(&[("v1", &old)]), &crd(&[("v1", &new)]));
        assert_eq!(findings.join("\n").trim_start_matches("CRD w: v1: "), expected);
    }
}

#[test]
fn the_scope_and_stored_versions_must_stay() {
    let spec = json!({});
    let (mut live, mut wanted) = (crd(&[("v1alpha1", &spec), ("v1", &spec)]), crd(&[("v1", &spec)]));
    assert_eq!(unsafe_changes(&live, &wanted), [""; 0]);
    live["status"] = json!({"storedVersions": ["v1alpha1", "v1"]});
    wanted["spec"]["scope"] = "Namespaced".into();
    let findings = unsafe_changes(&live, &wanted);
    assert_has(&findings[0], r#"scope changes from "Cluster" to "Namespaced""#);
    assert_has(&findings[1], "the version v1alpha1 is removed");
}

#[test]
fn a_newly_served_version_must_read_older_objects_unless_a_webhook_converts_them() {
    let (old, new) = (json!({"properties": {"a": {}}}), json!({}));
    let (live, mut wanted) = (crd(&[("v2beta1", &old)]), crd(&[("v1", &new), ("v2beta1", &old)]));
    assert_eq!(unsafe_changes(&live, &wanted), ["CRD w: v2beta1 to v1: .spec.a is removed"]);
    assert_eq!(unsafe_changes(&wanted, &wanted), [""; 0]);
    wanted["spec"]["conversion"] = json!({"strategy": "Webhook"});
    assert_eq!(unsafe_changes(&live, &wanted), [""; 0]);
}

#[test]
fn findings_that_outgrow_a_condition_are_cut_and_say_so() {
    let fields: Value = (0..1500).map(|index| (format!("größe{index}"), json!({}))).collect();
    let findings =
        unsafe_changes(&crd(&[("v1", &json!({"properties": fields}))]), &crd(&[("v1", &json!({}))]));
    assert!(findings.join("; ").len() > 50_000);
    for shift in 0..40 {
        let message = fit(&(" ".repeat(shift) + &findings.join("; ")));
        assert!((32_760..=32_768).contains(&message.len()) && message.contains("truncated"));
    }
    assert_eq!(fit("short"), "short");
}
