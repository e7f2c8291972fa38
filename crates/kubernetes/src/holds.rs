//! Destruction that waits for a person's approval.
//!
//! Whoever would destroy something shows what would be lost, with a [`digest`] of it. An approval is that digest
//! in an annotation on the owner, so it covers what was shown and nothing later.

use std::collections::{BTreeMap, HashSet};

use aws_lc_rs::digest::{Context, SHA256};

use crate::Id;

/// On an owner: the digests that have been approved, separated by commas.
pub const APPROVAL: &str = "drover.dev/approved";

/// On an owner: [`Limits::count`].
pub const COUNT_LIMIT: &str = "drover.dev/hold-above-count";

/// On an owner: [`Limits::percent`].
pub const PERCENT_LIMIT: &str = "drover.dev/hold-above-percent";

const CLUSTER: &str = "a cluster";
const HOST: &str = "a host";

/// The kinds whose deletion cannot be undone by applying them again, each with what it takes along.
const PRECIOUS: [(&str, &str, &str); 16] = [
    ("hive.openshift.io", "ClusterDeployment", CLUSTER),
    ("extensions.hive.openshift.io", "AgentClusterInstall", CLUSTER),
    ("extensions.hive.openshift.io", "ImageClusterInstall", CLUSTER),
    ("siteconfig.open-cluster-management.io", "ClusterInstance", CLUSTER),
    ("cluster.open-cluster-management.io", "ManagedCluster", CLUSTER),
    ("hypershift.openshift.io", "HostedCluster", CLUSTER),
    ("hypershift.openshift.io", "NodePool", HOST),
    ("metal3.io", "BareMetalHost", HOST),
    ("agent-install.openshift.io", "Agent", HOST),
    ("machine.openshift.io", "MachineSet", "its machines"),
    ("machine.openshift.io", "Machine", "a machine"),
    ("", "Node", "a node"),
    ("", "Namespace", "everything in it"),
    ("apiextensions.k8s.io", "CustomResourceDefinition", "every object of its kind"),
    ("", "PersistentVolume", "a volume"),
    ("", "PersistentVolumeClaim", "a volume"),
];

/// What is lost with an object of this kind, if that is more than the object.
pub fn loss(id: &Id) -> Option<&'static str> {
    PRECIOUS.iter().find(|(group, kind, _)| id.is(group, kind)).map(|(.., loss)| *loss)
}

/// Whether this is a site's cluster or one of its hosts.
pub fn is_site(id: &Id) -> bool {
    matches!(loss(id), Some(CLUSTER | HOST))
}

/// Deletions are held when they are over both of these.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// A number of objects.
    pub count: usize,
    /// A share of all that the owner has.
    pub percent: f64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { count: 20, percent: 100.0 / 3.0 }
    }
}

/// An annotation that sets a limit and is not one.
#[derive(Debug, thiserror::Error)]
#[error("the annotation {0} must be {1}")]
pub struct InvalidLimit(&'static str, &'static str);

impl Limits {
    /// The limits that an owner's annotations set.
    pub fn of(annotations: &BTreeMap<String, String>) -> Result<Self, InvalidLimit> {
        let mut limits = Self::default();
        if let Some(text) = annotations.get(COUNT_LIMIT) {
            limits.count = text.parse().map_err(|_| InvalidLimit(COUNT_LIMIT, "a whole number"))?;
        }
        if let Some(text) = annotations.get(PERCENT_LIMIT) {
            let percent = text.parse().ok().filter(|percent| (0.0..=100.0).contains(percent));
            limits.percent = percent.ok_or(InvalidLimit(PERCENT_LIMIT, "a number from 0 to 100"))?;
        }
        Ok(limits)
    }

    fn are_exceeded(self, leaving: usize, total: usize) -> bool {
        leaving > self.count && 100.0 * leaving as f64 / total as f64 > self.percent
    }
}

/// An object that would be deleted.
#[derive(Clone, Copy, Debug)]
pub struct Leaving<'a> {
    /// Which one.
    pub id: &'a Id,
    /// The file that it came from, if that is known.
    pub source: Option<&'a str>,
    /// Whether its own options ask for an approval.
    pub asks: bool,
}

/// Why an object is held, from the most telling reason to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    /// Deleting it loses this.
    Loses(&'static str),
    /// Its options ask for an approval.
    Asks,
    /// It belongs with a site or a namespace that is held, which is kept whole.
    Belongs,
    /// Too much would go at once.
    TooMany,
}

impl std::fmt::Display for Reason {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Loses(loss) => write!(f, "{loss} would be lost"),
            Self::Asks => f.write_str("its options ask for an approval"),
            Self::Belongs => f.write_str("it belongs with something that is held"),
            Self::TooMany => f.write_str("too much would go at once"),
        }
    }
}

