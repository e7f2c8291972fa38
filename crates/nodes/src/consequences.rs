//! What a change does to nodes, from the functions that the controller and the agent decide with.

mod cost;
mod generated;
mod operators;
mod side;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use drover_api::machine_config::{MachineConfigPool, ROLE_LABEL};
use drover_kubernetes::Id;
use drover_kubernetes::node::ROLE_PREFIX;
use drover_manifest::{nearest, printable};
use drover_plan::{Cause, Census, Comparison, Consequence, Effect, Kind, Labels, Needs, Nodes, When};
use kube::ResourceExt;

use self::side::Side;
use crate::generated::KINDS as SOURCES;
use crate::pools::{self, MASTER, Membership, Memberships, WORKER};

const GROUP: &str = "machineconfiguration.openshift.io";
const CONFIG: Kind = (GROUP, "MachineConfig");
const POOL: Kind = (GROUP, "MachineConfigPool");
const SETTINGS: Kind = ("operator.openshift.io", "MachineConfiguration");
const NODE: Kind = ("", "Node");

/// What [`of`] must see of a live cluster.
pub const NEEDS: Needs = Needs {
    groups: &[
        "",
        GROUP,
        "machine.openshift.io",
        operators::PERFORMANCE,
        operators::SRIOV,
        SOURCES[2].0,
        SOURCES[4].0,
    ],
    kinds: &[CONFIG, POOL, SETTINGS, NODE, SOURCES[0], SOURCES[1], SOURCES[2], SOURCES[3], SOURCES[4]],
};

/// Whether a change to this object can reboot a node.
pub fn concerns(id: &Id) -> bool {
    is_modelled(id) || operators::may_reboot(id)
}

/// Whether this object has a say in what other changes do.
pub fn is_modelled(id: &Id) -> bool {
    [CONFIG, POOL, SETTINGS].iter().any(|(group, kind)| id.is(group, kind))
}

/// The defaults of a pool that cannot be deleted, if this is one.
pub fn built_in_pool(id: &Id) -> Option<MachineConfigPool> {
    pools::built_in().into_iter().find(|pool| id.is(POOL.0, POOL.1) && *pool.name_any() == *id.name)
}

/// Which nodes are drained, rebooted or only written to, and why.
pub fn of(comparison: &Comparison, census: &Census) -> Vec<Consequence> {
    let (comparison, mut found) = generated::expand(comparison);
    let comparison = &*comparison;
    found.extend(operators::of(comparison, census));
    for object in comparison.unknown.iter().filter(|id| concerns(id)).filter_map(|id| comparison.new.get(id))
    {
        let effect = if is_modelled(object.id()) { Effect::CannotTell } else { Effect::MayReboot };
        let cause = Cause {
            from: Vec::from_iter(object.source().map(str::to_owned)),
            ..Cause::new("spec", "may change")
        };
        found.push(
            Consequence::on(object, effect, "what changes in it cannot be seen, so nodes may reboot")
                .because([cause]),
        );
    }
    let is_relabelled = census.nodes.iter().any(|nodes| nodes.old != nodes.new);
    let changes: Vec<_> = comparison.changes_to(CONFIG).chain(comparison.changes_to(POOL)).collect();
    if changes.is_empty() && !is_relabelled {
        // A policy alone moves no node, but may be refused.
        for object in comparison.changes_to(SETTINGS).filter_map(|change| change.new.as_ref()) {
            found.extend(side::policy_of(object).err().map(|refusal| *refusal));
        }
        return found;
    }
    if let Some((_, kind)) = [CONFIG, POOL].into_iter().find(|kind| comparison.is_blind_to(*kind)) {
        let summary = "they may not all be listed, so there is no telling which nodes reboot";
        found.push(Consequence::new(Effect::CannotTell, "kind", kind, summary));
        return found;
    }
    let mut old = Side::read(&comparison.old, None, &mut Vec::new());
    let mut new = Side::read(&comparison.new, Some(&old), &mut found);
    // Offline, a role's pool may be defined in another directory.
    let known: Vec<_> = new.pools.keys().chain(old.pools.keys()).cloned().collect();
    for config in old.unpicked().into_iter().chain(new.unpicked()).collect::<Vec<_>>() {
        let Some(change) = changes.iter().find(|change| change.id() == config.id()) else { continue };
        let value = config.value();
        match value["metadata"]["labels"][ROLE_LABEL].as_str() {
            Some(role)
                if !comparison.is_live && !old.pools.contains_key(role) && !new.pools.contains_key(role) =>
            {
                for side in [&mut old, &mut new] {
                    side.pools.insert(role.to_owned(), pools::for_role(role));
                }
            }
            _ => {}
        }
        if change.new.is_some() && new.unpicked().iter().any(|each| each.address() == config.address()) {
            found.push(Consequence::on(&config, Effect::Nothing, "no pool picks it"));
        }
    }
    let supposed = suppose_nodes(comparison, census, [&old, &new]);
    let [before, after] = [&old, &new].map(|side| Memberships::new(side.pools.values()));
    let mut moves = BTreeMap::<_, Vec<&Nodes>>::new();
    for nodes in census.nodes.iter().filter(|nodes| nodes.count > 0).chain(&supposed) {
        let (from, to) = (before.of(&nodes.old), after.of(&nodes.new));
        match (pool_of(&from), &to) {
            (from, Membership::Pool(to)) => moves.entry((to.clone(), from)).or_default().push(nodes),
            _ if from == to => {}
            (_, Membership::Contested(names)) => {
                let summary = "they all pick the same nodes, which then get no update";
                found.push(among(
                    Consequence::new(Effect::Refused, "pools", names.join(" and "), summary),
                    &[nodes],
                ));
            }
            (from, Membership::None) => {
                let summary = "nodes leave it for no pool, and keep the config that they have";
                found.extend(
                    from.map(|from| {
                        among(Consequence::new(Effect::Nothing, "pool", from, summary), &[nodes])
                    }),
                );
            }
        }
    }
    for (name, pool) in &new.pools {
        let is_empty = !moves.keys().any(|(to, _)| to == name);
        for mut each in
            is_empty.then(|| cost::of(comparison, (&old, Some(name)), (&new, pool))).into_iter().flatten()
        {
            if each.effect != Effect::Refused {
                (each.effect, each.when, each.summary) =
                    (Effect::Nothing, When::Synced, "it has no nodes to update".into());
                each.suggestion = None;
                each.causes =
                    each.causes.into_iter().map(|cause| Cause { diff: String::new(), ..cause }).collect();
            }
            found.push(each);
        }
    }
    for ((to, from), nodes) in moves {
        let costs =
            new.pools.get(&to).map(|pool| cost::of(comparison, (&old, from.as_deref()), (&new, pool)));
        let doubt = if known.contains(&to) { String::new() } else { doubt(&to, &known) };
        for mut each in costs.into_iter().flatten() {
            each.summary += &doubt;
            found.push(among(each, &nodes));
        }
    }
    found
}

