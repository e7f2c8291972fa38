//! `config apply` beside the real Ignition, with root's rights.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::process::Command;

use drover_nodes::disk::{Disk, FIRST_BOOT_FILE};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::random_config;
use super::tree::{config_command, root_with, snapshot};
use crate::support::objects::{config, file};
use crate::support::settings::kubelet_config;
use crate::support::{Fleet, UserData, assert_has, run};

/// Where Debian puts it.
const IGNITION: &str = "/usr/lib/dracut/modules.d/30ignition/ignition";

const HOST: [(&str, &str); 4] = [
    ("etc/passwd", "root:x:0:0::/root:/bin/sh\nweb:x:1200:1300::/srv:/bin/sh\n"),
    ("etc/group", "root:x:0:\nweb:x:1300:\n"),
    ("etc/motd", "original\n"),
    ("etc/selinux/config", "SELINUXTYPE=none\n"),
];

pub(super) fn run_ignition(scratch: &TempDir, config: &Value) {
    let path = |name| scratch.path().join(name);
    fs::write(path("config.ign"), config.to_string()).unwrap();
    // Ignition insists on relabelling, which this stand-in skips.
    fs::write(path("setfiles"), "#!/bin/sh\nexec /bin/cat >/dev/null\n").unwrap();
    fs::set_permissions(path("setfiles"), Permissions::from_mode(0o755)).unwrap();
    for stage in ["fetch", "files"] {
        let mut ignition = Command::new(IGNITION);
        ignition
            .env("PATH", format!("{}:/usr/sbin", scratch.path().display()))
            .env("IGNITION_CONFIG_FILE", path("config.ign"));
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
    run_ignition(&theirs, &config["spec"]["config"]);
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

/// Does what systemd does with Ignition's presets at the first boot.
fn apply_presets(scratch: &TempDir) {
    let (root, directory) =
        (scratch.path().join("root"), scratch.path().join("root/etc/systemd/system-preset"));
    let Ok(presets) = fs::read_to_string(directory.join("20-ignition.preset")) else { return };
    let units = presets.lines().map(|line| line.strip_prefix("enable ").unwrap());
    run(Command::new("systemctl").arg("--root").arg(root).arg("enable").args(units)).exited(0);
    fs::remove_dir_all(directory).unwrap();
}

#[test]
fn on_random_configs_apply_leaves_the_same_tree_as_ignition() {
    for seed in 0..std::env::var("TEST_SEEDS").map_or(30, |count| count.parse().unwrap()) {
        let config = config("random", random_config::config(seed));
        let (ours, theirs) = (random_config::host(), random_config::host());
        config_command(&ours, "apply", &config).exited(0);
        run_ignition(&theirs, &config["spec"]["config"]);
        apply_presets(&theirs);
        let (ours, theirs) = (snapshot(&ours), snapshot(&theirs));
        let differing = ours.keys().chain(theirs.keys()).filter(|path| ours.get(*path) != theirs.get(*path));
        let differences = Vec::from_iter(differing.map(|path| (path, ours.get(path), theirs.get(path))));
        assert!(differences.is_empty(), "seed {seed}: {differences:#?}\n{config}");
    }
}

#[test]
fn a_root_that_ignition_writes_from_the_config_server_is_already_on_its_config() {
    let text = |text: &str| json!({"source": format!("data:,{text}")});
    let unit = "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n";
    let files = json!([
        file("/etc/new", "new"),
        {"path": "/etc/file0", "overwrite": false, "contents": text("replaced")},
        {"path": "/etc/file1", "user": {"name": "web"}, "contents": text("one"), "append": [text("added")]},
        {"path": "/srv/file2"},
    ]);
    let own = json!({
        "storage": {"files": files, "links": [{"path": "/etc/file3", "target": "file1"}], "directories": [{"path": "/srv"}]},
        "systemd": {"units": [{"name": "a.service", "enabled": true, "contents": unit}]},
        "passwd": {"users": [{"name": "web", "sshAuthorizedKeys": ["ssh-ed25519 AAAA one", "ssh-ed25519 BBBB two"]}]},
    });
    let mut fleet = Fleet::prepare();
    fleet.save("fleet.json", &[config("own", own), kubelet_config("pods", json!({"maxPods": 9}))]);
    fleet.follow("source --config-server 127.0.0.1:0");

    let (host, rendered) =
        (random_config::host(), fleet.kubectl.get(&format!("mc/{}", fleet.target("worker"))));
    // Ignition writes a user's keys as that user.
    fs::set_permissions(host.path(), Permissions::from_mode(0o755)).unwrap();
    chown(host.path().join("root/srv"), Some(1200), Some(1300)).unwrap();
    run_ignition(&host, &UserData::of(&fleet, "worker").pointer);
    let whole = config("whole", rendered["spec"]["config"].clone());
    config_command(&host, "verify", &whole).exited(0);

    // The agent's first step. It must write nothing, and a later config must take away what Ignition wrote.
    let (mut before, disk) = (snapshot(&host), Disk::open(&host.path().join("root")).unwrap());
    assert_eq!(disk.adopt_first_boot().unwrap(), Some(fleet.target("worker")));
    assert!(before.remove(&FIRST_BOOT_FILE[1..]).unwrap().starts_with("100600 "));
    assert_eq!((snapshot(&host), disk.adopt_first_boot().unwrap()), (before, None));
    config_command(&host, "apply", &config("empty", json!({}))).exited(0);
    let left = snapshot(&host);
    for path in [
        "etc/new",
        "etc/systemd/system/multi-user.target.wants/a.service",
        "srv/.ssh/authorized_keys.d/ignition",
    ] {
        assert_eq!(left.get(path), None, "{path}");
    }
}
