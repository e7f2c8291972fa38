//! An Application of sites, set up as the ZTP reference does it.

use serde_json::{Value, json};

use super::{App, with};
use crate::support::objects::{file_config, site};
use crate::support::{assert_has, names, until};

const HOSTS: &str = "metal3.io/v1alpha1/baremetalhosts";

/// Lists each site's SiteConfig, and its Secret in a file apart.
fn list(app: &App, sites: &[&str]) {
    let secret = |site: &&str| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "bmc", "namespace": site}, "stringData": {"password": "x"}});
    app.repository.save("secrets.yaml", &sites.iter().map(secret).collect::<Vec<_>>());
    let generators: Vec<_> = sites.iter().map(|site| format!("{site}.yaml")).collect();
    app.repository
        .save("kustomization.yaml", &[json!({"resources": ["secrets.yaml"], "generators": generators})]);
}

fn prepare(name: &'static str, sites: &[&str]) -> App {
    let app = App::prepare(name);
    app.repository.write(".drover.yaml", "extraManifests: extra\n");
    app.repository.save("extra/motd.yaml", &[file_config("motd", "/etc/motd", "hello")]);
    app.repository.write("extra/empty.yaml", "");
    (1..)
        .zip(sites)
        .for_each(|(number, name)| app.repository.save(&format!("{name}.yaml"), &[site(name, number)]));
    list(&app, sites);
    let rules = json!([{"group": "cluster.open-cluster-management.io", "kind": "ManagedCluster", "managedFieldsManagers": ["controller"]}]);
    let options =
        ["CreateNamespace=true", "PrunePropagationPolicy=background", "RespectIgnoreDifferences=true"];
    app.until_synced(&app.create(json!({"ignoreDifferences": rules, "syncPolicy": {"automated": {"prune": true, "selfHeal": true}, "syncOptions": options}})));
    app
}

fn edited(name: &str, number: u8, node: Value) -> Value {
    let mut site = site(name, number);
    let first = &mut site["spec"]["clusters"][0]["nodes"][0];
    *first = with(first.take(), node);
    site
}

fn boot_mode(app: &App, site: &str) -> Value {
    app.kubectl().list(&format!("-n {site} baremetalhosts"))[0]["spec"]["bootMode"].clone()
}

#[test]
fn one_sites_commit_writes_only_that_site_and_a_broken_site_stops_no_other() {
    let app = prepare("broken", &["ash", "beech", "cedar"]);
    assert_eq!(app.status()["health"]["status"], "Progressing");
    let start = app.kubectl().revision();
    app.repository.save("ash.yaml", &[edited("ash", 1, json!({"bootMode": "legacy"}))]);
    assert_has(
        app.until_synced(&app.push())["operationState"]["message"].as_str().unwrap(),
        "applied 1 object",
    );
    let written = app
        .kubectl()
        .changes_since(start, HOSTS)
        .into_iter()
        .map(|change| crate::support::name(&change.object));
    assert_eq!(
        written
            .filter(|name| ["ash", "beech", "cedar"].iter().any(|site| name.starts_with(site)))
            .collect::<Vec<_>>(),
        ["ash.example"]
    );

    app.repository.write("beech.yaml", "apiVersion: ran.openshift.io/v1\nkind: SiteConfig\nspec: [\n");
    app.repository.save("cedar.yaml", &[edited("cedar", 3, json!({"bootMode": "legacy"}))]);
    let status = app.until_at(&app.push(), "Unknown");
    app.until_notice("ComparisonError", "beech.yaml:");
    assert_eq!((boot_mode(&app, "cedar"), boot_mode(&app, "beech")), (json!("legacy"), json!("UEFI")));
    assert_eq!((&status["inventory"]["requiresPruning"], &status["hold"]), (&json!(0), &Value::Null));

    // The API server refuses an object of an early wave, and the other site still gets to its host.
    let mut refused = edited("beech", 2, json!({"bootMode": "legacy"}));
    refused["spec"]["clusters"][0]["clusterLabels"] = json!({"not a label": ""});
    app.repository.save("beech.yaml", &[refused]);
    app.repository.save("ash.yaml", &[site("ash", 1)]);
    app.push();
    app.until_sync("Running", "will be tried again: beech.yaml:");
    assert_eq!((boot_mode(&app, "ash"), boot_mode(&app, "beech")), (json!("UEFI"), json!("UEFI")));
}

