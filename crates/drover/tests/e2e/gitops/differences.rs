//! What counts as a difference, and what is done about one.

use serde_json::{Value, json};

use super::{App, marked, namespace, with};
use crate::support::objects::{config_map, workload};
use crate::support::{assert_has, until};

fn valued(name: &str, value: &str) -> Value {
    with(config_map(name), json!({"data": {"key": value}}))
}

#[test]
fn an_existing_object_is_taken_over_and_defaults_and_normalised_values_are_no_difference() {
    let app = App::prepare("takeover");
    let mut web = with(
        workload("Deployment", "web"),
        json!({"metadata": {"namespace": "takeover", "labels": {"shared": "yes"}}, "spec": {"replicas": 0}}),
    );
    web["spec"]["template"]["spec"]["containers"][0]["resources"] =
        json!({"limits": {"cpu": "2000m"}, "requests": {}});
    app.kubectl().create(&[
        namespace("takeover"),
        with(web.clone(), json!({"metadata": {"labels": {"theirs": "yes"}}})),
    ]);
    let uid = app.get("deployment/web")["metadata"]["uid"].clone();
    let image_set = json!({"apiVersion": "hive.openshift.io/v1", "kind": "ClusterImageSet", "metadata": {"name": "takeover"}, "spec": {"releaseImage": "a"}});
    let host = json!({"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": {"name": "a"}, "spec": {"online": true, "bootMACAddress": null}});
    app.repository.save(
        "all.yaml",
        &[web.clone(), with(image_set, json!({"metadata": {"namespace": "ignored"}})), host],
    );
    let commit = app.create(json!({"syncPolicy": {"automated": {"selfHeal": true}}}));
    let synced = app.until_synced(&commit)["operationState"].clone();
    app.drover("app diff @").exited(0);

    let respelt = |text: &str| text.replace("2000m", "2");
    app.repository.write("all.yaml", &respelt(&app.repository.git("show HEAD:all.yaml")));
    assert_eq!(app.until_synced(&app.push())["operationState"], synced);

    web["metadata"]["labels"] = json!({});
    app.repository.save("all.yaml", &[web]);
    app.push();
    let live = until(|| app.get("deployment/web"), |live| live["metadata"]["labels"]["shared"].is_null());
    assert_eq!((&live["metadata"]["uid"], &live["metadata"]["labels"]), (&uid, &json!({"theirs": "yes"})));
}

#[test]
fn drift_is_reported_and_is_undone_only_with_self_heal() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "stringData": {"password": "right"}});
    let app = App::of(
        "drift",
        &[config_map("changed"), config_map("cut"), config_map("deleted"), config_map("extended"), secret],
        json!({}),
    );
    app.edit("configmap/extended", json!({"data": {"more": "is no drift"}}));
    app.edit("configmap/changed", json!({"data": {"key": "other"}}));
    app.edit("configmap/cut", json!({"data": {"key": null}}));
    app.edit("secret/a", json!({"stringData": {"password": "wrong"}}));
    app.kubectl().run("-n drift delete configmap/deleted");
    let status = app.until(|status| status["inventory"]["outOfSync"] == 4);
    assert_eq!(
        (&status["health"]["status"], &status["resources"][4]["name"]),
        (&json!("Missing"), &json!("extended"))
    );
    let diff = app.drover("app diff @").exited(1).stdout;
    ["-  key: other", "create ConfigMap drift/deleted", "Secret drift/a"]
        .iter()
        .for_each(|part| assert_has(&diff, part));
    assert!(
        ["right", "wrong", "cmlnaHQ", "d3Jvbmc", "extended"].iter().all(|part| !diff.contains(part)),
        "{diff}"
    );

    app.drover("app set @ --self-heal").exited(0);
    let status = app.until_synced(&app.repository.git("rev-parse HEAD"));
    assert_eq!(status["history"].as_array().unwrap().len(), 1);
    assert_eq!(
        (&app.get("secret/a")["data"]["password"], &app.get("configmap/cut")["data"]["key"]),
        (&json!("cmlnaHQ="), &json!("value"))
    );
    app.edit("configmap/changed", json!({"data": {"key": "again"}}));
    until(|| app.get("configmap/changed"), |map| map["data"]["key"] == "value");
}

