//! `up` on the sync engine.

use std::fs;

use serde_json::json;

use super::{argo_secret, with};
use crate::support::objects::{config_map, file_config, machine_set};
use crate::support::{Fleet, Repository, assert_has, condition, until};

#[test]
fn a_git_url_is_polled_and_a_commits_configs_cost_one_reboot_and_no_other_cluster_is_dialled() {
    let (repository, mut fleet) = (Repository::new(None), Fleet::prepare());
    repository.save("fleet/machines.yaml", &[machine_set("worker", 1)]);
    repository.save("fleet/configs/old.yaml", &[file_config("old", "/etc/old", "")]);
    repository.commit();
    fleet.follow(&format!("{} --path fleet --poll 1", repository.url()));
    assert_eq!((fleet.boots(), &fleet.status()["source"]["objects"]), (vec![1], &json!(2)));

    // Half of the change is refused, for longer than a pool waits for quiet.
    let (start, before) = (fleet.kubectl.revision(), fleet.target("worker"));
    let waiting = with(file_config("b", "/etc/b", "b"), json!({"metadata": {"labels": {"not a label": ""}}}));
    repository.remove("fleet/configs/old.yaml");
    repository.save("fleet/configs/new.yaml", &[file_config("a", "/etc/a", "a"), waiting]);
    repository.commit();
    until(
        || fleet.kubectl.get("-n openshift-gitops application/up-repository"),
        |app| app["status"]["operationState"]["retryCount"].as_i64() > Some(2),
    );
    let pool = fleet.kubectl.get("mcp/worker");
    assert_eq!(
        (fleet.target("worker"), &condition(&pool, "Updating")["reason"]),
        (before, &json!("Settling"))
    );
    repository
        .save("fleet/configs/new.yaml", &[file_config("a", "/etc/a", "a"), file_config("b", "/etc/b", "b")]);
    fleet.roll_out("worker", || drop(repository.commit()));
    let node = &fleet.nodes()[0];
    assert_eq!(
        (fleet.boots(), fleet.host_file(node, "/etc/b").unwrap(), fleet.host_file(node, "/etc/old")),
        (vec![2], "b".into(), None)
    );
    let leases = fleet.kubectl.changes_since(start, "coordination.k8s.io/v1/namespaces/kube-system/leases");
    assert_eq!(
        leases
            .iter()
            .rfind(|change| change.object["spec"]["holderIdentity"] == "up-repository")
            .unwrap()
            .kind,
        "DELETED"
    );

    let spec = json!({"project": "default", "source": {"repoURL": repository.url()}, "destination": {"name": "far"}});
    let child = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "far", "namespace": "openshift-gitops"}, "spec": spec});
    repository.save(
        "fleet/far.yaml",
        &[argo_secret("far", "cluster", json!({"name": "far", "server": "https://far.invalid"})), child],
    );
    repository.commit();
    until(
        || fleet.status()["applications"][0]["message"].to_string(),
        |message| message.contains("without --live"),
    );
    assert_has(&fleet.drover("status").exited(1).stdout, "application/far");
}

#[test]
fn what_an_earlier_release_applied_is_taken_over_and_a_live_edit_outlasts_edits_to_other_objects() {
    let mut fleet = Fleet::of(&[]);
    let labelled = with(config_map("kept"), json!({"metadata": {"labels": {"dropped": "yes"}}}));
    let mut applied = Vec::new();
    for object in [labelled, config_map("left"), config_map("recreated")] {
        fs::write(fleet.path("earlier.json"), object.to_string()).unwrap();
        let stored = fleet
            .kubectl
            .attempt("-n default apply --server-side --field-manager drover-up -f earlier.json -o json")
            .exited(0)
            .json();
        let uid = if stored["metadata"]["name"] == "recreated" {
            json!("another")
        } else {
            stored["metadata"]["uid"].clone()
        };
        applied.push(json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": stored["metadata"]["name"], "uid": uid}));
    }
    assert_eq!(fleet.take_up().terminate(), Some(0));
    let source = fleet.path("source").canonicalize().unwrap();
    fs::write(
        fleet.path(".drover/source.json"),
        json!({"version": 1, "sources": {source.to_str().unwrap(): applied}}).to_string(),
    )
    .unwrap();
    fleet.save("fleet.json", &[config_map("kept"), machine_set("worker", 0)]);
    fleet.start();
    let maps = |fleet: &Fleet| {
        fleet
            .kubectl
            .run("-n default get configmaps --field-selector metadata.name!=kube-root-ca.crt -o name")
    };
    assert_eq!(maps(&fleet), "configmap/kept\nconfigmap/recreated\n");
    assert!(fleet.kubectl.get("-n default configmap/kept")["metadata"]["labels"].is_null());

    fleet.kubectl.run("scale machineset/worker --replicas=1");
    fleet.save("more.json", &[config_map("more")]);
    until(|| maps(&fleet), |maps| maps.contains("more"));
    assert_eq!(fleet.until_healthy()["machineSets"][0]["desired"], 1);
    assert_has(&fleet.drover("plan source --app up-source").exited(0).stdout, "Objects: no changes");
    assert_has(&fleet.drover("app diff up-source").exited(1).stdout, "+  replicas: 0");

    assert_eq!(fleet.take_up().terminate(), Some(0));
    fs::write(fleet.path("other.json"), config_map("other").to_string()).unwrap();
    fleet.follow("other.json");
    assert_eq!((maps(&fleet).lines().count(), &fleet.status()["source"]["path"]), (4, &json!("other.json")));
}
