//! Which hosts never get a boot, media or wipe request. The controller, `plan` and health all ask here.
//!
//! The answer comes from specs and metadata alone, so it holds on a hub that was restored with no status.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use drover_kubernetes::Key;

/// Stops the controller from touching the host or its object.
pub const PAUSED: &str = "baremetalhost.metal3.io/paused";

/// Stops every request to the host's BMC.
pub const DETACHED: &str = "baremetalhost.metal3.io/detached";

/// Since when a host may have been in service. It outlasts the protection or the status that it came from.
pub const IN_SERVICE: &str = "drover.dev/in-service-since";

/// A host's own UID, while it is being added to an installed cluster. A restored host has another, so this lapses.
pub const JOINING: &str = "drover.dev/joining";

const INFRA_ENV_LABEL: &str = "infraenvs.agent-install.openshift.io";

/// `NAMESPACE_NAME` of a ClusterInstance.
const OWNER_LABEL: &str = "siteconfig.open-cluster-management.io/owned-by";

/// A reason to leave what a host runs alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Protection {
    /// It has the annotation [`PAUSED`].
    Paused,
    /// It has the annotation [`DETACHED`].
    Detached,
    /// It is `externallyProvisioned`.
    External,
    /// It is part of this installed ClusterDeployment.
    Installed(Key),
}

impl Protection {
    /// All that a host has, from the one that forbids the most.
    pub fn all(
        annotations: &BTreeMap<String, String>,
        is_external: bool,
        membership: &Membership,
    ) -> Vec<Self> {
        let installed = if let Membership::Installed(cluster) = membership {
            Some(Self::Installed(cluster.clone()))
        } else {
            None
        };
        let [paused, detached] = [PAUSED, DETACHED].map(|key| annotations.contains_key(key));
        let own = [(paused, Self::Paused), (detached, Self::Detached), (is_external, Self::External)];
        own.into_iter().filter_map(|(has, protection)| has.then_some(protection)).chain(installed).collect()
    }

    /// Its name in a condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Paused => "Paused",
            Self::Detached => "Detached",
            Self::External => "ExternallyProvisioned",
            Self::Installed(_) => "ClusterInstalled",
        }
    }
}

impl fmt::Display for Protection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Paused => f.write_str("it is paused"),
            Self::Detached => f.write_str("it is detached"),
            Self::External => f.write_str("it is externally provisioned"),
            Self::Installed(cluster) => write!(f, "it is part of the installed cluster {cluster}"),
        }
    }
}

/// What is known of the cluster that a host is part of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Membership {
    /// It has none, or one that is not installed.
    Free,
    /// Its labels tie it to a site whose ClusterDeployment is not there, and may yet come installed.
    Unknown,
    /// This one, which is installed.
    Installed(Key),
}

/// Where a host's cluster may be. A mistake here costs a wait one way and a cluster the other, so it is generous.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ties {
    /// The host's own namespace, and its ClusterInstance's. Any ClusterDeployment in them counts.
    namespaces: BTreeSet<String>,
    /// The ClusterDeployment that its InfraEnv names.
    named: Option<Key>,
    is_of_site: bool,
}

impl Ties {
    /// The InfraEnv that a host with these labels boots from.
    pub fn infra_env(namespace: &str, labels: &BTreeMap<String, String>) -> Option<Key> {
        let name = labels.get(INFRA_ENV_LABEL).filter(|name| !name.is_empty())?;
        Some(Key { namespace: namespace.to_owned(), name: name.clone() })
    }

    /// `named` is the `clusterRef` of its [`Ties::infra_env`], whose namespace may be empty.
    pub fn new(namespace: &str, labels: &BTreeMap<String, String>, named: Option<Key>) -> Self {
        let owner = labels.get(OWNER_LABEL).and_then(|owner| Some(owner.split_once('_')?.0));
        let in_namespace = |key: Key| {
            if key.namespace.is_empty() { Key { namespace: namespace.to_owned(), ..key } } else { key }
        };
        Self {
            namespaces: owner.into_iter().chain([namespace]).map(str::to_owned).collect(),
            named: named.filter(|key| !key.name.is_empty()).map(in_namespace),
            is_of_site: owner.is_some() || Self::infra_env(namespace, labels).is_some(),
        }
    }

    /// The namespaces whose ClusterDeployments [`Ties::membership`] must be given.
    pub fn namespaces(&self) -> BTreeSet<&str> {
        self.namespaces
            .iter()
            .chain(self.named.iter().map(|key| &key.namespace))
            .map(String::as_str)
            .collect()
    }

    /// Each of `deployments` comes with whether it is installed.
    pub fn membership(&self, deployments: impl IntoIterator<Item = (Key, bool)>) -> Membership {
        let is_named = |key: &Key| self.named.as_ref() == Some(key);
        let own: BTreeMap<_, _> = deployments
            .into_iter()
            .filter(|(key, _)| self.namespaces.contains(&key.namespace) || is_named(key))
            .collect();
        let is_missing = self.named.as_ref().map_or(own.is_empty(), |named| !own.contains_key(named));
        match own.into_iter().find(|(_, is_installed)| *is_installed) {
            Some((cluster, _)) => Membership::Installed(cluster),
            None if self.is_of_site && is_missing => Membership::Unknown,
            None => Membership::Free,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(text: &str) -> Key {
        let (namespace, name) = text.split_once('/').unwrap();
        Key { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    #[test]
    #[rustfmt::skip]
    fn a_host_is_tied_to_its_namespace_its_infra_envs_cluster_and_its_instances_namespace() {
        let installed = |cluster| Membership::Installed(key(cluster));
        let (plain, booted, owned) = (("app", "x"), (INFRA_ENV_LABEL, "env"), (OWNER_LABEL, "west_site"));
        let table: [(_, _, &[_], _); 10] = [
            (plain, None, &[], Membership::Free),
            (plain, None, &[("west/a", true)], Membership::Free),
            (plain, None, &[("east/a", false), ("east/b", true)], installed("east/b")),
            (booted, None, &[], Membership::Unknown),
            (booted, None, &[("east/a", false)], Membership::Free),
            (booted, Some("/b"), &[("east/a", false)], Membership::Unknown),
            (booted, Some("west/a"), &[("west/a", true)], installed("west/a")),
            (booted, Some("west/a"), &[("west/a", false), ("west/b", true)], Membership::Free),
            (owned, None, &[], Membership::Unknown),
            (owned, None, &[("west/site", true)], installed("west/site")),
        ];
        for ((label, value), named, deployments, expected) in table {
            let ties = Ties::new("east", &BTreeMap::from([(label.to_owned(), value.to_owned())]), named.map(key));
            let given = deployments.iter().map(|(name, is_installed)| (key(name), *is_installed));
            let given = given.filter(|(key, _)| ties.namespaces().contains(&*key.namespace));
            assert_eq!(ties.membership(given), expected, "{ties:?} {deployments:?}");
        }
    }
}
