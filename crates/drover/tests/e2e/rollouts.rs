//! Config changes on their way to nodes.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::support::objects::{config, file_config, machine_set, strict_budget, workload};
use crate::support::{Change, Fleet, assert_has, condition, name, until};

/// The most nodes that were cordoned or not ready at one time.
fn most_out_of_service(changes: &[Change]) -> usize {
    let mut out = HashSet::new();
    let count = |Change { object, .. }: &Change| {
        if object["spec"]["unschedulable"] == true || condition(object, "Ready")["status"] != "True" {
            out.insert(name(object));
        } else {
            out.remove(&name(object));
        }
        out.len()
    };
    changes.iter().map(count).max().unwrap_or_default()
}

fn updated_count(fleet: &Fleet, pool: &str) -> Value {
    fleet.kubectl.get(&format!("mcp/{pool}"))["status"]["updatedMachineCount"].clone()
}

#[test]
fn a_burst_of_changes_costs_each_node_one_reboot_in_turn_and_removing_them_restores_the_hosts() {
    let fleet = Fleet::of(&[machine_set("worker", 3)]);
    let (kubectl, node, first) = (&fleet.kubectl, &fleet.nodes()[0], fleet.target("worker"));
    let original = fleet.host_file(node, "/etc/motd").unwrap();
    let start = kubectl.revision();
    let burst = [
        file_config("a", "/etc/motd", "replaced"),
        file_config("b", "/etc/new/file", "first"),
        file_config("c", "/etc/new/file", "second"),
    ];
    fleet.roll_out("worker", || kubectl.create(&burst));
    assert_eq!(most_out_of_service(&kubectl.changes_since(start, "nodes")), 1);
    assert_eq!(fleet.boots(), [2, 2, 2]);
    assert_eq!(fleet.host_file(node, "/etc/motd").unwrap(), "replaced");
    assert_eq!(fleet.host_file(node, "/etc/new/file").unwrap(), "second");
    kubectl.until_condition("mcp/worker", "RenderDegraded", "False", "/etc/new/file overrides the one in b");

    kubectl.patch("mcp/worker", &json!({"spec": {"maxUnavailable": "67%"}}));
    let start = kubectl.revision();
    assert_eq!(fleet.roll_out("worker", || drop(kubectl.run("delete mc a b c --wait=false"))), first);
    assert_eq!(most_out_of_service(&kubectl.changes_since(start, "nodes")), 2);
    assert_eq!(fleet.host_file(node, "/etc/motd").unwrap(), original);
    assert!(!fleet.host_path(node, "/etc/new").exists());
}

#[test]
fn a_node_is_drained_and_rebooted_only_when_the_change_needs_it() {
    let fleet = Fleet::of(&[machine_set("worker", 1)]);
    let (kubectl, node) = (&fleet.kubectl, &fleet.nodes()[0]);
    let cost = |change: Value| {
        let start = kubectl.revision();
        fleet.roll_out("worker", || kubectl.create(&[change]));
        (most_out_of_service(&kubectl.changes_since(start, "nodes")), fleet.boots()[0] - 1)
    };
    let log = || fleet.host_file(node, "/var/log/hollow.log").unwrap();

    let users = json!([{"name": "core", "sshAuthorizedKeys": ["ssh-ed25519 AAAA"]}]);
    assert_eq!(cost(config("keys", json!({"passwd": {"users": users}}))), (0, 0));
    let keys = fleet.host_file(node, "/home/core/.ssh/authorized_keys.d/ignition");
    assert_eq!(keys.unwrap(), "ssh-ed25519 AAAA\n");

    assert_eq!(cost(file_config("registries", "/etc/containers/registries.conf", "")), (1, 0));
    assert_has(&log(), "reload crio.service");

    let mut arguments = config("arguments", json!({}));
    arguments["spec"]["kernelArguments"] = json!(["nosmt"]);
    assert_eq!(cost(arguments), (1, 1));
    assert_has(log().lines().last().unwrap(), "nosmt");
}

