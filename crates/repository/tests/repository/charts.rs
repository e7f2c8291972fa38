//! Charts, from git, from a Helm repository and from a registry.

use std::fs;
use std::process::Command;

use aws_lc_rs::digest::{SHA256, digest};
use drover_repository::Access;
use serde_json::{Value, json};

use crate::credentials::Secured;
use crate::server::Served;
use crate::support::{World, assert_fails, login, manifest, names, places, secret, succeed, write};

const REPORT: &str = r#"apiVersion: example.dev/v1
kind: Report
metadata:
  name: {{ .Release.Name }}-{{ .Chart.Name }}-{{ .Chart.Version }}
  namespace: {{ .Release.Namespace }}
values: {{ toJson .Values }}
cluster: {{ .Capabilities.KubeVersion.Version }} {{ .Capabilities.APIVersions.Has "example.dev/v1" }}
"#;

fn chart(name: &str, version: &str, dependencies: Value) -> String {
    json!({"apiVersion": "v2", "name": name, "version": version, "dependencies": dependencies}).to_string()
}

/// Puts a chart's versions in the Helm repository `charts`, and in the registry's repository `library`.
fn publish(world: &World, name: &str, versions: &[&str]) {
    let (build, registry) = (world.path().join("build"), world.path().join("v2/library").join(name));
    let store = |directory: &str, bytes: &[u8], kind: &str| {
        let digest = format!("sha256:{}", hex::encode(digest(&SHA256, bytes)));
        fs::create_dir_all(registry.join(directory)).unwrap();
        fs::write(registry.join(directory).join(&digest), bytes).unwrap();
        json!({"mediaType": format!("application/vnd.cncf.helm.{kind}"), "digest": digest, "size": bytes.len()})
    };
    let mut entries = Vec::new();
    write(&world.path().join("charts/index.yaml"), "");
    for version in versions {
        let (metadata, archive) = (chart(name, version, json!([])), format!("{name}-{version}.tgz"));
        write(&build.join(name).join("Chart.yaml"), &metadata);
        write(&build.join(name).join("templates/report.yaml"), REPORT);
        succeed(Command::new("tar").current_dir(&build).args([
            "-czf",
            &format!("../charts/{archive}"),
            name,
        ]));
        entries.push(json!({"apiVersion": "v2", "name": name, "version": version, "urls": [archive]}));
        let layer = store(
            "blobs",
            &fs::read(world.path().join("charts").join(archive)).unwrap(),
            "chart.content.v1.tar+gzip",
        );
        let image = json!({"schemaVersion": 2, "config": store("blobs", metadata.as_bytes(), "config.v1+json"), "layers": [layer]});
        store("manifests", image.to_string().as_bytes(), "");
        write(&registry.join("manifests").join(version), &image.to_string());
    }
    write(&registry.join("tags/list"), &json!({"tags": versions}).to_string());
    write(
        &world.path().join("charts/index.yaml"),
        &json!({"apiVersion": "v1", "entries": {name: entries}}).to_string(),
    );
}

#[test]
fn values_are_laid_over_each_other_in_argo_cds_order() {
    let world = World::new();
    let origin = world.origin(
        "fleet",
        &[
            ("web/Chart.yaml", &chart("store", "1.0.0", json!([]))),
            ("web/templates/report.yaml", REPORT),
            ("web/values.yaml", "{a: chart, b: chart, c: chart, d: chart, e: chart, f: chart}"),
            ("web/retail,eu.yaml", "{b: file, c: file, d: file, e: file, f: file}"),
            ("env/1.yaml", "{c: first, d: first}"),
            ("env/2.yaml", "{c: pattern, d: pattern}"),
            ("note.txt", "text"),
        ],
    );
    let other = world.origin("other", &[("prod.yaml", "{d: other, e: other}")]);
    let helm = json!({
        "valueFiles": ["$ARGOCD_APP_NAMESPACE,eu.yaml", "absent.yaml", "/env/*.yaml", "$other/prod.yaml"],
        "ignoreMissingValueFiles": true,
        "values": "a: unused",
        "valuesObject": {"e": "object", "f": "object"},
        "parameters": [
            {"name": "f", "value": "$ARGOCD_APP_NAME,x=$$1"}, {"name": "number", "value": "1"},
            {"name": "text", "value": "1", "forceString": true}, {"name": "list", "value": "{a,b}"},
        ],
        "fileParameters": [{"name": "note", "path": "../note.txt"}],
    });
    let sources =
        [origin.source(json!({"path": "web", "helm": helm})), other.source(json!({"ref": "other"}))];
    let output = world.render_with(&sources, &Access::default()).unwrap();
    assert_eq!((places(&output), output.types[0]), (vec!["web/templates/report.yaml"], "Helm"));
    let expected = json!({
        "apiVersion": "example.dev/v1", "kind": "Report", "metadata": {"name": "shop-store-1.0.0", "namespace": "retail"},
        "cluster": "v1.34.3 true",
        "values": {
            "a": "chart", "b": "file", "c": "pattern", "d": "other", "e": "object", "f": "shop,x=$1",
            "number": 1, "text": "1", "list": ["a", "b"], "note": "text",
        },
    });
    assert_eq!(output.objects[0].value, expected);
}

