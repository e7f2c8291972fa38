//! `render`, on what it does without kustomize.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::objects::{config_map, file_config, site};
use crate::support::{Scratch, assert_has, name, names, only};

const HOST_OVERRIDE: &str = r#"---
apiVersion: metal3.io/v1alpha1
kind: BareMetalHost
metadata:
    name: "{{ .Node.HostName }}"
    namespace: "{{ .Cluster.ClusterName }}"
    annotations:
      argocd.argoproj.io/sync-wave: "1"
      inspect.metal3.io: "{{ .Node.IronicInspect }}"
      baremetalhost.metal3.io/detached: "assisted-service-controller"
spec:
   externallyProvisioned: true
   bmc:
      credentialsName: "{{ .Node.BmcCredentialsName.Name }}"
   userData:  "{{ .Node.UserData }}"
"#;

fn with_sites(count: u8) -> Scratch {
    let scratch = Scratch::repository();
    let files: Vec<_> = (0..count).map(|number| format!("s{number}.yaml")).collect();
    (0..count).for_each(|number| {
        scratch.save(&format!("sites/s{number}.yaml"), &site(&format!("s{number}"), number))
    });
    scratch.save("sites/kustomization.yaml", &json!({"generators": files}));
    scratch
}

#[test]
fn many_sites_give_the_same_bytes_every_time_and_the_same_objects_in_both_formats() {
    let scratch = with_sites(40);
    let first = scratch.drover("render sites").exited(0).stdout;
    (0..5).for_each(|_| assert_eq!(scratch.drover("render sites").stdout, first));
    scratch.write("out/all.yaml", first);
    let objects = scratch.objects("sites");
    assert_eq!(objects.len(), 40 * 8);
    assert_eq!(scratch.objects("out/all.yaml"), objects);
}

#[test]
fn one_broken_site_prints_nothing_and_every_fault_is_placed() {
    let scratch = with_sites(3);
    let mut nameless = site("s1", 1);
    nameless["spec"]["clusters"][0]["nodes"][0]["hostName"].take();
    scratch.save("sites/s1.yaml", &nameless);
    scratch.write("sites/s2.yaml", "kind: SiteConfig\n\tspec: {}\n");
    scratch.save(
        "sites/kustomization.yaml",
        &json!({"generators": ["s0.yaml", "s1.yaml", "s2.yaml", "s0.yml"]}),
    );
    let faults = scratch.drover("render sites").refusal();
    for part in [
        "sites/s1.yaml:",
        "no `hostName`",
        "sites/s2.yaml:1:",
        "kustomization.yaml:5:3",
        "did you mean s0.yaml?",
        "3 errors",
    ] {
        assert_has(&faults, part);
    }
}

#[test]
fn an_override_adopts_its_host_and_one_that_matches_nothing_is_refused() {
    let scratch = with_sites(1);
    let mut adopted = site("s0", 0);
    adopted["spec"]["clusters"][0]["crTemplates"] = json!({"BareMetalHost": "host.yaml"});
    scratch.save("sites/s0.yaml", &adopted);
    scratch.write("sites/host.yaml", HOST_OVERRIDE);
    let rendered = scratch.drover("render -o json sites").exited(0);
    assert_has(&rendered.stderr, "sites/host.yaml:8:");
    let items = rendered.json()["items"].clone();
    let host = only(items.as_array().unwrap(), "BareMetalHost");
    assert_eq!(host["spec"], json!({"externallyProvisioned": true, "bmc": {"credentialsName": "bmc"}}));
    assert_has(&scratch.drover("render --strict sites").refusal(), "sync-wave");

    scratch.write("sites/host.yaml", HOST_OVERRIDE.replace("{{ .Node.HostName }}", "s0.exmaple"));
    assert_has(
        &scratch.drover("render sites").refusal(),
        "it is for the BareMetalHost s0/s0.exmaple, and here there is only s0/s0.example",
    );
}