#[test]
fn a_bad_config_says_what_is_wrong_and_deleting_it_frees_the_pool() {
    let fleet = Fleet::of(&[machine_set("worker", 2)]);
    let (kubectl, good) = (&fleet.kubectl, fleet.target("worker"));

    // These are refused when rendered, so no node hears of them.
    let start = kubectl.revision();
    let files =
        json!([{"path": "/etc/a", "mode": 644}, {"path": "/etc/b", "contents": {"source": "data:,a b"}}]);
    kubectl.create(&[config("slips", json!({"storage": {"files": files}}))]);
    let message = kubectl.until_condition("mcp/worker", "RenderDegraded", "True", "MachineConfig slips");
    ["0644", "files[1].contents.source", "%20"].iter().for_each(|part| assert_has(&message, part));
    kubectl.run("delete mc slips");
    fleet.until_healthy();
    let desired = |change: &Change| {
        change.object["metadata"]["annotations"]["machineconfiguration.openshift.io/desiredConfig"] == good
    };
    assert!(kubectl.changes_since(start, "nodes").iter().all(desired));

    // Only a host can tell that its /etc/motd is a file.
    kubectl.create(&[file_config("fine", "/etc/fine", ""), file_config("unfit", "/etc/motd/inside", "")]);
    kubectl.until_condition("mcp/worker", "NodeDegraded", "True", "/etc/motd");
    assert_eq!(kubectl.get("mcp/worker")["status"]["degradedMachineCount"], 1);
    assert!(fleet.nodes().iter().all(|node| fleet.host_file(node, "/etc/fine").is_none()));
    assert_eq!(fleet.roll_out("worker", || drop(kubectl.run("delete mc fine unfit --wait=false"))), good);
    fleet.until_healthy();
    assert!(kubectl.list("nodes").iter().all(|node| node["spec"]["unschedulable"].is_null()));
    assert_eq!(fleet.boots(), [1, 1]);
}

#[test]
fn a_pause_and_an_administrators_cordon_are_respected() {
    let fleet = Fleet::of(&[machine_set("worker", 3)]);
    let (kubectl, node) = (&fleet.kubectl, &fleet.nodes()[0]);
    kubectl.patch("mcp/worker", &json!({"spec": {"paused": true, "maxUnavailable": 2}}));
    let target = fleet.retarget("worker", || kubectl.create(&[file_config("a", "/etc/a", "")]));
    kubectl.until_condition(
        "mcp/worker",
        "Updating",
        "False",
        &format!("Paused before updating to {target}"),
    );
    assert_eq!(fleet.status()["health"], "Paused");

    let start = kubectl.revision();
    kubectl.run(&format!("cordon {node}"));
    until(|| kubectl.get("mcp/worker"), |pool| pool["status"]["unavailableMachineCount"] == 1);
    assert_eq!(fleet.boots(), [1, 1, 1]);
    kubectl.patch("mcp/worker", &json!({"spec": {"paused": false}}));
    until(|| updated_count(&fleet, "worker"), |count| *count == 2);
    kubectl.until_condition("mcp/worker", "Updating", "True", &format!("node {node} is cordoned"));
    assert_eq!(most_out_of_service(&kubectl.changes_since(start, "nodes")), 2);
    assert_eq!(fleet.boots(), [1, 2, 2]);

    kubectl.run(&format!("uncordon {node}"));
    fleet.until_updated("worker", &target);
}

#[test]
fn a_blocked_drain_names_its_pod_and_budget_and_the_rollout_survives_a_kill() {
    let mut fleet = Fleet::of(&[machine_set("worker", 1)]);
    fleet.kubectl.create(&[workload("Deployment", "db"), strict_budget("db")]);
    fleet.kubectl.run("-n default wait pdb/db --for=jsonpath={.status.currentHealthy}=1 --timeout=180s");
    let target = fleet.retarget("worker", || fleet.kubectl.create(&[file_config("a", "/etc/a", "")]));
    let message = fleet.kubectl.until_condition("mcp/worker", "Updating", "True", "cannot drain");
    ["pod default/db-", "disruption budget db"].iter().for_each(|part| assert_has(&message, part));
    let node = fleet.nodes().remove(0);
    assert_eq!(fleet.host_file(&node, "/etc/a"), None);

    fleet.kubectl.run("-n default delete pdb db");
    until(|| fleet.host_file(&node, "/etc/a"), Option::is_some);
    drop(fleet.take_up());
    fleet.start();
    fleet.until_updated("worker", &target);
    assert_eq!(fleet.boots(), [2]);
}

