//! `drover agent` on a directory, and rollbacks and repairs on hollow hosts. `lab/node` has the real host.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::support::objects::{config, file_config, machine_set};
use crate::support::{Fleet, Running, Scratch, assert_has, drover, until};

const PREFIX: &str = "machineconfiguration.openshift.io";

#[test]
fn the_agent_has_no_default_root_and_refuses_bad_arguments() {
    let scratch = Scratch::new();
    assert_has(&scratch.drover("agent --node a").refusal(), "--root <DIR>");
    assert_has(&scratch.drover("agent --node a,b --root .").refusal(), "cannot be a node's name");
    assert_has(&scratch.drover("agent --node a --root missing").refusal(), "cannot open the root");
}

#[test]
fn a_bad_config_stops_at_one_node_drift_is_repaired_and_an_agent_alone_writes_only_files() {
    let fleet = Fleet::of(&[machine_set("worker", 2), file_config("note", "/etc/note", "managed")]);
    a_bad_config_is_rolled_back_and_deleting_it_frees_the_node(&fleet);
    drift_is_repaired_with_no_reboot(&fleet);
    without_manage_host_only_files_are_written(&fleet);
}

fn a_bad_config_is_rolled_back_and_deleting_it_frees_the_node(fleet: &Fleet) {
    let (kubectl, good) = (&fleet.kubectl, fleet.target("worker"));
    let masked = config("masked", json!({"systemd": {"units": [{"name": "kubelet.service", "mask": true}]}}));
    let bad = fleet.retarget("worker", || kubectl.create(&[masked]));
    let reason = format!("rolled back from {bad} to {good}: the host was not healthy");
    kubectl.until_condition("mcp/worker", "NodeDegraded", "True", &reason);
    until(|| kubectl.run("get nodes"), |table| !table.contains("SchedulingDisabled"));

    // The node that is forced tries alone, though the pool has room for both.
    kubectl.patch("mcp/worker", &json!({"spec": {"maxUnavailable": 2}}));
    let tried = &fleet.nodes()[fleet.boots().iter().position(|boots| *boots == 3).unwrap()];
    fs::create_dir_all(fleet.host_path(tried, "/run")).unwrap();
    fs::write(fleet.host_path(tried, "/run/machine-config-daemon-force"), "").unwrap();
    until(|| fleet.boots(), |boots| boots.contains(&5));
    kubectl.until_condition("mcp/worker", "NodeDegraded", "True", "that config changes /etc/systemd");
    fleet.roll_out("worker", || drop(kubectl.run("delete mc/masked")));
    let mut boots = fleet.boots();
    boots.sort();
    assert_eq!(boots, [1, 5]);
    assert!(!kubectl.run("get nodes -o yaml").contains("rolled-back"));
}

fn drift_is_repaired_with_no_reboot(fleet: &Fleet) {
    let (node, boots) = (&fleet.nodes()[0], fleet.boots());
    fleet.kubectl.run("annotate mcp/worker drover.dev/drift=repair");
    fs::write(fleet.host_path(node, "/etc/note"), "edited").unwrap();
    until(|| fleet.host_file(node, "/etc/note"), |text| text.as_deref() == Some("managed"));
    let events = || fleet.kubectl.run("get events -n default --field-selector reason=DriftRepaired");
    until(events, |events| events.contains("/etc/note: contents differ"));
    fleet.until_healthy();
    assert_eq!(fleet.boots(), boots);
}

/// The node's pool is paused, and the test sets its desired config, since it has no kubelet to make it ready.
fn without_manage_host_only_files_are_written(fleet: &Fleet) {
    let kubectl = &fleet.kubectl;
    kubectl.patch("mcp/master", &json!({"spec": {"paused": true}}));
    let roleless = |name| {
        let mut config = file_config(name, "/etc/bare", name);
        config["metadata"]["labels"] = Value::Null;
        config
    };
    let mut boot = roleless("boot");
    boot["spec"]["kernelArguments"] = json!(["nosmt"]);
    let metadata = json!({"name": "bare", "labels": {"node-role.kubernetes.io/master": ""}});
    kubectl.create(&[
        roleless("plain"),
        boot,
        json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}),
    ]);
    fs::create_dir(fleet.path("root")).unwrap();
    let mut command = drover(&fleet.path(""), "agent --node bare --root root --metrics-address 127.0.0.1:0");
    let mut agent = Running::start(&mut command, fleet.path("agent.log"));
    agent.until_it_says("running for node/bare");

    let annotation =
        |key| kubectl.get("node/bare")["metadata"]["annotations"][format!("{PREFIX}/{key}")].clone();
    kubectl.run(&format!("annotate --overwrite node/bare {PREFIX}/desiredConfig=plain"));
    until(|| annotation("currentConfig"), |current| current == "plain");
    kubectl.run(&format!("annotate --overwrite node/bare {PREFIX}/desiredConfig=boot"));
    let reason = "this host cannot take boot: `kernelArguments` is not a file, and the agent runs without --manage-host";
    until(|| annotation("reason"), |said| said == reason);
    assert_eq!(fs::read_to_string(fleet.path("root/etc/bare")).unwrap(), "plain");
    assert_eq!(annotation("desiredDrain"), Value::Null);

    let log = agent.output();
    let address = log.split_once("http://").unwrap().1.split_once('/').unwrap().0;
    let metrics = || {
        let (mut stream, mut text) = (TcpStream::connect(address).unwrap(), String::new());
        stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
        stream.read_to_string(&mut text).unwrap();
        text
    };
    until(metrics, |text| text.contains("\nmcd_state{state=\"Unreconcilable\"} 1\n"));
    assert_eq!(agent.terminate(), Some(0));
}
