//! The source that `up` keeps applied.

use std::fs;

use serde_json::{Value, json};

use crate::support::objects::{file_config, machine_set};
use crate::support::{Fleet, Scratch, assert_has, names, until};

fn until_source_says(fleet: &Fleet, text: &str) -> Value {
    until(|| fleet.status(), |status| status["source"]["message"].as_str().unwrap().contains(text))
}

#[test]
fn edits_are_applied_a_bad_one_changes_nothing_and_machines_are_never_pruned() {
    let fleet = Fleet::of(&[machine_set("worker", 1)]);
    let (node, first) = (&fleet.nodes()[0], fleet.target("worker"));
    let edited = fleet.roll_out("worker", || fleet.save("a.json", &[file_config("a", "/etc/a", "saved")]));
    assert_eq!(fleet.host_file(node, "/etc/a").unwrap(), "saved");

    // A file that cannot be read is not a file whose objects have gone.
    fs::write(fleet.path("source/a.json"), "{\"kind\": ").unwrap();
    fleet.save("fleet.json", &[machine_set("worker", 2)]);
    let status = until_source_says(&fleet, "The last edit was not applied");
    assert_eq!(status["health"], "Degraded");
    assert_has(status["source"]["message"].as_str().unwrap(), "a.json:1:");
    assert_eq!((fleet.target("worker"), &status["machineSets"][0]["desired"]), (edited, &json!(1)));

    let note = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "note"}});
    fleet.save("fleet.json", &[note]);
    assert_eq!(fleet.roll_out("worker", || fs::remove_file(fleet.path("source/a.json")).unwrap()), first);
    assert_eq!(fleet.host_file(node, "/etc/a"), None);
    let status = until_source_says(&fleet, "stay until you delete them");
    assert_has(status["source"]["message"].as_str().unwrap(), "worker");
    assert_eq!(names(&fleet.kubectl.list("machines")), [node.as_str()]);

    fleet.kubectl.run("delete machineset/worker");
    until(|| fleet.status(), |status| status["source"]["message"] == "" && status["nodes"] == json!([]));
}

#[test]
fn once_ends_with_status_1_and_the_cause_when_the_cluster_refuses_an_object() {
    let fleet = Fleet::prepare();
    let homeless =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "absent"}});
    fleet.save("fleet.json", &[machine_set("worker", 1), homeless]);
    let screen = fleet.drover("up source --once").exited(1).stdout;
    ["fleet.json:2:", "\"absent\" not found", "1 node"].iter().for_each(|part| assert_has(&screen, part));
}

#[test]
fn a_source_with_faults_starts_nothing() {
    let fleet = Fleet::prepare();
    let mut set = machine_set("worker", 1);
    set["spec"]["replicas"] = "three".into();
    fleet.save("fleet.json", &[set]);
    assert_has(&fleet.drover("up source --once").refusal(), "fleet.json:1:");
    assert_has(&fleet.drover("up missing --once").refusal(), "missing");
    assert!(!fleet.path(".drover").exists());
}

#[test]
fn a_built_in_pool_that_leaves_the_source_is_reset_and_a_selector_cannot_be_changed() {
    let metadata = json!({"name": "worker"});
    let pool = json!({"apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfigPool", "metadata": metadata, "spec": {"maxUnavailable": 3}});
    let mut fleet = Fleet::of(&[machine_set("worker", 0), pool]);
    let uid = fleet.kubectl.get("mcp/worker")["metadata"]["uid"].clone();
    fleet.save("fleet.json", &[machine_set("worker", 0)]);
    let reset = until(|| fleet.kubectl.get("mcp/worker"), |pool| pool["spec"]["maxUnavailable"].is_null());
    assert!(reset["metadata"]["uid"] == uid && reset["spec"]["nodeSelector"].is_object(), "{reset:#}");

    let (mut relabelled, mut stray) = (machine_set("other", 0), file_config("stray", "/etc/a", ""));
    relabelled["metadata"]["name"] = "worker".into();
    stray["metadata"]["labels"]["machineconfiguration.openshift.io/role"] = "gpu".into();
    fleet.save("fleet.json", &[relabelled, stray]);
    until_source_says(&fleet, "the selector cannot be changed");
    let up = fleet.take_up();
    assert_has(&up.output(), "MachineConfig stray: no built-in pool and no pool in the source picks it");

    fs::rename(fleet.path(".drover"), fleet.path("trash")).unwrap();
    assert_has(&up.ended().exited(2).stderr, "the state directory has been deleted");
}

#[test]
fn a_fault_in_a_secret_is_placed_without_its_value() {
    let scratch = Scratch::new();
    for entry in ["pw: 123456789", "pw: \"123456789\" x"] {
        scratch.write(
            "secret.yaml",
            format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: a}}\nstringData:\n  {entry}\n"),
        );
        let fault = scratch.drover("up secret.yaml --once").refusal();
        assert!(fault.contains("secret.yaml:5:") && !fault.contains("123456789"), "{fault}");
    }
}
