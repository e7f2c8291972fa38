//! Waves, hooks, retries, and syncs that get stuck.

use serde_json::{Value, json};

use super::{App, marked, pod, with};
use crate::support::objects::config_map;
use crate::support::{assert_has, names, until};

fn in_wave(wave: i32, object: Value) -> Value {
    marked(object, "sync-wave", &wave.to_string())
}

fn automated() -> Value {
    json!({"syncPolicy": {"automated": {"prune": true}, "retry": {"limit": 0}}})
}

#[test]
fn a_wave_waits_for_the_health_of_the_one_before_and_hooks_run_around_them() {
    let app = App::prepare("waves");
    app.make_room_for_pods();
    let template = json!({"spec": pod("")["spec"]});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"generateName": "migrate-"}, "spec": {"template": template}});
    let before = marked(marked(job, "hook", "PreSync"), "hook-delete-policy", "HookSucceeded");
    let hooks = [
        before,
        marked(pod("after"), "hook", "PostSync"),
        marked(config_map("failed"), "hook", "SyncFail"),
        marked(config_map("skipped"), "hook", "Skip"),
    ];
    app.repository.save("hooks.yaml", &hooks);
    app.repository.save(
        "all.yaml",
        &[in_wave(2, config_map("late")), in_wave(1, pod("gate")), in_wave(-1, config_map("early"))],
    );
    let commit = app.create(automated());

    app.until_sync("Running", "the PreSync hook Job waves/migrate-");
    assert_eq!(app.maps(), [""; 0]);
    app.end_pod("migrate-", "Succeeded");
    app.until_sync("Running", "Pod waves/gate is Progressing");
    assert_eq!(app.maps(), ["early"]);
    app.end_pod("gate", "Succeeded");
    app.until_sync("Running", "the PostSync hook Pod waves/after");
    app.end_pod("after", "Succeeded");
    assert_eq!(app.until_synced(&commit)["operationState"]["phase"], "Succeeded");
    assert_eq!(
        (app.maps(), app.kubectl().list("-n waves jobs")),
        (vec!["early".into(), "late".into()], vec![])
    );

    // The next sync replaces the hook of a fixed name, which fails this time.
    let first = app.get("pod/after")["metadata"]["uid"].take();
    app.repository.save("more.yaml", &[config_map("more")]);
    app.push();
    app.end_pod("migrate-", "Succeeded");
    app.end_pod("after", "Failed");
    app.until_notice("SyncError", "the PostSync hook Pod waves/after failed");
    assert_ne!(app.get("pod/after")["metadata"]["uid"], first);
    assert_eq!(app.maps(), ["early", "failed", "late", "more"]);
}

#[test]
fn a_newer_commit_replaces_a_sync_that_is_retrying_or_waiting() {
    let app = App::of(
        "stuck",
        &[config_map("a"), config_map("old")],
        json!({"syncPolicy": {"retry": {"limit": -1, "backoff": {"duration": "1s", "factor": 1}}}}),
    );
    app.repository
        .save("all.yaml", &[config_map("a"), with(config_map("bad"), json!({"data": {"no spaces": ""}}))]);
    app.push();
    let status = app.until(|status| status["operationState"]["retryCount"].as_i64() > Some(1));
    assert_has(status["operationState"]["message"].as_str().unwrap(), "all.yaml:4: ConfigMap bad");
    assert_eq!(app.maps(), ["a", "old"]);

    app.repository.save("all.yaml", &[config_map("a"), pod("never"), in_wave(1, config_map("late"))]);
    app.push();
    app.until_sync("Running", "Pod stuck/never is Progressing");
    app.repository.save("all.yaml", &[config_map("a"), in_wave(1, config_map("late"))]);
    app.until_synced(&app.push());
    assert_eq!((app.maps(), app.kubectl().list("-n stuck pods")), (vec!["a".into(), "late".into()], vec![]));
}

#[test]
fn a_running_hook_has_its_grace_before_a_newer_commit_replaces_its_sync() {
    let app = App::prepare("grace");
    app.make_room_for_pods();
    app.repository.save("hook.yaml", &[marked(pod("slow"), "hook", "PreSync")]);
    app.repository.save("all.yaml", &[config_map("a")]);
    let first = app.create(automated());
    let grace = |text: &str| app.patch(json!({"metadata": {"annotations": {"drover.dev/hook-grace": text}}}));
    grace("1h");
    app.until_sync("Running", "hook Pod grace/slow");
    app.repository.remove("hook.yaml");
    let second = app.push();
    let state = app.until(|status| status["sync"]["revision"] == second)["operationState"].take();
    assert_eq!((&state["phase"], &state["syncResult"]["revision"]), (&json!("Running"), &json!(first)));
    grace("0s");
    app.until_synced(&second);
}

#[test]
fn a_kind_must_be_served_or_come_with_its_crd_unless_the_object_says_otherwise() {
    let app = App::prepare("kinds");
    let widget = json!({"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": "a"}});
    app.repository.save("all.yaml", &[config_map("a"), widget.clone()]);
    app.create(
        json!({"syncPolicy": {"automated": {}, "retry": {"limit": 1, "backoff": {"duration": "1s"}}}}),
    );
    assert_eq!(app.until_sync("Failed", "SkipDryRunOnMissingResource")["operationState"]["retryCount"], 1);
    assert_eq!(app.maps(), [""; 0]);

    app.repository.save(
        "all.yaml",
        &[config_map("a"), marked(widget.clone(), "sync-options", "SkipDryRunOnMissingResource=true")],
    );
    app.push();
    until(|| app.maps(), |maps| *maps == ["a"]);
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let spec = json!({"group": "example.test", "scope": "Cluster", "names": {"kind": "Widget", "plural": "widgets"}, "versions": [version]});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "widgets.example.test"}, "spec": spec});
    app.repository.save("all.yaml", &[config_map("a"), widget, crd]);
    assert!(app.until_synced(&app.push())["operationState"]["retryCount"].is_null());
    assert_eq!(names(&app.kubectl().list("widgets")), ["a"]);
}
