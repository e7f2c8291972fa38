//! The policy that confines the agent's account.

use std::fs;

use serde_json::{Value, json};

use super::log_in;
use crate::support::objects::file_config;
use crate::support::{Fleet, Running, assert_has, drover, names, run, until};

const PREFIX: &str = "machineconfiguration.openshift.io";
const ACCOUNT: &str = "-n kube-system drover-agent";

/// The node's pool is paused, and the test sets its desired config, since it has no kubelet to make it ready.
pub fn it_works_under_its_pods_token_and_can_change_nothing_else(fleet: &Fleet) {
    let (kubectl, here, other) = (&fleet.kubectl, fleet.path(""), &fleet.nodes()[0]);
    kubectl.patch("mcp/master", &json!({"spec": {"paused": true}}));
    let mut config = file_config("plain", "/etc/bare", "plain");
    config["metadata"]["labels"] = Value::Null;
    let labels = json!({"node-role.kubernetes.io/master": "", "kubernetes.io/os": "linux"});
    let metadata = json!({"name": "bare", "labels": labels, "annotations": {"theirs": "a"}});
    let status = json!({"allocatable": {"pods": "1", "cpu": "1", "memory": "1Gi"}});
    kubectl.create(&[
        config,
        json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}),
    ]);
    let pods = || names(&kubectl.list("-n kube-system pods --field-selector spec.nodeName=bare"));
    let pod = until(pods, |pods| !pods.is_empty()).remove(0);
    log_in(kubectl, &here, "pod", &format!("{ACCOUNT} --bound-object-kind Pod --bound-object-name {pod}"));
    log_in(kubectl, &here, "node", &format!("{ACCOUNT} --bound-object-kind Node --bound-object-name bare"));
    log_in(kubectl, &here, "unbound", ACCOUNT);

    fs::create_dir(fleet.path("root")).unwrap();
    let mut command = drover(&here, "agent --node bare --root root --kubeconfig pod");
    let mut agent = Running::start(&mut command, fleet.path("agent.log"));
    agent.until_it_says("running for node/bare");
    kubectl.run(&format!("annotate --overwrite node/bare {PREFIX}/desiredConfig=plain"));
    let annotations = || kubectl.get("node/bare")["metadata"]["annotations"].take();
    until(annotations, |all| all[format!("{PREFIX}/currentConfig")] == "plain");
    assert_eq!(fs::read_to_string(fleet.path("root/etc/bare")).unwrap(), "plain");
    assert!(!agent.output().contains("forbidden"), "{}", agent.output());
    drop(agent);

    let attempt = |login: &str, words: &str, last: &str| {
        run(drover(&here, &format!("kubectl --kubeconfig {login} {words}")).arg(last))
    };
    // `kubectl patch` reads the Node first, which the agent has no need to.
    kubectl.run("create clusterrole node-reader --verb get --resource nodes");
    kubectl.run("create clusterrolebinding node-reader --clusterrole node-reader --serviceaccount kube-system:drover-agent");
    let patch = |login, node: &str, patch: Value| {
        attempt(login, &format!("patch node/{node} --type merge -p"), &patch.to_string())
    };
    let annotate = |key: &str, value: Value| json!({"metadata": {"annotations": {key: value}}});
    let own = |name: &str| annotate(&format!("{PREFIX}/{name}"), name.into());
    until(|| patch("node", "bare", own("reason")), |outcome| outcome.code == Some(0));
    patch("node", "bare", own("desiredDrain")).exited(0);
    patch("node", "bare", annotate("drover.dev/rolled-back-from", "x".into())).exited(0);
    assert_has(&patch("node", other, own("reason")).exited(1).stderr, "only its own Node");
    assert_has(&patch("unbound", "bare", own("state")).exited(1).stderr, "must be bound");
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "1"});
    for (change, complaint) in [
        (json!({"spec": {"unschedulable": true}}), "only annotations"),
        (json!({"metadata": {"labels": {"node-role.kubernetes.io/worker": ""}}}), "only annotations"),
        (json!({"metadata": {"finalizers": ["example.com/a"]}}), "only annotations"),
        (json!({"metadata": {"ownerReferences": [owner]}}), "only annotations"),
        (annotate("theirs", "b".into()), "only its own annotations"),
        (annotate("theirs", Value::Null), "only its own annotations"),
        (annotate("new", "".into()), "only its own annotations"),
        (own("lastAppliedDrain"), "only its own annotations"),
        (own("desiredConfig"), "only where there is none"),
        (annotate(&format!("{PREFIX}/desiredConfig"), Value::Null), "only where there is none"),
    ] {
        assert_has(&format!("{change}: {}", patch("node", "bare", change.clone()).stderr), complaint);
    }

    for (node, code) in [("bare", 0), (other, 1)] {
        let metadata = json!({"name": node, "namespace": "default"});
        let event = json!({"apiVersion": "v1", "kind": "Event", "metadata": metadata, "involvedObject": {"kind": "Node", "name": node}});
        fs::write(fleet.path("event.json"), event.to_string()).unwrap();
        attempt("node", "create -f", "event.json").exited(code);
    }
    kubectl.run("delete node/bare");
}
