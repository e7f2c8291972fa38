//! `render` with the real kustomize, and kustomize with drover as its plugins.

use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use drover_toolchain::{Tool, Toolchain};
use serde_json::{Value, json};

use crate::support::objects::{config_map, site, workload};
use crate::support::{Finished, Scratch, assert_has, drover, name, names, only, run};

/// Scalars that YAML's versions and libraries disagree on.
const AWKWARD: &str = r#"
apiVersion: example.dev/v1
kind: Awkward
metadata:
  name: awkward
  annotations: {version: 4.10, flag: True, empty: , date: 2024-01-02, word: yes}
defaults: &defaults {a10: 1, a9: 2, B: 3}
spec:
  a9: own
  <<: *defaults
  values: [4.10, yes, 0644, 1e3, 2024-01-02, "0451", 1.5e-7, "a\tb", "😀", "12:30:45", "", " x", "a: b", "it's #1", null]
  long: word word word word word word word word word word word word word word word word word word word word word
  text: "one\n  two\n\n"
---
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Namespace, metadata: {name: z, annotations: {}}}
- {apiVersion: v1, kind: Secret, metadata: {name: local, annotations: {config.kubernetes.io/local-config: "true"}}}
"#;

fn kustomize(scratch: &Scratch, directory: &str) -> Finished {
    let locate = async { Toolchain::from_env().unwrap().locate(Tool::Kustomize).await.unwrap() };
    let mut command = Command::new(tokio::runtime::Runtime::new().unwrap().block_on(locate));
    command.current_dir(scratch.path("")).env("KUSTOMIZE_PLUGIN_HOME", scratch.path("home"));
    run(command.args(["build", "--enable-alpha-plugins", directory]))
}

fn policy_generator(manifest: &Value) -> Value {
    json!({
        "apiVersion": "policy.open-cluster-management.io/v1",
        "kind": "PolicyGenerator",
        "metadata": {"name": "generator"},
        "policyDefaults": {"namespace": "policies"},
        "policies": [{"name": "generated", "manifests": [manifest]}],
    })
}

fn wrapped(policies: &[Value]) -> &Value {
    &only(policies, "Policy")["spec"]["policy-templates"][0]["objectDefinition"]["spec"]["object-templates"]
        [0]["objectDefinition"]
}

#[test]
fn kustomize_with_the_installed_plugins_prints_the_same_bytes_as_render() {
    let scratch = Scratch::repository();
    scratch.write("all/awkward.yaml", AWKWARD);
    let mut second = site("b", 2);
    second["apiVersion"] = "ran.openshift.io/v2".into();
    scratch.write("all/sites.yaml", format!("---\n{}\n---\n{second}\n", site("a", 1)));
    scratch.save("reference/Note.yaml", &config_map("note"));
    let spec = json!({"bindingRules": {"common": "true"}, "sourceFiles": [{"fileName": "Note.yaml", "policyName": "notes"}]});
    let metadata = json!({"name": "common", "namespace": "policies"});
    scratch.save("all/template.yaml", &json!({"apiVersion": "ran.openshift.io/v1", "kind": "PolicyGenTemplate", "metadata": metadata, "spec": spec}));
    scratch.save("all/generator.yaml", &policy_generator(&json!({"path": "source-crs/Note.yaml"})));
    scratch.write(
        "all/kustomization.yaml",
        "resources: [awkward.yaml]\ngenerators: [sites.yaml, template.yaml, generator.yaml]",
    );
    let ours = scratch.drover("render all").exited(0).stdout;
    ["name: common-notes", "name: generated", "name: b.example"]
        .iter()
        .for_each(|part| assert_has(&ours, part));

    // The home works with nothing but what was copied into it.
    scratch.drover("plugin install moved --source-crs reference").exited(0);
    fs::rename(scratch.path("moved"), scratch.path("home")).unwrap();
    fs::remove_file(scratch.path(".drover.yaml")).unwrap();
    fs::remove_dir_all(scratch.path("reference")).unwrap();
    assert_eq!(kustomize(&scratch, "all").exited(0).stdout, ours);

    scratch.write("all/sites.yaml", site("a", 1).to_string().replace("clusterName", "name"));
    assert_has(&kustomize(&scratch, "all").exited(1).stderr, "no `clusterName`");
}

