//! What it takes for a change to come into effect, and which changes never can.

use std::collections::BTreeMap;
use std::fmt;

use drover_api::machine_config::MachineConfigSpec;
use drover_manifest::printable;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::disk::Change;
use crate::validate::DEFAULT_KERNEL;

/// Something that the service manager is asked to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ServiceAction {
    /// Have this unit read its configuration again.
    Reload(String),
    /// Stop this unit and start it.
    Restart(String),
}

impl fmt::Display for ServiceAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reload(unit) => write!(f, "reload {unit}"),
            Self::Restart(unit) => write!(f, "restart {unit}"),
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

#[derive(Clone, Copy)]
enum Remedy {
    Nothing,
    ReloadRuntime,
    DrainAndReloadRuntime,
    RefreshTrust,
}

/// Paths, with all that is beneath them, that need less than a reboot. These are upstream's defaults.
const POLICY: [(&str, Remedy); 9] = [
    ("/etc/kubernetes/kubelet-ca.crt", Remedy::Nothing),
    ("/var/lib/kubelet/config.json", Remedy::Nothing),
    ("/etc/nmstate/openshift", Remedy::Nothing),
    ("/etc/containers/policy.json", Remedy::ReloadRuntime),
    ("/etc/containers/registries.d", Remedy::ReloadRuntime),
    ("/etc/crio/policies", Remedy::ReloadRuntime),
    ("/etc/machine-config-daemon/no-reboot/containers-gpg.pub", Remedy::ReloadRuntime),
    ("/etc/containers/registries.conf", Remedy::DrainAndReloadRuntime),
    ("/etc/pki/ca-trust/source/anchors/openshift-config-user-ca-bundle.crt", Remedy::RefreshTrust),
];

const RUNTIME: &str = "crio.service";

impl Disruption {
    /// The least that puts these changes into effect. What is not known to need less needs a reboot.
    pub fn of(old: &BootSettings, new: &BootSettings, changes: &[Change]) -> Self {
        let reboot_for = old.differences(new).into_iter().map(str::to_owned).collect();
        let mut disruption = Self { reboot_for, ..Self::default() };
        for change in changes.iter().filter(|change| !change.is_ssh_keys()) {
            let covers = |prefix| {
                change.path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            };
            let Some((_, remedy)) = POLICY.iter().find(|(prefix, _)| covers(*prefix)) else {
                disruption.reboot_for.push(change.path.clone());
                continue;
            };
            disruption.drain |= matches!(remedy, Remedy::DrainAndReloadRuntime);
            let actions = match remedy {
                Remedy::Nothing => vec![],
                Remedy::ReloadRuntime | Remedy::DrainAndReloadRuntime => {
                    vec![ServiceAction::Reload(RUNTIME.into())]
                }
                Remedy::RefreshTrust => ["coreos-update-ca-trust.service", RUNTIME]
                    .map(|unit| ServiceAction::Restart(unit.into()))
                    .into(),
            };
            disruption.services.retain(|action| !actions.contains(action));
            disruption.services.extend(actions);
        }
        if disruption.reboots() {
            disruption.drain = true;
            disruption.services.clear();
        }
        disruption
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
        let changes: Vec<_> =
            paths.iter().map(|path| Change { path: (*path).into(), kind: ChangeKind::Update }).collect();
        Disruption::of(&BootSettings::default(), &BootSettings::default(), &changes).to_string()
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
