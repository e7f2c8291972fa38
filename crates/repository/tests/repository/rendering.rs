//! Directories, kustomizations and plugins.

use drover_repository::Access;
use serde_json::json;

use crate::support::{World, assert_fails, manifest, names, places};

const DEPLOYMENT: &str = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n\
    spec: {selector: {matchLabels: {app: web}}, template: {spec: {containers: [{name: web, image: web:1}]}}}\n";

fn policies(name: &str, file: &str) -> String {
    format!(
        "apiVersion: ran.openshift.io/v1\nkind: PolicyGenTemplate\nmetadata:\n  name: {name}\n  namespace: ztp\n\
         spec:\n  bindingRules: {{site: {name}}}\n  sourceFiles: [{{fileName: {file}, policyName: config}}]\n"
    )
}

#[test]
fn a_directory_gives_its_manifests_and_passes_over_other_files() {
    let world = World::new();
    let origin = world.origin(
        "fleet",
        &[
            ("a.yaml", &manifest("a")),
            ("b.json", r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "b"}}"#),
            ("c.txt", &manifest("c")),
            ("dangling.yaml", "-> nowhere"),
            ("empty.yaml", ""),
            ("env/d.yml", &manifest("d")),
            ("env/prod/e.yaml", &manifest("e")),
            ("package.json", r#"{"name": "tools"}"#),
            ("skipped.yaml", "# +argocd:skip-file-rendering\napiVersion: {{ a }\nkind:\nmetadata:\n"),
            ("template.yaml", "a: {{ b }\n"),
            ("values.yaml", "replicas: 3\n"),
            (".github/workflows/ci.yml", "on: push\n"),
        ],
    );
    let output = world.render(origin.source(json!({"path": "."}))).unwrap();
    assert_eq!((places(&output), &*output.types), (vec!["a.yaml:4", "b.json:1"], &["Directory"][..]));
    let left_out: Vec<_> = output.warnings.iter().map(|warning| warning.split(' ').next().unwrap()).collect();
    assert_eq!(left_out, ["dangling.yaml", "template.yaml"]);
    for (directory, expected) in [
        (json!({"recurse": true}), "a b d e"),
        (json!({"recurse": true, "include": "{a.yaml,env/*}", "exclude": "*.yml"}), "a e"),
        (json!({"include": "*.txt", "disableExtensionFilter": true}), "c"),
    ] {
        assert_eq!(world.names(origin.source(json!({"directory": directory}))), expected);
    }
}

#[test]
fn a_broken_manifest_fails_the_render_with_its_first_ten_faults() {
    let world = World::new();
    let files: Vec<_> = (10..22).map(|n| format!("apps/{n}.yaml")).collect();
    let broken = manifest("a") + "data: [\n";
    let origin = world.origin("fleet", &files.iter().map(|file| (&**file, &*broken)).collect::<Vec<_>>());
    let error = world.render(origin.source(json!({"path": "apps"}))).unwrap_err();
    assert!(error.starts_with("the render failed with 12 errors: apps/10.yaml:"), "{error}");
    assert!(error.contains("; apps/19.yaml:") && error.ends_with("; and 2 more"), "{error}");
}

#[test]
fn a_broken_site_is_named_and_the_others_render_by_every_method() {
    let world = World::new();
    let origin = world.origin(
        "fleet",
        &[
            (".drover.yaml", "sourceCrs: reference"),
            ("reference/Settings.yaml", &manifest("settings")),
            ("sites/kustomization.yaml", "generators: [good.yaml, bad.yaml]"),
            ("sites/good.yaml", &policies("good", "Settings.yaml")),
            ("sites/bad.yaml", &policies("bad", "Absent.yaml")),
        ],
    );
    for (source, method) in [
        (json!({"path": "sites", "directory": {"jsonnet": {}}}), "Kustomize"),
        (json!({"path": "sites", "plugin": {"name": "kustomize-with-local-plugins"}}), "Plugin"),
        (json!({"plugin": {"name": "drover"}}), "Plugin"),
        (json!({"path": "sites", "directory": {"recurse": true}}), "Directory"),
    ] {
        let output = world.render(origin.source(source)).unwrap();
        assert_eq!(output.types, [method]);
        assert_eq!(places(&output), ["sites/good.yaml:4"; 3]);
        assert_eq!(output.broken, ["sites/bad.yaml"]);
        assert!(output.errors[0].starts_with("sites/bad.yaml:8:"), "{:?}", output.errors);
    }
}

