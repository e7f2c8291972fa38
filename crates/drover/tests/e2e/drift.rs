//! Hosts that someone has changed by hand.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::support::objects::{config, file, file_config, machine_set};
use crate::support::{Fleet, assert_has, until};

const TEST_FILE: &str = "\
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  labels:
    machineconfiguration.openshift.io/role: worker
  name: test-file
spec:
  config:
    ignition:
      version: 3.1.0
    storage:
      files:
      - contents:
          source: data:text/plain;charset=utf;base64,c2VydmVyIHRpbWUuZXhhbXBsZQo=
        mode: 0644
        path: /etc/test
";

const STICKY: &str = "/etc/test: mode is 1644 (rw-r--r-T), expected 0644 (rw-r--r--): the sticky bit is set";

/// A table's rows, without its last column, which is the age.
fn rows(table: &str) -> Vec<String> {
    let row = |line: &str| line.split_whitespace().collect::<Vec<_>>().split_last().unwrap().1.join(" ");
    table.lines().map(row).collect()
}

#[test]
fn a_sticky_bit_degrades_its_node_by_name_and_clearing_it_heals_the_node() {
    let mut fleet = Fleet::of(&[machine_set("worker", 3)]);
    fs::write(fleet.path("file.yaml"), TEST_FILE).unwrap();
    let rendered = fleet.roll_out("worker", || drop(fleet.kubectl.run("create -f file.yaml")));
    assert_eq!(
        rows(&fleet.kubectl.run("get mcp/worker"))[1],
        format!("worker {rendered} True False False 3 3 3 0")
    );
    assert!(rows(&fleet.kubectl.run("get mc")).contains(&"test-file 3.1.0".to_owned()));
    assert_eq!(
        fleet.drover("config render --pool worker -o json file.yaml").json()["metadata"]["name"],
        rendered
    );

    let node = &fleet.nodes()[1];
    let path = fleet.host_path(node, "/etc/test");
    assert_eq!(fs::read_to_string(&path).unwrap(), "server time.example\n");
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o7777, 0o644);

    fs::set_permissions(&path, Permissions::from_mode(0o1644)).unwrap();
    let message = fleet.kubectl.until_condition("mcp/worker", "NodeDegraded", "True", STICKY);
    assert_has(&message, node);
    let annotations = &fleet.kubectl.get(&format!("node/{node}"))["metadata"]["annotations"];
    assert_eq!(annotations["machineconfiguration.openshift.io/state"], "Degraded");
    assert_has(annotations["machineconfiguration.openshift.io/reason"].as_str().unwrap(), STICKY);
    assert_has(&fleet.drover("status").exited(1).stdout, STICKY);

    // An agent that starts afresh says the same, and repairs nothing unasked.
    assert_eq!(fleet.take_up().terminate(), Some(0));
    assert_has(&fleet.drover("up source --once").exited(1).stdout, STICKY);
    fleet.start();

    fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
    fleet.until_healthy();
    fleet.kubectl.until_condition("mcp/worker", "Degraded", "False", "");
    assert_eq!(fleet.boots(), [2, 2, 2]);
}

#[test]
fn every_difference_is_reported_at_once_and_holds_an_update_until_it_is_forced() {
    let files = ["/etc/edited", "/etc/removed", "/etc/linked"].map(|path| file(path, "managed\n"));
    let fleet = Fleet::of(&[machine_set("worker", 1), config("files", json!({"storage": {"files": files}}))]);
    let node = &fleet.nodes()[0];
    let path = |path| fleet.host_path(node, path);
    fs::write(path("/etc/edited"), "a secret\n").unwrap();
    fs::remove_file(path("/etc/removed")).unwrap();
    fs::remove_file(path("/etc/linked")).unwrap();
    symlink("motd", path("/etc/linked")).unwrap();

    let parts = ["/etc/edited: content", "/etc/removed: is missing", "/etc/linked: is a link to motd"];
    let screen =
        until(|| fleet.drover("status").stdout, |screen| parts.iter().all(|part| screen.contains(part)));
    assert!(!screen.contains("secret") && !screen.contains("managed\n"), "{screen}");

    let target = fleet.retarget("worker", || fleet.kubectl.create(&[file_config("more", "/etc/more", "")]));
    fleet.kubectl.until_condition(
        "mcp/worker",
        "Updating",
        "True",
        &format!("{target}: node {node} is degraded"),
    );
    assert_eq!(fleet.host_file(node, "/etc/edited").unwrap(), "a secret\n");

    fs::write(path("/run/machine-config-daemon-force"), "").unwrap();
    fleet.until_updated("worker", &target);
    for path in ["/etc/edited", "/etc/removed", "/etc/linked"] {
        assert_eq!(fleet.host_file(node, path).unwrap(), "managed\n");
    }
    assert!(!path("/run/machine-config-daemon-force").exists());
}