/// The end of a summary, for a pool that is supposed from a role alone. Its cost stands, so that a gate still stops it.
fn doubt(role: &str, known: &[String]) -> String {
    let meant = nearest(role, known.iter().map(String::as_str));
    let hint = meant.map(|meant| format!(" (did you mean {}?)", printable(meant))).unwrap_or_default();
    format!("; no such pool is known{hint}, so only if the cluster has one")
}

fn pool_of(membership: &Membership) -> Option<String> {
    if let Membership::Pool(name) = membership { Some(name.clone()) } else { None }
}

/// Counts and names the nodes of a consequence. Supposed nodes, whose count is zero, make the number unknown.
fn among(mut consequence: Consequence, nodes: &[&Nodes]) -> Consequence {
    consequence.clusters.extend(nodes.iter().filter_map(|nodes| nodes.cluster.clone()));
    let count = Some(nodes.iter().map(|nodes| nodes.count).sum()).filter(|count| *count > 0);
    consequence.counting("node", count, nodes.iter().filter_map(|nodes| nodes.name.clone()).collect())
}

/// A node for each selector that picks none of the known ones, unless it is certain that there are no others.
fn suppose_nodes(comparison: &Comparison, census: &Census, sides: [&Side; 2]) -> Vec<Nodes> {
    let mut supposed = BTreeSet::new();
    for side in sides {
        let memberships = Memberships::new(side.pools.values());
        let labels = census.nodes.iter().flat_map(|nodes| [&nodes.old, &nodes.new]);
        let picking = |labels| match memberships.of(labels) {
            Membership::Contested(names) => names,
            other => Vec::from_iter(pool_of(&other)),
        };
        let filled: BTreeSet<_> = labels.flat_map(picking).collect();
        // A site does not show the labels that its nodes are given later, which custom pools go by.
        let is_certain =
            |name: &str| census.is_whole && (comparison.is_live || [MASTER, WORKER].contains(&name));
        let open = side.pools.iter().filter(|(name, _)| !filled.contains(*name) && !is_certain(name));
        supposed.extend(open.map(|(_, pool)| typical_labels(pool)));
    }
    supposed
        .into_iter()
        .map(|labels| Nodes { old: labels.clone(), new: labels, ..Nodes::default() })
        .collect()
}

fn typical_labels(pool: &MachineConfigPool) -> Labels {
    let selector = pool.spec.node_selector.clone().unwrap_or_default();
    let terms = selector
        .match_expressions
        .into_iter()
        .flatten()
        .filter(|term| ["In", "Exists"].contains(&term.operator.as_str()));
    let terms = terms.map(|term| (term.key, term.values.into_iter().flatten().next().unwrap_or_default()));
    let worker = (pool.name_any() != MASTER).then(|| (format!("{ROLE_PREFIX}{WORKER}"), String::new()));
    selector.match_labels.into_iter().flatten().chain(terms).chain(worker).collect()
}
