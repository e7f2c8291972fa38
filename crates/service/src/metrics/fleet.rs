//! Metrics of the objects that the controllers watch, under upstream's names where it has them.

use std::fmt;
use std::sync::Arc;

use drover_api::application::Application;
use drover_api::config::ClusterOperator;
use drover_api::machine::{Machine, MachineSet, MachineSetStatus};
use drover_api::machine_config::{MachineConfigPool, MachineConfigPoolStatus};
use drover_api::policy::Policy;
use drover_api::site::{BareMetalHost, ManagedCluster};
use drover_gitops::shown_url;
use drover_kubernetes::{Cluster, Health, Kind, conditions};
use drover_nodes::node_state::NodeState;
use drover_nodes::pool_status;
use futures::FutureExt;
use k8s_openapi::api::core::v1::Node;
use kube::{Resource, ResourceExt};

use super::page::Page;

type Writer<K> = fn(&mut Page<'_>, &[Arc<K>]) -> fmt::Result;

/// A gauge's name and help, and the part of a status that it shows.
type Count<S> = (&'static str, &'static str, fn(&S) -> i32);

pub(super) fn write(page: &mut Page<'_>, cluster: &Cluster) -> fmt::Result {
    if cluster.started::<MachineConfigPool>().is_some() {
        cached(page, cluster, nodes)?;
    }
    cached(page, cluster, pools)?;
    cached(page, cluster, machines)?;
    cached(page, cluster, machine_sets)?;
    cached(page, cluster, applications)?;
    cached(page, cluster, hosts)?;
    cached(page, cluster, clusters)?;
    cached(page, cluster, policies)?;
    cached(page, cluster, operators)
}

/// A scrape starts no watch. Before a kind's first list nothing is said, since a count of none would be false.
fn cached<K: Kind>(page: &mut Page<'_>, cluster: &Cluster, write: Writer<K>) -> fmt::Result {
    let listed = cluster.started::<K>().filter(|cache| cache.listed().now_or_never().is_some());
    listed.map_or(Ok(()), |cache| write(page, &cache.list()))
}

fn name(object: &impl Resource) -> &str {
    object.meta().name.as_deref().unwrap_or_default()
}

fn namespace(object: &impl Resource) -> &str {
    object.meta().namespace.as_deref().unwrap_or_default()
}

fn address(object: &impl Resource) -> [(&str, &str); 2] {
    [("namespace", namespace(object)), ("name", name(object))]
}

fn created(object: &impl Resource) -> i64 {
    object.creation_timestamp().map_or(0, |time| time.0.as_second())
}

fn pools(page: &mut Page<'_>, pools: &[Arc<MachineConfigPool>]) -> fmt::Result {
    let counts: [Count<MachineConfigPoolStatus>; 4] = [
        ("mco_machine_count", "A pool's nodes.", |status| status.machine_count),
        ("mco_updated_machine_count", "Those on its config.", |status| status.updated_machine_count),
        ("mco_degraded_machine_count", "Those that need help.", |status| status.degraded_machine_count),
        ("mco_unavailable_machine_count", "Those out of service.", |status| status.unavailable_machine_count),
    ];
    for (metric, help, count) in counts {
        let mut family = page.gauge(metric, help)?;
        for pool in pools {
            pool.status
                .iter()
                .try_for_each(|status| family.set(&[("pool", name(&**pool))], count(status)))?;
        }
    }
    let mut family =
        page.gauge("drover_pool_health", "1 for the health that a pool has, and 0 for the others.")?;
    for pool in pools {
        let (actual, _) = pool_status::assess(pool);
        for health in [Health::Healthy, Health::Paused, Health::Progressing, Health::Degraded] {
            family.set(&[("pool", name(&**pool)), ("health", &format!("{health:?}"))], health == actual)?;
        }
    }
    Ok(())
}

fn nodes(page: &mut Page<'_>, nodes: &[Arc<Node>]) -> fmt::Result {
    let mut family = page.gauge("mcc_drain_err", "1 while something blocks the drain for a config.")?;
    let mut states = nodes.iter().map(|node| NodeState::of(node)).filter(|state| state.activity.is_some());
    states.try_for_each(|state| family.set(&[("node", &state.name)], state.drain_blocker.is_some()))
}

fn machines(page: &mut Page<'_>, machines: &[Arc<Machine>]) -> fmt::Result {
    page.gauge("mapi_machine_items", "How many Machines there are.")?.set(&[], machines.len())?;
    let mut family = page.gauge("mapi_machine_created_timestamp_seconds", "When a Machine was made.")?;
    for machine in machines.iter().map(Arc::as_ref) {
        let status = machine.status.as_ref();
        let phase = status.and_then(|status| status.phase.as_ref()).map(|phase| format!("{phase:?}"));
        let node = status.and_then(|status| status.node_ref.as_ref()?.name.as_deref());
        let more = [
            ("api_version", &*Machine::api_version(&())),
            ("spec_provider_id", machine.spec.provider_id.as_deref().unwrap_or_default()),
            ("node", node.unwrap_or_default()),
            ("phase", phase.as_deref().unwrap_or_default()),
        ];
        family.set(&[&address(machine)[..], &more].concat(), created(machine))?;
    }
    Ok(())
}

fn machine_sets(page: &mut Page<'_>, sets: &[Arc<MachineSet>]) -> fmt::Result {
    page.gauge("mapi_machineset_items", "How many MachineSets there are.")?.set(&[], sets.len())?;
    let mut family =
        page.gauge("mapi_machineset_created_timestamp_seconds", "When a MachineSet was made.")?;
    for set in sets.iter().map(Arc::as_ref) {
        let [namespace, name] = address(set);
        family.set(&[namespace, name, ("api_version", &MachineSet::api_version(&()))], created(set))?;
    }
    let mut family =
        page.gauge("drover_machine_set_spec_replicas", "The machines that a set should have.")?;
    sets.iter().try_for_each(|set| family.set(&address(&**set), set.spec.replicas))?;
    let counts: [Count<MachineSetStatus>; 3] = [
        ("mapi_machine_set_status_replicas", "The machines that a set has.", |status| status.replicas),
        ("mapi_machine_set_status_replicas_ready", "Those with a ready node.", |status| {
            status.ready_replicas.unwrap_or(0)
        }),
        (
            "mapi_machine_set_status_replicas_available",
            "Those that have been ready for long enough.",
            |status| status.available_replicas.unwrap_or(0),
        ),
    ];
    for (metric, help, count) in counts {
        let mut family = page.gauge(metric, help)?;
        sets.iter().try_for_each(|set| family.set(&address(&**set), set.status.as_ref().map_or(0, count)))?;
    }
    Ok(())
}

fn applications(page: &mut Page<'_>, applications: &[Arc<Application>]) -> fmt::Result {
    let mut family = page.gauge("argocd_app_info", "An Application, with its sync and health.")?;
    for application in applications.iter().map(Arc::as_ref) {
        let Application { spec, status, .. } = application;
        let is_syncing = status.operation_state.as_ref().is_some_and(|state| !state.phase.is_final());
        let operation = match application.metadata.deletion_timestamp {
            Some(_) => "delete",
            None if is_syncing || application.operation.is_some() => "sync",
            None => "",
        };
        let repository = spec.all_sources().first().map(|source| shown_url(&source.repo_url));
        let more = [
            ("project", spec.project_name()),
            ("autosync_enabled", if spec.automated().is_some() { "true" } else { "false" }),
            ("repo", repository.as_deref().unwrap_or_default()),
            ("dest_server", &shown_url(&spec.destination.server)),
            ("dest_namespace", &spec.destination.namespace),
            (
                "sync_status",
                &format!("{:?}", status.sync.as_ref().map(|sync| sync.status).unwrap_or_default()),
            ),
            (
                "health_status",
                &format!("{:?}", status.health.as_ref().map(|health| health.status).unwrap_or_default()),
            ),
            ("operation", operation),
        ];
        family.set(&[&address(application)[..], &more].concat(), 1)?;
    }
    let mut family = page.gauge("drover_app_held_objects", "Deletions that wait for an approval.")?;
    applications.iter().try_for_each(|application| {
        family.set(&address(&**application), application.status.hold.as_ref().map_or(0, |hold| hold.total))
    })
}

fn hosts(page: &mut Page<'_>, hosts: &[Arc<BareMetalHost>]) -> fmt::Result {
    let mut family = page.gauge("drover_host_info", "A BareMetalHost, with its state and any error.")?;
    for host in hosts.iter().map(Arc::as_ref) {
        let Some(status) = &host.status else { continue };
        let labels = [
            ("namespace", namespace(host)),
            ("host", name(host)),
            ("state", status.provisioning.as_ref().map_or("", |provisioning| &provisioning.state)),
            ("error_type", &status.error_type),
        ];
        family.set(&labels, 1)?;
    }
    Ok(())
}

/// Only availability: three samples for every condition of every cluster would be most of a hub's page.
fn clusters(page: &mut Page<'_>, clusters: &[Arc<ManagedCluster>]) -> fmt::Result {
    const AVAILABLE: &str = "ManagedClusterConditionAvailable";
    let mut family = page
        .gauge("acm_managed_cluster_status_condition", "1 for the status that a cluster's condition has.")?;
    for cluster in clusters.iter().map(Arc::as_ref) {
        let found =
            cluster.status.as_ref().and_then(|status| conditions::find(&status.conditions, AVAILABLE));
        let Some(condition) = found else { continue };
        let id = cluster.labels().get("clusterID").map_or(name(cluster), String::as_str);
        for status in ["true", "false", "unknown"] {
            let labels = [
                ("managed_cluster_id", id),
                ("managed_cluster_name", name(cluster)),
                ("condition", AVAILABLE),
                ("status", status),
            ];
            family.set(&labels, condition.status.eq_ignore_ascii_case(status))?;
        }
    }
    Ok(())
}

fn policies(page: &mut Page<'_>, policies: &[Arc<Policy>]) -> fmt::Result {
    let mut family =
        page.gauge("policy_governance_info", "0 if a policy is compliant, 1 if not, and -1 if unknown.")?;
    for policy in policies.iter().map(Arc::as_ref).filter(|policy| !policy.spec.disabled) {
        let (kind, (home, root), cluster) = match name(policy).split_once('.') {
            _ if drover_policies::is_root(policy) => ("root", (namespace(policy), name(policy)), "<null>"),
            Some(original) => ("propagated", original, namespace(policy)),
            None => continue,
        };
        let value = match policy.status.as_ref().map(|status| status.compliant.as_str()) {
            Some("Compliant") => 0,
            Some("NonCompliant") => 1,
            _ => -1,
        };
        family.set(
            &[("type", kind), ("policy", root), ("policy_namespace", home), ("cluster_namespace", cluster)],
            value,
        )?;
    }
    Ok(())
}

fn operators(page: &mut Page<'_>, operators: &[Arc<ClusterOperator>]) -> fmt::Result {
    let reported =
        || operators.iter().filter_map(|operator| Some((name(&**operator), operator.status.as_ref()?)));
    let mut family = page.gauge("cluster_operator_up", "1 if a ClusterOperator is Available.")?;
    for (name, status) in reported() {
        let version = status.versions.iter().find(|each| each.name == "operator");
        let available = conditions::find(&status.conditions, "Available");
        let labels = [
            ("name", name),
            ("version", version.map_or("", |each| &each.version)),
            ("reason", available.map_or("NoAvailableCondition", |condition| &condition.reason)),
        ];
        family.set(&labels, available.is_some_and(|condition| condition.status == "True"))?;
    }
    let mut family = page.gauge(
        "cluster_operator_conditions",
        "1 if a ClusterOperator's condition is True, and 0 if False.",
    )?;
    for (name, status) in reported() {
        for condition in status.conditions.iter().filter(|condition| condition.status != "Unknown") {
            let labels = [("name", name), ("condition", &condition.kind), ("reason", &condition.reason)];
            family.set(&labels, condition.status == "True")?;
        }
    }
    Ok(())
}
