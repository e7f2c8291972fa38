//! Which clusters a policy is bound to.

use std::collections::{BTreeSet, HashMap};

use drover_kubernetes::Id;
use drover_kubernetes::selector::Selector;
use drover_plan::{Clusters, Kind, State, items, text};
use serde_json::{Value, json};

use super::GROUP;
use super::policy::{Policy, enforces};
use crate::selection::{self, Choice, Index};

const CLUSTERS: &str = "cluster.open-cluster-management.io";
pub(super) const MANAGED: Kind = (CLUSTERS, "ManagedCluster");
pub(super) const PLACEMENT: Kind = (CLUSTERS, "Placement");
pub(super) const CLUSTER_SET: Kind = (CLUSTERS, "ManagedClusterSet");
pub(super) const SET_BINDING: Kind = (CLUSTERS, "ManagedClusterSetBinding");
pub(super) const RULE: Kind = ("apps.open-cluster-management.io", "PlacementRule");
pub(super) const BINDING: Kind = (GROUP, "PlacementBinding");
pub(super) const POLICY_SET: Kind = (GROUP, "PolicySet");

/// Where one policy goes.
#[derive(Default)]
pub(super) struct Placed {
    /// Claims, scores and limits on their number are not known, so these are all that it could reach.
    pub clusters: BTreeSet<String>,
    /// Its selectors, as text.
    pub selection: BTreeSet<String>,
    /// Whether a binding overrides it to enforce.
    pub is_enforced: bool,
}

pub(super) struct Placements<'a> {
    state: &'a State,
    clusters: Index<'a>,
    is_live: bool,
    /// The bindings of each policy, by its namespace and name.
    bindings: HashMap<(&'a str, String), Vec<Value>>,
    /// The cluster sets that each namespace may use.
    sets: HashMap<&'a str, Vec<String>>,
}

impl<'a> Placements<'a> {
    pub fn new(state: &'a State, clusters: &'a Clusters, is_live: bool) -> Self {
        let clusters = Index::new(clusters.iter().map(|(name, cluster)| (name.as_str(), &cluster.labels)));
        let mut all = Self { state, clusters, is_live, bindings: HashMap::new(), sets: HashMap::new() };
        for object in state.of_kind(BINDING) {
            let (binding, namespace) = (object.value(), &*object.id().namespace);
            for subject in items(&binding["subjects"]) {
                let members = match text(&subject["kind"]) {
                    "PolicySet" => all
                        .spec(POLICY_SET, namespace, text(&subject["name"]))
                        .unwrap_or_default()["policies"]
                        .clone(),
                    _ => json!([subject["name"]]),
                };
                for name in items(&members) {
                    all.bindings.entry((namespace, text(name).to_owned())).or_default().push(binding.clone());
                }
            }
        }
        for object in state.of_kind(SET_BINDING) {
            all.sets.entry(&object.id().namespace).or_default().push(object.id().name.to_string());
        }
        all
    }

    pub fn of(&self, policy: &Policy) -> Placed {
        let (mut placed, id) = (Placed::default(), policy.object.id());
        for binding in self
            .bindings
            .get(&(&*id.namespace, id.name.to_string()))
            .into_iter()
            .flatten()
            .filter(|_| !policy.is_disabled)
        {
            placed.is_enforced |= enforces(&binding["bindingOverrides"]["remediationAction"]);
            // A restricted binding only overrides, for clusters that another has bound.
            if binding["subFilter"] == "restricted" {
                continue;
            }
            let reference = &binding["placementRef"];
            let kind = if reference["kind"] == RULE.1 { RULE } else { PLACEMENT };
            let Some(spec) = self.spec(kind, &id.namespace, text(&reference["name"])) else { continue };
            let sets = (kind == PLACEMENT).then(|| self.set_selectors(&id.namespace, &spec)).flatten();
            let choice = Choice::new(&spec, sets);
            placed.selection.extend(choice.descriptions());
            placed.clusters.extend(choice.among(&self.clusters, |_, _| true).into_iter().map(str::to_owned));
        }
        placed
    }

    fn spec(&self, (group, kind): Kind, namespace: &str, name: &str) -> Option<Value> {
        Some(self.state.get(&Id::new(group, kind, namespace, name))?.value()["spec"].clone())
    }

    /// What picks the members of each set that a Placement may use. `None` if that does not narrow it.
    fn set_selectors(&self, namespace: &str, placement: &Value) -> Option<Vec<Selector>> {
        let asked: Vec<_> = items(&placement["clusterSets"]).iter().map(text).collect();
        let usable = match self.sets.get(namespace) {
            Some(bound) => bound
                .iter()
                .map(String::as_str)
                .filter(|name| asked.is_empty() || asked.contains(name))
                .collect(),
            None if self.is_live => Vec::new(),
            // Offline, the sets' bindings are often kept elsewhere.
            None if asked.is_empty() => return None,
            None => asked,
        };
        let selectors =
            |name| selection::members(name, &self.spec(CLUSTER_SET, "", name).unwrap_or_default());
        Some(usable.into_iter().flat_map(selectors).collect())
    }
}
