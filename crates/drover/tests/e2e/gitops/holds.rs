//! Deletions that wait for an approval.

use serde_json::{Value, json};

use super::{App, marked, namespace};
use crate::support::objects::config_map;
use crate::support::{assert_has, until};

fn maps(numbers: std::ops::Range<usize>) -> Vec<Value> {
    numbers.map(|number| config_map(&format!("map-{number:02}"))).collect()
}

#[test]
fn a_mass_prune_is_held_while_the_rest_syncs_and_an_approval_covers_only_what_was_shown() {
    let app = App::of("mass", &maps(0..40), json!({}));
    assert_has(&app.drover("approve application/@").refusal(), "holds nothing");
    let start = app.kubectl().revision();
    app.repository.save("all.yaml", &[maps(0..15), maps(50..51)].concat());
    let shown = app.until_at(&app.push(), "OutOfSync")["hold"].take();
    assert_has(
        &app.until_notice("DeletionHeld", "25 objects would be deleted"),
        "drover approve application/mass",
    );
    assert_eq!((app.maps().len(), &shown["kinds"]), (41, &json!({"ConfigMap": 25})));

    app.repository.save("all.yaml", &[maps(0..14), maps(50..51)].concat());
    app.until_at(&app.push(), "OutOfSync");
    let stale = shown["digest"].as_str().unwrap();
    assert_has(&app.drover(&format!("approve application/@ --digest {stale}")).refusal(), "has changed");
    app.patch(json!({"metadata": {"annotations": {"drover.dev/approved": stale}}}));
    assert_eq!(app.drover("app get @ --refresh -o json").exited(0).json()["status"]["hold"]["total"], 26);
    let is_our_deletion = |change: &crate::support::Change| {
        change.kind == "DELETED" && change.object["metadata"]["namespace"] == "mass"
    };
    assert!(!app.kubectl().changes_since(start, "configmaps").iter().any(is_our_deletion));

    assert_has(&app.drover("approve application/@").exited(0).stdout, "map-14");
    assert!(app.until_synced(&app.repository.git("rev-parse HEAD"))["hold"].is_null());
    assert_eq!(app.maps().len(), 15);

    app.patch(json!({"metadata": {"annotations": {"drover.dev/hold-above-count": "1", "drover.dev/hold-above-percent": "10"}}}));
    app.repository.save("all.yaml", &maps(0..13));
    assert_eq!(app.until_at(&app.push(), "OutOfSync")["hold"]["total"], 2);
}

#[test]
fn a_prune_by_hand_is_held_too_and_finishes_once_it_is_approved() {
    let app =
        App::of("by-hand", &[namespace("by-hand-precious"), config_map("a"), config_map("b")], json!({}));
    app.drover("app set @ --sync-policy none").exited(0);
    app.repository.save("all.yaml", &[config_map("a")]);
    let commit = app.repository.commit();
    assert_has(&app.drover("app sync @ --prune").exited(1).stdout, "everything in it would be lost");
    until(|| app.maps(), |maps| *maps == ["a"]);
    assert_eq!(app.get("namespace/by-hand-precious")["status"]["phase"], "Active");
    app.drover("approve app/@").exited(0);
    app.until_synced(&commit);
    app.kubectl().attempt("get namespace/by-hand-precious").exited(1);
}

#[test]
fn deleting_an_application_takes_its_objects_only_with_the_finalizer_and_that_is_held_too() {
    let objects = [
        namespace("cascade-precious"),
        config_map("going"),
        marked(config_map("kept"), "sync-options", "Delete=false"),
    ];
    let app = App::of("cascade", &objects, json!({}));
    app.kubectl().run(&format!("delete {}", app.address()));
    let commit = app.create(json!({}));
    assert!(app.until_synced(&commit)["operationState"].is_null());
    assert!(app.get("namespace/cascade-precious")["metadata"]["ownerReferences"].is_null());

    app.patch(json!({"metadata": {"finalizers": ["resources-finalizer.argocd.argoproj.io"]}}));
    app.kubectl().run(&format!("delete --wait=false {}", app.address()));
    app.until_notice("DeletionHeld", "Namespace cascade-precious");
    assert_eq!(app.maps(), ["going", "kept"]);
    app.drover("approve application/@").exited(0);
    until(|| app.kubectl().attempt(&format!("get {}", app.address())).code, |code| *code == Some(1));
    assert_eq!(app.maps(), ["kept"]);
    app.kubectl().attempt("get namespace/cascade-precious").exited(1);
}
