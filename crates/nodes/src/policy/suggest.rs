//! The entries of a policy that would spare a reboot. They are guesses, for a person to check.

use drover_api::machine_config::MachineConfigSpec;
use drover_api::machine_configuration::{Action, ActionKind};
use serde_json::{Value, json};

use super::{KUBELET, Policy, RUNTIME, plain, reload, restart, unit_of};
use crate::disk::{Change, ChangeKind};

/// A longer list is not advice.
const MOST_SUGGESTED: usize = 10;

/// The beginnings of paths that are read at boot, or that no restart of one service puts into effect.
const READ_AT_BOOT: [&str; 12] = [
    "/boot/",
    "/etc/crypttab",
    "/etc/default/grub",
    "/etc/dracut",
    "/etc/fstab",
    "/etc/kernel/",
    "/etc/modprobe.d/",
    "/etc/NetworkManager/system-connections/",
    "/etc/selinux/",
    "/etc/systemd/system.conf",
    "/etc/systemd/system/",
    "/etc/udev/",
];

/// The beginnings of paths that a well-known service reads when it starts.
const READERS: [(&str, &str); 8] = [
    ("/etc/chrony", "chronyd.service"),
    ("/etc/containerd/config.toml", "containerd.service"),
    ("/etc/crio/crio.conf", RUNTIME),
    ("/etc/kubernetes/kubelet.conf", KUBELET),
    ("/etc/modules-load.d/", "systemd-modules-load.service"),
    ("/etc/rsyslog.", "rsyslog.service"),
    ("/etc/sysctl.", "systemd-sysctl.service"),
    ("/etc/systemd/journald.conf", "systemd-journald.service"),
];

/// The YAML of the entries that `changes` lack, if with them no change would need a reboot.
pub(crate) fn suggest(policy: &Policy, new: &MachineConfigSpec, changes: &[Change]) -> Option<String> {
    let units = new.config.as_ref().and_then(|config| config["systemd"]["units"].as_array());
    let units = units.map_or(&[][..], Vec::as_slice);
    let (mut for_files, mut for_units) = (Vec::new(), Vec::new());
    for change in changes {
        match (policy.actions(change), unit_of(&change.path)) {
            // Its author has asked for the reboot.
            (Some(actions), _) if actions.iter().any(|action| action.kind == ActionKind::Reboot) => {
                return None;
            }
            (Some(_), _) => {}
            (None, Some(name)) => {
                units.iter().find(|unit| unit["name"] == name && can_restart(unit))?;
                let line = entry("name", name, &[plain(ActionKind::DaemonReload), restart(name)]);
                for_units.extend((!for_units.contains(&line)).then_some(line));
            }
            (None, None) => for_files.push(file_entry(change, units)?),
        }
    }
    let is_short = (1..=MOST_SUGGESTED).contains(&(for_files.len() + for_units.len()));
    let lists =
        [("files", for_files), ("units", for_units)].into_iter().filter(|(_, lines)| !lines.is_empty());
    is_short.then(|| lists.map(|(key, lines)| format!("{key}:\n{}\n", lines.join("\n"))).collect())
}

/// A restart would start a unit that is meant to be off, and fails on a template.
fn can_restart(unit: &Value) -> bool {
    let name = unit["name"].as_str().unwrap_or_default();
    let is_on = unit["enabled"] == true || (unit["enabled"].is_null() && unit["contents"].is_null());
    is_on
        && unit["mask"] != true
        && !name.contains("@.")
        && [".path", ".service", ".socket", ".timer"].iter().any(|kind| name.ends_with(kind))
}

fn file_entry(change: &Change, units: &[Value]) -> Option<String> {
    let path = &change.path;
    if READ_AT_BOOT.iter().any(|start| path.starts_with(start)) {
        return None;
    }
    let mentions = |unit: &&Value| {
        let words = unit["contents"].as_str().unwrap_or_default().split([' ', '\n', '=', '"', '\'']);
        change.kind != ChangeKind::Remove
            && words.map(|word| word.trim_start_matches('-')).any(|word| word == path)
    };
    let own =
        units.iter().filter(|unit| can_restart(unit)).find(mentions).and_then(|unit| unit["name"].as_str());
    let known = READERS.iter().find(|(start, _)| path.starts_with(start)).map(|(_, unit)| *unit);
    Some(match known.or(own) {
        Some(unit) => entry("path", path, &[restart(unit)]),
        None if path.starts_with("/etc/ssh/sshd_config") => entry("path", path, &[reload("sshd.service")]),
        None => entry("path", path, &[plain(ActionKind::None)]) + "  # or Restart the service that reads it",
    })
}

fn entry(key: &str, name: &str, actions: &[Action]) -> String {
    let action = |action: &Action| match (&action.reload, &action.restart) {
        (Some(unit), _) => format!("{{type: Reload, reload: {{serviceName: {}}}}}", json!(unit.service_name)),
        (_, Some(unit)) => {
            format!("{{type: Restart, restart: {{serviceName: {}}}}}", json!(unit.service_name))
        }
        _ => format!("{{type: {:?}}}", action.kind),
    };
    format!(
        "- {{{key}: {}, actions: [{}]}}",
        json!(name),
        actions.iter().map(action).collect::<Vec<_>>().join(", ")
    )
}
