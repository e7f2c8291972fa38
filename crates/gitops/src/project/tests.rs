use serde_json::{Value, json};

use super::*;

fn project(spec: Value) -> AppProject {
    let mut project = AppProject::new("edge", serde_json::from_value(spec).unwrap());
    project.metadata.namespace = Some("gitops".into());
    project
}

#[test]
fn an_empty_project_permits_only_namespaced_kinds() {
    let empty = project(json!({}));
    assert!(!permits_source(&empty, "https://git.test/a"));
    assert!(!permits_destination(&empty, "https://a.test", "a", "web"));
    assert!(!permits_kind(&empty, &Id::new("", "Namespace", "", "web")));
    assert!(permits_kind(&empty, &Id::new("", "Secret", "web", "a")));
    assert_eq!(unenforceable(&empty), None);
    assert_eq!(unenforceable(&project(json!({"signatureKeys": [{}]}))), Some("signatureKeys"));
}

#[test]
fn sources_are_compared_in_one_spelling_and_a_denial_wins() {
    for (patterns, url, expected) in [
        (&["*"][..], "https://git.test/a/b", true),
        (&["https://git.test/A/b.git"], " https://GIT.test/a/b", true),
        (&["https://git.test/*"], "https://git.test/a/b", false),
        (&["https://git.test/**"], "https://git.test/a/b", true),
        (&["git@git.test:a/*"], "ssh://git@git.test/a/b.git", true),
        (&["*", "!https://git.test/a/*"], "https://git.test/a/b.git", false),
        (&["!https://git.test/a/*"], "https://git.test/c/b", true),
    ] {
        assert_eq!(permits_source(&project(json!({"sourceRepos": patterns})), url), expected, "{patterns:?}");
    }
}

#[test]
fn a_destination_needs_one_entry_for_it_and_none_against() {
    let all = json!({"server": "*", "namespace": "*"});
    for (entries, expected) in [
        (json!([all]), true),
        (json!([{"name": "edge-?", "namespace": "w*"}]), true),
        (json!([{"name": "edge-1", "namespace": "db"}, {"name": "hub", "namespace": "web"}]), false),
        (json!([all, {"server": "*", "namespace": "!web"}]), false),
        (json!([all, {"server": "https://b.test", "namespace": "!web"}]), true),
        (json!([all, {"server": "!https://a.*", "namespace": "*"}]), false),
        (json!([all, {"server": "!https://a.*", "namespace": "db"}]), true),
        (json!([all, {"name": "!edge-1", "namespace": "db"}]), false),
    ] {
        let project = project(json!({"destinations": entries}));
        assert_eq!(permits_destination(&project, "https://a.test", "edge-1", "web"), expected, "{entries}");
    }
}

#[test]
fn a_kind_must_be_on_the_whitelist_of_its_scope_and_off_the_blacklist() {
    let limited = project(json!({
        "clusterResourceWhitelist": [{"group": "", "kind": "Namespace"}],
        "clusterResourceBlacklist": [{"group": "*", "kind": "*", "name": "kube-*"}],
        "namespaceResourceWhitelist": [{"group": "*.io", "kind": "*"}],
        "namespaceResourceBlacklist": [{"group": "metal3.io", "kind": "Host*"}],
    }));
    for (id, expected) in [
        (Id::new("", "Namespace", "", "web"), true),
        (Id::new("", "Namespace", "", "kube-system"), false),
        (Id::new("metal3.io", "BareMetalHost", "web", "a"), true),
        (Id::new("metal3.io", "HostFirmwareSettings", "web", "a"), false),
        (Id::new("", "Secret", "web", "a"), false),
    ] {
        assert_eq!(permits_kind(&limited, &id), expected, "{id}");
    }
    assert!(!permits_kind(
        &project(json!({"namespaceResourceWhitelist": []})),
        &Id::new("", "Secret", "web", "a")
    ));
}

#[test]
fn applications_elsewhere_need_their_namespace_listed() {
    let project = project(json!({"sourceNamespaces": ["team-*", "/^lab[0-9]+$/", "/(/", "/"]}));
    let answers =
        ["gitops", "team-a", "lab12", "labs"].map(|namespace| permits_namespace(&project, namespace));
    assert_eq!(answers, [true, true, true, false]);
}

fn refusal(windows: Value, is_manual: bool, time: &str) -> Option<String> {
    let now = format!("2026-03-04T{time}Z").parse().unwrap();
    window_refusal(
        &project(json!({"syncWindows": windows})),
        "app",
        "https://a.test",
        "a",
        "web",
        is_manual,
        now,
    )
}

fn nightly(kind: &str, changes: Value) -> Value {
    let mut window = json!({"kind": kind, "schedule": "0 22 * * *", "duration": "4h", "applications": ["*"]});
    window.as_object_mut().unwrap().extend(changes.as_object().cloned().unwrap_or_default());
    window
}

#[test]
fn a_window_is_open_from_its_start_until_its_end_even_past_midnight() {
    for (time, is_open) in [("21:59:59", false), ("22:00:00", true), ("01:59:59", true), ("02:00:00", false)]
    {
        assert_eq!(refusal(json!([nightly("deny", json!({}))]), false, time).is_some(), is_open, "{time}");
        assert_eq!(refusal(json!([nightly("allow", json!({}))]), false, time).is_none(), is_open, "{time}");
    }
}

#[test]
fn a_denial_wins_and_only_a_person_may_pass_it() {
    let windows = json!([nightly("allow", json!({})), nightly("deny", json!({"manualSync": true}))]);
    let message = refusal(windows.clone(), false, "23:00:00").unwrap();
    assert_eq!(message, r#"syncWindows[1] of project edge ("0 22 * * *" for "4h") denies syncs now"#);
    assert_eq!(refusal(windows.clone(), true, "23:00:00"), None);
    assert!(refusal(windows, true, "12:00:00").unwrap().contains("syncWindows[0]"));
}

#[test]
fn a_window_governs_by_any_of_its_lists_or_by_all() {
    for (changes, expected) in [
        (json!({"applications": []}), false),
        (json!({"applications": ["other"], "clusters": ["a"]}), true),
        (json!({"namespaces": ["db"], "andOperator": true}), false),
        (json!({"namespaces": ["web"], "andOperator": true}), true),
    ] {
        let windows = json!([nightly("deny", changes)]);
        assert_eq!(refusal(windows.clone(), false, "23:00:00").is_some(), expected, "{windows}");
    }
}

#[test]
fn a_window_that_cannot_be_read_refuses() {
    for field in ["schedule", "duration", "timeZone", "kind"] {
        let message =
            refusal(json!([nightly("deny", json!({field: "nonsense"}))]), true, "12:00:00").unwrap();
        assert!(message.contains(&format!("cannot be read: its {field}")), "{message}");
    }
}
