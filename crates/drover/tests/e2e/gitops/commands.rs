//! `drover app`, on an Application that syncs only by hand.

use serde_json::json;

use super::{App, with};
use crate::support::assert_has;
use crate::support::objects::config_map;

#[test]
fn a_sync_by_hand_can_be_tried_out_narrowed_pruned_and_taken_back() {
    let app = App::prepare("manual");
    app.repository.save("all.yaml", &[config_map("a"), config_map("b")]);
    let first = app.create(json!({}));
    app.until_at(&first, "OutOfSync");
    let listed = app.drover("app list -p default").exited(0).stdout;
    let row: Vec<_> = listed
        .lines()
        .find(|line| line.starts_with("openshift-gitops/manual "))
        .unwrap()
        .split_whitespace()
        .collect();
    assert_eq!(row[2..7], ["manual", "default", "OutOfSync", "Missing", "Manual"]);
    app.drover("app wait @ --timeout 1").exited(1);

    assert_has(&app.drover("app sync @ --dry-run").exited(0).stdout, "created (dry run)");
    app.kubectl().attempt("get namespace/manual").exited(1);
    app.drover("app sync @ --resource :ConfigMap:b").exited(0);
    assert_eq!(app.maps(), ["b"]);
    app.drover("app sync @").exited(0);
    assert_has(&app.drover("app wait @").exited(0).stdout, &format!("Synced at {}", &first[..7]));

    app.repository.save("all.yaml", &[with(config_map("a"), json!({"data": {"key": "new"}}))]);
    app.repository.commit();
    let diff = app.drover("app diff @ -o json").exited(1).json();
    assert_eq!([&diff["objects"][0]["action"], &diff["objects"][1]["action"]], ["change", "prune"]);
    app.drover(&format!("app diff @ --revision {first}")).exited(0);
    assert_has(&app.drover("app sync @").exited(1).stderr, "--prune");
    assert_has(&app.drover("app get @").exited(0).stdout, "It is no longer in the source");
    assert_has(&app.drover("app sync @ --prune --dry-run").exited(0).stdout, "pruned (dry run)");
    assert_eq!(app.maps(), ["a", "b"]);
    app.drover("app sync @ --prune").exited(0);
    assert_eq!(app.maps(), ["a"]);

    app.drover(&format!("app sync @ --revision {first}")).exited(0);
    assert_eq!((app.maps().len(), &app.get("configmap/a")["data"]["key"]), (2, &json!("value")));
    assert_eq!(app.status()["history"].as_array().unwrap().len(), 4);
    app.patch(json!({"operation": {"sync": {"prune": true}}}));
    app.until_synced(&app.repository.git("rev-parse HEAD"));
}

#[test]
fn a_mistaken_command_says_what_is_wrong_and_changes_nothing() {
    let app = App::of("mistaken", &[config_map("a")], json!({}));
    let spec = || app.kubectl().get(&app.address())["spec"].take();
    let before = spec();
    let cases = [
        ("app get absent", "there is no Application absent"),
        ("app sync @ absent", "there is no Application absent"),
        ("app get a?b", "is not the name"),
        ("app set @", "required"),
        ("app set @ --sync-policy none --self-heal", "would forget"),
        ("app sync @ --resource a", "GROUP:KIND:NAME"),
        ("app terminate-op @", "no sync running"),
        ("approve @", "KIND/NAME"),
        ("approve node/@", "only an Application"),
    ];
    cases.iter().for_each(|(words, cause)| assert_has(&app.drover(words).refusal(), cause));
    assert_eq!(spec(), before);
    app.patch(
        json!({"spec": {"ignoreDifferences": [{"kind": "ConfigMap", "jqPathExpressions": [".data | ("]}]}}),
    );
    app.until_notice("InvalidSpecError", "ignoreDifferences[0]");
}
