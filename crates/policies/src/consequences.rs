//! Which clusters a change to policies reaches, and what it delivers to them.
//!
//! What a delivery then does to a cluster is for other subsystems to say.

mod losses;
mod placement;
mod policy;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use drover_kubernetes::Id;
use drover_plan::{
    Cause, Clusters, Comparison, Consequence, Effect, Kind, Needs, Object, State, When, overlay,
};

use self::placement::{BINDING, CLUSTER_SET, PLACEMENT, POLICY_SET, Placed, Placements, RULE, SET_BINDING};
use self::policy::{Carried, Policy, Verb};

const GROUP: &str = "policy.open-cluster-management.io";
const POLICY: Kind = (GROUP, "Policy");

/// What [`of`] must see of a live cluster, besides its managed clusters.
pub const NEEDS: Needs = Needs {
    groups: &["", GROUP, RULE.0, PLACEMENT.0, "siteconfig.open-cluster-management.io"],
    kinds: &[POLICY, POLICY_SET, BINDING, RULE, PLACEMENT, CLUSTER_SET, SET_BINDING],
};

/// The objects that someone wants to hear of.
#[derive(Clone, Copy)]
pub struct Interest {
    /// Those whose changes matter.
    pub changes: fn(&Id) -> bool,
    /// Those among them that matter even when they stay as they are.
    pub context: fn(&Id) -> bool,
}

/// One change that policies bring to some clusters.
pub struct Delivery {
    /// Empty if no cluster is known at all.
    pub clusters: Vec<String>,
    /// What policies ask of each of them, before and after.
    pub comparison: Comparison,
    /// Whether it waits for someone to remediate.
    pub when: When,
}

/// Whether any policy could be touched by this change. If not, nobody need work the clusters out.
pub fn is_concerned(comparison: &Comparison) -> bool {
    let has_policies = [&comparison.old, &comparison.new]
        .iter()
        .any(|state| state.iter().any(|each| each.id().is(GROUP, POLICY.1)));
    has_policies && !(comparison.changes.is_empty() && comparison.unknown.is_empty())
}

/// The policies on one side, and where they are placed.
struct Side(BTreeMap<Id, (Policy, Placed)>);

