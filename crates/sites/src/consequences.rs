//! What a change does to bare-metal hosts and to the clusters on them.

mod credentials;
mod fixed;
mod fleet;
mod hosts;
mod install;
mod protections;
#[cfg(test)]
mod tests;

use drover_plan::general::{self, Fixed};
use drover_plan::{Change, Comparison, Consequence, Effect, Kind, Needs, text};
use serde_json::Value;

pub use self::fleet::clusters;

const HOST: Kind = ("metal3.io", "BareMetalHost");
const INSTANCE: Kind = ("siteconfig.open-cluster-management.io", "ClusterInstance");
const MANAGED: Kind = ("cluster.open-cluster-management.io", "ManagedCluster");
const DEPLOYMENT: Kind = ("hive.openshift.io", "ClusterDeployment");
const INSTALL: Kind = ("extensions.hive.openshift.io", "AgentClusterInstall");
const INFRA_ENV: Kind = ("agent-install.openshift.io", "InfraEnv");

/// What [`of`] and [`clusters`] must see of a live cluster.
pub const NEEDS: Needs = Needs {
    groups: &[
        "",
        HOST.0,
        INSTANCE.0,
        MANAGED.0,
        "policy.open-cluster-management.io",
        "apps.open-cluster-management.io",
    ],
    kinds: &[HOST, INSTANCE, MANAGED, DEPLOYMENT, INSTALL, INFRA_ENV],
};

/// What a hub refuses to change in a host.
const FIXED: &Fixed = &[(HOST, &["/spec/bmc/address", "/spec/bootMACAddress"])];

/// Hosts that are wiped, clusters that are detached, and changes that no installed cluster gets.
pub fn of(comparison: &Comparison) -> Vec<Consequence> {
    let mut found = hosts::of(comparison);
    found.extend(credentials::of(comparison));
    found.extend(comparison.changes.iter().flat_map(of_cluster));
    let summary = "these fields are immutable once the cluster's install has begun";
    found.extend(general::fixed_fields(comparison, FIXED, Effect::Refused, summary));
    found.extend(fixed::of(comparison));
    found.extend(install::of(comparison));
    found
}

fn is(change: &Change, (group, kind): Kind) -> bool {
    change.id().is(group, kind)
}

fn is_reinstall(change: &Change) -> bool {
    let generation = |side: Option<Value>| Some(side?["spec"]["reinstall"]["generation"].take());
    matches!(change.values().map(generation), [Some(old), Some(new)] if old != new && !new.is_null())
}

/// A ClusterInstance's cluster.
fn cluster_name(instance: &Value) -> &str {
    instance["spec"]["clusterName"].as_str().unwrap_or(text(&instance["metadata"]["name"]))
}

fn of_cluster(change: &Change) -> Option<Consequence> {
    let hosted = [("hypershift.openshift.io", "HostedCluster"), ("hypershift.openshift.io", "NodePool")];
    if change.new.is_none() && hosted.into_iter().any(|kind| is(change, kind)) {
        return Some(Consequence::on(&change.object, Effect::Destroy, "deleted, and its nodes are lost"));
    }
    let kind = [MANAGED, INSTANCE, DEPLOYMENT, INSTALL].into_iter().find(|kind| is(change, *kind))?;
    let [old, new] = change.values();
    let last = new.as_ref().or(old.as_ref())?;
    let name = if kind == INSTANCE { cluster_name(last) } else { &change.id().name };
    let is_accepted = |cluster: &Value| cluster["spec"]["hubAcceptsClient"] == true;
    let detached = "detached from the hub, which no longer governs it";
    let (effect, summary) = match (kind, &old, &new) {
        (MANAGED | INSTANCE, None, _) => (Effect::Create, "joins the hub"),
        (MANAGED | INSTANCE, _, None) => (Effect::Detach, detached),
        (MANAGED, Some(old), Some(new)) if is_accepted(old) && !is_accepted(new) => {
            (Effect::Detach, "the hub no longer accepts it")
        }
        (DEPLOYMENT, Some(old), None) if old["spec"]["preserveOnDelete"] == true => return None,
        (DEPLOYMENT | INSTALL, _, None) => {
            (Effect::Destroy, "the hub loses its install record and its admin credentials")
        }
        _ => return None,
    };
    Some(Consequence::new(effect, "cluster", name, summary))
}
