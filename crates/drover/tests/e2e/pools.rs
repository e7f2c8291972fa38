//! When and how a pool disturbs its nodes.

use serde_json::{Value, json};

use crate::support::objects::{disruption_policy, file_config, machine_set, strict_budget, workload};
use crate::support::{Cluster, Fleet, Kubectl, Running, Scratch, assert_has, condition, drover, name, until};

const WINDOW: &str = "drover.dev/maintenance-window";

fn upstream(annotation: &str) -> String {
    format!("machineconfiguration.openshift.io/{annotation}")
}

fn annotate(kubectl: &Kubectl, what: &str, annotations: Value) {
    kubectl.patch(what, &json!({"metadata": {"annotations": annotations}}));
}

fn restarting_chrony() -> Value {
    let restart = json!({"type": "Restart", "restart": {"serviceName": "chronyd.service"}});
    disruption_policy(json!({"files": [{"path": "/etc/chrony.conf", "actions": [restart]}]}))
}

#[test]
fn plan_suggests_a_policy_and_plan_check_and_apply_all_follow_it() {
    let scratch = Scratch::new();
    for side in ["old", "new"] {
        scratch.save(&format!("{side}/ntp.yaml"), &file_config("ntp", "/etc/chrony.conf", side));
    }
    let entry = r#"- {path: "/etc/chrony.conf", actions: [{type: Restart, restart: {serviceName: "chronyd.service"}}]}"#;
    for format in ["text", "markdown"] {
        let plan = scratch.drover(&format!("plan new --from old --fail-on reboot -o {format}")).exited(1);
        assert_has(&plan.stdout, entry);
    }

    scratch.save("new/policy.yaml", &restarting_chrony());
    let plan = scratch.drover("plan new --from old --fail-on reboot").exited(0);
    assert_has(&plan.stdout, "restart chronyd.service; no drain and no reboot");
    scratch.write("root/etc/hostname", "a");
    let applied = scratch.drover("config apply --root root new").exited(0);
    assert_has(&applied.stdout, "no drain, restart chronyd.service, and no reboot");
    scratch.drover("check new --strict").exited(0);

    let special = json!({"files": [{"path": "/etc/a", "actions": [{"type": "Special"}]}]});
    scratch.save("new/policy.yaml", &disruption_policy(special));
    assert_has(&scratch.drover("config apply --root root new").refusal(), "new/policy.yaml:9:");
}

