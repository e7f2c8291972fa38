//! Revisions, credentials, and the ways to render.

use serde_json::json;

use super::{App, argo_secret, with};
use crate::support::objects::{config_map, workload};
use crate::support::{Repository, assert_has};

#[test]
fn a_branch_is_followed_on_refresh_a_tag_or_commit_stays_and_history_is_kept() {
    let app = App::of(
        "revisions",
        &[config_map("a")],
        json!({"revisionHistoryLimit": 3, "source": {"targetRevision": "main"}}),
    );
    let first = app.repository.git("rev-parse HEAD");
    app.repository.git("tag --annotate v1 --message v1");
    app.repository.save("more.yaml", &[config_map("b")]);
    let second = app.push();
    let status = app.until_synced(&second);
    assert_eq!(
        (app.maps(), &status["sourceType"], &status["health"]["status"]),
        (vec!["a".into(), "b".into()], &json!("Directory"), &json!("Healthy"))
    );
    assert!(
        app.kubectl().get(&app.address())["metadata"]["annotations"]["argocd.argoproj.io/refresh"].is_null()
    );
    let marks = &app.get("configmap/b")["metadata"]["annotations"];
    assert_eq!(
        (&marks["argocd.argoproj.io/tracking-id"], &marks["drover.dev/source-file"]),
        (&json!("revisions:/ConfigMap:revisions/b"), &json!("more.yaml"))
    );

    for (revision, commit, count) in [("v1", &first, 1), (second.as_str(), &second, 2)] {
        app.drover(&format!("app set @ --revision {revision}")).exited(0);
        app.until_synced(commit);
        assert_eq!(app.maps().len(), count);
    }
    let history = app.drover("app history @ -o json").exited(0).json();
    let entries: Vec<_> =
        history.as_array().unwrap().iter().map(|entry| json!([entry["id"], entry["revision"]])).collect();
    assert_eq!(entries, [json!([1, second]), json!([2, first]), json!([3, second])]);
}

#[test]
fn a_source_that_cannot_be_fetched_or_rendered_changes_and_prunes_nothing() {
    let app = App::of("unreadable", &[config_map("a"), config_map("b")], json!({}));
    app.repository.save("all.yaml", &[config_map("c")]);
    app.repository.write("more.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: [\n");
    app.push();
    app.until_notice("ComparisonError", "more.yaml:");
    assert_eq!(app.status()["sync"]["status"], "Unknown");
    assert_has(&app.drover("app sync @ --prune").exited(1).stderr, "more.yaml:");
    for (flag, text) in [("--path absent", "absent"), ("--path . --revision gone", "gone")] {
        app.drover(&format!("app set @ {flag}")).exited(0);
        app.until_notice("ComparisonError", text);
    }
    assert_eq!(app.maps(), ["a", "b"]);

    app.repository.remove("more.yaml");
    let fixed = app.repository.commit();
    app.drover("app set @ --revision main").exited(0);
    assert!(app.until_synced(&fixed)["conditions"].is_null());
    assert_eq!(app.maps(), ["c"]);
}

#[test]
fn a_private_repository_syncs_once_its_secret_exists_and_the_password_is_never_shown() {
    let app = App { repository: Repository::new(Some(("reader", "open-sesame"))), ..App::prepare("private") };
    app.repository.save("all.yaml", &[config_map("a")]);
    let commit = app.create(json!({"syncPolicy": {"automated": {}}}));
    app.until_notice("ComparisonError", "");
    app.kubectl().create(&[argo_secret(
        "private",
        "repository",
        json!({"url": app.repository.url(), "username": "reader", "password": "open-sesame"}),
    )]);
    assert!(!app.until_synced(&commit).to_string().contains("open-sesame"));
    assert_eq!(app.maps(), ["a"]);
}

#[test]
fn a_chart_and_a_kustomization_are_rendered_with_their_settings() {
    let app = App::prepare("rendered");
    app.repository.write("chart/Chart.yaml", "apiVersion: v2\nname: chart\nversion: 1.0.0\n");
    let data = "{greeting: '{{ .Values.greeting }}', served: '{{ .Capabilities.APIVersions.Has \"metal3.io/v1alpha1/BareMetalHost\" }}'}";
    app.repository.write(
        "chart/templates/map.yaml",
        &format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: '{{{{ .Release.Name }}}}'}}\ndata: {data}\n"
        ),
    );
    app.repository.write("overlay/kustomization.yaml", "resources: [web.yaml]\n");
    app.repository.save(
        "overlay/web.yaml",
        &[with(workload("Deployment", "web"), json!({"metadata": {"namespace": "rendered"}}))],
    );
    let url = app.repository.url();
    let sources = json!([
        {"repoURL": url, "path": "chart", "helm": {"parameters": [{"name": "greeting", "value": "hello"}]}},
        {"repoURL": url, "path": "overlay", "kustomize": {"namePrefix": "new-"}},
    ]);
    app.create(json!({"source": null, "sources": sources, "syncPolicy": {"automated": {}}}));
    let status = app.until(|status| status["sync"]["status"] == "Synced");
    assert_eq!(status["sourceTypes"], json!(["Helm", "Kustomize"]));
    assert_eq!(app.get("configmap/rendered")["data"], json!({"greeting": "hello", "served": "true"}));
    let status = app.until(|status| status["health"]["status"] == "Progressing");
    assert_has(status["health"]["message"].as_str().unwrap(), "Deployment rendered/new-web");
}