#[test]
fn the_default_manifests_come_from_the_repository_then_a_flag_then_the_settings_and_are_never_just_missing() {
    let scratch = with_sites(1);
    let installed = |words| {
        let objects = scratch.objects(words);
        only(&objects, "ConfigMap")["data"].as_object().unwrap().keys().cloned().collect::<Vec<_>>()
    };
    assert_eq!(installed("sites"), ["motd.yaml"]);
    scratch.save("flagged/flag.yaml", &file_config("flag", "/etc/flag", ""));
    assert_eq!(installed("--extra-manifests flagged sites"), ["flag.yaml"]);
    assert_has(
        &scratch.drover("render --extra-manifests flaged sites").refusal(),
        "neither a directory nor an image",
    );

    scratch.write("submodule/.git", "");
    assert_has(&scratch.drover("render --extra-manifests submodule sites").refusal(), "is empty");
    assert_has(
        &scratch.drover("render --extra-manifests reference sites").refusal(),
        "has another inside it",
    );

    scratch.write(".drover.yaml", "sourceCRs: reference\n");
    assert_has(&scratch.drover("render sites").refusal(), "did you mean `sourceCrs`?");
    scratch.write(".drover.yaml", "version: 2\n");
    assert_has(&scratch.drover("render sites").refusal(), "later drover");
    scratch.write(".drover.yaml", "version: 1\n");
    assert_has(&scratch.drover("render sites").refusal(), "--extra-manifests");

    scratch.save("sites/extra-manifest/own.yaml", &file_config("own", "/etc/own", ""));
    assert_eq!(installed("sites"), ["own.yaml"]);
    let displaced = scratch.drover("render --extra-manifests flagged sites").exited(0);
    assert!(displaced.stdout.contains("own.yaml") && !displaced.stdout.contains("flag.yaml"));
    assert_has(&displaced.stderr, "in place of the extra manifests that were named");
}

#[test]
fn a_file_or_a_plain_directory_renders_without_the_files_that_its_generators_read() {
    let scratch = Scratch::repository();
    let mut with_extras = site("a", 1);
    with_extras["spec"]["clusters"][0]["extraManifests"] = json!({"searchPaths": ["extras"]});
    scratch.save("plain/a.yaml", &with_extras);
    scratch.save("plain/extras/inner.yaml", &file_config("inner", "/etc/inner", ""));
    scratch.save("plain/note.yaml", &config_map("note"));
    let objects = scratch.objects("plain");
    assert_eq!((objects.len(), name(&objects[8])), (9, "note".to_owned()));

    // Its paths start at the kustomization that lists it, not beside the file.
    scratch.save("plain/deep/a.yaml", &with_extras);
    scratch.write("plain/kustomization.yaml", "generators: [deep/a.yaml]");
    assert_eq!(scratch.objects("plain/deep/a.yaml"), objects[..8]);
}

#[test]
fn nothing_outside_the_checkout_is_read_by_any_route() {
    let (scratch, outside) = (with_sites(1), Scratch::new());
    outside.write("kustomization.yaml", "resources: [secret.yaml]");
    outside.save("secret.yaml", &config_map("secret"));
    symlink(outside.path(""), scratch.path("sites/link")).unwrap();
    let sibling = format!("../../{}", outside.path("").file_name().unwrap().display());

    let refused = |words: &str| assert_has(&scratch.drover(words).refusal(), "outside the repository");
    for (field, value) in [
        ("crTemplates", json!({"Namespace": "link/secret.yaml"})),
        ("biosConfigRef", json!({"filePath": outside.path("secret.yaml")})),
        ("extraManifestPath", json!(sibling)),
        ("extraManifests", json!({"searchPaths": ["link"]})),
    ] {
        let mut reaching = site("s0", 0);
        reaching["spec"]["clusters"][0][field] = value;
        scratch.save("sites/s0.yaml", &reaching);
        refused("render sites");
    }
    // The system would take this one to a decoy inside, and kustomize to the outside.
    let decoy = format!("a/b/{}", outside.path("").file_name().unwrap().display());
    scratch.write("a/b/c/d/e/.keep", "");
    scratch.write(&format!("{decoy}/kustomization.yaml"), "resources: []");
    symlink(scratch.path("a/b/c/d/e"), scratch.path("sites/deep")).unwrap();
    for resource in ["link", "link/secret.yaml", &format!("deep/../{sibling}"), &sibling] {
        scratch.save("sites/kustomization.yaml", &json!({"resources": [resource]}));
        refused("render sites");
    }

    // Outside git, bases lead where they like, until a root is named.
    std::fs::remove_dir_all(scratch.path(".git")).unwrap();
    assert_eq!(names(&scratch.objects("sites")), ["secret"]);
    refused("render --repo-root . sites");
    scratch.save(".drover.yaml", &json!({"extraManifests": "sites/link"}));
    assert_has(&scratch.drover("render --repo-root . sites").refusal(), ".drover.yaml:1:");
}

