//! Which policies go to which clusters, as the bindings have it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use drover_api::policy::{BoundPlacement, PlacementBinding, Policy, PolicySet};
use drover_kubernetes::Key;
use kube::ResourceExt;

use crate::placement::Clusters;
use crate::replica;

/// The clusters that each placement has chosen, by its kind and key.
pub(crate) type Choices = HashMap<(&'static str, Key), Vec<String>>;

pub(crate) const PLACEMENT: &str = "Placement";
pub(crate) const RULE: &str = "PlacementRule";

/// One policy, as it goes to one cluster.
#[derive(Clone, Debug)]
pub(crate) struct Assignment {
    pub root: Arc<Policy>,
    /// Whether a binding makes it enforce there.
    pub is_overridden: bool,
}

#[derive(Default)]
pub(crate) struct Assignments {
    /// The clusters that they were worked out for.
    pub clusters: Clusters,
    /// The members of each PolicySet.
    pub sets: BTreeMap<Key, Vec<String>>,
    /// What places each Policy.
    pub placements: HashMap<Key, Vec<BoundPlacement>>,
    /// What places each PolicySet.
    pub set_placements: HashMap<Key, Vec<BoundPlacement>>,
    by_cluster: BTreeMap<String, BTreeMap<Key, Assignment>>,
}

impl Assignments {
    pub fn new(
        clusters: Clusters,
        policies: &[Arc<Policy>],
        sets: &[Arc<PolicySet>],
        bindings: &[Arc<PlacementBinding>],
        choices: &Choices,
    ) -> Self {
        let sets = sets.iter().map(|set| (Key::of(&**set), set.spec.policies.clone())).collect();
        let mut all = Self { clusters, sets, ..Self::default() };
        let roots = policies.iter().filter(|policy| replica::is_root(policy));
        let roots: HashMap<_, _> = roots.map(|root| (Key::of(&**root), root)).collect();
        // A restricted binding only overrides, on clusters that another has bound, so those come first.
        let (restricted, plain): (Vec<_>, Vec<_>) =
            bindings.iter().partition(|binding| binding.spec.sub_filter == "restricted");
        for binding in plain.into_iter().chain(restricted) {
            all.bind(binding, &roots, choices);
        }
        all
    }

    fn bind(&mut self, binding: &PlacementBinding, roots: &HashMap<Key, &Arc<Policy>>, choices: &Choices) {
        let (spec, beside) = (&binding.spec, |name: &str| Key { name: name.to_owned(), ..Key::of(binding) });
        let mut placed =
            BoundPlacement { placement_binding: binding.name_any(), ..BoundPlacement::default() };
        let (kind, field) = match spec.placement_ref.kind.as_str() {
            RULE => (RULE, &mut placed.placement_rule),
            PLACEMENT => (PLACEMENT, &mut placed.placement),
            _ => return,
        };
        field.clone_from(&spec.placement_ref.name);
        let chosen = choices.get(&(kind, beside(&spec.placement_ref.name))).map_or(&[][..], Vec::as_slice);
        let enforces =
            spec.binding_overrides.as_ref().is_some_and(|own| replica::enforces(&own.remediation_action));
        for subject in &spec.subjects {
            let mut placed = placed.clone();
            let members = match subject.kind.as_str() {
                "Policy" => vec![subject.name.clone()],
                "PolicySet" => {
                    self.set_placements.entry(beside(&subject.name)).or_default().push(placed.clone());
                    placed.policy_set.clone_from(&subject.name);
                    self.sets.get(&beside(&subject.name)).cloned().unwrap_or_default()
                }
                _ => continue,
            };
            for (key, root) in members.iter().filter_map(|name| roots.get_key_value(&beside(name))) {
                self.placements.entry(key.clone()).or_default().push(placed.clone());
                if root.spec.disabled || replica::obstacle(root).is_some() {
                    continue;
                }
                for cluster in chosen {
                    let assigned = self.by_cluster.entry(cluster.clone()).or_default();
                    if spec.sub_filter != "restricted" || assigned.contains_key(key) {
                        let plain = || Assignment { root: Arc::clone(root), is_overridden: false };
                        assigned.entry(key.clone()).or_insert_with(plain).is_overridden |= enforces;
                    }
                }
            }
        }
    }

    /// A cluster's policies, by namespace and name.
    pub fn of(&self, cluster: &str) -> impl Iterator<Item = &Assignment> {
        self.by_cluster.get(cluster).into_iter().flat_map(BTreeMap::values)
    }

    pub fn get(&self, cluster: &str, policy: &Key) -> Option<&Assignment> {
        self.by_cluster.get(cluster)?.get(policy)
    }

    /// The clusters of each policy that has any.
    pub fn by_policy(&self) -> HashMap<&Key, Vec<&str>> {
        let mut found = HashMap::<_, Vec<_>>::new();
        for (cluster, assigned) in &self.by_cluster {
            assigned.keys().for_each(|key| found.entry(key).or_default().push(cluster.as_str()));
        }
        found
    }

    /// The clusters whose copies may have to change.
    pub fn changed_since<'a>(&'a self, before: &'a Self) -> BTreeSet<&'a String> {
        let is_same = |cluster: &str| {
            let version = |all: &Self| all.clusters.get(cluster).map(|each| each.resource_version());
            version(self) == version(before)
                && self.of(cluster).count() == before.of(cluster).count()
                && self.of(cluster).zip(before.of(cluster)).all(|(new, old)| new.is_same(old))
        };
        let all = self.clusters.keys().chain(before.clusters.keys());
        let are_sets_same = self.sets == before.sets;
        all.filter(|cluster| !(are_sets_same && is_same(cluster))).collect()
    }
}

impl Assignment {
    /// The original's status is of no concern to a copy.
    fn is_same(&self, other: &Self) -> bool {
        let (this, that) = (&self.root.metadata, &other.root.metadata);
        self.is_overridden == other.is_overridden
            && (&this.uid, this.generation) == (&that.uid, that.generation)
            && (&this.labels, &this.annotations) == (&that.labels, &that.annotations)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{binding, fleet, key, object, policy};

    fn assigned(root: Value, bindings: &[Arc<PlacementBinding>]) -> Assignments {
        let choices = [("one", ["a", "b"]), ("two", ["b", "c"])];
        let choices = choices.map(|(name, chosen)| ((RULE, key(name)), chosen.map(str::to_owned).to_vec()));
        let sets = [object("set", json!({"spec": {"policies": ["p", "absent"]}}))];
        Assignments::new(fleet(&["a", "b", "c"]), &[policy("p", root)], &sets, bindings, &choices.into())
    }

    #[test]
    fn bindings_add_up_and_a_restricted_one_only_overrides() {
        let enforce = json!({"bindingOverrides": {"remediationAction": "Enforce"}});
        let restricted =
            json!({"bindingOverrides": {"remediationAction": "enforce"}, "subFilter": "restricted"});
        let set = json!({"subjects": [{"apiGroup": "", "kind": "PolicySet", "name": "set"}]});
        let elsewhere = json!({"metadata": {"namespace": "other"}});
        let plain = || binding("one", "p", json!({}));
        for (root, bindings, expected) in [
            (json!({}), vec![plain()], "a b"),
            (json!({}), vec![binding("two", "", set)], "b c"),
            (json!({}), vec![plain(), binding("two", "p", enforce)], "a b! c!"),
            (json!({}), vec![binding("two", "p", restricted), plain()], "a b!"),
            (json!({}), vec![binding("absent", "p", json!({})), binding("one", "p", elsewhere)], ""),
            (json!({"spec": {"disabled": true}}), vec![plain()], ""),
            (json!({"metadata": {"labels": {replica::ROOT_LABEL: "x"}}}), vec![plain()], ""),
        ] {
            let all = assigned(root, &bindings);
            let shown = |name| {
                Some(format!("{name}{}", if all.get(name, &key("p"))?.is_overridden { "!" } else { "" }))
            };
            assert_eq!(Vec::from_iter(["a", "b", "c"].into_iter().filter_map(shown)).join(" "), expected);
        }
    }

    #[test]
    fn an_edit_wakes_the_policys_clusters_and_a_new_status_wakes_none() {
        let with = |root| assigned(root, &[binding("one", "p", json!({}))]);
        let woken = |root| with(root).changed_since(&with(json!({}))).len();
        assert_eq!(woken(json!({"metadata": {"generation": 2}})), 2);
        assert_eq!(woken(json!({"status": {"compliant": "Compliant"}})), 0);
    }
}
