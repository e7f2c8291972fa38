//! MachineSets and their machines, from creation to deletion.

use std::fs;

use serde_json::{Value, json};

use crate::support::objects::{file_config, machine_set, strict_budget, workload};
use crate::support::{Change, Fleet, assert_has, condition, name, names, until};

const SETS: &str = "/apis/machine.openshift.io/v1beta1/namespaces/openshift-machine-api/machinesets";

/// The revision of the first change that passes `test`.
#[track_caller]
fn first(changes: &[Change], test: impl Fn(&Change) -> bool) -> u64 {
    changes.iter().find(|change| test(change)).unwrap_or_else(|| panic!("not in {changes:#?}")).revision
}

fn is_deletion(change: &Change) -> bool {
    change.kind == "DELETED"
}

#[track_caller]
fn until_machines(fleet: &Fleet, count: usize) -> Vec<Value> {
    let is_running = |machine: &Value| machine["status"]["phase"] == "Running";
    until(
        || fleet.kubectl.list("machines"),
        |machines| machines.len() == count && machines.iter().all(is_running),
    )
}

/// A fleet of one machine, whose node has the pod of the Deployment `web`.
fn one_busy_machine(others: &[Value]) -> (Fleet, String) {
    let fleet = Fleet::of(&[&[machine_set("worker", 1), workload("Deployment", "web")], others].concat());
    fleet.kubectl.run("-n default rollout status deployment/web --timeout=180s");
    let machine = fleet.nodes().remove(0);
    (fleet, machine)
}

#[test]
fn a_set_deleted_in_the_foreground_drains_and_removes_its_machine_and_makes_no_other() {
    let (fleet, machine) = one_busy_machine(&[workload("DaemonSet", "logs")]);
    let kubectl = &fleet.kubectl;
    kubectl.run("-n default rollout status daemonset/logs --timeout=180s");
    // The hook keeps the set in mid-deletion, which is when a replacement would be made.
    let hooks = |hooks: Value| json!({"spec": {"lifecycleHooks": {"preTerminate": hooks}}});
    kubectl.patch(&format!("machine/{machine}"), &hooks(json!([{"name": "Backup", "owner": "tests"}])));
    let start = kubectl.revision();

    let options = json!({"kind": "DeleteOptions", "apiVersion": "v1", "propagationPolicy": "Foreground"});
    fs::write(fleet.path("options.json"), options.to_string()).unwrap();
    kubectl.run(&format!("delete --raw {SETS}/worker -f options.json"));
    kubectl.until_condition(&format!("machine/{machine}"), "Drained", "True", "");
    until(|| kubectl.get("machineset/worker"), |set| set["status"]["replicas"] == 0);
    let staying = kubectl.list(&format!("pods -A --field-selector spec.nodeName={machine}"));
    assert!(matches!(&names(&staying)[..], [pod] if pod.starts_with("logs-")), "{staying:#?}");
    assert!(fleet.host_path(&machine, "/etc").exists());
    assert_has(&fleet.drover("status").stdout, "Held by the lifecycle hook Backup");

    kubectl.patch(&format!("machine/{machine}"), &hooks(Value::Null));
    until(|| kubectl.list("machinesets,machines,nodes"), Vec::is_empty);
    assert!(!fleet.host_path(&machine, "").exists());
    let [machines, nodes, pods] =
        ["machines", "nodes", "pods"].map(|kind| kubectl.changes_since(start, kind));
    assert!(machines.iter().all(|change| name(&change.object) == machine), "{machines:#?}");
    let steps = [
        first(&machines, |change| change.object["status"]["phase"] == "Deleting"),
        first(&nodes, |change| change.object["spec"]["unschedulable"] == true),
        first(&pods, |change| {
            condition(&change.object, "DisruptionTarget")["reason"] == "EvictionByEvictionAPI"
        }),
        first(&pods, is_deletion),
        first(&machines, |change| condition(&change.object, "InstanceExists")["status"] == "False"),
        first(&nodes, is_deletion),
        first(&machines, is_deletion),
    ];
    assert!(steps.is_sorted(), "{steps:?}");
}