#[test]
fn an_overlay_and_a_component_change_what_a_bases_generator_gives() {
    let scratch = Scratch::repository();
    scratch.save("base/site.yaml", &site("a", 1));
    scratch.write("base/kustomization.yaml", "generators: [site.yaml]");
    let patch = json!({"target": {"kind": "BareMetalHost"}, "patch": "- {op: replace, path: /spec/online, value: false}"});
    scratch.save(
        "off/kustomization.yaml",
        &json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": [patch]}),
    );
    scratch.write(
        "overlay/kustomization.yaml",
        "resources: [../base]\ncomponents: [../off]\nnamespace: \"0451\"",
    );
    let objects = scratch.objects("overlay");
    let host = only(&objects, "BareMetalHost");
    assert_eq!((&host["spec"]["online"], &host["metadata"]["namespace"]), (&json!(false), &json!("0451")));
    assert!(only(&objects, "ConfigMap")["data"]["motd.yaml"].is_string());

    // The fault is shown in the site's own file, which kustomize's plugins never see.
    scratch
        .write("base/site.yaml", site("a", 1).to_string().replace("clusterImageSetNameRef", "sshPublicKey"));
    assert_has(&scratch.drover("render overlay").refusal(), "base/site.yaml:1:");
    scratch.write("overlay/kustomization.yaml", "patches: [{path: absent.yaml}]");
    assert_has(&scratch.drover("render overlay").refusal(), "kustomize failed");
}

#[test]
fn bases_are_built_apart_only_where_that_gives_what_kustomize_gives() {
    let scratch = Scratch::repository();
    let mut user = workload("Deployment", "user");
    user["metadata"]["namespace"].take();
    user["spec"]["template"]["spec"]["volumes"] = json!([{"name": "v", "configMap": {"name": "settings"}}]);
    scratch.save("top/user.yaml", &user);
    scratch.write(
        "top/built-in.yaml",
        "apiVersion: builtin\nkind: ConfigMapGenerator\nmetadata: {name: built-in}\nliterals: [a=b]",
    );
    let generator = "configMapGenerator: [{name: settings, literals: [a=b]}]";
    for (top, base) in [
        (
            "",
            format!(
                "{generator}\ngeneratorOptions: {{disableNameSuffixHash: true}}\ncommonAnnotations: {{a: b}}"
            ),
        ),
        ("", generator.to_owned()),
        ("generators: [built-in.yaml]", "resources: []".to_owned()),
    ] {
        scratch.write("top/kustomization.yaml", format!("resources: [user.yaml, base]\n{top}"));
        scratch.write("top/base/kustomization.yaml", base);
        assert_eq!(
            scratch.drover("render top").exited(0).stdout,
            kustomize(&scratch, "top").exited(0).stdout
        );
    }
}

#[test]
fn a_policy_generator_patches_and_builds_through_kustomize_but_cannot_build_itself() {
    let scratch = Scratch::repository();
    scratch.save("policies/app/web.yaml", &workload("Deployment", "web"));
    scratch.write("policies/app/kustomization.yaml", "resources: [web.yaml]\nnamePrefix: edge-");
    scratch.write("policies/kustomization.yaml", "generators: [generator.yaml]\ncommonAnnotations: {a: b}");
    let patch = json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "args": ["-v"]}]}}}});
    scratch.save("policies/generator.yaml", &policy_generator(&json!({"path": "app", "patches": [patch]})));
    let policies = scratch.objects("policies");
    assert_eq!(name(wrapped(&policies)), "edge-web");
    let merged = json!([{"name": "main", "image": "registry.example/app", "args": ["-v"]}]);
    assert_eq!(wrapped(&policies)["spec"]["template"]["spec"]["containers"], merged);

    scratch.save("policies/generator.yaml", &policy_generator(&json!({"path": "."})));
    scratch.drover("render policies").refusal();
}

