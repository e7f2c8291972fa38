//! The links that drover makes for units, beside those that the real systemctl makes.

use std::process::Command;

use serde_json::json;

use super::tree::{config_command, root_with, snapshot};
use crate::support::objects::config;
use crate::support::run;

const HOST: [(&str, &str); 7] = [
    ("etc/systemd/system/local.service", "[Install]\nWantedBy=multi-user.target\n"),
    ("usr/lib/systemd/system/plain.service", "[Install]\nWantedBy=a.target b.target\nRequiredBy=c.target\n"),
    ("usr/lib/systemd/system/aliased.service", "[Install]\nAlias=other.service\nAlso=also.socket\n"),
    ("usr/lib/systemd/system/also.socket", "[Install]\nWantedBy=sockets.target\n"),
    ("usr/lib/systemd/system/tty@.service", "[Install]\nWantedBy=getty.target\nDefaultInstance=one\n"),
    (
        "usr/lib/systemd/system/reset.timer",
        "[Install]\nWantedBy=a.target\nWantedBy=\nWantedBy=timers.target\n",
    ),
    ("usr/lib/systemd/system/each@.service", "[Install]\nWantedBy=group@%i.target\n"),
];

const UNITS: [&str; 7] = [
    "local.service",
    "plain.service",
    "aliased.service",
    "tty@.service",
    "tty@two.service",
    "reset.timer",
    "each@x.service",
];

#[test]
fn enabling_disabling_and_masking_leave_the_same_links_as_systemctl() {
    let (ours, theirs) = (root_with(&HOST), root_with(&HOST));
    let systemctl = |scratch: &tempfile::TempDir, verb, units: &[&str]| {
        run(Command::new("systemctl").arg("--root").arg(scratch.path().join("root")).arg(verb).args(units))
            .exited(0)
    };
    let apply = |field: &str, value: bool, units: &[&str]| {
        let units: Vec<_> = units.iter().map(|name| json!({"name": name, field: value})).collect();
        config_command(&ours, "apply", &config("units", json!({"systemd": {"units": units}}))).exited(0);
    };
    // systemctl tidies directories away more eagerly, which changes nothing.
    let links = |scratch| {
        snapshot(scratch).into_iter().filter(|(_, entry)| !entry.starts_with("40")).collect::<Vec<_>>()
    };

    apply("enabled", true, &UNITS);
    systemctl(&theirs, "enable", &UNITS);
    assert_eq!(links(&ours), links(&theirs));

    // Links that the host had before drover came.
    apply("enabled", true, &[]);
    systemctl(&ours, "enable", &UNITS);
    apply("enabled", false, &UNITS);
    systemctl(&theirs, "disable", &UNITS);
    assert_eq!(links(&ours), links(&theirs));

    apply("mask", true, &["plain.service"]);
    systemctl(&theirs, "enable", &UNITS);
    systemctl(&theirs, "mask", &["plain.service"]);
    assert_eq!(links(&ours), links(&theirs));
}