#[test]
fn a_fleet_follows_its_policy_its_window_a_veto_and_an_administrators_cordon() {
    let fleet = Fleet::of(&[machine_set("worker", 2), restarting_chrony()]);
    let (kubectl, nodes, first) = (&fleet.kubectl, fleet.nodes(), fleet.target("worker"));

    let status = until(
        || kubectl.get("machineconfiguration/cluster")["status"].take(),
        |status| status.to_string().contains("chronyd.service"),
    );
    assert_has(&status["nodeDisruptionPolicyStatus"]["clusterPolicies"]["files"].to_string(), "Special");
    for (actions, refusal) in [
        (r#"[{"type":"None"},{"type":"Drain"}]"#, "must each stand alone"),
        (r#"[{"type":"Reload"}]"#, "a Reload needs `reload`"),
        (r#"[{"type":"Restart","restart":{"serviceName":"sshd"}}]"#, "should match"),
    ] {
        let patch = format!(r#"{{"spec":{{"nodeDisruptionPolicy":{{"sshkey":{{"actions":{actions}}}}}}}}}"#);
        let attempt = kubectl.attempt(&format!("patch machineconfiguration/cluster --type merge -p {patch}"));
        assert_has(&attempt.exited(1).stderr, refusal);
    }

    // A window that opens for a minute on each 29 February, and then one that is always open.
    annotate(kubectl, "mcp/worker", json!({WINDOW: "0 0 29 2 * for 1m", "drover.dev/drift": "repair"}));
    let ntp = file_config("ntp", "/etc/chrony.conf", "server a");
    std::fs::write(fleet.path("ntp.json"), ntp.to_string()).unwrap();
    assert_has(
        &fleet.drover("plan ntp.json --fail-on reboot").exited(0).stdout,
        "restart chronyd.service; no drain and no reboot; in the maintenance window 0 0 29 2 * for 1m",
    );
    let target = fleet.retarget("worker", || kubectl.create(&[ntp]));
    kubectl.until_condition("mcp/worker", "Updating", "False", "-02-29T00:00:00Z");
    assert_eq!(fleet.status()["health"], "Paused");
    annotate(kubectl, "mcp/master", json!({"drover.dev/veto-storage": "rebuilding"}));
    kubectl.until_condition("mcp/worker", "Updating", "False", "on pool master (rebuilding)");
    annotate(kubectl, "mcp/worker", json!({WINDOW: "* * * * * for 1h"}));
    for node in kubectl.list("nodes") {
        let annotations = &node["metadata"]["annotations"];
        assert_eq!(
            [&annotations[upstream("desiredConfig")], &annotations["drover.dev/drift"]],
            [&first, "repair"]
        );
    }
    annotate(kubectl, "mcp/master", json!({"drover.dev/veto-storage": null}));
    fleet.until_updated("worker", &target);
    assert_eq!(fleet.boots(), [1, 1]);
    assert_has(&fleet.host_file(&nodes[1], "/var/log/hollow.log").unwrap(), "restart chronyd.service");

    // The budget keeps one node in mid-update while an administrator cordons it too.
    kubectl.create(&[workload("Deployment", "db"), strict_budget("db")]);
    kubectl.run("-n default wait pdb/db --for=jsonpath={.status.currentHealthy}=1 --timeout=180s");
    let node = kubectl.run("-n default get pods -o jsonpath={.items[0].spec.nodeName}");
    let target = fleet.retarget("worker", || kubectl.create(&[file_config("a", "/etc/a", "")]));
    kubectl.until_condition("mcp/worker", "Updating", "True", "cannot drain");
    let cordon = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node}, "spec": {"unschedulable": true}});
    std::fs::write(fleet.path("cordon.json"), cordon.to_string()).unwrap();
    kubectl.run("apply --server-side -f cordon.json");
    kubectl.run("-n default delete pdb db");
    let node = until(
        || kubectl.get(&format!("node/{node}")),
        |node| {
            let annotations = &node["metadata"]["annotations"];
            annotations[upstream("currentConfig")] == target && annotations[upstream("state")] == "Done"
        },
    );
    assert_eq!(node["spec"]["unschedulable"], true);

    // A paused pool leaves a trail of configs that no node ever had.
    kubectl.patch("mcp/worker", &json!({"spec": {"paused": true}}));
    for name in ["b", "c", "d", "e"] {
        fleet.retarget("worker", || kubectl.create(&[file_config(name, &format!("/etc/{name}"), "")]));
    }
    let left = until(|| kubectl.run("get mc -o name"), |names| !names.contains(&first));
    assert_has(&left, &target);

    // A node that no pool picks has no history, like one of kubeadm's.
    let nothing = json!({"matchExpressions": [{"key": "absent", "operator": "Exists"}]});
    kubectl.patch("mcp/worker", &json!({"spec": {"nodeSelector": nothing}}));
    kubectl.run("scale machineset/worker --replicas=3");
    let is_fresh = |node: &&Value| {
        let annotations = &node["metadata"]["annotations"];
        annotations[upstream("state")] == "Done" && annotations[upstream("currentConfig")].is_null()
    };
    let fresh = until(|| kubectl.list("nodes").iter().find(is_fresh).map(name), Option::is_some).unwrap();
    let log = fleet.host_file(&fresh, "/var/log/hollow.log");
    kubectl.run(&format!("label node/{fresh} node-role.kubernetes.io/control-plane="));
    let master = fleet.target("master");
    let enrolled = until(
        || kubectl.get(&format!("node/{fresh}"))["metadata"]["annotations"].take(),
        |annotations| {
            annotations[upstream("currentConfig")] == master && annotations[upstream("state")] == "Done"
        },
    );
    assert_eq!(enrolled[upstream("desiredDrain")], Value::Null);
    assert_eq!(fleet.host_file(&fresh, "/var/log/hollow.log"), log);
}

/// The nodes here have no kubelet and no agent: the test writes what an agent would.
#[test]
fn a_kubeadm_cluster_of_an_earlier_release_is_covered_and_never_drained_into_a_deadlock() {
    let cluster = Cluster::start();
    let kubectl = &cluster.kubectl;
    cluster.drover("install --crds-only").exited(0);
    kubectl.run("delete crd machineconfigurations.operator.openshift.io");
    let node = |name: &str, labels: Value| json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}});
    let pod = |name: &str, node: &str| {
        let containers = json!([{"name": "main", "image": "registry.example/app"}]);
        let spec =
            json!({"nodeName": node, "containers": containers, "tolerations": [{"operator": "Exists"}]});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"}, "spec": spec})
    };
    let ask = |node: &str, request: &str| annotate(kubectl, node, json!({upstream("desiredDrain"): request}));
    let answered = |node: &str, request: &str| {
        until(
            || kubectl.get(node),
            |node| node["metadata"]["annotations"][upstream("lastAppliedDrain")] == request,
        )
    };
    let is_evicted = |pod: &str| {
        kubectl.get(&format!("-n default pod/{pod}"))["metadata"]["deletionTimestamp"].is_string()
    };
    until(|| kubectl.attempt("-n default get serviceaccount/default").code, |code| *code == Some(0));
    kubectl.create(&[node("head", json!({"node-role.kubernetes.io/control-plane": ""})), pod("dns", "head")]);
    let mut command = drover(&cluster.path(""), "controller --only nodes");
    command.env("POD_NAME", "drover").env("POD_NAMESPACE", "default");
    let mut controller = Running::start(&mut command, cluster.path("controller.log"));
    controller.until_it_says("machineconfigurations.operator.openshift.io is missing");

    ask("node/head", "drain-a");
    assert_eq!(answered("node/head", "drain-a")["spec"]["unschedulable"], Value::Null);
    assert!(!is_evicted("dns"));
    ask("node/head", "uncordon-a");
    assert!(
        !answered("node/head", "uncordon-a")["metadata"]["annotations"].to_string().contains("drover.dev/")
    );

    kubectl.create(&[node("plain", json!({})), pod("app", "plain"), pod("drover", "plain")]);
    let pools = until(
        || kubectl.list("mcp"),
        |pools| {
            pools.iter().all(|pool| {
                pool["status"]["updatedMachineCount"] == 1 && pool["spec"]["configuration"].is_object()
            })
        },
    );
    ask("node/plain", "drain-a");
    until(|| is_evicted("app"), |is| *is);
    kubectl.run("-n default delete pod/app --force");
    assert_eq!(answered("node/plain", "drain-a")["spec"]["unschedulable"], true);
    assert!(!is_evicted("drover"));
    ask("node/plain", "uncordon-a");
    assert_eq!(answered("node/plain", "uncordon-a")["spec"]["unschedulable"], Value::Null);

    let target = || kubectl.run("get mcp/worker -o jsonpath={.spec.configuration.name}");
    let good = pools[1]["spec"]["configuration"]["name"].as_str().unwrap();
    kubectl.create(&[file_config("bad", "/etc/a", "")]);
    let bad = until(target, |target| target != good);
    let back = json!({
        upstream("currentConfig"): good,
        upstream("desiredConfig"): bad,
        upstream("state"): "Degraded",
        upstream("reason"): "the kubelet did not start",
        "drover.dev/rolled-back-from": bad,
    });
    annotate(kubectl, "node/plain", back);
    kubectl.until_condition(
        "mcp/worker",
        "Updating",
        "True",
        "node plain has rolled back, so no other node starts",
    );
    kubectl.until_condition("mcp/worker", "Degraded", "True", "the kubelet did not start");
    assert_eq!(condition(&kubectl.get("mcp/worker"), "NodeDegraded")["reason"], "RolledBack");
    kubectl.run("delete mc bad");
    until(
        || kubectl.get("node/plain"),
        |node| node["metadata"]["annotations"][upstream("desiredConfig")] == good,
    );

    // The node still names its config, which must not hold the CRD back.
    kubectl.run("delete crd machineconfigs.machineconfiguration.openshift.io --timeout=180s");
}