#[test]
fn a_repositorys_own_plugins_and_functions_fail_by_name_wherever_they_are() {
    let scratch = Scratch::repository();
    let program = "home/viaduct.ai/v1/ksops/ksops";
    scratch.write(program, "#!/bin/sh\n: > \"$0.ran\"\n");
    fs::set_permissions(scratch.path(program), Permissions::from_mode(0o755)).unwrap();
    let ksops = json!({"apiVersion": "viaduct.ai/v1", "kind": "ksops", "metadata": {"name": "secrets"}});
    let mut function =
        json!({"apiVersion": "builtin", "kind": "LabelTransformer", "metadata": {"name": "f"}});
    function["metadata"]["annotations"] =
        json!({"config.kubernetes.io/function": format!("exec: {{path: ../{program}}}")});
    scratch.save("base/ksops.yaml", &ksops);
    scratch.save("base/function.yaml", &function);
    scratch.save("base/disguised/site.yaml", &site("a", 1));
    let patch = "- {op: replace, path: /kind, value: ksops}\n- {op: replace, path: /apiVersion, value: viaduct.ai/v1}";
    scratch.save(
        "base/disguised/kustomization.yaml",
        &json!({"resources": ["site.yaml"], "patches": [{"target": {"name": "a"}, "patch": patch}]}),
    );
    scratch.write("top/kustomization.yaml", "resources: [../base]\nnamePrefix: a-");
    for (base, fault) in [
        (json!({"generators": ["ksops.yaml"]}), "plugin ksops"),
        (json!({"Transformers": ["ksops.yaml"]}), "plugin ksops"),
        (json!({"validators": [ksops.to_string()]}), "plugin ksops"),
        (json!({"generators": ["disguised"]}), "plugin ksops"),
        (json!({"transformers": ["function.yaml"]}), "function LabelTransformer"),
    ] {
        scratch.save("base/kustomization.yaml", &base);
        for directory in ["top", "base"] {
            let mut render = drover(&scratch.path(""), &format!("render {directory}"));
            assert_has(&run(render.env("KUSTOMIZE_PLUGIN_HOME", scratch.path("home"))).refusal(), fault);
        }
    }
    assert_eq!(scratch.read(&format!("{program}.ran")), None);
}

#[test]
fn nothing_is_fetched_unless_that_is_asked_for() {
    let (scratch, server) = (Scratch::repository(), TcpListener::bind("127.0.0.1:0").unwrap());
    server.set_nonblocking(true).unwrap();
    let url = format!("http://{}/a/b", server.local_addr().unwrap());
    let built_in =
        json!({"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "p"}, "path": url});
    for kustomization in [
        json!({"resources": [url]}),
        json!({"components": [url]}),
        json!({"patches": [{"Path": url}]}),
        json!({"configMapGenerator": [{"name": "a", "files": [format!("key={url}")]}]}),
        json!({"openapi": {"path": url}}),
        json!({"transformers": [built_in.to_string()]}),
    ] {
        scratch.save("top/kustomization.yaml", &kustomization);
        assert_has(&scratch.drover("render top").refusal(), "--allow-remote");
    }
    assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    let (elsewhere, user) = (tempfile::tempdir().unwrap(), Scratch::new());
    fs::write(
        elsewhere.path().join("kustomization.yaml"),
        "configMapGenerator: [{name: far, options: {disableNameSuffixHash: true}}]",
    )
    .unwrap();
    for words in [
        "init -q",
        "add .",
        "-c user.name=drover -c user.email=drover@example -c commit.gpgsign=false commit -qm base",
    ] {
        run(Command::new("git").current_dir(elsewhere.path()).args(words.split(' '))).exited(0);
    }
    user.save(
        "kustomization.yaml",
        &json!({"resources": [format!("file://{}", elsewhere.path().display())]}),
    );
    assert_eq!(names(&user.objects("--allow-remote .")), ["far"]);
    assert_has(&user.drover("render --allow-remote --repo-root . .").refusal(), "outside the repository");
}

#[test]
fn a_chart_needs_a_flag_and_must_be_inside_the_repository() {
    let (scratch, outside) = (Scratch::repository(), Scratch::new());
    scratch.write("top/charts/app/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0");
    scratch.write("top/charts/app/values.yaml", "name: default");
    scratch.write(
        "top/charts/app/templates/map.yaml",
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Values.name }}",
    );
    scratch.write(
        "top/kustomization.yaml",
        "helmCharts: [{name: app, releaseName: r, valuesInline: {name: charted}}]",
    );
    assert_has(&scratch.drover("render top").refusal(), "--enable-helm");
    assert_eq!(names(&scratch.objects("--enable-helm top")), ["charted"]);

    outside.write("secret", "");
    symlink(outside.path("secret"), scratch.path("top/charts/app/secret")).unwrap();
    assert_has(&scratch.drover("render --enable-helm top").refusal(), "outside the repository");
}

