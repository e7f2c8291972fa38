//! Health checks, kubelets' certificates, the autoscaler's annotations and rolling replacement, on one fleet.

use std::collections::BTreeMap;
use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::{Value, json};

use crate::support::objects::machine_set;
use crate::support::{Fleet, Running, assert_has, condition, drover, name, names, until};

const SET: &str = "machineset/worker";
const CHECK: &str = "mhc/workers";

#[test]
fn machines_are_described_certified_remediated_and_replaced() {
    let mut set = machine_set("worker", 3);
    set["metadata"]["annotations"] = json!({"machine.openshift.io/memoryMb": "1000"});
    let check = json!({
        "apiVersion": "machine.openshift.io/v1beta1",
        "kind": "MachineHealthCheck",
        "metadata": {"name": "workers", "namespace": "openshift-machine-api"},
        "spec": {
            "selector": {"matchLabels": {"set": "worker"}},
            "maxUnhealthy": "40%",
            "unhealthyConditions": [{"type": "KernelDeadlock", "status": "True", "timeout": "2s"}],
        },
    });
    let mut fleet = Fleet::of(&[set.clone(), check.clone()]);
    the_autoscaler_is_told_what_a_machine_offers(&fleet);
    only_requests_that_match_a_machine_are_approved(&fleet);
    unhealthy_machines_are_replaced_unless_too_many_are(&fleet);
    stale_machines_are_shown_and_roll_within_the_bounds(&mut fleet, set, &check);
}

#[track_caller]
fn until_event(fleet: &Fleet, reason: &str, words: &str) {
    let events = format!("get events -A --field-selector reason={reason} -o jsonpath={{..message}}");
    until(|| fleet.kubectl.run(&events), |messages| messages.contains(words));
}

fn the_autoscaler_is_told_what_a_machine_offers(fleet: &Fleet) {
    let annotations = until(
        || fleet.kubectl.get(SET)["metadata"]["annotations"].clone(),
        |annotations| annotations["machine.openshift.io/vCPU"] == "8",
    );
    let capacity = |key: &str| &annotations[format!("capacity.cluster-autoscaler.kubernetes.io/{key}")];
    assert_eq!(["cpu", "memory", "labels"].map(capacity), ["8", "1000Mi", "kubernetes.io/arch=amd64"]);
    assert_eq!(annotations["machine.openshift.io/memoryMb"], "1000");
}

/// As a kubelet does: with a bootstrap token for a client certificate, and as its node for one with addresses.
fn request_certificate(fleet: &Fleet, name: &str, node: &str, addresses: &[&str]) {
    let mut params =
        CertificateParams::new(Vec::from_iter(addresses.iter().map(|each| each.to_string()))).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, "system:nodes");
    params.distinguished_name.push(DnType::CommonName, format!("system:node:{node}"));
    let pem = params.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
    let (signer, usage, user, group) = match addresses {
        [] => {
            ("kube-apiserver-client-kubelet", "client auth", "bootstrap:abcdef".to_owned(), "bootstrappers")
        }
        _ => ("kubelet-serving", "server auth", format!("node:{node}"), "nodes"),
    };
    let spec = json!({
        "request": BASE64_STANDARD.encode(pem), "signerName": format!("kubernetes.io/{signer}"),
        "usages": ["digital signature", usage],
    });
    let request = json!({
        "apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest",
        "metadata": {"name": name}, "spec": spec,
    });
    fs::write(fleet.path("request.json"), request.to_string()).unwrap();
    fleet.kubectl.run(&format!(
        "create --validate=false -f request.json --as system:{user} --as-group system:{group}"
    ));
}

fn only_requests_that_match_a_machine_are_approved(fleet: &Fleet) {
    let kubectl = &fleet.kubectl;
    kubectl.run(
        "create clusterrolebinding join --clusterrole system:node-bootstrapper --group system:bootstrappers",
    );
    let machine = kubectl.list("machines").remove(0);
    let (node, address) = (name(&machine), machine["status"]["addresses"][0]["address"].as_str().unwrap());
    request_certificate(fleet, "stranger", "stranger", &["192.0.2.1"]);
    request_certificate(fleet, "greedy", &node, &[address, "192.0.2.1"]);
    request_certificate(fleet, "serving", &node, &[address]);

    // A hollow host joins by itself, so this stands for one that is still booting. Its address comes late.
    kubectl.create(&[json!({
        "apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine",
        "metadata": {"name": "booting", "namespace": "openshift-machine-api"},
        "spec": {"providerSpec": {"value": {"kind": "Unserved"}}},
    })]);
    request_certificate(fleet, "client", "booting.internal", &[]);
    let addresses = json!([{"type": "InternalDNS", "address": "booting.internal"}]);
    kubectl.patch("machine/booting --subresource=status", &json!({"status": {"addresses": addresses}}));

    kubectl.until_condition("csr/client", "Approved", "True", "openshift-machine-api/booting");
    kubectl.until_condition("csr/serving", "Approved", "True", &node);
    until_event(fleet, "NotApproved", "192.0.2.1 is not among the machine's addresses");
    assert!(kubectl.list("csr greedy stranger").iter().all(|csr| csr["status"]["conditions"].is_null()));
    kubectl.run("delete machine/booting");
}