#[test]
fn a_label_moves_a_node_into_a_custom_pool_and_two_such_labels_are_reported() {
    let pool = |name: &str| {
        let roles = json!({"key": "machineconfiguration.openshift.io/role", "operator": "In", "values": ["worker", name]});
        json!({
            "apiVersion": "machineconfiguration.openshift.io/v1",
            "kind": "MachineConfigPool",
            "metadata": {"name": name},
            "spec": {
                "machineConfigSelector": {"matchExpressions": [roles]},
                "nodeSelector": {"matchLabels": {format!("node-role.kubernetes.io/{name}"): ""}},
            },
        })
    };
    let mut own = file_config("00-gpu", "/etc/role", "gpu");
    own["metadata"]["labels"]["machineconfiguration.openshift.io/role"] = "gpu".into();
    let shared = file_config("99-worker", "/etc/role", "worker");
    let fleet = Fleet::of(&[machine_set("worker", 2), pool("gpu"), pool("edge"), own, shared]);
    let (kubectl, nodes) = (&fleet.kubectl, fleet.nodes());
    let roles = || nodes.iter().map(|node| fleet.host_file(node, "/etc/role").unwrap()).collect::<Vec<_>>();

    kubectl.run(&format!("label node/{} node-role.kubernetes.io/gpu=", nodes[0]));
    until(|| updated_count(&fleet, "gpu"), |count| *count == 1);
    assert_eq!(roles(), ["gpu", "worker"]);
    assert_eq!(kubectl.get("mcp/worker")["status"]["machineCount"], 1);

    kubectl.run(&format!("label node/{} node-role.kubernetes.io/edge=", nodes[0]));
    kubectl.until_condition("mcp/gpu", "Degraded", "True", "more than one custom pool (edge, gpu)");

    kubectl
        .run(&format!("label node/{} node-role.kubernetes.io/gpu- node-role.kubernetes.io/edge-", nodes[0]));
    until(|| updated_count(&fleet, "worker"), |count| *count == 2);
    assert_eq!(roles(), ["worker", "worker"]);
}

#[test]
fn reverting_a_change_whose_drain_is_blocked_puts_the_node_back_in_service() {
    let fleet = Fleet::of(&[machine_set("worker", 1), workload("Deployment", "db")]);
    let kubectl = &fleet.kubectl;
    // The node then has a confirmed release of this very config.
    let good = fleet.roll_out("worker", || kubectl.create(&[file_config("a", "/etc/a", "")]));
    kubectl.create(&[strict_budget("db")]);
    kubectl.run("-n default wait pdb/db --for=jsonpath={.status.currentHealthy}=1 --timeout=180s");
    kubectl.create(&[file_config("b", "/etc/b", "")]);
    kubectl.until_condition("mcp/worker", "Updating", "True", "cannot drain");

    assert_eq!(fleet.roll_out("worker", || drop(kubectl.run("delete mc b"))), good);
    let node = kubectl.list("nodes").remove(0);
    assert!(
        node["spec"]["unschedulable"].is_null()
            && !node["metadata"]["annotations"].to_string().contains("drover.dev/"),
        "{node:#}"
    );
    assert_eq!(fleet.boots(), [2]);
}

#[test]
fn a_rendered_config_outlasts_its_deletion_while_it_is_in_use_and_a_deleted_built_in_pool_comes_back() {
    let fleet = Fleet::of(&[machine_set("worker", 1)]);
    let (kubectl, old) = (&fleet.kubectl, fleet.target("worker"));
    kubectl.patch("mcp/worker", &json!({"spec": {"paused": true}}));
    let new = fleet.retarget("worker", || kubectl.create(&[file_config("a", "/etc/a", "")]));
    kubectl.run(&format!("delete mc {old} --wait=false"));
    kubectl.run("scale machineset/worker --replicas=2");
    let runs_old = |node: &Value| {
        node["metadata"]["annotations"]["machineconfiguration.openshift.io/currentConfig"] == old
    };
    until(|| kubectl.list("nodes"), |nodes| nodes.len() == 2 && nodes.iter().all(runs_old));
    assert!(kubectl.get(&format!("mc/{old}"))["metadata"]["deletionTimestamp"].is_string());

    kubectl.run("delete mcp/worker --wait=false");
    until(
        || fleet.status(),
        |status| status["pools"][1]["updated"] == 2 && status["pools"][1]["config"] == new,
    );
    until(|| kubectl.run("get mc -o name"), |names| !names.contains(&old));
}
