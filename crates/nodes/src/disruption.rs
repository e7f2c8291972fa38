//! What it takes for a change to come into effect, and which changes never can.

use std::collections::BTreeMap;
use std::fmt;

use drover_api::machine_config::MachineConfigSpec;
use drover_api::machine_configuration::{Action, ActionKind};
use drover_manifest::printable;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::disk::Change;
use crate::policy::{Policy, RUNTIME};
use crate::validate::DEFAULT_KERNEL;

/// Something that the service manager is asked to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ServiceAction {
    /// Have this unit read its configuration again.
    Reload(String),
    /// Stop this unit and start it.
    Restart(String),
    /// Read all units' files again.
    DaemonReload,
}

impl fmt::Display for ServiceAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reload(unit) => write!(f, "reload {unit}"),
            Self::Restart(unit) => write!(f, "restart {unit}"),
            Self::DaemonReload => f.write_str("reload systemd"),
        }
    }
}

/// The parts of a config that a boot fixes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BootSettings {
    /// In order, with repeats.
    pub kernel_arguments: Vec<String>,
    /// Empty for the default kernel.
    pub kernel_type: String,
    /// In name order, without repeats.
    pub extensions: Vec<String>,
    /// Whether the kernel is in FIPS mode.
    pub fips: bool,
    /// The operating system's image.
    pub os_image: String,
    /// The image that extensions come from.
    pub extensions_image: String,
}

impl BootSettings {
    /// Those that a config asks for.
    pub fn of(spec: &MachineConfigSpec) -> Self {
        let spec = spec.clone();
        let mut extensions = spec.extensions.unwrap_or_default();
        extensions.sort();
        extensions.dedup();
        Self {
            kernel_arguments: spec.kernel_arguments.unwrap_or_default(),
            kernel_type: spec.kernel_type.filter(|kernel| kernel != DEFAULT_KERNEL).unwrap_or_default(),
            extensions,
            fips: spec.fips.unwrap_or_default(),
            os_image: spec.os_image_url.unwrap_or_default(),
            extensions_image: spec.base_os_extensions_container_image.unwrap_or_default(),
        }
    }

    /// The MachineConfig fields in which the two differ.
    pub fn differences(&self, other: &Self) -> Vec<&'static str> {
        let fields = [
            ("kernelArguments", self.kernel_arguments != other.kernel_arguments),
            ("kernelType", self.kernel_type != other.kernel_type),
            ("extensions", self.extensions != other.extensions),
            ("fips", self.fips != other.fips),
            ("osImageURL", self.os_image != other.os_image),
            ("baseOSExtensionsContainerImage", self.extensions_image != other.extensions_image),
        ];
        fields.into_iter().filter(|(_, differs)| *differs).map(|(field, _)| field).collect()
    }
}

/// What a change costs a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Disruption {
    /// Whether its pods must leave first.
    pub drain: bool,
    /// The fields and paths that need a reboot.
    pub reboot_for: Vec<String>,
    /// What is done instead, if nothing needs one.
    pub services: Vec<ServiceAction>,
}

impl Disruption {
    /// What these changes cost under the default policy.
    pub fn of(old: &BootSettings, new: &BootSettings, changes: &[Change]) -> Self {
        Self::under(&Policy::default(), old, new, changes)
    }

    /// The least that puts these changes into effect. What is not known to need less needs a reboot.
    pub fn under(policy: &Policy, old: &BootSettings, new: &BootSettings, changes: &[Change]) -> Self {
        let reboot_for = old.differences(new).into_iter().map(str::to_owned).collect();
        let mut disruption = Self { reboot_for, ..Self::default() };
        // Every file is written before any action, so a list that several paths share is run once.
        let mut done = Vec::new();
        for change in changes {
            match policy.actions(change) {
                Some(actions) if done.contains(&actions) => {}
                Some(actions) if actions.iter().all(|action| disruption.take(action)) => done.push(actions),
                _ => disruption.reboot_for.push(change.path.clone()),
            }
        }
        disruption.services.dedup();
        if disruption.reboots() {
            disruption.drain = true;
            disruption.services.clear();
        }
        disruption
    }

