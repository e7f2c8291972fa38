//! Gives `why` the verdicts that `status` and Applications use.

use std::cell::OnceCell;

use drover_api::machine_config::MachineConfigPool;
use drover_api::policy::Policy;
use drover_kubernetes::{Health, Key};
use drover_nodes::node_state::NodeState;
use drover_nodes::pools::{Membership, Memberships};
use drover_why::{Snapshot, Subject, Subsystems};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde::Deserialize;
use serde_json::{Value, json};

pub struct Verdicts;

impl Subsystems for Verdicts {
    fn assess(&self, object: &Value, snapshot: &Snapshot) -> Option<(Health, String)> {
        match object["kind"].as_str()? {
            "Node" => {
                let node = node(object)?;
                Some(drover_nodes::rollout::assess(&NodeState::of(&node), pool(&node, snapshot).as_ref()))
            }
            "Policy"
                if let Some(root) = Policy::deserialize(object).ok().filter(drover_policies::is_root) =>
            {
                let worst = OnceCell::new();
                let read = |key: &Key| {
                    Policy::deserialize(snapshot.get(&Subject::new("Policy", &key.namespace, &key.name))?)
                        .ok()
                };
                Some(drover_policies::health::explain(&root, |key| worst.get_or_init(|| read(key)).as_ref()))
            }
            _ => crate::gitops::assess(object).or_else(|| drover_gitops::summary::assess_object(object)),
        }
    }

    fn pool_of(&self, object: &Value, snapshot: &Snapshot) -> Option<String> {
        pool(&node(object)?, snapshot)?.metadata.name
    }
}

/// Only what the verdict reads, so that a fault elsewhere in a saved object cannot hide it.
fn node(object: &Value) -> Option<Node> {
    let metadata = &object["metadata"];
    Node::deserialize(json!({
        "metadata": {"name": metadata["name"], "labels": metadata["labels"], "annotations": metadata["annotations"]},
        "spec": {"unschedulable": object["spec"]["unschedulable"]},
        "status": {"conditions": object["status"]["conditions"]},
    }))
    .ok()
}

fn pool(node: &Node, snapshot: &Snapshot) -> Option<MachineConfigPool> {
    let pools = snapshot.list("MachineConfigPool", None).into_iter();
    let pools = Vec::from_iter(pools.filter_map(|pool| MachineConfigPool::deserialize(pool).ok()));
    let Membership::Pool(name) = Memberships::new(&pools).of(node.labels()) else { return None };
    pools.into_iter().find(|pool| pool.name_any() == name)
}