#[test]
fn a_sources_settings_choose_the_release_the_cluster_and_what_is_left_out() {
    let world = World::new();
    let origin = world.origin(
        "fleet",
        &[
            ("Chart.yaml", &chart("store", "1.0.0", json!([]))),
            ("crds/two.yaml", &format!("{}---\n{}", manifest("crd1"), manifest("crd2"))),
            ("templates/report.yaml", REPORT),
            ("templates/test.yaml", &(manifest("test") + "  annotations: {helm.sh/hook: test}\n")),
            ("values.schema.json", r#"{"properties": {"size": {"type": "integer"}}}"#),
        ],
    );
    let output = world.render(origin.source(json!({}))).unwrap();
    assert_eq!(
        places(&output),
        ["crds/two.yaml", "crds/two.yaml", "templates/report.yaml", "templates/test.yaml"]
    );
    assert_fails(world.render(origin.source(json!({"helm": {"values": "size: large"}}))), "schema");
    let helm = json!({
        "releaseName": "own", "namespace": "other", "kubeVersion": "1.30.0", "apiVersions": ["other/v1"],
        "skipCrds": true, "skipTests": true, "skipSchemaValidation": true, "values": "size: large",
    });
    let output = world.render(origin.source(json!({"helm": helm}))).unwrap();
    assert_eq!(names(&output), "own-store-1.0.0");
    assert_eq!(output.objects[0].value["metadata"]["namespace"], "other");
    assert_eq!(output.objects[0].value["cluster"], "v1.30.0 false");
}

#[test]
fn a_chart_reads_nothing_outside_its_repository() {
    let world = World::new();
    let outside = world.origin("outside", &[("Chart.yaml", &chart("outside", "1.0.0", json!([])))]).0;
    let dependency = json!([{"name": "outside", "version": "1.0.0", "repository": format!("file://{}", outside.display())}]);
    let plain = chart("store", "1.0.0", json!([]));
    let origin = world.origin(
        "fleet",
        &[
            ("web/Chart.yaml", &plain),
            ("web/broken.yaml", "a: ["),
            ("shared/link", &format!("-> {}/Chart.yaml", outside.display())),
            ("dangling/Chart.yaml", &plain),
            ("dangling/charts/a-1.0.0.tgz", "-> ../../../absent"),
            ("linked/Chart.yaml", &plain),
            ("linked/files", "-> ../shared"),
            ("depends/Chart.yaml", &chart("store", "1.0.0", dependency)),
        ],
    );
    let served = Served::start(world.path(), None);
    for (path, helm, words) in [
        ("linked", json!({}), "shared/link is outside the repository"),
        ("dangling", json!({}), "a link to nothing"),
        ("depends", json!({}), "outside the repository"),
        (
            "web",
            json!({"valueFiles": ["../../index"], "ignoreMissingValueFiles": true}),
            "outside the repository",
        ),
        ("web", json!({"valueFiles": ["../shared/link"]}), "outside the repository"),
        ("web", json!({"valueFiles": [served.url("outside/Chart.yaml")]}), "not fetched from URLs"),
        ("web", json!({"valueFiles": ["absent.yaml"]}), "web/absent.yaml does not exist"),
        ("web", json!({"valueFiles": ["broken.yaml"]}), "web/broken.yaml"),
        ("web", json!({"valueFiles": ["$values/a.yaml"]}), "no source has that `ref`"),
        (
            "web",
            json!({"fileParameters": [{"name": "a", "path": "../shared/link"}]}),
            "outside the repository",
        ),
        (
            "web",
            json!({"fileParameters": [{"name": "a=other,b", "path": "broken.yaml"}]}),
            "may not have `=`",
        ),
        ("web", json!({"releaseName": "--help"}), "release name"),
    ] {
        assert_fails(world.render(origin.source(json!({"path": path, "helm": helm}))), words);
    }
}

#[test]
fn a_chart_comes_from_a_repository_or_a_registry_by_range_and_with_its_login() {
    let world = World::new();
    publish(&world, "store", &["1.0.0", "1.2.0", "2.0.0"]);
    let served = Served::start(world.path(), Some(("me", "hunter2")));
    let registry = served.url("library").replace("http://", "");
    for url in [served.url("charts"), format!("oci://{registry}"), registry] {
        let fields = |password| {
            [("url", &*url), ("username", "me"), ("password", password), ("insecureOCIForceHttp", "true")]
        };
        let render = |version, password| {
            let source = json!({"repoURL": url, "chart": "store", "targetRevision": version});
            world.render_with(&[source], &Access::new("", &[secret(&fields(password))], &[]))
        };
        let output = render("1.x", "hunter2").unwrap();
        assert_eq!((&*names(&output), places(&output)), ("shop-store-1.2.0", vec!["templates/report.yaml"]));
        assert_fails(render("3.x", "hunter2"), "cannot get the chart store 3.x");
        assert_fails(render("1.2.0", "wrong"), "401");
    }
}

#[test]
fn charts_come_over_https_with_an_authority_and_a_clients_certificate() {
    let world = World::new();
    publish(&world, "store", &["1.0.0"]);
    let secured = Secured::start(&world);
    for url in [secured.url("charts"), secured.url("library").replace("https://", "")] {
        let sources = [json!({"repoURL": url, "chart": "store", "targetRevision": "1.0.0"})];
        let render = |is_trusted| world.render_with(&sources, &secured.access(&url, is_trusted, "false"));
        assert_eq!(names(&render(true).unwrap()), "shop-store-1.0.0");
        assert_fails(render(false), "certificate");
    }
}

#[test]
fn dependencies_are_vendored_or_in_the_repository_or_fetched_at_their_locked_version() {
    let world = World::new();
    publish(&world, "remote", &["1.0.0", "1.1.0"]);
    let served = Served::start(world.path(), Some(("me", "hunter2")));
    let url = served.url("charts");
    let dependencies = json!([
        {"name": "vendored", "version": "1.0.0", "repository": served.url("absent")},
        {"name": "near", "version": "1.0.0", "repository": "file://../near"},
        {"name": "remote", "version": "^1.0.0", "repository": url},
    ]);
    let origin = world.origin(
        "fleet",
        &[
            ("web/Chart.yaml", &chart("store", "1.0.0", dependencies)),
            ("web/charts/vendored/Chart.yaml", &chart("vendored", "1.0.0", json!([]))),
            ("web/charts/vendored/templates/report.yaml", REPORT),
            ("near/Chart.yaml", &chart("near", "1.0.0", json!([]))),
            ("near/templates/report.yaml", REPORT),
        ],
    );
    let render =
        |password| world.render_with(&[origin.source(json!({"path": "web"}))], &login(&url, password));
    assert_eq!(names(&render("hunter2").unwrap()), "shop-near-1.0.0 shop-remote-1.1.0 shop-vendored-1.0.0");
    assert_fails(render("wrong"), "401");
    origin.commit(&[("web/Chart.lock", "dependencies: [{name: remote, version: 1.0.0}]")]);
    assert_eq!(names(&render("hunter2").unwrap()), "shop-near-1.0.0 shop-remote-1.0.0 shop-vendored-1.0.0");
    origin.commit(&[("web/Chart.lock", "dependencies: [{name: remote, version: 0.9.0}]")]);
    assert_fails(render("hunter2"), "lock file");
}
