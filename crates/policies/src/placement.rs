//! The clusters that each Placement and PlacementRule chooses, and what their statuses say.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_api::policy::{
    Decision, ManagedClusterSet, ManagedClusterSetBinding, Placement, PlacementRule, PlacementRuleStatus,
    PlacementSpec, PlacementStatus,
};
use drover_api::site::{ClusterTaint, ManagedCluster};
use drover_api::{Condition, Status};
use drover_kubernetes::conditions;
use drover_manifest::counted;
use drover_plan::{Labels, items};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::selection::{self, BUILT_IN_SETS, Choice, Index};

/// The hub's clusters, by name.
pub(crate) type Clusters = BTreeMap<String, Arc<ManagedCluster>>;

/// The clusters with `vendor: auto-detect` filled in. Writing that to the hub would put their sites out of sync.
pub(crate) fn with_vendors(clusters: &Clusters) -> Clusters {
    let mut detected = clusters.clone();
    for cluster in detected.values_mut() {
        let mut claims = cluster.status.iter().flat_map(|status| &status.cluster_claims);
        let product = claims.find(|claim| claim.name == "product.open-cluster-management.io");
        let is_open = cluster.labels().get("vendor").is_none_or(|vendor| vendor == "auto-detect");
        if let Some(vendor) = product.filter(|_| is_open).map(|claim| claim.value.clone()) {
            Arc::make_mut(cluster).labels_mut().insert("vendor".to_owned(), vendor);
        }
    }
    detected
}

/// Leaves out those that are being detached.
pub(crate) fn by_name(clusters: Vec<Arc<ManagedCluster>>) -> Clusters {
    let staying = clusters.into_iter().filter(|cluster| cluster.metadata.deletion_timestamp.is_none());
    staying.map(|cluster| (cluster.name_any(), cluster)).collect()
}

pub(crate) fn is_available(cluster: &ManagedCluster) -> bool {
    cluster.spec.hub_accepts_client
        && conditions::holding(conditions_of(cluster), "ManagedClusterConditionAvailable").is_some()
}

pub(crate) fn claims(cluster: &ManagedCluster) -> Labels {
    let claims = cluster.status.iter().flat_map(|status| &status.cluster_claims);
    claims.map(|claim| (claim.name.clone(), claim.value.clone())).collect()
}

fn conditions_of(cluster: &ManagedCluster) -> &[Condition] {
    cluster.status.as_ref().map_or(&[], |status| &status.conditions)
}

/// What there is to choose from.
pub(crate) struct Fleet<'a> {
    clusters: &'a Clusters,
    index: Index<'a>,
    /// The spec of each set.
    sets: BTreeMap<String, Value>,
    /// The sets that each namespace may use.
    bound: BTreeMap<String, Vec<String>>,
    now: Timestamp,
}

impl<'a> Fleet<'a> {
    pub fn new(
        clusters: &'a Clusters,
        sets: &[Arc<ManagedClusterSet>],
        bindings: &[Arc<ManagedClusterSetBinding>],
        now: Timestamp,
    ) -> Self {
        let built_in = BUILT_IN_SETS.into_iter().map(|name| (name.to_owned(), Value::Null));
        let sets: BTreeMap<_, _> =
            built_in.chain(sets.iter().map(|set| (set.name_any(), json!(set.spec)))).collect();
        let mut bound = BTreeMap::<_, Vec<_>>::new();
        for binding in bindings.iter().filter(|binding| unbound(binding, &sets).is_none()) {
            bound.entry(binding.namespace().unwrap_or_default()).or_default().push(binding.name_any());
        }
        let index = Index::new(clusters.iter().map(|(name, cluster)| (name.as_str(), cluster.labels())));
        Self { clusters, index, sets, bound, now }
    }

    /// A Placement's choice and status. Where its number is limited, it prefers those that it chose `before`.
    pub fn place(&self, placement: &Placement, before: &BTreeSet<String>) -> (Vec<String>, PlacementStatus) {
        let (spec, raw) = (&placement.spec, json!(placement.spec));
        let bound = self.bound.get(&placement.namespace().unwrap_or_default()).map_or(&[][..], Vec::as_slice);
        let usable =
            bound.iter().filter(|name| spec.cluster_sets.is_empty() || spec.cluster_sets.contains(name));
        let usable: Vec<_> =
            usable.filter_map(|name| Some(selection::members(name, self.sets.get(name)?))).collect();
        let members = usable.concat();
        let choice = Choice::new(&raw, Some(members.clone()));
        let fault = misconfiguration(&raw, &choice);
        let mut reached = choice.among(&self.index, |predicate, name| {
            self.clusters.get(name).is_some_and(|cluster| {
                has_claims(cluster, &predicate["claimSelector"])
                    && cluster
                        .spec
                        .taints
                        .iter()
                        .all(|taint| self.is_tolerated(taint, spec, before.contains(name)))
            })
        });
        reached.retain(|_| fault.is_none());
        let chosen = limited(reached, spec.number_of_clusters, before);

        let is_short = spec.number_of_clusters.is_some_and(|wanted| count(chosen.len()) < wanted);
        let has = format!("it has chosen {}", counted(chosen.len(), "cluster"));
        let (reason, message) = match chosen.len() {
            _ if bound.is_empty() => (
                "NoManagedClusterSetBindings",
                "no ManagedClusterSetBinding offers a set to its namespace".into(),
            ),
            _ if usable.is_empty() => {
                ("NoIntersection", "none of its clusterSets is bound to its namespace".into())
            }
            0 if self.index.count(&members) == 0 => {
                ("AllManagedClusterSetsEmpty", "its sets are empty".into())
            }
            0 => ("NoManagedClusterMatched", "no cluster passes its predicates and tolerations".into()),
            _ if is_short => ("NotAllDecisionsScheduled", format!("{has}, and no more pass")),
            _ if spec.number_of_clusters.is_some() => {
                ("AllDecisionsScheduled", format!("{has}, by name and not by score"))
            }
            _ => ("AllDecisionsScheduled", has),
        };
        let mut status = placement.status.clone().unwrap_or_default();
        status.number_of_selected_clusters = Some(count(chosen.len()));
        let (all, verdict) =
            (&mut status.conditions, if fault.is_some() { "Misconfigured" } else { "Succeedconfigured" });
        conditions::set(
            all,
            "PlacementMisconfigured",
            Some(fault.is_some()),
            verdict,
            fault.unwrap_or_default(),
            self.now,
        );
        conditions::set(
            all,
            "PlacementSatisfied",
            Some(reason == "AllDecisionsScheduled"),
            reason,
            &message,
            self.now,
        );
        (chosen, status)
    }

