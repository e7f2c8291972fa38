//! Probes, metrics and logs, as the kubelet, Prometheus and a collector use them.

use std::collections::BTreeSet;
use std::fs;

use reqwest::{Certificate, Client, ClientBuilder};
use serde_json::{Value, json};

use super::rig::{Replica, Rig};
use crate::support::{assert_has, eventually, until};

pub const LISTENERS: &str =
    "--health-address 127.0.0.1:0 --metrics-address 127.0.0.1:0 --metrics-tls-dir . --log-format json";

const ALERTS: &str = include_str!("../../../../../deploy/alerts.yaml");

/// The replicas were started with [`LISTENERS`], and the standby is named `standby`.
pub fn check(rig: &Rig, leader: &Replica, standby: &Replica) {
    for replica in [leader, standby] {
        let status = |path| {
            get(Client::builder(), &format!("http://{}{path}", address(replica, "probes")), "").unwrap().0
        };
        assert_eq!(["/healthz", "/readyz", "/metrics"].map(status), [200, 200, 404]);
    }
    let [reader, stranger] = populate(rig);
    let url = |replica| format!("https://{}/metrics", address(replica, "metrics"));
    let scrape = |replica, token: &str| {
        get(Client::builder().tls_danger_accept_invalid_certs(true), &url(replica), token).unwrap()
    };
    assert_eq!(["", "made-up", &stranger].map(|token| scrape(leader, token).0), [401, 401, 403]);

    let named = metrics_in_alerts();
    assert!(named.contains("argocd_app_info") && named.contains("mco_updated_machine_count"), "{named:?}");
    let page = eventually(|| {
        let (_, page) = scrape(leader, &reader);
        let served: BTreeSet<_> = page.lines().filter_map(|line| line.split([' ', '{']).next()).collect();
        let missing = Vec::from_iter(named.difference(&served));
        if missing.is_empty() { Ok(page.clone()) } else { Err(format!("{missing:?} are not in\n{page}")) }
    });
    for sample in [
        "leader_election_master_status{name=\"drover\"} 1",
        "mco_updated_machine_count{pool=\"worker\"} 3",
        "mapi_machine_set_status_replicas_ready{namespace=\"openshift-machine-api\",name=\"worker\"} 3",
        "dest_namespace=\"spoke\",sync_status=\"Synced\",health_status=\"Healthy\"",
        "repo=\"https://git.example/a\\\"b\"",
        "controller_runtime_reconcile_time_seconds_count{controller=\"machines-set\"}",
        "workqueue_depth{name=\"nodes-pools\"",
        "metal3_reconcile_error_total ",
    ] {
        assert_has(&page, sample);
    }
    assert!(
        !page.contains("hunter2")
            && ![&reader, &stranger].iter().any(|token| leader.process.output().contains(*token))
    );

    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let trusting = || Client::builder().tls_certs_only([Certificate::from_der(issued.cert.der()).unwrap()]);
    get(trusting(), &url(standby), &reader).unwrap_err();
    fs::write(rig.fleet.path("standby/tls.crt"), issued.cert.pem()).unwrap();
    fs::write(rig.fleet.path("standby/tls.key"), issued.signing_key.serialize_pem()).unwrap();
    let (_, page) = until(|| get(trusting(), &url(standby), &reader).unwrap(), |(status, _)| *status == 200);
    assert_has(&page, "leader_election_master_status{name=\"drover\"} 0");
    assert!(!page.contains("mco_"), "{page}");
}

/// Adds an object of each kind that the rounds have none of. Gives a token that may read metrics, and one that may not.
fn populate(rig: &Rig) -> [String; 2] {
    let object = |version: &str, kind: &str, spec: Value| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "a", "namespace": "default"}, "spec": spec});
    let source = json!({"repoURL": "https://me:hunter2@git.example/a\"b"});
    let kubectl = &rig.fleet.kubectl;
    kubectl.create(&[
        object("metal3.io/v1alpha1", "BareMetalHost", json!({"online": false})),
        object("cluster.open-cluster-management.io/v1", "ManagedCluster", json!({"hubAcceptsClient": true})),
        object(
            "policy.open-cluster-management.io/v1",
            "Policy",
            json!({"disabled": false, "policy-templates": []}),
        ),
        // It has no project, so its repository is never dialled.
        object(
            "argoproj.io/v1alpha1",
            "Application",
            json!({"project": "none", "source": source, "destination": {}}),
        ),
    ]);
    let joined = json!({"status": {"conditions": [{"type": "ManagedClusterJoined", "status": "True"}]}});
    kubectl.patch("managedcluster/a --subresource status", &joined);
    kubectl.run("create clusterrole metrics --verb get --non-resource-url /metrics");
    kubectl.run("create clusterrolebinding metrics --clusterrole metrics --serviceaccount hub:default");
    ["hub", "spoke"]
        .map(|namespace| kubectl.run(&format!("-n {namespace} create token default")).trim().to_owned())
}

/// In an expression, the words with an underscore that are no function, and are not among labels.
fn metrics_in_alerts() -> BTreeSet<&'static str> {
    let expressions = ALERTS.lines().filter_map(|line| line.trim().strip_prefix("expr: "));
    let outside_labels = expressions.flat_map(|text| text.split(['{', '}']).step_by(2));
    let outside_groups = outside_labels.flat_map(|text| {
        let mut parts = text.split(" by (");
        parts.next().into_iter().chain(parts.filter_map(|part| Some(part.split_once(')')?.1)))
    });
    let words =
        outside_groups.flat_map(|text| text.split(|each: char| !each.is_alphanumeric() && each != '_'));
    words.filter(|word| word.contains('_') && !word.ends_with("_over_time")).collect()
}

/// Every line of the log must be JSON.
fn address(replica: &Replica, site: &str) -> String {
    let output = replica.process.output();
    let whole = output.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let lines: Vec<Value> = whole.map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().all(|line| line["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok()));
    let mut messages =
        lines.iter().filter(|line| line["level"] == "info").filter_map(|line| line["message"].as_str());
    messages.find_map(|message| message.strip_prefix(&format!("serving {site} on "))).unwrap().to_owned()
}

fn get(client: ClientBuilder, url: &str, token: &str) -> reqwest::Result<(u16, String)> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let request = client.no_proxy().build()?.get(url);
        let response = if token.is_empty() { request } else { request.bearer_auth(token) }.send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    })
}
