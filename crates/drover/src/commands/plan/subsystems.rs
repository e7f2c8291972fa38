//! Joins the subsystems' consequences. A new subsystem adds a line to [`NEEDS`] and one to [`on_cluster`] or [`all`].

use drover_machines::consequences as machines;
use drover_nodes::consequences as nodes;
use drover_plan::{Census, Clusters, Comparison, Consequence, Effect, Needs, Nodes, general};
use drover_policies::consequences::{self as policies, Delivery, Interest};
use drover_sites::consequences as sites;

/// What the subsystems must see of a live cluster.
pub const NEEDS: [Needs; 4] = [nodes::NEEDS, machines::NEEDS, sites::NEEDS, policies::NEEDS];

/// The objects inside policies that [`on_cluster`] has something to say about.
const CARRIED: Interest = Interest { changes: nodes::concerns, context: nodes::is_modelled };

/// All that follows from a change to the cluster that is synced.
pub fn all(comparison: &Comparison) -> Vec<Consequence> {
    let mut found = general::consequences(comparison);
    found.extend(drover_gitops::consequences::of(comparison));
    found.extend(machines::of(comparison));
    found.extend(sites::of(comparison));
    found.extend(drover_operators::consequences::of(comparison));
    found.extend(on_cluster(comparison, &machines::census(comparison)));
    if policies::is_concerned(comparison) {
        let clusters = sites::clusters(comparison);
        let (own, deliveries) = policies::of(comparison, &clusters, CARRIED);
        found.extend(own);
        found.extend(deliveries.iter().flat_map(|delivery| delivered(delivery, &clusters)));
    }
    found
}

/// What follows wherever objects land, whether a sync or a policy brings them.
fn on_cluster(comparison: &Comparison, census: &Census) -> Vec<Consequence> {
    nodes::of(comparison, census)
}

fn delivered(delivery: &Delivery, [old, new]: &[Clusters; 2]) -> Vec<Consequence> {
    // A node that is being added or removed is not one that reboots.
    let nodes = |name: &String| -> &[Nodes] {
        let sides = [new, old].map(|side| side.get(name).map_or(&[][..], |cluster| &cluster.nodes));
        sides.into_iter().min_by_key(|nodes| nodes.len()).unwrap_or_default()
    };
    let (bare, known): (Vec<_>, Vec<_>) = delivery.clusters.iter().partition(|name| nodes(name).is_empty());
    let census =
        Census { nodes: known.iter().flat_map(|name| nodes(name)).cloned().collect(), is_whole: true };
    let parts = [
        (!known.is_empty()).then_some((&known, census)),
        (!bare.is_empty() || known.is_empty()).then(|| (&bare, Census::default())),
    ];
    let mut found = Vec::new();
    for (names, census) in parts.into_iter().flatten() {
        for mut each in on_cluster(&delivery.comparison, &census) {
            if each.effect != Effect::Nothing {
                each.when = each.when.max(delivery.when);
            }
            if each.clusters.is_empty() {
                each.clusters.extend(names.iter().copied().cloned());
            }
            found.push(each);
        }
    }
    found
}