#[test]
fn no_propagation_policy_makes_a_machine_and_orphans_are_adopted_by_the_next_set() {
    let fleet = Fleet::of(&[machine_set("worker", 3)]);
    let (kubectl, original) = (&fleet.kubectl, fleet.nodes());
    let made_since =
        |start| kubectl.changes_since(start, "machines").iter().filter(|each| each.kind == "ADDED").count();

    let start = kubectl.revision();
    kubectl.run("delete machineset/worker --cascade=orphan");
    assert!(until_machines(&fleet, 3).iter().all(|machine| machine["metadata"]["ownerReferences"].is_null()));
    kubectl.create(&[machine_set("worker", 3)]);
    until(|| kubectl.get("machineset/worker"), |set| set["status"]["availableReplicas"] == 3);
    assert_eq!(names(&kubectl.list("machines")), original);
    kubectl.run("delete machineset/worker --cascade=background");
    until(|| kubectl.list("machines,nodes"), Vec::is_empty);
    assert_eq!(made_since(start), 0);

    kubectl.create(&[machine_set("worker", 3)]);
    until_machines(&fleet, 3);
    let start = kubectl.revision();
    kubectl.run("delete machineset/worker --cascade=foreground");
    assert_eq!(kubectl.list("machines,nodes"), [Value::Null; 0]);
    assert_eq!(made_since(start), 0);
    assert_eq!(fs::read_dir(fleet.path(".drover/nodes")).unwrap().count(), 0);
}

#[test]
fn a_set_scales_replaces_what_is_deleted_and_shrinks_by_annotation_and_then_by_policy() {
    let mut set = machine_set("worker", 1);
    set["spec"]["deletePolicy"] = "Oldest".into();
    let taint = json!({"key": "dedicated", "value": "db", "effect": "NoSchedule"});
    set["spec"]["template"]["spec"]["taints"] = json!([taint]);
    set["spec"]["template"]["spec"]["metadata"] = json!({"labels": {"tier": "db"}});
    let fleet = Fleet::of(&[set]);
    let (kubectl, oldest) = (&fleet.kubectl, fleet.nodes().remove(0));
    let (machine, node) = (kubectl.get(&format!("machine/{oldest}")), kubectl.get(&format!("node/{oldest}")));
    assert_eq!(machine["status"]["nodeRef"]["uid"], node["metadata"]["uid"]);
    assert_eq!(machine["spec"]["providerID"], node["spec"]["providerID"]);
    let link = &node["metadata"]["annotations"]["machine.openshift.io/machine"];
    assert_eq!(*link, format!("openshift-machine-api/{oldest}"));
    assert_eq!(node["metadata"]["labels"]["tier"], "db");
    assert!(node["spec"]["taints"].as_array().unwrap().contains(&taint));

    kubectl.patch(&format!("machine/{oldest}"), &json!({"spec": {"metadata": {"labels": {"rack": "7"}}}}));
    until(|| kubectl.list("nodes -l rack=7"), |nodes| nodes.len() == 1);

    // Ages are kept in whole seconds.
    let born: jiff::Timestamp = machine["metadata"]["creationTimestamp"].as_str().unwrap().parse().unwrap();
    until(jiff::Timestamp::now, |now| now.as_second() > born.as_second());
    kubectl.run("scale machineset/worker --replicas=3");
    let mut younger = names(&until_machines(&fleet, 3));
    younger.retain(|name| *name != oldest);
    let scale = kubectl.get("machineset/worker --subresource=scale");
    assert_eq!((&scale["spec"]["replicas"], &scale["status"]["selector"]), (&json!(3), &json!("set=worker")));

    kubectl.run(&format!("annotate machine/{} machine.openshift.io/delete-machine=true", younger[0]));
    kubectl.run("scale machineset/worker --replicas=2");
    assert!(!names(&until_machines(&fleet, 2)).contains(&younger[0]));
    kubectl.run("scale machineset/worker --replicas=1");
    assert_eq!(names(&until_machines(&fleet, 1)), younger[1..]);

    kubectl.run(&format!("delete machine/{}", younger[1]));
    assert_eq!(names(&until_machines(&fleet, 1)), fleet.nodes());
}

