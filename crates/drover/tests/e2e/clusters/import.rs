//! Importing and detaching managed clusters.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{AVAILABLE, MockSilence, Pair, namespace, secret};
use crate::support::{assert_has, condition, names, until};

const IMPORTED: &str = "ManagedClusterImportSucceeded";

fn offer(pair: &Pair, name: &str, fields: Value) {
    let spec = json!({"hubAcceptsClient": true, "leaseDurationSeconds": 1});
    let managed = json!({"apiVersion": "cluster.open-cluster-management.io/v1", "kind": "ManagedCluster", "metadata": {"name": name}, "spec": spec});
    pair.kubectl().create(&[namespace(name), secret(name, "auto-import-secret", fields), managed]);
}

/// The name of the hub's account on a cluster, and the hub's kubeconfig for it.
fn credential(pair: &Pair, name: &str) -> (String, Value) {
    let stored = pair.kubectl().get(&format!("-n {name} secret/drover-hub-kubeconfig"));
    let text = BASE64_STANDARD.decode(stored["data"]["kubeconfig"].as_str().unwrap()).unwrap();
    let account = stored["metadata"]["annotations"]["drover.dev/account"].as_str().unwrap();
    (account.to_owned(), serde_json::from_slice(&text).unwrap())
}

#[test]
fn a_cluster_is_imported_beside_a_silent_one_and_detaching_takes_only_the_hubs_account() {
    let (pair, silence) = (Pair::shared(), MockSilence::new());
    let (hub, spoke) = (pair.kubectl(), &pair.spoke.kubectl);
    offer(&pair, "mute", json!({"server": format!("https://{}", silence.address()), "token": "t"}));
    let _waiting = until(|| silence.0.accept().ok(), Option::is_some);
    offer(&pair, "oak", json!({"kubeconfig": pair.admin_kubeconfig(), "autoImportRetry": "5"}));
    pair.until_available("oak");
    pair.until_gone("-n oak secret/auto-import-secret");
    hub.run("delete managedcluster/mute");

    let (account, kubeconfig) = credential(&pair, "oak");
    let user = kubeconfig["users"][0]["user"].as_object().unwrap();
    assert_eq!(Vec::from_iter(user.keys()), ["token"]);
    let server = kubeconfig["clusters"][0]["cluster"]["server"].as_str().unwrap();
    let table = hub.run("get managedcluster oak --no-headers");
    assert_eq!(Vec::from_iter(table.split_whitespace().take(5)), ["oak", "true", server, "True", "True"]);
    let status = pair.hub.drover("status -o json").json();
    let row = status["clusters"].as_array().unwrap().iter().find(|row| row["name"] == "oak").unwrap();
    let version = &spoke.attempt("version -o json").json()["serverVersion"]["gitVersion"];
    assert_eq!((&row["health"], &row["version"], &row["url"]), (&json!("Healthy"), version, &json!(server)));

    spoke.create(&[crate::support::objects::workload("Deployment", "oak")]);
    hub.run("delete managedcluster/oak");
    assert!(!pair.has("-n oak secret/drover-hub-kubeconfig"));
    until(
        || names(&spoke.list("-n kube-system clusterrolebindings,serviceaccounts,secrets")),
        |left| !left.contains(&account),
    );
    spoke.get("-n default deployment/oak");
}

#[test]
fn a_token_imports_a_cluster_and_one_that_shuts_the_hub_out_is_tainted_until_it_is_offered_again() {
    let pair = Pair::shared();
    let (hub, spoke) = (pair.kubectl(), &pair.spoke.kubectl);
    spoke.run("-n kube-system create serviceaccount pine");
    spoke.run("create clusterrolebinding pine --clusterrole cluster-admin --serviceaccount kube-system:pine");
    let token = spoke.run("-n kube-system create token pine");
    let admin: Value = serde_json::from_str(&pair.admin_kubeconfig()).unwrap();
    let fields = json!({"token": token, "server": admin["clusters"][0]["cluster"]["server"]});
    offer(&pair, "pine", fields.clone());
    pair.until_available("pine");
    let (account, kubeconfig) = credential(&pair, "pine");
    assert_eq!(kubeconfig["clusters"][0]["cluster"], admin["clusters"][0]["cluster"]);

    spoke.run(&format!("delete clusterrolebinding/{account} --cascade=foreground"));
    hub.until_condition("managedcluster/pine", AVAILABLE, "Unknown", "cannot ask the cluster");
    let taints = || hub.get("managedcluster/pine")["spec"]["taints"].take();
    assert_eq!(taints()[0]["key"], "cluster.open-cluster-management.io/unreachable");
    assert_has(&pair.hub.drover("status").exited(1).stdout, "managedcluster/pine");
    hub.create(&[secret("pine", "auto-import-secret", fields)]);
    pair.until_available("pine");
    assert_eq!(taints(), Value::Null);
    assert!(!format!("{}", hub.get("-A events,managedclusters")).contains(token.trim()));
}

#[test]
fn an_import_gives_up_after_its_attempts_and_runs_no_program() {
    let pair = Pair::shared();
    let mut kubeconfig: Value = serde_json::from_str(&pair.admin_kubeconfig()).unwrap();
    kubeconfig["users"][0]["user"] = json!({"token": "wrong"});
    offer(&pair, "quince", json!({"kubeconfig": kubeconfig.to_string(), "autoImportRetry": "2"}));
    let trace = pair.hub.path("ran");
    kubeconfig["users"][0]["user"] = json!({"exec": {"command": "touch", "args": [trace]}});
    offer(&pair, "rowan", json!({"kubeconfig": kubeconfig.to_string()}));

    pair.kubectl().until_condition("managedcluster/rowan", IMPORTED, "False", "would run a program");
    assert!(!trace.exists());
    pair.until_gone("-n quince secret/auto-import-secret");
    pair.kubectl().until_condition("managedcluster/quince", IMPORTED, "False", "attempt 2 of 2");
    assert_eq!(
        condition(&pair.kubectl().get("managedcluster/quince"), IMPORTED)["reason"],
        "ManagedClusterImportFailed"
    );
    pair.kubectl().run("delete managedclusters quince rowan");
}
