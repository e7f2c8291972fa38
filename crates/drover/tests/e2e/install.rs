//! `install` and `uninstall`, with the controllers and the agent run under the accounts that they are given.

mod agent;
mod roles;
mod webhook;

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::objects::{file_config, machine_set};
use crate::support::{Fleet, Kubectl, Scratch, assert_has, names, only, until};

/// Nothing pulls it.
const INSTALL: &str = "install --image registry.example/drover:1";

const INSTALLED: &str = "deploy,ds,pdb,svc,sa,quota,roles,rolebindings,clusterroles,clusterrolebindings,\
                         validatingadmissionpolicies,validatingadmissionpolicybindings,validatingwebhookconfigurations";

/// Writes `DIRECTORY/FILE`, a kubeconfig with only the token that these words of `kubectl create token` give.
pub fn log_in(kubectl: &Kubectl, directory: &Path, file: &str, words: &str) {
    let mut config = kubectl.attempt("config view --raw -o json").exited(0).json();
    config["users"][0]["user"] = json!({"token": kubectl.run(&format!("create token {words}")).trim()});
    fs::write(directory.join(file), config.to_string()).unwrap();
}

/// What an installation has made, as `kind/name`.
fn installed(kubectl: &Kubectl) -> String {
    kubectl.run(&format!("get {INSTALLED} -A -l drover.dev/installed-as -o name"))
}

#[test]
fn bad_arguments_are_refused_before_any_cluster_is_asked() {
    let scratch = Scratch::new();
    for (words, complaint) in [
        ("install", "--image <IMAGE>"),
        ("install --image UPPER/Case", "invalid value"),
        ("install --image a --crds-only", "cannot be used with"),
        ("install --image a --without sites", "leave out both"),
        ("install --image a -- --pol 1", "unexpected argument '--pol'"),
        ("install --image a -- --only nodes", "with --without"),
        ("install --image a --without nodes -- --config-server 127.0.0.1:1", "needs nodes"),
        ("install --image a --without sites,policies -- --install-server 127.0.0.1:1", "needs sites"),
        ("install --image a -- --install-server 0.0.0.0:1", "so it needs a URL"),
        ("install --image a -- --config-server 0.0.0.0:1 --config-server-url http://a", "must be https"),
        (
            "install --image a --print --without nodes,machines,gitops,sites,policies,operators",
            "nothing to install",
        ),
    ] {
        assert_has(&scratch.drover(words).refusal(), complaint);
    }
}

#[test]
fn what_is_left_out_is_not_printed() {
    let words = format!(
        "{INSTALL} --print -o json --without nodes,gitops,operators --image-pull-secret pull -- --poll 5"
    );
    let printed = Scratch::new().drover(&words).exited(0);
    for absent in ["machineconfigs", "applications.argoproj", "DaemonSet", "drover-agent", "\"*\""] {
        assert!(!printed.stdout.contains(absent), "{absent}");
    }
    let objects = printed.json()["items"].as_array().unwrap().clone();
    let pod = &only(&objects, "Deployment")["spec"]["template"]["spec"];
    assert_has(
        &pod["containers"][0]["args"].to_string(),
        r#""--only=machines,hosts,clusters,policies","--poll","5"]"#,
    );
    assert_eq!(pod["imagePullSecrets"], json!([{"name": "pull"}]));
}

/// Hollow nodes only report the pods as running, and it is `up` that drains them.
#[test]
fn it_is_scheduled_on_one_node_is_drained_from_two_and_confines_its_agents() {
    let fleet = Fleet::of(&[machine_set("worker", 1)]);
    let kubectl = &fleet.kubectl;
    let until_rolled_out =
        || kubectl.run("-n drover-system rollout status deploy/drover-controller --timeout 3m");

    let printed = fleet.drover(&format!("{INSTALL} --print --without budget")).exited(0).stdout;
    fs::write(fleet.path("printed.yaml"), printed).unwrap();
    let apply_printed =
        || assert_eq!(fleet.drover("kubectl apply --server-side -f printed.yaml").exited(0).stderr, "");
    apply_printed();
    until_rolled_out();
    let (before, pods) = (installed(kubectl), names(&kubectl.list("-n drover-system pods")));
    assert_eq!(pods.len(), 2);
    assert!(!fleet.drover(INSTALL).exited(0).stdout.contains("removed"));
    apply_printed();
    assert_eq!((installed(kubectl), names(&kubectl.list("-n drover-system pods"))), (before, pods));

    fleet.save("fleet.json", &[machine_set("worker", 2)]);
    until(|| kubectl.get("mcp/worker"), |pool| pool["status"]["readyMachineCount"] == 2);
    assert_has(&fleet.drover(INSTALL).exited(0).stdout, "installed poddisruptionbudget/drover-controller");
    let budget = || kubectl.get("-n drover-system pdb/drover-controller");
    until(budget, |budget| budget["status"]["disruptionsAllowed"] == 1);
    fleet.roll_out("worker", || kubectl.create(&[file_config("note", "/etc/note", "")]));
    assert_eq!(fleet.boots(), [2, 2]);

    agent::it_works_under_its_pods_token_and_can_change_nothing_else(&fleet);

    let mut copy = kubectl.get("clusterrole/drover-operators");
    copy["metadata"] = json!({"name": "drover-copy", "labels": copy["metadata"]["labels"]});
    kubectl.create(&[copy]);
    let shrunk = fleet.drover(&format!("{INSTALL} --without operators,agent")).exited(0).stdout;
    for gone in
        ["clusterrole/drover-operators", "daemonset/drover-agent", "validatingadmissionpolicy/drover-agent"]
    {
        assert_has(&shrunk, &format!("removed {gone}"));
    }
    let pods = kubectl.run("-n drover-system get pods --field-selector status.phase=Running -o json");
    assert!(!pods.contains("operators"), "{pods}");
    kubectl.run("get clusterrole/drover-copy crd/clusterextensions.olm.operatorframework.io");

    let refusal = until(|| fleet.drover("uninstall").stderr, |said| said.contains("has claimed"));
    assert_has(&refusal, "a controller outside the installation");
}