    /// A PlacementRule's choice and status.
    pub fn rule(&self, rule: &PlacementRule) -> (Vec<String>, PlacementRuleStatus) {
        let mut status = rule.status.clone().unwrap_or_default();
        let before = status.decisions.iter().map(|decision| decision.cluster_name.clone()).collect();
        let mut reached = Choice::new(&json!(rule.spec), None).among(&self.index, |_, _| true);
        reached.retain(|name| {
            let all = self.clusters.get(*name).map_or(&[][..], |cluster| conditions_of(cluster));
            let mut wanted = rule.spec.cluster_conditions.iter();
            wanted.all(|wanted| {
                conditions::find(all, &wanted.kind).is_some_and(|found| found.status == wanted.status)
            })
        });
        let chosen = limited(reached, rule.spec.cluster_replicas, &before);
        let decision = |name: &String| Decision {
            cluster_name: name.clone(),
            cluster_namespace: name.clone(),
            ..Decision::default()
        };
        status.decisions = chosen.iter().map(decision).collect();
        (chosen, status)
    }

    pub fn set_status(&self, set: &ManagedClusterSet) -> Status {
        let size = self.index.count(&selection::members(&set.name_any(), &json!(set.spec)));
        let reason = if size == 0 { "NoClusterMatched" } else { "ClustersSelected" };
        let mut status = set.status.clone().unwrap_or_default();
        let message = format!("it has {}", counted(size, "cluster"));
        conditions::set(
            &mut status.conditions,
            "ClusterSetEmpty",
            Some(size == 0),
            reason,
            &message,
            self.now,
        );
        status
    }

    pub fn binding_status(&self, binding: &ManagedClusterSetBinding) -> Status {
        let fault = unbound(binding, &self.sets);
        let (reason, message) = fault.map_or(("ClusterSetBound", ""), |fault| ("ClusterSetNotFound", fault));
        let mut status = binding.status.clone().unwrap_or_default();
        conditions::set(&mut status.conditions, "Bound", Some(fault.is_none()), reason, message, self.now);
        status
    }

    fn is_tolerated(&self, taint: &ClusterTaint, spec: &PlacementSpec, was_chosen: bool) -> bool {
        let age = taint.time_added.as_ref().map_or(0, |time| self.now.duration_since(time.0).as_secs());
        taint.effect == "PreferNoSelect"
            || (taint.effect == "NoSelectIfNew" && was_chosen)
            || spec.tolerations.iter().any(|each| {
                (each.effect.is_empty() || each.effect == taint.effect)
                    && (each.key.is_empty() || each.key == taint.key)
                    && (each.operator == "Exists" || each.value == taint.value)
                    && each.toleration_seconds.is_none_or(|seconds| age < seconds)
            })
    }
}

fn unbound(binding: &ManagedClusterSetBinding, sets: &BTreeMap<String, Value>) -> Option<&'static str> {
    if binding.spec.cluster_set != binding.name_any() {
        return Some("spec.clusterSet must be the binding's own name");
    }
    (!sets.contains_key(&binding.spec.cluster_set)).then_some("there is no ManagedClusterSet of that name")
}

fn misconfiguration(spec: &Value, choice: &Choice<'_>) -> Option<&'static str> {
    let mut predicates = items(&spec["predicates"]).iter().map(|each| &each["requiredClusterSelector"]);
    if predicates.clone().any(|each| !items(&each["celSelector"]["celExpressions"]).is_empty()) {
        return Some("drover does not evaluate celSelector, so it chooses no cluster");
    }
    let is_valid =
        choice.is_valid() && predicates.all(|each| selection::parse(&each["claimSelector"]).is_some());
    (!is_valid).then_some("a selector has an unknown operator, or values that do not suit its operator")
}

fn has_claims(cluster: &ManagedCluster, selector: &Value) -> bool {
    selector.is_null() || selection::parse(selector).is_some_and(|by| selection::picks(&by, &claims(cluster)))
}

fn limited(reached: BTreeSet<&str>, most: Option<i32>, before: &BTreeSet<String>) -> Vec<String> {
    let mut chosen: Vec<_> = reached.into_iter().map(str::to_owned).collect();
    if let Some(most) = most {
        chosen.sort_by_key(|name| !before.contains(name));
        chosen.truncate(usize::try_from(most).unwrap_or(0));
        chosen.sort();
    }
    chosen
}

fn count(number: usize) -> i32 {
    i32::try_from(number).unwrap_or(i32::MAX)
}