/// The clusters that gain, lose or get another version of each policy, and what that delivers.
pub fn of(
    comparison: &Comparison,
    clusters: &[Clusters; 2],
    interest: Interest,
) -> (Vec<Consequence>, Vec<Delivery>) {
    let read = |state: &State, clusters| {
        let placements = Placements::new(state, clusters, comparison.is_live);
        let policies =
            state.of_kind(POLICY).into_iter().filter_map(|object| Policy::read(object, interest.changes));
        let entry = |policy: Policy| {
            let placed = placements.of(&policy);
            (policy.object.id().clone(), (policy, placed))
        };
        Side(policies.map(entry).collect())
    };
    let (old, new) = (read(&comparison.old, &clusters[0]), read(&comparison.new, &clusters[1]));
    let is_blind = clusters.iter().all(BTreeMap::is_empty)
        && (!comparison.is_live || comparison.is_blind_to(placement::MANAGED));
    let changed: BTreeSet<_> = comparison.changes_to(POLICY).map(|change| change.id()).collect();
    let stays = |name: &&String| clusters.iter().all(|side| side.contains_key(*name));
    let inputs: Vec<_> = comparison
        .changes
        .iter()
        .filter(|change| policy::is_template_input(change.id()))
        .map(|change| change.id())
        .collect();

    let (mut found, mut deliveries, mut touched) = (Vec::new(), Vec::new(), BTreeSet::new());
    for id in old.0.keys().chain(new.0.keys()).collect::<BTreeSet<_>>() {
        let [before, after] = [&old, &new].map(|side| side.0.get(id));
        let Some((policy, placed)) = after.or(before) else { continue };
        let nowhere = Placed::default();
        let [was, is] = [before, after].map(|each| each.map_or(&nowhere, |(_, placed)| placed));
        let is_edited = changed.contains(id) || was.is_enforced != is.is_enforced;
        let mut say = |effect, summary: &str, clusters: BTreeSet<String>| {
            found.push(Consequence { clusters, ..Consequence::on(&policy.object, effect, summary) });
        };
        let mut stirred = policy.stirred(&inputs, &comparison.new, comparison.unknown.contains(id));
        let unlisted = [BINDING, RULE, PLACEMENT, SET_BINDING, POLICY_SET]
            .iter()
            .any(|kind| comparison.is_blind_to(*kind));
        let is_unplaced = is_blind || (is.selection.is_empty() && was.selection.is_empty() && unlisted);
        if is_unplaced {
            let is_moved = was.selection != is.selection;
            if is_edited || is_moved {
                let selection = if placed.selection.is_empty() {
                    "its placement, which is not known".to_owned()
                } else {
                    Vec::from_iter(placed.selection.iter().cloned()).join(" or ")
                };
                let (effect, verb) =
                    if after.is_some() { (Effect::Bind, "reaches") } else { (Effect::Unbind, "leaves") };
                say(effect, &format!("{verb} the clusters picked by {selection}"), BTreeSet::new());
                let [before, after] = [before, after].map(Vec::from_iter);
                let kept = if is_moved && !after.is_empty() { &[][..] } else { &before };
                deliveries.push(deliver(comparison, Vec::new(), &Wishes::of([kept, &after], interest)));
            }
        } else {
            let gained: BTreeSet<_> = is.clusters.difference(&was.clusters).cloned().collect();
            let lost: BTreeSet<_> = was.clusters.difference(&is.clusters).filter(stays).cloned().collect();
            let kept: BTreeSet<_> =
                is.clusters.intersection(&was.clusters).filter(|_| is_edited).cloned().collect();
            if is_edited && after.is_some() && is.clusters.is_empty() {
                say(Effect::Nothing, "it is bound to no cluster that is known", BTreeSet::new());
            }
            let fate =
                if before.is_some_and(|(policy, _)| policy.prunes) { "may be deleted" } else { "stays" };
            for (effect, summary, names) in [
                (Effect::Bind, format!("newly bound; {}", policy.manner(is)), gained),
                (Effect::Bind, format!("a new version reaches its clusters; {}", policy.manner(is)), kept),
                (Effect::Unbind, format!("no longer bound; what it created {fate}"), lost),
            ] {
                if !names.is_empty() {
                    touched.extend(names.iter().filter(stays).cloned());
                    say(effect, &summary, names);
                }
            }
            let relabelled = |name: &&String| {
                clusters[0].get(*name).map(|each| &each.labels)
                    != clusters[1].get(*name).map(|each| &each.labels)
            };
            let relabelled: BTreeSet<_> =
                is.clusters.intersection(&was.clusters).filter(relabelled).cloned().collect();
            for carried in
                policy.carried.iter().filter(|carried| carried.reads_labels() && !relabelled.is_empty())
            {
                let cause = Cause::new("the cluster's labels", "change").from(&policy.object);
                found.push(Consequence {
                    clusters: relabelled.clone(),
                    when: policy.when(is),
                    ..carried.uncertain(cause)
                });
            }
            stirred.retain(|_| !is.clusters.is_empty());
        }
        found.extend(losses::of(before, after, is_unplaced));
        found.extend(stirred.into_iter().map(|each| Consequence {
            clusters: is.clusters.clone(),
            when: policy.when(is),
            ..each
        }));
    }

    let [mut before, mut after] = [&old, &new].map(|side| {
        let mut bound = HashMap::<_, Vec<_>>::new();
        for entry in side.0.values() {
            entry
                .1
                .clusters
                .iter()
                .filter(|name| touched.contains(*name))
                .for_each(|name| bound.entry(name).or_default().push(entry));
        }
        bound
    });
    let (mut groups, mut places) = (Vec::<(Wishes<'_>, Vec<String>)>::new(), HashMap::new());
    for name in &touched {
        let [before, after] = [before.remove(name), after.remove(name)].map(Option::unwrap_or_default);
        let wishes = Wishes::of([&before, &after], interest);
        let place = *places.entry(wishes.fingerprint()).or_insert(groups.len());
        match groups.get_mut(place) {
            Some((_, names)) => names.push(name.clone()),
            None => groups.push((wishes, vec![name.clone()])),
        }
    }
    deliveries.extend(groups.into_iter().map(|(wishes, names)| deliver(comparison, names, &wishes)));
    deliveries.retain(|each| !each.comparison.changes.is_empty() || !each.comparison.unknown.is_empty());
    (found, deliveries)
}

/// What one cluster's policies ask of each object, before and after, and whether each of them enforces it.
struct Wishes<'a>(BTreeMap<&'a Id, [Vec<(&'a Carried, bool)>; 2]>);

impl<'a> Wishes<'a> {
    fn of(sides: [&[&'a (Policy, Placed)]; 2], interest: Interest) -> Self {
        let mut wishes = BTreeMap::<_, [Vec<_>; 2]>::new();
        for (side, policies) in sides.into_iter().enumerate() {
            for (policy, placed) in policies {
                for carried in &policy.carried {
                    wishes.entry(carried.object.id()).or_default()[side]
                        .push((carried, carried.is_enforced || placed.is_enforced || policy.is_enforced));
                }
            }
        }
        wishes.retain(|id, sides| (interest.context)(id) || !is_steady(sides));
        Self(wishes)
    }

    /// The same for clusters that get the same.
    fn fingerprint(&self) -> Vec<(usize, bool)> {
        self.0
            .values()
            .flatten()
            .flatten()
            .map(|(carried, is_enforced)| (carried.object.address(), *is_enforced))
            .collect()
    }
}

fn is_steady([old, new]: &[Vec<(&Carried, bool)>; 2]) -> bool {
    let is_same = |((old, was), (new, is)): (&(&Carried, bool), &(&Carried, bool))| {
        old.verb == new.verb && old.object.is_same(&new.object) && (*was || !*is)
    };
    old.len() == new.len() && old.iter().zip(new).all(is_same)
}

fn deliver(hub: &Comparison, clusters: Vec<String>, wishes: &Wishes<'_>) -> Delivery {
    let (mut old, mut new, mut unknown, mut when) =
        (State::default(), State::default(), BTreeSet::new(), When::Remediated);
    for (id, sides) in &wishes.0 {
        let [before, after] = sides.each_ref().map(|side| combined(side));
        let is_changed = !is_steady(sides);
        let is_enforced = |side: usize| sides[side].iter().any(|(_, is_enforced)| *is_enforced);
        let is_banned = sides[1].iter().any(|(carried, _)| carried.verb == Verb::Remove);
        let is_pruned = sides[1].is_empty()
            && sides[0].iter().any(|(carried, is_enforced)| carried.prunes && *is_enforced);
        // What a policy no longer mentions stays on the cluster.
        let after = after.or(before.clone().filter(|_| !is_pruned)).filter(|_| !is_banned);
        let is_opaque =
            sides.iter().flatten().any(|(carried, _)| carried.is_templated) && !sides[1].is_empty();
        // Whether an informing policy was ever remediated, or a banned object ever existed, only the cluster knows.
        let is_same =
            before.as_ref().zip(after.as_ref()).is_some_and(|(before, after)| before.is_same(after));
        let is_unseen = (is_same && is_enforced(1) && !is_enforced(0)) || (is_banned && before.is_none());
        if is_changed && (is_enforced(1) || is_pruned) {
            when = When::Synced;
        }
        match sides.iter().flatten().last().filter(|_| is_changed && (is_opaque || is_unseen)) {
            Some((carried, _)) => {
                unknown.insert((*id).clone());
                old.insert(carried.object.clone());
                new.insert(carried.object.clone());
            }
            None => {
                before.into_iter().for_each(|object| old.insert(object));
                after.into_iter().for_each(|object| new.insert(object));
            }
        }
    }
    Delivery {
        clusters,
        comparison: Comparison { unknown, private: hub.private.clone(), ..Comparison::new(old, new) },
        when,
    }
}

/// The object that satisfies every policy that wants it.
fn combined(wishes: &[(&Carried, bool)]) -> Option<Object> {
    let wanted = wishes
        .iter()
        .filter(|(carried, _)| carried.verb == Verb::Have)
        .map(|(carried, _)| carried.object.clone());
    wanted.reduce(|first, later| {
        let mut value = first.value();
        overlay(&mut value, &later.value());
        Object::new(&value, later.source())
    })
}