/// For each of `leaving`, why it is held, if it is. `staying` counts the owner's other objects.
pub fn decide(leaving: &[Leaving<'_>], staying: usize, limits: Limits) -> Vec<Option<Reason>> {
    let sites = || leaving.iter().filter(|each| is_site(each.id));
    let files: HashSet<_> = sites().filter_map(|each| each.source).collect();
    // A ManagedCluster has no namespace, but owns the one of its name.
    let of_site = |id: &'_ Id| if id.namespace.is_empty() { id.name.clone() } else { id.namespace.clone() };
    let held_namespaces =
        leaving.iter().filter(|each| each.id.is("", "Namespace")).map(|each| each.id.name.clone());
    let namespaces: HashSet<_> = sites().map(|each| of_site(each.id)).chain(held_namespaces).collect();
    let is_too_many = limits.are_exceeded(leaving.len(), leaving.len() + staying);
    let reason = |each: &Leaving<'_>| {
        let belongs =
            namespaces.contains(&each.id.namespace) || each.source.is_some_and(|file| files.contains(file));
        (loss(each.id).map(Reason::Loses))
            .or(each.asks.then_some(Reason::Asks))
            .or(belongs.then_some(Reason::Belongs))
            .or(is_too_many.then_some(Reason::TooMany))
    };
    leaving.iter().map(reason).collect()
}

/// Whether deleting it is held by its own controller too, unless it bears the [`digest`] of its own UID.
pub fn holds_its_parts(id: &Id) -> bool {
    id.is("siteconfig.open-cluster-management.io", "ClusterInstance")
}

/// Names a held set by its objects' UIDs, so that a later object of the same name is not covered. An owner
/// may add a word that tells this hold from an earlier one.
pub fn digest<'a>(uids: impl IntoIterator<Item = &'a str>) -> String {
    let mut uids: Vec<_> = uids.into_iter().collect();
    uids.sort_unstable();
    let mut context = Context::new(&SHA256);
    uids.iter().flat_map(|uid| [uid.as_bytes(), b"\n"]).for_each(|bytes| context.update(bytes));
    hex::encode(&context.finish().as_ref()[..12])
}

/// Whether an owner's annotations approve the set that has this digest.
pub fn is_approved(annotations: &BTreeMap<String, String>, digest: &str) -> bool {
    annotations.get(APPROVAL).is_some_and(|list| list.split(',').any(|each| each.trim() == digest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reasons(objects: &[(Id, &str)], staying: usize) -> Vec<Option<Reason>> {
        let leaving: Vec<_> =
            objects.iter().map(|(id, file)| Leaving { id, source: Some(file), asks: false }).collect();
        decide(&leaving, staying, Limits::default())
    }

    #[test]
    fn many_deletions_are_held_only_if_they_are_also_over_a_third() {
        for (leaving, staying, is_held) in [(20, 0, false), (21, 41, true), (21, 42, false)] {
            let maps: Vec<_> =
                (0..leaving).map(|n| (Id::new("", "ConfigMap", "a", &n.to_string()), "a.yaml")).collect();
            assert_eq!(reasons(&maps, staying), vec![is_held.then_some(Reason::TooMany); leaving]);
        }
    }

    #[test]
    fn a_site_is_held_with_all_from_its_file_and_in_its_namespace() {
        let objects = [
            (Id::new("cluster.open-cluster-management.io", "ManagedCluster", "", "east"), "east.yaml"),
            (Id::new("hive.openshift.io", "ClusterImageSet", "", "release"), "east.yaml"),
            (Id::new("", "Secret", "east", "bmc"), "secrets.yaml"),
            (Id::new("", "Secret", "west", "bmc"), "secrets.yaml"),
            (Id::new("machine.openshift.io", "MachineSet", "machines", "a"), "fleet.yaml"),
            (Id::new("", "ConfigMap", "machines", "a"), "fleet.yaml"),
        ];
        let belongs = Some(Reason::Belongs);
        let expected =
            [Some(Reason::Loses(CLUSTER)), belongs, belongs, None, Some(Reason::Loses("its machines")), None];
        assert_eq!(reasons(&objects, 100), expected);
    }

    #[test]
    fn an_approval_covers_one_set_in_any_order() {
        let approval = BTreeMap::from([(APPROVAL.to_owned(), format!("earlier, {}", digest(["a", "b"])))]);
        assert!(is_approved(&approval, &digest(["b", "a"])));
        assert!(
            ![&["a"][..], &["a", "b", "c"], &["ab"]]
                .iter()
                .any(|set| is_approved(&approval, &digest(set.iter().copied())))
        );
    }
}