    /// Adds an action, and says whether it does without a reboot.
    fn take(&mut self, action: &Action) -> bool {
        self.drain |= matches!(action.kind, ActionKind::Drain | ActionKind::Special);
        self.services.extend(match (action.kind, &action.reload, &action.restart) {
            (ActionKind::None | ActionKind::Drain, ..) => None,
            (ActionKind::DaemonReload, ..) if self.services.contains(&ServiceAction::DaemonReload) => None,
            (ActionKind::DaemonReload, ..) => Some(ServiceAction::DaemonReload),
            (ActionKind::Special, ..) => Some(ServiceAction::Reload(RUNTIME.to_owned())),
            (ActionKind::Reload, Some(unit), _) => Some(ServiceAction::Reload(unit.service_name.clone())),
            (ActionKind::Restart, _, Some(unit)) => Some(ServiceAction::Restart(unit.service_name.clone())),
            (ActionKind::Reboot | ActionKind::Reload | ActionKind::Restart, ..) => return false,
        });
        true
    }

    /// Whether the node must reboot.
    pub fn reboots(&self) -> bool {
        !self.reboot_for.is_empty()
    }
}

impl fmt::Display for Disruption {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let actions = self.services.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        match self.reboot_for.as_slice() {
            [] if actions.is_empty() && self.drain => f.write_str("a drain, and no reboot"),
            [] if actions.is_empty() => f.write_str("no drain and no reboot"),
            [] => write!(f, "{}, {actions}, and no reboot", if self.drain { "a drain" } else { "no drain" }),
            [only] => write!(f, "a drain and a reboot, for {}", printable(only)),
            [first, rest @ ..] => {
                write!(f, "a drain and a reboot, for {} and {} more", printable(first), rest.len())
            }
        }
    }
}

/// The fields in which two configs differ that only a node's first boot acts on.
pub fn first_boot_only(old: &MachineConfigSpec, new: &MachineConfigSpec) -> Vec<String> {
    let (old, new) = (fixed_parts(old), fixed_parts(new));
    let mut fields: Vec<_> =
        old.keys().chain(new.keys()).filter(|field| old.get(*field) != new.get(*field)).cloned().collect();
    fields.sort();
    fields.dedup();
    fields
}