#[test]
fn a_policy_has_a_kustomizations_objects_in_the_order_written_and_patches_by_the_users_schema() {
    let scratch = Scratch::repository();
    scratch.write("app/objects.yaml", format!("---\n{}\n---\n{}", config_map("z"), config_map("a")));
    scratch.write("kustomization.yaml", "generators: [generator.yaml]");
    let templates = |generator: &Value| {
        scratch.save("generator.yaml", generator);
        let spec =
            only(&scratch.objects("."), "Policy")["spec"]["policy-templates"][0]["objectDefinition"]["spec"]
                .clone();
        spec["object-templates"]
            .as_array()
            .unwrap()
            .iter()
            .map(|each| each["objectDefinition"].clone())
            .collect::<Vec<_>>()
    };
    for more in ["", "nameSuffix: \"\""] {
        scratch.write("app/kustomization.yaml", format!("resources: [objects.yaml]\n{more}"));
        assert_eq!(names(&templates(&policy_generator(&json!({"path": "app"})))), ["z", "a"]);
    }

    let list = json!({"type": "array", "x-kubernetes-patch-merge-key": "name", "x-kubernetes-patch-strategy": "merge"});
    let kind = json!([{"group": "example.dev", "version": "v1", "kind": "Thing"}]);
    let thing =
        json!({"type": "object", "properties": {"parts": list}, "x-kubernetes-group-version-kind": kind});
    scratch.write("schema.json", json!({"definitions": {"thing": thing}}).to_string());
    scratch.write(
        "thing.yaml",
        "apiVersion: example.dev/v1\nkind: Thing\nmetadata: {name: t}\nparts: [{name: a, size: 1}]",
    );
    scratch.save("web.yaml", &workload("Deployment", "web"));
    let mut generator =
        policy_generator(&json!({"path": "web.yaml", "patches": [{"spec": {"replicas": 2}}]}));
    let patched = json!({"path": "thing.yaml", "openapi": {"path": "schema.json"}, "patches": [{"parts": [{"name": "a", "more": 2}]}]});
    generator["policies"][0]["manifests"].as_array_mut().unwrap().push(patched);
    assert_eq!(templates(&generator)[1]["parts"], json!([{"name": "a", "size": 1, "more": 2}]));
}

#[test]
fn each_base_takes_its_folders_from_the_settings_nearest_to_it_with_kustomize_or_without() {
    let scratch = Scratch::repository();
    for (number, release) in [(1, "old"), (2, "new")] {
        scratch.save(&format!("{release}/site.yaml"), &site(release, number));
        scratch.write(&format!("{release}/kustomization.yaml"), "generators: [site.yaml]");
    }
    scratch.write("new/.drover.yaml", "extraManifests: ../vendored");
    scratch.save("vendored/later.yaml", &config_map("later"));
    for more in ["", "nameSuffix: -x"] {
        scratch.write("both/kustomization.yaml", format!("resources: [../new, ../old]\n{more}"));
        let maps = scratch.objects("both").into_iter().filter(|object| object["kind"] == "ConfigMap");
        let installed: Vec<_> = maps
            .flat_map(|map| map["data"].as_object().unwrap().keys().cloned().collect::<Vec<_>>())
            .collect();
        assert_eq!(installed, ["later.yaml", "motd.yaml"]);
    }
}
