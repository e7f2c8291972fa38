//! Which clusters a policy is bound to.

use std::collections::{BTreeSet, HashMap};

use drover_kubernetes::Id;
use drover_kubernetes::selector::Selector;
use drover_plan::{Clusters, Kind, State, items, labels, text};
use serde_json::{Value, json};

use super::GROUP;
use super::policy::{Policy, enforces};

const CLUSTERS: &str = "cluster.open-cluster-management.io";
pub(super) const MANAGED: Kind = (CLUSTERS, "ManagedCluster");
pub(super) const PLACEMENT: Kind = (CLUSTERS, "Placement");
pub(super) const CLUSTER_SET: Kind = (CLUSTERS, "ManagedClusterSet");
pub(super) const SET_BINDING: Kind = (CLUSTERS, "ManagedClusterSetBinding");
pub(super) const RULE: Kind = ("apps.open-cluster-management.io", "PlacementRule");
pub(super) const BINDING: Kind = (GROUP, "PlacementBinding");
pub(super) const POLICY_SET: Kind = (GROUP, "PolicySet");

const SET_LABEL: &str = "cluster.open-cluster-management.io/clusterset";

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
    clusters: &'a Clusters,
    is_live: bool,
    /// The bindings of each policy, by its namespace and name.
    bindings: HashMap<(&'a str, String), Vec<Value>>,
    /// The cluster sets that each namespace may use.
    sets: HashMap<&'a str, Vec<String>>,
    /// The clusters that have each label and value, so that a policy for each site is not tried on every site.
    index: HashMap<(&'a str, &'a str), Vec<&'a String>>,
}

impl<'a> Placements<'a> {
    pub fn new(state: &'a State, clusters: &'a Clusters, is_live: bool) -> Self {
        let (bindings, sets, index) = Default::default();
        let mut all = Self { state, clusters, is_live, bindings, sets, index };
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
        for (name, cluster) in clusters {
            cluster
                .labels
                .iter()
                .for_each(|(key, value)| all.index.entry((key, value)).or_default().push(name));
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
            let predicates = items(&spec["predicates"])
                .iter()
                .map(|each| &each["requiredClusterSelector"]["labelSelector"]);
            let mut selectors: Vec<_> = predicates.collect();
            selectors.extend(selectors.is_empty().then_some(&spec["clusterSelector"]));
            let named: Vec<_> = items(&spec["clusters"]).iter().map(|each| text(&each["name"])).collect();
            let sets = (kind == PLACEMENT).then(|| self.set_selectors(&id.namespace, &spec)).flatten();
            for raw in selectors {
                let Some(selector) = parse(raw) else { continue };
                let description =
                    if selector.is_empty() { "an empty selector".to_owned() } else { selector.to_string() };
                placed.selection.insert(if named.is_empty() {
                    description
                } else {
                    format!("the names {}", named.join(", "))
                });
                let is_picked = |name: &&String| {
                    let picks = |selector: &Selector| {
                        selector.is_empty()
                            || self.clusters.get(*name).is_some_and(|each| selector.picks(&each.labels))
                    };
                    picks(&selector)
                        && (named.is_empty() || named.contains(&name.as_str()))
                        && sets.as_ref().is_none_or(|sets| sets.iter().any(picks))
                };
                placed.clusters.extend(self.candidates(raw).into_iter().filter(is_picked).cloned());
            }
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
        let selectors = |name: &str| {
            let own = self.spec(CLUSTER_SET, "", name).unwrap_or_default()["clusterSelector"].clone();
            let member = json!({"matchLabels": {SET_LABEL: name}});
            match name {
                _ if own["selectorType"] == "LabelSelector" => vec![own["labelSelector"].clone()],
                "global" => vec![Value::Null],
                "default" => vec![
                    member,
                    json!({"matchExpressions": [{"key": SET_LABEL, "operator": "DoesNotExist"}]}),
                ],
                _ => vec![member],
            }
        };
        Some(usable.into_iter().flat_map(selectors).filter_map(|raw| parse(&raw)).collect())
    }

    /// The clusters that pass the selector's narrowest term.
    fn candidates(&self, selector: &Value) -> Vec<&'a String> {
        let exact = labels(&selector["matchLabels"]).into_iter().map(|(key, value)| (key, vec![value]));
        let lists = items(&selector["matchExpressions"]).iter().filter(|term| term["operator"] == "In");
        let lists = lists.map(|term| {
            (
                text(&term["key"]).to_owned(),
                items(&term["values"]).iter().map(|each| text(each).to_owned()).collect(),
            )
        });
        let terms: Vec<(String, Vec<String>)> = exact.chain(lists).collect();
        let index: &HashMap<(&str, &str), Vec<&'a String>> = &self.index;
        let having = terms.iter().map(|(key, values)| {
            values.iter().filter_map(|value| index.get(&(key.as_str(), value.as_str()))).collect::<Vec<_>>()
        });
        match having.min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>()) {
            Some(lists) => lists.into_iter().flatten().copied().collect(),
            None => self.clusters.keys().collect(),
        }
    }
}

/// An absent selector picks every cluster, and one that is not valid picks none.
fn parse(selector: &Value) -> Option<Selector> {
    let selector = if selector.is_null() { json!({}) } else { selector.clone() };
    Selector::new(&serde_json::from_value(selector).ok()?).ok()
}