#[test]
fn what_kustomize_refuses_in_a_list_of_resources_is_refused_with_its_place() {
    let scratch = Scratch::repository();
    scratch.save("a/map.yaml", &config_map("map"));
    scratch.write("a/kustomization.yaml", "resources: [map.yaml, ../b]");
    for (kustomization, fault) in [
        ("resources: [../a]", "cycle"),
        ("resources: [../a/map.yaml]", "no file outside its own directory"),
        ("resources: [map.yaml]", "ConfigMap map also comes from a/map.yaml:6:9"),
        ("resource: [map.yaml]", "did you mean `resources`?"),
        ("resources: map.yaml", "must be a list"),
        ("resources: [../reference]", "has no kustomization.yaml"),
        ("# nothing yet", "is empty"),
    ] {
        scratch.save("b/map.yaml", &config_map("map"));
        scratch.write("b/kustomization.yaml", kustomization);
        let faults = scratch.drover("render a").refusal();
        [fault, "--> b/"].iter().for_each(|part| assert_has(&faults, part));
    }
}

#[test]
fn a_cluster_instance_is_printed_as_it_is_or_expanded_with_a_template_from_the_repository() {
    let scratch = Scratch::repository();
    let refs = |name: &str| json!([{"name": name, "namespace": "templates"}]);
    let node = json!({
        "hostName": "n.example", "bmcAddress": "redfish://127.0.0.1/1", "bmcCredentialsName": {"name": "bmc"},
        "bootMACAddress": "02:00:00:00:00:01", "templateRefs": refs("ai-node-templates-v1"),
    });
    let spec = json!({
        "clusterName": "edge", "baseDomain": "example", "clusterImageSetNameRef": "4.17", "pullSecretRef": {"name": "pull"},
        "templateRefs": refs("own"), "nodes": [node],
    });
    let metadata = json!({"name": "edge", "namespace": "edge"});
    let instance = json!({"apiVersion": "siteconfig.open-cluster-management.io/v1alpha1", "kind": "ClusterInstance", "metadata": metadata, "spec": spec});
    scratch.save("edge.yaml", &instance);
    assert_eq!(scratch.objects("edge.yaml"), [instance]);
    assert_has(&scratch.drover("render --expand edge.yaml").refusal(), "no ConfigMap `own`");

    let mut templates = config_map("own");
    templates["metadata"]["namespace"] = "templates".into();
    templates["data"] = json!({"Namespace": "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: {{ .Spec.ClusterName }}-{{ .SpecialVars.ReleaseImage | lower }}\n"});
    scratch.save("templates.yaml", &templates);
    let set = json!({"apiVersion": "hive.openshift.io/v1", "kind": "ClusterImageSet", "metadata": {"name": "4.17"}, "spec": {"releaseImage": "RELEASE"}});
    scratch.save("set.yaml", &set);
    let objects = scratch.objects("--expand edge.yaml templates.yaml set.yaml");
    assert_eq!(
        (name(only(&objects, "Namespace")), name(only(&objects, "BareMetalHost"))),
        ("edge-release".into(), "n.example".into())
    );
    assert!(objects.iter().all(|object| object["kind"] != "ClusterInstance"));
}
