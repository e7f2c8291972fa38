//! The webhook, called by a real API server. That reaches only loopback, so it is given each replica's URL in turn.

use std::fs;

use serde_json::{Value, json};

use super::INSTALL;
use super::roles::{command_of_pod, start, stop};
use crate::clusters::instance;
use crate::support::objects::file_config;
use crate::support::{Cluster, Finished, Running, assert_has, until};

const CONFIGURATION: &str = "validatingwebhookconfiguration/drover-webhook";

fn apply(cluster: &Cluster, object: &Value, flags: &str) -> Finished {
    fs::write(cluster.path("object.json"), object.to_string()).unwrap();
    cluster.drover(&format!("kubectl apply -f object.json {flags}"))
}

fn until_refusing(cluster: &Cluster) -> String {
    let attempt = || apply(cluster, &file_config("relative", "etc/a", ""), "--dry-run=server");
    until(attempt, |outcome| outcome.code == Some(1)).stderr
}

fn route_to(cluster: &Cluster, replica: &mut Running) {
    replica.until_it_says("/validate");
    let log = replica.output();
    let address = log.split_once("the webhook at ").unwrap().1.split_once("/validate").unwrap().0;
    let route = json!({"service": null, "url": format!("{address}/validate")});
    let patch = json!({"webhooks": [{"name": "check.drover.dev", "clientConfig": route}]});
    cluster.kubectl.run(&format!("patch {CONFIGURATION} -p {patch}"));
}

pub fn every_replica_refuses_new_faults_and_none_locks_the_cluster(cluster: &Cluster) {
    let kubectl = &cluster.kubectl;
    let install = || cluster.drover(&format!("{INSTALL} --without gitops,operators")).exited(0);
    install();
    let mut old = file_config("old", "etc/old", "");
    old["metadata"]["finalizers"] = json!(["example.com/a", "example.com/b"]);
    old["metadata"]["labels"] = Value::Null;
    apply(cluster, &old, "").exited(0);
    kubectl.run("annotate mcp/master drover.dev/drift=sometimes");

    let words = command_of_pod(cluster);
    let mut replicas = ["a", "b"].map(|pod| start(cluster, &words, pod));
    let trusted = || kubectl.get(CONFIGURATION)["webhooks"][0]["clientConfig"]["caBundle"].take();
    let authority = until(trusted, Value::is_string);
    install();
    assert_eq!(trusted(), authority);
    for replica in &mut replicas {
        route_to(cluster, replica);
        assert_has(&until_refusing(cluster), "spec.config.storage.files[0].path: ");
    }
    let checked = cluster.drover("check -o json object.json").exited(2).json();
    let complaint = checked["diagnostics"][0]["message"].as_str().unwrap().rsplit(": ").next().unwrap();
    assert_has(&until_refusing(cluster), complaint);

    let mut site = instance("default", &["a"], "redfish://127.0.0.1:1/");
    apply(cluster, &site, "--dry-run=server").exited(0);
    site["spec"]["nodes"][0]["role"] = "worker".into();
    assert_has(&apply(cluster, &site, "--dry-run=server").exited(1).stderr, "check.drover.dev");
    let window = kubectl.attempt("annotate mcp/master drover.dev/maintenance-window=never").exited(1);
    assert_has(&window.stderr, "write it like");

    kubectl.patch("mcp/master", &json!({"spec": {"paused": true}}));
    kubectl.patch("mcp/master --subresource status", &json!({"status": {"machineCount": 7}}));
    assert_has(&kubectl.attempt("label mc/old a=b").exited(0).stderr, "Warning: spec.config");
    kubectl.patch("mc/old", &json!({"metadata": {"finalizers": ["example.com/a"]}}));
    kubectl.run("delete mc/old --wait=false");
    kubectl.patch("mc/old", &json!({"metadata": {"finalizers": null}}));
    kubectl.attempt("get mc/old").exited(1);

    // A certificate that has been altered is replaced as one that is due is.
    let authority = trusted();
    kubectl.patch("-n drover-system secret/drover-webhook", &json!({"data": {"tls.crt": "YQ=="}}));
    kubectl.run(&format!("label {CONFIGURATION} look=again"));
    until(trusted, |now| *now != authority);
    until_refusing(cluster);

    let said = replicas.each_ref().map(|replica| replica.output().contains("running nodes"));
    assert_ne!(said[0], said[1], "exactly one leads");
    replicas.into_iter().for_each(stop);
    apply(cluster, &file_config("relative", "etc/a", ""), "--dry-run=server").exited(0);
    kubectl.run(&format!("delete {CONFIGURATION}"));
}
