//! `install` and `controller`, on a control plane that `up` does not run.

use serde_json::json;

use crate::support::objects::{file_config, machine_set};
use crate::support::{Cluster, assert_has, until};

#[test]
fn a_large_set_gets_exactly_its_machines_across_a_restart_and_only_the_chosen_controller_runs() {
    let cluster = Cluster::start();
    let kubectl = &cluster.kubectl;
    assert_has(&cluster.drover("controller").refusal(), "drover install --crds-only");
    assert_has(&cluster.drover("status").refusal(), "drover install --crds-only");
    let installed = cluster.drover("install --crds-only").exited(0).stdout;
    assert_has(&installed, "machinesets.machine.openshift.io");
    assert_eq!(cluster.drover("install --crds-only").exited(0).stdout, installed);

    let controller = cluster.controller("--only machinesets");
    let until_replicas =
        |count| until(|| kubectl.get("machineset/big"), |set| set["status"]["replicas"] == count);
    kubectl.create(&[machine_set("big", 150)]);
    until_replicas(150);
    until(|| kubectl.run("get co -o name"), |all| all == "clusteroperator.config.openshift.io/machine-api\n");
    assert_eq!(controller.terminate(), Some(0));
    let first = kubectl.run("get machines -o name");

    // As an earlier release leaves a cluster.
    kubectl.run("delete crd clusteroperators.config.openshift.io clusterversions.config.openshift.io");
    kubectl.run("scale machineset/big --replicas=300");
    let controller = cluster.controller("--only machinesets");
    until_replicas(300);
    let machines = kubectl.list("machines");
    assert_eq!(machines.len(), 300);
    assert!(machines.iter().all(|machine| machine["status"].is_null()));
    assert_eq!(first.lines().count(), 150);
    assert!(!controller.output().contains("deleting"), "{}", controller.output());
    assert!(kubectl.list("mcp").is_empty());
    assert_has(&controller.output(), "no ClusterOperator is reported; run `drover install --crds-only`");
}

#[test]
fn a_subsystem_whose_crds_are_anothers_is_left_alone_and_the_rest_runs() {
    let cluster = Cluster::start();
    let kubectl = &cluster.kubectl;
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let crd = |group: &str, version: &str, kind: &str, scope: &str| {
        let plural = format!("{}s", kind.to_lowercase());
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group,
                "scope": scope,
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
            },
        })
    };
    kubectl.create(&[
        crd("machine.openshift.io", "v1beta1", "Machine", "Namespaced"),
        crd("config.openshift.io", "v1", "ClusterVersion", "Cluster"),
    ]);
    assert_has(&cluster.drover("install --crds-only").exited(0).stderr, "machines is left off");
    assert_eq!(kubectl.get("crd/machines.machine.openshift.io")["metadata"]["generation"], 1);
    kubectl.attempt("get crd/machinesets.machine.openshift.io").exited(1);
    assert_has(&cluster.drover("controller --only machines").refusal(), "nothing for drover to do");

    // An earlier release installed none of these.
    let later = [
        "clustercatalogs.olm.operatorframework.io",
        "clusterextensions.olm.operatorframework.io",
        "bundledeployments.core.rukpak.io",
    ];
    kubectl.run(&format!("delete crd {}", later.join(" ")));
    let mut controller = cluster.controller("");
    assert_has(&controller.output(), "the CRDs of operators are missing");
    kubectl.create(&[file_config("a", "/etc/a", "")]);
    until(|| kubectl.get("mcp/worker"), |pool| pool["status"]["configuration"]["source"][0]["name"] == "a");
    assert_eq!(cluster.drover("status -o json").exited(0).json()["pools"][1]["name"], "worker");
    controller.until_it_says("no ClusterOperator is reported, because something else installed");
    kubectl.attempt("get crd/clusteroperators.config.openshift.io").exited(1);
    assert!(kubectl.list("clusterversions").is_empty());
}