fn unhealthy_machines_are_replaced_unless_too_many_are(fleet: &Fleet) {
    let (kubectl, nodes) = (&fleet.kubectl, fleet.nodes());
    let deadlock = |node: &str, status: &str| {
        let since = format!("{:.0}", jiff::Timestamp::now());
        let condition = json!({"type": "KernelDeadlock", "status": status, "lastTransitionTime": since});
        let patch = json!({"status": {"conditions": [condition]}});
        kubectl.run(&format!("patch node/{node} --subresource=status -p {patch}"));
    };
    kubectl.run(&format!("annotate {CHECK} cluster.x-k8s.io/paused="));
    nodes[..2].iter().for_each(|node| deadlock(node, "True"));
    let overdue = format!("{} has had a node with KernelDeadlock=True for over 2s", nodes[1]);
    kubectl.until_condition(CHECK, "drover.dev/MachinesHealthy", "False", &overdue);
    kubectl.run(&format!("annotate {CHECK} cluster.x-k8s.io/paused-"));
    until_event(fleet, "RemediationRestricted", "2 of 3 machines");
    assert_has(&fleet.drover("status").exited(1).stdout, "maxUnhealthy allows 1");
    assert_has(
        &fleet.drover(&format!("why {CHECK} -n openshift-machine-api")).exited(1).stdout,
        "KernelDeadlock",
    );
    assert_eq!(names(&kubectl.list("machines")), nodes);

    deadlock(&nodes[0], "False");
    until_event(fleet, "MachineDeleted", "machinehealthcheck/workers");
    let left = until(|| fleet.nodes(), |left| left.len() == 3 && !left.contains(&nodes[1]));
    assert!(left.contains(&nodes[0]) && left.contains(&nodes[2]), "{left:?}");
    assert_eq!(fleet.until_healthy()["machineHealthChecks"][0]["healthy"], 3);
    kubectl.run(&format!("annotate {CHECK} cluster.x-k8s.io/paused="));
}

fn stale_machines_are_shown_and_roll_within_the_bounds(fleet: &mut Fleet, mut set: Value, check: &Value) {
    let original = fleet.nodes();
    let save = |fleet: &Fleet, set: &Value| fleet.save("fleet.json", &[set.clone(), check.clone()]);
    set["spec"]["template"]["spec"]["providerSpec"]["value"]["instanceType"] = "large".into();
    save(fleet, &set);
    fleet.kubectl.until_condition(SET, "UpToDate", "False", "providerSpec.value.instanceType");
    assert_has(
        &fleet.drover("status").exited(0).stdout,
        &format!("3 stale machines ({})", original.join(", ")),
    );

    set["metadata"]["annotations"]["drover.dev/update-strategy"] = "RollingUpdate".into();
    fs::write(fleet.path("next.json"), set.to_string()).unwrap();
    let plan = fleet.drover("plan next.json --fail-on destroy -o json").exited(1).json();
    assert_eq!(plan["consequences"][0]["subjects"][0]["members"], json!(original), "{plan:#}");

    // Only the provider refuses this name, which `up` would not take from its source.
    let broken = json!({"template": {"spec": {"providerSpec": {"value": {"instanceType": "no such type"}}}}});
    let mut second = machine_set("second", 1);
    second["metadata"]["annotations"] = json!({"drover.dev/update-strategy": "RollingUpdate"});
    fleet.kubectl.create(&[second]);
    until(|| fleet.kubectl.get("machineset/second"), |set| set["status"]["availableReplicas"] == 1);
    fleet.kubectl.patch("machineset/second", &json!({"spec": broken}));
    fleet.kubectl.until_condition("machineset/second", "UpToDate", "False", "Replacement has stopped");
    let machines = fleet.kubectl.list("machines -l set=second --sort-by .status.phase");
    assert_eq!(Vec::from_iter(machines.iter().map(|each| &each["status"]["phase"])), ["Failed", "Running"]);
    fleet.kubectl.run("delete machineset/second --cascade=foreground");

    // The hook holds the roll in its middle, for a restart and a change of size.
    let hooks = |fleet: &Fleet, hooks: Value| {
        let patch = json!({"spec": {"lifecycleHooks": {"preDrain": hooks}}});
        fleet.kubectl.patch(&format!("machine {}", original[0]), &patch);
    };
    hooks(fleet, json!([{"name": "Hold", "owner": "tests"}]));
    fleet.kubectl.run(&format!("annotate machine/{} machine.openshift.io/delete-machine=true", original[0]));
    save(fleet, &set);
    fleet.kubectl.until_condition(SET, "UpToDate", "False", &format!("{} to be deleted", original[0]));
    drop(fleet.take_up());
    // It shows no status screen until the roll is over.
    let _up = Running::start(&mut drover(&fleet.path(""), "up source"), fleet.path("up.log"));
    let kubectl = &fleet.kubectl;
    until(|| kubectl.attempt(&format!("get {SET} -o name")).stdout, |found| found.contains("worker"));
    let start = kubectl.revision();
    let mut machines =
        BTreeMap::from_iter(kubectl.list("machines").into_iter().map(|each| (name(&each), each)));
    set["spec"]["replicas"] = 2.into();
    save(fleet, &set);
    until(|| kubectl.get(SET), |set| set["status"]["replicas"] == 2);
    hooks(fleet, Value::Null);
    until(|| kubectl.get(SET), |set| condition(set, "UpToDate")["status"] == "True");

    let is_serving = |each: &&Value| {
        each["status"]["phase"] == "Running" && each["metadata"]["deletionTimestamp"].is_null()
    };
    for change in kubectl.changes_since(start, "machines") {
        match change.kind.as_str() {
            "DELETED" => machines.remove(&name(&change.object)),
            _ => machines.insert(name(&change.object), change.object),
        };
        assert!(machines.values().filter(is_serving).count() >= 2, "{machines:#?}");
        assert!(machines.len() <= if change.kind == "ADDED" { 3 } else { 4 }, "{machines:#?}");
    }
    let types =
        machines.values().map(|each| &each["metadata"]["labels"]["machine.openshift.io/instance-type"]);
    assert_eq!(Vec::from_iter(types), ["large"; 2]);
}
