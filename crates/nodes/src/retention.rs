//! Which rendered configs are in use, and which of the others go.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use drover_api::machine_config::{GENERATED_BY_ANNOTATION, MachineConfig, MachineConfigPool};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use crate::node_state::annotation::{CURRENT_CONFIG, DESIRED_CONFIG};
use crate::pools::{self, Membership, Memberships};
use crate::render;

/// On each rendered config, so that deleting one waits until nothing uses it.
pub const FINALIZER: &str = "drover.dev/rendered-config";

/// A config is stored before its pool names it, and a host may boot with one long before it joins.
const GRACE: SignedDuration = SignedDuration::from_hours(1);

/// How many unused configs of a pool get that grace.
const MOST_SPARED: usize = 3;

/// What is done with one config.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Add the finalizer, which an earlier release did not.
    Protect,
    /// Delete it.
    Collect,
    /// Remove the finalizer, so that its deletion ends.
    Release,
    /// Its deletion waits.
    Hold,
}

/// The configs that a pool or a node names. A node in no pool would hold its last one for ever, and has a copy.
pub fn in_use<'a>(pools: &[&'a MachineConfigPool], nodes: &[&'a Node]) -> BTreeSet<&'a str> {
    let living = || pools.iter().copied().filter(|pool| pool.metadata.deletion_timestamp.is_none());
    let memberships = Memberships::new(living());
    let of_node = |node: &&'a Node| {
        let [current, desired] =
            [CURRENT_CONFIG, DESIRED_CONFIG].map(|key| node.annotations().get(key).map(String::as_str));
        let is_left = current == desired && memberships.of(node.labels()) == Membership::None;
        if is_left { [None; 2] } else { [current, desired] }
    };
    let of_pools = living().map(|pool| [pools::target(pool), pools::reached(pool)]);
    of_pools.chain(nodes.iter().map(of_node)).flatten().flatten().collect()
}

/// Only what drover rendered for a pool is ever collected.
pub fn decide<'a>(
    configs: &[&'a MachineConfig],
    in_use: &BTreeSet<&str>,
    now: Timestamp,
) -> Vec<(&'a MachineConfig, Step)> {
    let mut newest_first = configs.to_vec();
    newest_first.sort_by_key(|config| Reverse(config.creation_timestamp()));
    let mut unused = BTreeMap::<&str, usize>::new();
    let mut step = |config: &'a MachineConfig| {
        let is_used = in_use.contains(&*config.name_any());
        let is_protected = config.finalizers().iter().any(|finalizer| finalizer == FINALIZER);
        if config.metadata.deletion_timestamp.is_some() {
            return is_protected.then_some(if is_used { Step::Hold } else { Step::Release });
        }
        let count = unused.entry(pool_of(config)?).or_default();
        *count += usize::from(!is_used);
        let is_old = config.creation_timestamp().is_some_and(|made| now.duration_since(made.0) > GRACE);
        if !is_used && (is_old || *count > MOST_SPARED) {
            return Some(Step::Collect);
        }
        (!is_protected).then_some(Step::Protect)
    };
    newest_first.into_iter().filter_map(|config| Some((config, step(config)?))).collect()
}

fn pool_of(config: &MachineConfig) -> Option<&str> {
    let is_ours = render::is_rendered(config)
        && config.annotations().get(GENERATED_BY_ANNOTATION)?.starts_with("drover-");
    let owner = config.owner_references().iter().find(|owner| owner.kind == "MachineConfigPool")?;
    is_ours.then_some(&owner.name)
}

#[cfg(test)]
mod tests {
    use drover_plan::overlay;
    use serde_json::{Value, json};

    use super::*;

    fn rendered(name: &str, made: &str, more: Value) -> MachineConfig {
        let mut metadata = json!({
            "name": format!("rendered-{name}"),
            "creationTimestamp": format!("2026-01-01T{made}:00Z"),
            "annotations": {GENERATED_BY_ANNOTATION: "drover-0.1.0"},
            "finalizers": [FINALIZER],
            "ownerReferences": [{"apiVersion": "", "kind": "MachineConfigPool", "name": "worker", "uid": ""}],
        });
        overlay(&mut metadata, &more);
        serde_json::from_value(json!({"metadata": metadata, "spec": {}})).unwrap()
    }

    #[test]
    fn only_drovers_own_unused_configs_go_and_the_newest_of_those_get_an_hour() {
        let deleted = json!({"deletionTimestamp": "2026-01-01T11:00:00Z"});
        let table = [
            (rendered("a", "11:59", json!({})), None),
            (rendered("b", "11:58", json!({})), None),
            (rendered("c", "11:57", json!({})), None),
            (rendered("used", "11:56", json!({})), None),
            (rendered("d", "11:55", json!({})), Some(Step::Collect)),
            (rendered("earlier", "01:00", json!({"finalizers": []})), Some(Step::Protect)),
            (rendered("held", "01:00", deleted.clone()), Some(Step::Hold)),
            (rendered("freed", "01:00", deleted), Some(Step::Release)),
            (rendered("unowned", "01:00", json!({"ownerReferences": []})), None),
            (rendered("anothers", "01:00", json!({"annotations": {GENERATED_BY_ANNOTATION: "1a2b"}})), None),
        ];
        let configs: Vec<_> = table.iter().map(|(config, _)| config).collect();
        let in_use = ["rendered-used", "rendered-earlier", "rendered-held"].into();
        let expected: Vec<_> = table.iter().filter_map(|(config, step)| Some((config, (*step)?))).collect();
        assert_eq!(decide(&configs, &in_use, "2026-01-01T12:00:00Z".parse().unwrap()), expected);

        let later = decide(&configs[..4], &in_use, "2026-01-01T12:58:30Z".parse().unwrap());
        assert_eq!(later, [(configs[1], Step::Collect), (configs[2], Step::Collect)]);
    }

    #[test]
    fn a_node_that_has_settled_outside_every_pool_holds_nothing() {
        let node = |role: &str, current: &str, desired: &str| -> Node {
            let labels = json!({format!("node-role.kubernetes.io/{role}"): ""});
            let annotations = json!({CURRENT_CONFIG: current, DESIRED_CONFIG: desired});
            serde_json::from_value(json!({"metadata": {"labels": labels, "annotations": annotations}}))
                .unwrap()
        };
        let nodes = [node("worker", "a", "a"), node("other", "b", "b"), node("other", "c", "d")];
        assert_eq!(in_use(&[&pools::for_role("worker")], &nodes.each_ref()), ["a", "c", "d"].into());
    }
}
