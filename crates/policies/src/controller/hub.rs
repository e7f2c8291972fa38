//! The passes over the hub as a whole: where policies go, and then how far they have got.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use drover_api::policy::{
    ConfigurationPolicy, ConfigurationPolicyStatus, Decision, ManagedClusterSet, ManagedClusterSetBinding,
    ObjectCompliance, Placement, PlacementDecision, PlacementDecisionSpec, PlacementRule,
    PlacementRuleStatus, Policy, PolicySet,
};
use drover_kubernetes::{Cluster, Error, Key, Next, conditions};
use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use tokio::time::Instant;

use super::{Shared, attempt_all, upgrades, write_statuses};
use crate::assignments::{Assignments, Choices, PLACEMENT, RULE};
use crate::placement::{self, Fleet};
use crate::{compliance, replica};

pub(super) const PLACE: &str = "placements";
pub(super) const PROGRESS: &str = "policies";

/// A sync changes many objects, and one pass can serve them all.
const GATHER: Duration = Duration::from_millis(100);

/// Placing looks at every cluster, so a rest of this many times what it took follows. Otherwise a change to each
/// cluster of a fleet would cost the square of its size.
const REST_FACTOR: u32 = 30;
const LONGEST_REST: Duration = Duration::from_secs(1);

/// A toleration can run out with no object changing.
const TOLERATION_CHECK: Duration = Duration::from_secs(10);

const DECISION_LABEL: &str = "cluster.open-cluster-management.io/placement";

/// As upstream divides them.
const CLUSTERS_PER_DECISION: usize = 100;

/// The objects that are to have another status, and the decisions that are to be written or deleted.
#[derive(Default)]
pub(super) struct Writes {
    placements: Vec<Placement>,
    rules: Vec<PlacementRule>,
    sets: Vec<ManagedClusterSet>,
    bindings: Vec<ManagedClusterSetBinding>,
    decisions: Vec<PlacementDecision>,
    surplus: Vec<Arc<PlacementDecision>>,
    has_timed_tolerations: bool,
}

/// Adds a copy of an object to a list, if it is to have another status.
macro_rules! note {
    ($list:expr, $object:expr, $status:expr) => {{
        let status = Some($status);
        if $object.status != status {
            let mut changed = Arc::unwrap_or_clone($object);
            changed.status = status;
            $list.push(changed);
        }
    }};
}

pub(super) async fn pass(shared: &Shared, key: Key) -> Result<Next, Error> {
    tokio::time::sleep(GATHER).await;
    let hub = &shared.hub;
    if key.name == PROGRESS {
        let (reported, next) = tokio::join!(report(shared), upgrades::advance(shared));
        return reported.and(next);
    }
    let started = Instant::now();
    let writes = assign(shared);
    let rested = started + (REST_FACTOR * started.elapsed()).min(LONGEST_REST);
    let outcomes = [
        attempt_all(writes.decisions.into_iter().map(|each| write_decision(hub, each)).collect()).await,
        attempt_all(writes.surplus.iter().map(|each| hub.delete(&**each)).collect()).await,
        write_statuses(hub, writes.placements).await,
        write_statuses(hub, writes.rules).await,
        write_statuses(hub, writes.sets).await,
        write_statuses(hub, writes.bindings).await,
    ];
    tokio::time::sleep_until(rested).await;
    outcomes.into_iter().collect::<Result<(), _>>()?;
    Ok(if writes.has_timed_tolerations { Next::After(TOLERATION_CHECK) } else { Next::OnChange })
}

/// Works out where every policy goes, from specs, so that a hub restored with no status loses nothing.
pub(super) fn assign(shared: &Shared) -> Writes {
    let hub = &shared.hub;
    let clusters = placement::by_name(hub.cache().list());
    let (sets, bindings) = (hub.cache().list(), hub.cache().list());
    let detected = placement::with_vendors(&clusters);
    let fleet = Fleet::new(&detected, &sets, &bindings, Timestamp::now());
    let (mut writes, mut choices, mut decisions) =
        (Writes::default(), Choices::new(), HashMap::<_, Vec<_>>::new());
    for decision in hub.cache::<PlacementDecision>().list() {
        if let Some(name) = decision.labels().get(DECISION_LABEL).cloned() {
            decisions.entry(Key { name, ..Key::of(&*decision) }).or_default().push(decision);
        }
    }
    for placement in hub.cache::<Placement>().list() {
        let key = Key::of(&*placement);
        let existing = decisions.remove(&key).unwrap_or_default();
        let listed = existing.iter().flat_map(|each| &each.status).flat_map(|status| &status.decisions);
        let before: BTreeSet<_> = listed.map(|each| each.cluster_name.clone()).collect();
        let (chosen, status) = fleet.place(&placement, &before);
        writes.list_decisions(&placement, &chosen, existing);
        writes.has_timed_tolerations |=
            placement.spec.tolerations.iter().any(|each| each.toleration_seconds.is_some());
        choices.insert((PLACEMENT, key), chosen);
        note!(writes.placements, placement, status);
    }
    for rule in hub.cache::<PlacementRule>().list() {
        let (chosen, status) = fleet.rule(&rule);
        choices.insert((RULE, Key::of(&*rule)), chosen);
        note!(writes.rules, rule, status);
    }
    sets.into_iter().for_each(|set| note!(writes.sets, set, fleet.set_status(&set)));
    bindings.into_iter().for_each(|binding| note!(writes.bindings, binding, fleet.binding_status(&binding)));

    let new = Arc::new(Assignments::new(
        clusters,
        &hub.cache().list(),
        &hub.cache().list(),
        &hub.cache().list(),
        &choices,
    ));
    let old = std::mem::replace(&mut *shared.assignments.lock(), new.clone());
    new.changed_since(&old).into_iter().for_each(|cluster| shared.clusters.add(Key::named(cluster)));
    shared.overall.add(Key::named(PROGRESS));
    writes
}