#[test]
fn kustomize_settings_change_one_render_and_not_the_next() {
    let world = World::new();
    let component = "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, resources: [a.yaml]}";
    let origin = world.origin(
        "fleet",
        &[
            ("web/kustomization.yaml", "resources: [web.yaml]"),
            ("web/web.yaml", DEPLOYMENT),
            ("extra/kustomization.yaml", component),
            ("extra/a.yaml", &manifest("extra")),
        ],
    );
    let kustomize = json!({
        "namePrefix": "a-", "nameSuffix": "-z", "namespace": "prod", "images": ["web=shop:$ARGOCD_APP_NAMESPACE"],
        "replicas": [{"name": "web", "count": "3"}], "commonLabels": {"app.io/of": "$ARGOCD_APP_NAME"},
        "labelWithoutSelector": true, "commonAnnotations": {"cost": "$5"}, "version": "v4",
        "patches": [{"target": {"kind": "Deployment"}, "patch": "- {op: add, path: /spec/paused, value: true}"}],
        "components": ["../extra", "../absent"], "ignoreMissingComponents": true,
    });
    let output = world.render(origin.source(json!({"path": "web", "kustomize": kustomize}))).unwrap();
    assert_eq!((&*names(&output), places(&output)), ("a-extra-z a-web-z", vec!["web", "web"]));
    assert_eq!(output.warnings, ["the source's `kustomize.version` is ignored"]);
    let expected = json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "a-web-z", "namespace": "prod", "labels": {"app.io/of": "shop"}, "annotations": {"cost": "$5"}},
        "spec": {"paused": true, "replicas": 3, "selector": {"matchLabels": {"app": "web"}}, "template": {
            "metadata": {"annotations": {"cost": "$5"}}, "spec": {"containers": [{"name": "web", "image": "shop:retail"}]},
        }},
    });
    assert_eq!(output.objects[1].value, expected);
    assert_eq!(places(&world.render(origin.source(json!({"path": "web"}))).unwrap()), ["web/web.yaml:3"]);

    origin.commit(&[
        ("web/.argocd-source.yaml", "{path: extra, kustomize: {namePrefix: all-, nameSuffix: -all}}"),
        ("web/.argocd-source-shop.yaml", "kustomize: {nameSuffix: -shop}"),
    ]);
    assert_eq!(world.names(origin.source(json!({"path": "web"}))), "all-web-shop");
}

#[test]
fn what_cannot_be_rendered_is_refused_by_name() {
    let world = World::new();
    let origin =
        world.origin("fleet", &[("main.jsonnet", "{}"), ("k/kustomization.yaml", "commonLabels: {a: b}")]);
    for (source, words) in [
        (json!({}), "main.jsonnet is Jsonnet"),
        (json!({"plugin": {"name": "vault"}}), "the plugin `vault` is not run"),
        (json!({"kustomize": {"namePrefix": "a"}}), "has no kustomization.yaml"),
        (json!({"directory": {"recurse": true}, "helm": {"skipCrds": true}}), "both `directory` and `helm`"),
        (
            json!({"path": "k", "kustomize": {"commonLabels": {"a": "c"}}}),
            "`forceCommonLabels` would replace",
        ),
    ] {
        assert_fails(world.render(origin.source(source)), words);
    }
}

#[test]
fn objects_come_in_the_order_of_their_sources() {
    let world = World::new();
    let origin = world.origin(
        "fleet",
        &[("a/a.yaml", &manifest("a")), ("b/b.yaml", &manifest("b")), ("c.yaml", &manifest("c"))],
    );
    let sources =
        [json!({"path": "b"}), json!({"ref": "files"}), json!({"path": "a"})].map(|each| origin.source(each));
    let output = world.render_with(&sources, &Access::default()).unwrap();
    assert_eq!((&*names(&output), output.types.len()), ("b a", 3));
}