#[test]
fn ignored_fields_are_no_difference_and_a_sync_keeps_them_if_it_is_told_to() {
    let rules = json!([
        {"kind": "ConfigMap", "name": "pointer", "jsonPointers": ["/data/key"]},
        {"kind": "ConfigMap", "name": "jq", "jqPathExpressions": [".data.key"]},
        {"kind": "ConfigMap", "name": "manager", "managedFieldsManagers": ["controller"]},
    ]);
    let names = ["jq", "manager", "pointer"];
    let policy = json!({"automated": {"selfHeal": true}, "syncOptions": ["CreateNamespace=true", "RespectIgnoreDifferences=true"]});
    let app =
        App::of("ignored", &names.map(config_map), json!({"ignoreDifferences": rules, "syncPolicy": policy}));
    names.iter().for_each(|name| {
        app.edit(&format!("configmap/{name} --field-manager=controller"), json!({"data": {"key": "theirs"}}))
    });
    app.drover("app diff @").exited(0);

    let push = |more: &str| {
        app.repository
            .save("all.yaml", &names.map(|name| with(config_map(name), json!({"data": {"more": more}}))));
        app.until_synced(&app.push());
        names.map(|name| app.get(&format!("configmap/{name}"))["data"].take())
    };
    assert_eq!(push("one"), names.map(|_| json!({"key": "theirs", "more": "one"})));
    app.drover("app set @ --sync-option !RespectIgnoreDifferences=true").exited(0);
    assert_eq!(push("two"), names.map(|_| json!({"key": "value", "more": "two"})));
}

#[test]
fn what_has_left_is_pruned_only_as_the_policy_and_its_own_options_allow() {
    let kept = marked(config_map("kept"), "sync-options", "Prune=false");
    let tolerated = marked(
        marked(config_map("tolerated"), "sync-options", "Prune=false"),
        "compare-options",
        "IgnoreExtraneous",
    );
    let app = App::of("pruning", &[config_map("going"), config_map("staying"), kept, tolerated], json!({}));
    let copied = app.get("configmap/going")["metadata"]["annotations"].take();
    app.kubectl().create(&[with(
        config_map("copy"),
        json!({"metadata": {"namespace": "pruning", "annotations": copied}}),
    )]);
    app.drover("app set @ --auto-prune=false").exited(0);
    app.repository.save("all.yaml", &[config_map("staying")]);
    let commit = app.push();
    assert_eq!(app.until_at(&commit, "OutOfSync")["inventory"]["requiresPruning"], 3);
    assert_eq!(app.maps().len(), 5);

    app.drover("app set @ --auto-prune").exited(0);
    until(|| app.maps(), |maps| *maps == ["copy", "kept", "staying", "tolerated"]);
    app.kubectl().run("-n pruning delete configmap/kept");
    app.until_synced(&commit);

    app.repository.remove("all.yaml");
    let empty = app.push();
    app.until_notice("SyncError", "allowEmpty");
    assert_eq!(app.maps(), ["copy", "staying", "tolerated"]);
    app.drover("app set @ --allow-empty").exited(0);
    app.until_synced(&empty);
    assert_eq!(app.maps(), ["copy", "tolerated"]);
}

#[test]
fn the_propagation_policy_decides_what_becomes_of_dependants() {
    let orphaning = marked(config_map("orphaning"), "sync-options", "PrunePropagationPolicy=orphan");
    let app = App::of("propagation", &[config_map("plain"), orphaning, config_map("staying")], json!({}));
    for owner in ["plain", "orphaning"] {
        let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": owner, "uid": app.get(&format!("configmap/{owner}"))["metadata"]["uid"]});
        app.kubectl().create(&[with(
            config_map(&format!("of-{owner}")),
            json!({"metadata": {"namespace": "propagation", "ownerReferences": [reference]}}),
        )]);
    }
    app.repository.save("all.yaml", &[config_map("staying")]);
    app.until_synced(&app.push());
    until(|| app.maps(), |maps| *maps == ["of-orphaning", "staying"]);
}

#[test]
fn replace_drops_others_fields_and_only_with_force_recreates_and_never_a_namespace() {
    let objects = |value: &str| {
        let frozen = with(valued("frozen", value), json!({"immutable": true}));
        vec![
            marked(valued("replaced", value), "sync-options", "Replace=true"),
            marked(frozen, "sync-options", "Replace=true,Force=true"),
        ]
    };
    let space = |value: &str| {
        marked(
            with(namespace("replace-me"), json!({"metadata": {"labels": {"key": value}}})),
            "sync-options",
            "Replace=true,Force=true",
        )
    };
    let app = App::of("replace", &[objects("one"), vec![space("one")]].concat(), json!({}));
    let uids = || {
        ["configmap/replaced", "configmap/frozen", "namespace/replace-me"]
            .map(|what| app.get(what)["metadata"]["uid"].take())
    };
    let before = uids();
    app.edit("configmap/replaced", json!({"data": {"theirs": "yes"}}));
    app.repository.save("all.yaml", &[objects("two"), vec![space("two")]].concat());
    app.push();
    app.until_sync("Running", "everything in it would be lost");
    assert_eq!(
        ["replaced", "frozen"].map(|name| app.get(&format!("configmap/{name}"))["data"].take()),
        [json!({"key": "two"}), json!({"key": "two"})]
    );
    assert_eq!(std::array::from_fn(|index| uids()[index] == before[index]), [true, false, true]);
    app.drover("app terminate-op @").exited(0);
    app.until_sync("Failed", "terminated");
}