impl Writes {
    fn list_decisions(
        &mut self,
        placement: &Placement,
        chosen: &[String],
        mut existing: Vec<Arc<PlacementDecision>>,
    ) {
        if placement.metadata.deletion_timestamp.is_some() {
            return;
        }
        let parts = chosen.chunks(CLUSTERS_PER_DECISION).chain(chosen.is_empty().then_some(chosen));
        for (number, part) in (1..).zip(parts) {
            let name = format!("{}-decision-{number}", placement.name_any());
            let found =
                existing.iter().position(|each| each.name_any() == name).map(|at| existing.swap_remove(at));
            let decision = found.unwrap_or_else(|| {
                let mut new = PlacementDecision::new(&name, PlacementDecisionSpec {});
                new.metadata.namespace = placement.namespace();
                new.labels_mut().insert(DECISION_LABEL.to_owned(), placement.name_any());
                new.owner_references_mut().extend(placement.controller_owner_ref(&()));
                Arc::new(new)
            });
            let decisions = part
                .iter()
                .map(|name| Decision { cluster_name: name.clone(), ..Decision::default() })
                .collect();
            note!(
                self.decisions,
                decision,
                PlacementRuleStatus { decisions, ..PlacementRuleStatus::default() }
            );
        }
        self.surplus.extend(existing);
    }
}

/// One that is new gets its status on the pass that its creation brings.
async fn write_decision(hub: &Cluster, decision: PlacementDecision) -> Result<(), Error> {
    match decision.metadata.uid {
        Some(_) => hub.update_status(&decision).await.map(drop),
        None => hub.create(&decision).await.map(drop),
    }
}

/// Adds the copies' verdicts up in the originals and their sets.
async fn report(shared: &Shared) -> Result<(), Error> {
    let (hub, assignments) = (&shared.hub, shared.assignments());
    let (policies, by_policy) = (hub.cache::<Policy>(), assignments.by_policy());
    let mut roots = Vec::new();
    for root in policies.list().into_iter().filter(|policy| replica::is_root(policy)) {
        let key = Key::of(&*root);
        let verdict =
            |cluster: &str| replica::verdict_on(&root, &*policies.get(&replica::key(&root, cluster))?);
        let verdicts: Vec<_> =
            by_policy.get(&key).into_iter().flatten().map(|name| (*name, verdict(name))).collect();
        let placements = assignments.placements.get(&key).cloned().unwrap_or_default();
        note!(roots, root, compliance::root_status(&root, placements, &verdicts));
    }
    let mut sets = Vec::new();
    for set in hub.cache::<PolicySet>().list() {
        let key = Key::of(&*set);
        let placements = assignments.set_placements.get(&key).cloned().unwrap_or_default();
        let member = |name: &str| policies.get(&Key { name: name.to_owned(), ..key.clone() });
        note!(sets, set, compliance::set_status(&set, placements, member));
    }
    let mut loose = Vec::new();
    for rule in hub.cache::<ConfigurationPolicy>().list().into_iter().filter(|rule| rule.status.is_none()) {
        note!(loose, rule, unevaluated());
    }
    write_statuses(hub, roots)
        .await
        .and(write_statuses(hub, sets).await)
        .and(write_statuses(hub, loose).await)
}

/// Evaluating a ConfigurationPolicy on the hub itself would lend the controller's rights to whoever wrote it.
fn unevaluated() -> ConfigurationPolicyStatus {
    let mut detail = ObjectCompliance::default();
    let message = "drover evaluates a ConfigurationPolicy only inside a Policy";
    conditions::set(&mut detail.conditions, "violation", None, "NotEvaluated", message, Timestamp::now());
    ConfigurationPolicyStatus { compliancy_details: vec![detail], ..ConfigurationPolicyStatus::default() }
}
