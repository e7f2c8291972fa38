//! The managed clusters on each side of a change, with their labels and nodes.

use drover_plan::{Clusters, Comparison, Labels, Nodes, State, labels};
use serde_json::Value;

use super::hosts::Host;
use super::{HOST, INSTANCE, MANAGED, cluster_name};

/// The clusters before the change, and after it.
pub fn clusters(comparison: &Comparison) -> [Clusters; 2] {
    let [mut old, mut new] = [&comparison.old, &comparison.new].map(managed);
    // A ClusterInstance's controller keeps its ManagedCluster in step, and takes it away.
    for change in comparison.changes_to(INSTANCE) {
        let [Some(before), after] = change.values() else { continue };
        if after.is_none() && comparison.is_live {
            new.remove(cluster_name(&before));
        } else if let Some(cluster) = new.get_mut(cluster_name(&before)).filter(|_| after.is_some()) {
            labels_of(&before).keys().for_each(|key| drop(cluster.labels.remove(key)));
        }
    }
    for (clusters, state) in [(&mut old, &comparison.old), (&mut new, &comparison.new)] {
        add_instances_and_hosts(clusters, state);
        for (name, cluster) in clusters {
            // The hub fills these in.
            cluster.labels.entry("name".to_owned()).or_insert_with(|| name.clone());
            if let Some(vendor) = cluster.labels.get_mut("vendor").filter(|vendor| *vendor == "auto-detect") {
                *vendor = "OpenShift".to_owned();
            }
        }
    }
    [old, new]
}

fn managed(state: &State) -> Clusters {
    let cluster = |value: Value| drover_plan::Cluster {
        labels: labels(&value["metadata"]["labels"]),
        nodes: Vec::new(),
    };
    state
        .of_kind(MANAGED)
        .into_iter()
        .map(|each| (each.id().name.to_string(), cluster(each.value())))
        .collect()
}

fn labels_of(instance: &Value) -> Labels {
    let spec = &instance["spec"];
    labels(&spec["clusterLabels"]).into_iter().chain(labels(&spec["extraLabels"][MANAGED.1])).collect()
}

fn add_instances_and_hosts(clusters: &mut Clusters, state: &State) {
    let nodes = |host: Host| Nodes {
        count: 1,
        name: None,
        cluster: Some(host.cluster),
        old: host.node_labels.clone(),
        new: host.node_labels,
    };
    for host in
        state.of_kind(HOST).into_iter().flat_map(Host::all_in).filter(|host| !host.node_labels.is_empty())
    {
        if let Some(cluster) = clusters.get_mut(&host.cluster) {
            cluster.nodes.push(nodes(host));
        }
    }
    for instance in state.of_kind(INSTANCE) {
        let value = instance.value();
        let cluster = clusters.entry(cluster_name(&value).to_owned()).or_default();
        cluster.labels.entry("vendor".to_owned()).or_insert_with(|| "auto-detect".to_owned());
        cluster.labels.extend(labels_of(&value));
        cluster.nodes = Host::all_in(instance).into_iter().map(nodes).collect();
    }
}
