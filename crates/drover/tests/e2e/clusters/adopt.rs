//! `drover adopt`, with sync and pruning left on.

use std::fs;

use drover_manifest::emit::{self, Layout};
use serde_json::{Value, json};

use super::{MockSilence, Pair, instance, namespace, site_config, sites_repository};
use crate::support::{Repository, assert_has, drover, only, run, until};

fn rendered(repository: &Repository, path: &str) -> Vec<Value> {
    let list = run(&mut drover(&repository.path(""), &format!("render -o json {path}"))).exited(0).json();
    list["items"].as_array().unwrap().clone()
}

#[test]
fn a_site_config_is_adopted_in_one_commit_and_a_dry_run_or_a_second_run_changes_nothing() {
    let (pair, bmc, repository) = (Pair::shared(), MockSilence::new(), sites_repository("vine"));
    let site = site_config("vine", &bmc.bmc());
    repository.write("sites/vine.yaml", &site);
    pair.follow("vines", &repository, "sites");
    pair.until_healthy("vines", &repository.commit());
    let standard = rendered(&repository, "sites/vine.yaml");

    pair.add_node("stranger");
    assert_has(&pair.adopt_if_proven("vine", &repository, "").refusal(), "is one of the site's hosts");
    assert_has(&pair.adopt("vain", &repository, "").refusal(), "has the clusterName vain");
    pair.add_node("vine");
    let dry = pair.adopt("vine", &repository, "--dry-run").exited(0).stdout;
    [
        "+  externallyProvisioned: true",
        "create Secret vine/vine-admin-kubeconfig",
        "registered, and left as it is",
    ]
    .iter()
    .for_each(|part| assert_has(&dry, part));
    assert!(repository.git("status --short").is_empty() && !pair.has("namespace/vine"));

    assert_has(&pair.adopt("vine", &repository, "").exited(0).stdout, "No reinstall");
    let read = |file: &str| fs::read_to_string(repository.path(file)).unwrap();
    let overrides = "      crTemplates:\n        BareMetalHost: vine-adopted-BareMetalHost.yaml\n    crTemplates:\n      ClusterDeployment: vine-adopted-ClusterDeployment.yaml\n";
    assert_eq!(read("sites/vine.yaml"), site + overrides);
    assert_has(&read("sites/kustomization.yaml"), "generators:\n  - vine.yaml\n# one line for each site\n");
    let mut expected = only(&standard, "BareMetalHost").clone();
    expected["spec"]["externallyProvisioned"] = true.into();
    expected["metadata"]["annotations"]["baremetalhost.metal3.io/detached"] = "adopted".into();
    assert_eq!(*only(&rendered(&repository, "sites"), "BareMetalHost"), expected);

    let is_idle = || {
        let again = pair.adopt("vine", &repository, "-o json").exited(0).json();
        assert_eq!((&again["files"], &again["hub"]), (&json!([]), &json!([])));
    };
    let elsewhere = sites_repository("twin");
    elsewhere.write("sites/twin.yaml", &site_config("twin", &bmc.bmc()));
    pair.add_node("twin");
    let refuses_a_twin = || {
        assert_has(&pair.adopt_if_proven("twin", &elsewhere, "").refusal(), "the hub already manages it as")
    };
    is_idle();
    refuses_a_twin();
    pair.until_healthy("vines", &repository.commit());
    pair.until_available("vine");
    pair.until_gone("-n vine secret/auto-import-secret");
    is_idle();
    refuses_a_twin();
    let admin: Value = serde_json::from_str(&pair.admin_kubeconfig()).unwrap();
    let key = admin["users"][0]["user"]["client-key-data"].as_str().unwrap();
    assert!(
        [dry, repository.git("log --patch")]
            .iter()
            .all(|text| !text.contains(key) && !text.contains("kind: Secret"))
    );
    bmc.assert_never_dialled();
}

#[test]
fn a_cluster_instance_is_adopted_and_leaves_again_with_one_commit_and_one_approval() {
    let (pair, bmc, repository) = (Pair::shared(), MockSilence::new(), sites_repository("willow"));
    let site = emit::to_string(&instance("willow", &["willow", "worker"], &bmc.bmc()), Layout::Kubernetes);
    repository.write("sites/racks/willow.yaml", &format!("# By the river.\n{site}"));
    pair.follow("willows", &repository, "sites");
    pair.until_healthy("willows", &repository.commit());
    pair.add_node("willow");
    let report = pair.adopt("willow", &repository, "-o json").exited(0).json();
    assert_has(report["identity"].as_str().unwrap(), "1 of the site's 2 hosts are among its nodes");
    pair.until_healthy("willows", &repository.commit());
    assert_eq!(
        repository
            .git("diff --numstat HEAD~")
            .lines()
            .map(|line| line.split('\t').nth(1))
            .collect::<Vec<_>>(),
        [Some("0"); 2]
    );
    pair.until_available("willow");
    let hosts = pair.kubectl().list("-n willow baremetalhosts");
    assert_eq!(Vec::from_iter(hosts.iter().map(|host| &host["spec"]["externallyProvisioned"])), [true, true]);
    assert_eq!(pair.adopt("willow", &repository, "-o json").exited(0).json()["files"], json!([]));

    repository.git("checkout HEAD~ -- sites/kustomization.yaml");
    let commit = repository.commit();
    until(|| pair.application("willows"), |status| status["hold"].is_object());
    pair.hub.drover("approve application/willows").exited(0);
    pair.until_healthy("willows", &commit);
    pair.until_gone("-n willow clusterinstances,baremetalhosts,clusterdeployments,infraenvs");
    pair.until_gone("managedcluster/willow");
    pair.spoke.kubectl.get("node/willow.example");
    bmc.assert_never_dialled();
}

#[test]
fn a_sites_own_override_is_kept_and_a_plan_that_the_hub_would_refuse_stops_the_adoption() {
    let (pair, bmc, repository) = (Pair::shared(), MockSilence::new(), sites_repository("yew"));
    repository.write(
        "sites/yew.yaml",
        &(site_config("yew", &bmc.bmc()) + "  crTemplates: {BareMetalHost: host.yaml}\n"),
    );
    let metadata =
        "{name: '{{ .Node.HostName }}', namespace: yew, annotations: {argocd.argoproj.io/sync-wave: '3'}}";
    repository.write(
        "sites/host.yaml",
        &format!("apiVersion: metal3.io/v1alpha1\nkind: BareMetalHost\nmetadata: {metadata}\nspec:\n  description: own\n  online: false\n"),
    );
    repository.commit();
    pair.add_node("yew");
    let spec = json!({"clusterName": "yew", "baseDomain": "elsewhere", "platform": {}});
    let metadata = json!({"name": "yew", "namespace": "yew"});
    let deployment = json!({"apiVersion": "hive.openshift.io/v1", "kind": "ClusterDeployment", "metadata": metadata, "spec": spec});
    pair.kubectl().create(&[namespace("yew"), deployment]);
    assert_has(
        &pair.adopt("yew", &repository, "").exited(1).stdout,
        "ClusterDeployment yew/yew: these fields are immutable",
    );
    assert!(repository.git("status --short").is_empty() && !pair.has("-n yew secrets"));

    pair.kubectl().run("-n yew delete clusterdeployment/yew");
    pair.adopt("yew", &repository, "").exited(0);
    let spec = json!({"description": "own", "online": true, "externallyProvisioned": true, "automatedCleaningMode": "disabled"});
    assert_eq!(only(&rendered(&repository, "sites"), "BareMetalHost")["spec"], spec);
    assert_eq!(repository.git("status --short sites/host.yaml"), "");
}