#[test]
fn a_site_that_leaves_is_held_whole_until_it_returns_or_is_approved() {
    let app = prepare("leaving", &["dale", "elm"]);
    let objects = || {
        [
            app.kubectl().list("-n elm baremetalhosts,clusterdeployments,infraenvs,secrets"),
            vec![app.kubectl().get("-n elm configmap/elm")],
        ]
    };
    let before = objects();
    list(&app, &["dale"]);
    app.repository.save("dale.yaml", &[edited("dale", 1, json!({"bootMode": "legacy"}))]);
    let status = app.until_at(&app.push(), "OutOfSync");
    assert_eq!(status["hold"]["total"], status["inventory"]["requiresPruning"]);
    assert_has(
        &app.until_notice("DeletionHeld", "ClusterDeployment elm/elm (a cluster would be lost)"),
        "BareMetalHost elm/elm.example (a host",
    );
    assert_eq!(boot_mode(&app, "dale"), "legacy");
    assert_eq!(objects(), before);

    list(&app, &["dale", "elm"]);
    assert!(app.until_synced(&app.push())["hold"].is_null());
    // An approval of the hold that has ended does not cover the next.
    app.patch(json!({"metadata": {"annotations": {"drover.dev/approved": status["hold"]["digest"]}}}));
    list(&app, &["dale"]);
    let commit = app.push();
    assert_eq!(app.until_at(&commit, "OutOfSync")["hold"]["total"], status["hold"]["total"]);
    app.drover("approve application/@").exited(0);
    app.until_synced(&commit);
    app.kubectl().attempt("get namespace/elm").exited(1);
    assert!(!names(&app.kubectl().list("managedclusters")).contains(&"elm".to_owned()));
}

#[test]
fn a_running_cluster_is_brought_back_into_git_by_pausing_comparing_and_syncing() {
    let app = prepare("clusters", &["fir"]);
    let policy = || app.kubectl().get(&app.address())["spec"]["syncPolicy"]["automated"].take();
    let patch = r#"[{"op":"replace","path":"/spec/syncPolicy/automated/prune","value":false}]"#;
    app.kubectl()
        .run(&format!("patch -n openshift-gitops applications.argoproj.io clusters --type=json -p={patch}"));
    assert_eq!(policy(), json!({"prune": false, "selfHeal": true}));
    app.drover("app set @ --sync-policy none").exited(0);
    assert!(policy().is_null());

    let imported = json!({"apiVersion": "cluster.open-cluster-management.io/v1", "kind": "ManagedCluster", "metadata": {"name": "gum"}, "spec": {"hubAcceptsClient": true}});
    app.kubectl().create(&[imported]);
    let uid = app.kubectl().get("managedcluster/gum")["metadata"]["uid"].take();
    app.repository.save("gum.yaml", &[site("gum", 2)]);
    list(&app, &["fir", "gum"]);
    let commit = app.repository.commit();
    let diff = app.drover("app diff @").exited(1).stdout;
    ["change ManagedCluster gum", "create BareMetalHost gum/gum.example"]
        .iter()
        .for_each(|part| assert_has(&diff, part));
    app.drover("app set @ --self-heal").exited(0);
    app.drover("app get @ --refresh").exited(0);
    app.kubectl().attempt("get namespace/gum").exited(1);
    app.drover("app sync @").exited(0);
    app.drover("app diff @").exited(0);
    assert_eq!(app.kubectl().get("managedcluster/gum")["metadata"]["uid"], uid);
    let table = app.kubectl().run("get applications.argoproj.io -n openshift-gitops clusters");
    assert_eq!(
        table.split_whitespace().collect::<Vec<_>>(),
        ["NAME", "SYNC", "STATUS", "HEALTH", "STATUS", "clusters", "Synced", "Progressing"]
    );

    app.drover("app set @ --sync-policy automated").exited(0);
    assert_eq!(policy(), json!({"selfHeal": true}));
    app.kubectl().run("-n gum delete infraenv/gum");
    until(|| app.kubectl().list("-n gum infraenvs").len(), |count| *count == 1);
    app.until_synced(&commit);
}