#[test]
fn a_machine_whose_kubelet_is_dead_goes_once_its_budgets_allow() {
    let (fleet, machine) = one_busy_machine(&[strict_budget("web")]);
    let kubectl = &fleet.kubectl;
    kubectl.run(&format!("annotate node/{machine} drover.dev/hollow-power=off"));
    // What the node controller concludes once the lease has run out, most of a minute later.
    let unknown = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    kubectl.patch(&format!("node/{machine} --subresource=status"), &unknown);

    kubectl.run(&format!("delete machine/{machine} --wait=false"));
    let message =
        kubectl.until_condition(&format!("machine/{machine}"), "Drained", "False", "cannot be evicted");
    assert_has(&message, "disruption budget web");
    assert!(fleet.host_path(&machine, "/etc").exists());

    kubectl.run("-n default delete pdb web");
    until(|| names(&kubectl.list("machines,nodes")), |left| !left.contains(&machine));
}

#[test]
fn a_blocked_drain_names_every_budget_of_its_pod_and_ends_at_the_timeout_of_its_pool_or_machine() {
    let mut second = strict_budget("web");
    second["metadata"]["name"] = "web-too".into();
    let (fleet, machine) = one_busy_machine(&[strict_budget("web"), second]);
    let (kubectl, budgets) = (&fleet.kubectl, "its disruption budgets: web, web-too");

    kubectl.create(&[file_config("a", "/etc/a", "new")]);
    until(|| fleet.drover("status").stdout, |status| status.contains(budgets));
    assert!(!fleet.host_path(&machine, "/etc/a").exists());
    kubectl.run("annotate mcp/worker drover.dev/drain-timeout=1s");
    until(|| fleet.host_path(&machine, "/etc/a").exists(), |exists| *exists);
    let node =
        until(|| kubectl.get(&format!("node/{machine}")), |node| node["spec"]["unschedulable"].is_null());
    assert!(node["metadata"]["annotations"]["drover.dev/drain-started"].is_null());

    let start = kubectl.revision();
    kubectl.run(&format!("delete machine/{machine} --wait=false"));
    kubectl.until_condition(&format!("machine/{machine}"), "Drained", "False", budgets);
    kubectl.run(&format!("annotate machine/{machine} drover.dev/drain-timeout=1s"));
    until(|| names(&kubectl.list("machines,nodes")), |left| !left.contains(&machine));
    first(&kubectl.changes_since(start, "machines"), |change| {
        condition(&change.object, "Drained")["reason"] == "DrainTimeout"
    });
}

#[test]
fn a_set_that_is_listed_in_several_pages_gets_no_machine_too_many() {
    let mut set = machine_set("wide", 210);
    // No provider knows this kind, so the machines cost nothing.
    set["spec"]["template"]["spec"]["providerSpec"]["value"]["kind"] = "OtherProviderConfig".into();
    let fleet = Fleet::of(&[machine_set("worker", 0)]);
    let kubectl = &fleet.kubectl;
    kubectl.create(&[set]);
    until(|| kubectl.get("machineset/wide"), |set| set["status"]["replicas"] == 210);
    let start = kubectl.revision();

    kubectl.run("scale machineset/wide --replicas=211");
    until(|| kubectl.get("machineset/wide"), |set| set["status"]["replicas"] == 211);
    let changes = kubectl.changes_since(start, "machines");
    assert_eq!(changes.iter().filter(|change| change.kind == "ADDED").count(), 1);
}
