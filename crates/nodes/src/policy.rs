//! The node disruption policy: what a change to each path needs, where that is less than a reboot.

mod suggest;
mod validate;

use drover_api::machine_configuration::{
    Action, ActionKind, FileEntry, KeysEntry, MachineConfiguration, MachineConfigurationSpec, NAME,
    NodeDisruptionPolicy, Service, UnitEntry,
};
use drover_ignition::unit::DIRECTORY;
use drover_kubernetes::{Cluster, Error, Step};

pub(crate) use self::suggest::suggest;
pub use self::validate::validate;
use crate::disk::Change;

pub(crate) const RUNTIME: &str = "crio.service";
const KUBELET: &str = "kubelet.service";
const TRUST: &str = "coreos-update-ca-trust.service";
const RELEASE_REGISTRY: &str = "iri-registry.service";

/// Password hashes go by the entry for SSH keys, as upstream.
pub(crate) const PASSWORDS: &str = "/etc/shadow";

/// The defaults, and a cluster's own entries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy(NodeDisruptionPolicy);

fn plain(kind: ActionKind) -> Action {
    Action { kind, reload: None, restart: None }
}

fn reload(unit: &str) -> Action {
    Action { reload: Some(Service { service_name: unit.to_owned() }), ..plain(ActionKind::Reload) }
}

fn restart(unit: &str) -> Action {
    Action { restart: Some(Service { service_name: unit.to_owned() }), ..plain(ActionKind::Restart) }
}

impl Default for Policy {
    /// Upstream's defaults, and two more for the drop-ins that mirror sets generate.
    fn default() -> Self {
        let (nothing, daemon_reload) = (|| vec![plain(ActionKind::None)], || plain(ActionKind::DaemonReload));
        let files = [
            ("/etc/kubernetes/kubelet-ca.crt", nothing()),
            ("/var/lib/kubelet/config.json", nothing()),
            ("/etc/nmstate/openshift", nothing()),
            ("/etc/containers/policy.json", vec![reload(RUNTIME)]),
            ("/etc/containers/registries.d", vec![reload(RUNTIME)]),
            ("/etc/crio/policies", vec![reload(RUNTIME)]),
            ("/etc/machine-config-daemon/no-reboot/containers-gpg.pub", vec![reload(RUNTIME)]),
            ("/etc/containers/registries.conf", vec![plain(ActionKind::Special)]),
            (
                "/etc/pki/ca-trust/source/anchors/openshift-config-user-ca-bundle.crt",
                vec![restart(TRUST), restart(RUNTIME)],
            ),
            ("/etc/kubernetes/credential-providers", vec![restart(KUBELET)]),
            (
                "/etc/systemd/system/kubelet.service.d/40-kubelet-crio-image-credential-provider.conf",
                vec![daemon_reload(), restart(KUBELET)],
            ),
            ("/etc/iri-registry", vec![restart(RELEASE_REGISTRY)]),
            ("/usr/local/bin/load-registry-image.sh", vec![restart(RELEASE_REGISTRY)]),
            ("/etc/pki/ca-trust/source/anchors/iri-root-ca.crt", vec![restart(TRUST)]),
            ("/etc/containers/registries.conf.d/99-drover-mirrors.conf", vec![plain(ActionKind::Special)]),
            ("/etc/containerd/certs.d", nothing()),
        ];
        let actions = vec![daemon_reload(), restart(RELEASE_REGISTRY)];
        Self(NodeDisruptionPolicy {
            files: files.map(|(path, actions)| FileEntry { path: path.to_owned(), actions }).into(),
            units: vec![UnitEntry { name: RELEASE_REGISTRY.to_owned(), actions }],
            sshkey: Some(KeysEntry { actions: nothing() }),
        })
    }
}

impl Policy {
    /// An entry takes the place of a default for the same path or unit.
    pub fn of(configuration: &MachineConfiguration) -> Self {
        let Self(mut merged) = Self::default();
        let own = configuration.spec.node_disruption_policy.clone().unwrap_or_default();
        merged.files.retain(|default| own.files.iter().all(|entry| entry.path != default.path));
        merged.files.extend(own.files);
        merged.units.retain(|default| own.units.iter().all(|entry| entry.name != default.name));
        merged.units.extend(own.units);
        merged.sshkey = own.sshkey.filter(|entry| !entry.actions.is_empty()).or(merged.sshkey);
        Self(merged)
    }

    /// As a status shows it.
    pub fn entries(&self) -> &NodeDisruptionPolicy {
        &self.0
    }

    /// The actions of the nearest entry that covers a change.
    ///
    /// An entry for a directory above systemd's, such as `/etc`, says nothing of units.
    pub fn actions(&self, change: &Change) -> Option<&[Action]> {
        let path = change.path.as_str();
        if is_account(change) {
            return self.0.sshkey.as_ref().map(|entry| &*entry.actions);
        }
        let unit = unit_of(path);
        let scope = |entry: &FileEntry| entry.path.trim_end_matches('/').len();
        let covers = |entry: &&FileEntry| {
            let rest = path.strip_prefix(&entry.path[..scope(entry)]);
            entry.path.starts_with('/')
                && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
                && (unit.is_none() || scope(entry) > DIRECTORY.len())
        };
        let by_path = self.0.files.iter().filter(covers).max_by_key(|entry| scope(entry));
        let by_unit = self.0.units.iter().find(|entry| Some(&*entry.name) == unit);
        match (by_path, by_unit) {
            (Some(file), Some(unit)) if file.path != path => Some(&unit.actions),
            (Some(file), _) => Some(&file.actions),
            (None, unit) => unit.map(|unit| &*unit.actions),
        }
    }
}

fn is_account(change: &Change) -> bool {
    change.is_ssh_keys() || change.path == PASSWORDS
}

/// The unit whose file, drop-in or link is at this path.
fn unit_of(path: &str) -> Option<&str> {
    let inside = path.strip_prefix(DIRECTORY)?.strip_prefix('/')?;
    let name = match inside.split_once('/') {
        None => inside,
        Some((directory, entry)) => directory.strip_suffix(".d").unwrap_or(entry),
    };
    validate::is_unit_name(name).then_some(name)
}

/// The MachineConfiguration that a cluster starts with.
pub fn built_in() -> MachineConfiguration {
    MachineConfiguration::new(NAME, MachineConfigurationSpec::default())
}

/// Reads a cluster's policy, with no watch. A cluster without the object, or without its CRD, has the defaults.
pub async fn fetch(cluster: &Cluster) -> Result<Policy, Error> {
    let found = cluster.all::<MachineConfiguration>().get(NAME).await;
    match found.step(|| format!("read machineconfiguration/{NAME}")) {
        Err(error) if error.status().is_some_and(|status| status.code == 404) => Ok(Policy::default()),
        found => found.map(|configuration| Policy::of(&configuration)),
    }
}
