//! `config apply` beside the real Ignition, with root's rights.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::tree::{config_command, root_with, snapshot};
use crate::support::objects::{config, file};
use crate::support::{assert_has, run};

/// Where Debian puts it.
const IGNITION: &str = "/usr/lib/dracut/modules.d/30ignition/ignition";

const HOST: [(&str, &str); 4] = [
    ("etc/passwd", "root:x:0:0::/root:/bin/sh\nweb:x:1200:1300::/srv:/bin/sh\n"),
    ("etc/group", "root:x:0:\nweb:x:1300:\n"),
    ("etc/motd", "original\n"),
    ("etc/selinux/config", "SELINUXTYPE=none\n"),
];

fn run_ignition(scratch: &TempDir, config: &Value) {
    let path = |name| scratch.path().join(name);
    fs::write(path("config.ign"), config["spec"]["config"].to_string()).unwrap();
    // Ignition insists on relabelling, which this stand-in skips.
    fs::write(path("setfiles"), "#!/bin/sh\nexec /bin/cat >/dev/null\n").unwrap();
    fs::set_permissions(path("setfiles"), Permissions::from_mode(0o755)).unwrap();
    for stage in ["fetch-offline", "files"] {
        let mut ignition = Command::new(IGNITION);
        ignition.env("PATH", scratch.path()).env("IGNITION_CONFIG_FILE", path("config.ign"));
        ignition.args(["-platform", "file", "-log-to-stdout", "-stage", stage]);
        // Each of these defaults to a place on this machine.
        for name in ["root", "config-cache", "state-file", "neednet"] {
            ignition.arg(format!("-{name}")).arg(path(name));
        }
        run(&mut ignition).exited(0);
    }
}

#[test]
fn apply_leaves_the_same_tree_as_ignition_and_verify_accepts_ignitions() {
    let text = |text: &str| json!({"source": format!("data:,{text}")});
    let zipped =
        json!({"compression": "gzip", "source": "data:;base64,H4sIAAAAAAACA6vKLChITeECAKwAOscHAAAA"});
    let files = json!([
        {"path": "/etc/motd", "overwrite": true, "contents": text("replaced%0A")},
        {"path": "/etc/deep/er/default-mode", "contents": text("a+b%20c")},
        {"path": "/etc/empty", "mode": 0o600},
        {"path": "/etc/zipped", "contents": zipped},
        {"path": "/etc/appended", "contents": text("one"), "append": [text("two"), text("three")]},
        {"path": "/srv/owned", "mode": 0o750, "user": {"id": 1200}, "group": {"id": 1300}, "contents": text("")},
    ]);
    let storage = json!({
        "files": files,
        "directories": [{"path": "/srv/private", "mode": 0o700, "user": {"id": 1200}}, {"path": "/srv/plain"}],
        "links": [
            {"path": "/etc/absolute", "target": "/usr/share/absent"},
            {"path": "/etc/relative", "target": "motd"},
            {"path": "/etc/hard", "target": "/etc/zipped", "hard": true},
        ],
    });
    let units = json!([
        {"name": "a.service", "contents": "[Service]\nExecStart=/bin/true\n"},
        {"name": "b.service", "dropins": [{"name": "10-b.conf", "contents": "[Service]\nNice=5\n"}]},
        {"name": "c.service", "mask": true},
    ]);
    let config = config("all", json!({"storage": storage, "systemd": {"units": units}}));

    let (ours, theirs) = (root_with(&HOST), root_with(&HOST));
    config_command(&ours, "apply", &config).exited(0);
    run_ignition(&theirs, &config);
    assert_eq!(snapshot(&ours), snapshot(&theirs));
    config_command(&theirs, "verify", &config).exited(0);
}

#[test]
fn a_named_owner_is_looked_up_in_the_root_and_a_changed_one_is_explained() {
    let (scratch, mut owned) = (root_with(&HOST), file("/etc/motd", "ours"));
    (owned["user"], owned["group"]) = (json!({"name": "web"}), json!({"name": "web"}));
    let (motd, managed) =
        (scratch.path().join("root/etc/motd"), config("a", json!({"storage": {"files": [owned]}})));
    chown(&motd, Some(7), Some(8)).unwrap();
    let before = snapshot(&scratch);
    config_command(&scratch, "apply", &managed).exited(0);
    assert_has(&snapshot(&scratch)["etc/motd"], " 1200:1300 ");

    chown(&motd, Some(0), None).unwrap();
    let difference = config_command(&scratch, "verify", &managed).exited(1).stdout;
    assert_has(&difference, "/etc/motd: owner is 0:1300, expected 1200:1300");

    config_command(&scratch, "apply", &config("a", json!({}))).exited(0);
    assert_eq!(snapshot(&scratch), before);
}