fn fixed_parts(spec: &MachineConfigSpec) -> BTreeMap<String, Value> {
    const SECTIONS: [&str; 7] = [
        "/ignition/config",
        "/kernelArguments",
        "/passwd/groups",
        "/storage/disks",
        "/storage/filesystems",
        "/storage/luks",
        "/storage/raid",
    ];
    let config = spec.config.as_ref().unwrap_or(&Value::Null);
    let section = |pointer: &str| {
        Some((format!("config{}", pointer.replace('/', ".")), config.pointer(pointer)?.clone()))
    };
    let mut parts: BTreeMap<_, _> = SECTIONS.into_iter().filter_map(section).collect();
    parts.extend((spec.fips == Some(true)).then(|| ("fips".to_owned(), Value::Bool(true))));
    for user in config["passwd"]["users"].as_array().into_iter().flatten() {
        let name = printable(user["name"].as_str().unwrap_or_default());
        for (field, value) in user.as_object().into_iter().flatten() {
            if !["name", "sshAuthorizedKeys", "passwordHash"].contains(&field.as_str()) {
                parts.insert(format!("config.passwd.users[{name}].{field}"), value.clone());
            }
        }
    }
    parts
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::disk::ChangeKind;

    fn cost(paths: &[&str]) -> String {
        cost_under(&Policy::default(), paths)
    }

    fn cost_under(policy: &Policy, paths: &[&str]) -> String {
        let changes: Vec<_> =
            paths.iter().map(|path| Change { path: (*path).into(), kind: ChangeKind::Update }).collect();
        Disruption::under(policy, &BootSettings::default(), &BootSettings::default(), &changes).to_string()
    }

    #[test]
    fn a_change_costs_the_least_that_puts_it_into_effect() {
        let keys = ["/home/core/.ssh", "/home/core/.ssh/authorized_keys.d/ignition"];
        assert_eq!(cost(&keys), "no drain and no reboot");
        let policies = ["/etc/containers/policy.json", "/etc/containers/registries.d/a.yaml"];
        assert_eq!(cost(&policies), "no drain, reload crio.service, and no reboot");
        assert_eq!(cost(&["/etc/containers/registries.conf"]), "a drain, reload crio.service, and no reboot");
        for path in ["/etc/containers/registries.conf.d/a", "/home/core/not.ssh", "/etc/motd"] {
            assert_eq!(cost(&[policies[0], path]), format!("a drain and a reboot, for {path}"));
        }
    }

    #[test]
    fn the_nearest_entry_of_a_policy_decides_and_one_reboot_outweighs_the_rest() {
        let only = |kind: &str| json!([{"type": kind}]);
        let restart = |unit: &str| json!({"type": "Restart", "restart": {"serviceName": unit}});
        let unit = |name: &str| json!({"name": name, "actions": [{"type": "DaemonReload"}, restart(name)]});
        let entries = json!({
            "files": [
                {"path": "/etc/", "actions": only("None")},
                {"path": "/etc/app", "actions": [restart("a.service")]},
                {"path": "/etc/app/disks", "actions": only("Reboot")},
                {"path": "/etc/containers/policy.json", "actions": only("Drain")},
                {"path": "", "actions": only("None")},
            ],
            "units": [unit("a.service"), unit("b.timer")],
            "sshkey": {"actions": [restart("sshd.service")]},
        });
        let configuration = json!({"metadata": {}, "spec": {"nodeDisruptionPolicy": entries}});
        let policy = Policy::of(&serde_json::from_value(configuration).unwrap());
        let units = ["a.service", "a.service.d/x.conf", "timers.target.wants/b.timer", "c.service"]
            .map(|name| format!("/etc/systemd/system/{name}"));
        let table: [(&[&str], &str); 9] = [
            (&["/etc/apple"], "no drain and no reboot"),
            (&["/etc/app/a", "/etc/app/b/c"], "no drain, restart a.service, and no reboot"),
            (&["/etc/app/a", "/etc/app/disks"], "a drain and a reboot, for /etc/app/disks"),
            (&["/etc/containers/policy.json"], "a drain, and no reboot"),
            (&["/etc/crio/policies/a"], "no drain, reload crio.service, and no reboot"),
            (&["/opt/a"], "a drain and a reboot, for /opt/a"),
            (&["/home/a/.ssh", "/etc/shadow"], "no drain, restart sshd.service, and no reboot"),
            (
                &[&units[0], &units[1], &units[2]],
                "no drain, reload systemd, restart a.service, restart b.timer, and no reboot",
            ),
            (&[&units[3]], "a drain and a reboot, for /etc/systemd/system/c.service"),
        ];
        for (paths, expected) in table {
            assert_eq!(cost_under(&policy, paths), expected, "{paths:?}");
        }
    }

    #[test]
    fn the_order_of_kernel_arguments_matters_and_that_of_extensions_does_not() {
        let boot = |list: [&str; 2]| {
            BootSettings::of(
                &serde_json::from_value(json!({"kernelArguments": list, "extensions": list})).unwrap(),
            )
        };
        assert_eq!(Disruption::of(&boot(["a", "b"]), &boot(["b", "a"]), &[]).reboot_for, ["kernelArguments"]);
    }

    #[test]
    fn disks_fips_and_accounts_are_for_the_first_boot_but_keys_are_not() {
        let users = json!([{"name": "core", "sshAuthorizedKeys": ["a"], "shell": "/bin/sh"}]);
        let new = json!({"fips": true, "config": {"storage": {"disks": [{"device": "/dev/a"}]}, "passwd": {"users": users}}});
        let fields = first_boot_only(&MachineConfigSpec::default(), &serde_json::from_value(new).unwrap());
        assert_eq!(fields, ["config.passwd.users[core].shell", "config.storage.disks", "fips"]);
    }
}
