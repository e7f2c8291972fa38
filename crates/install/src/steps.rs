//! Installs, upgrades and removes, in an order that is safe to interrupt.
//!
//! A subsystem leaves in three steps: its pods stop, its finalizers go, and then its role does. So a role that is
//! still there tells the next run that there is more to do.

use std::time::Duration;

use clap::ValueEnum;
use drover_kubernetes::apply::Applier;
use drover_kubernetes::drain::Purpose;
use drover_kubernetes::{Cluster, Step};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, Pod, Secret};
use kube::api::{ApiResource, ListParams, ObjectMeta};
use kube::{Api, ResourceExt};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::installed::{self, Found, shown};
use crate::manifests::{CONTROLLER, RUNS};
use crate::{Component, Error, NAMESPACE, Settings, finalizers, manifests, webhook};

const MANAGER: &str = "drover-install";
const LEASE: &str = "drover";
const POLL: Duration = Duration::from_millis(500);

/// A controller that still runs puts a finalizer back well within this.
const RECLAIMING: Duration = Duration::from_secs(1);

/// How subsystems are stopped.
#[derive(Clone, Copy, Debug)]
pub struct Removal {
    /// How long their pods may take to stop.
    pub timeout: Duration,
    /// Whether deletions and node updates that have begun are abandoned.
    pub is_forced: bool,
}

/// Applies an installation, and removes what an earlier one had beyond it. `report` gets a line for each object.
pub async fn install(
    cluster: &Cluster,
    settings: &Settings,
    removal: Removal,
    report: &mut dyn FnMut(String),
) -> Result<(), Error> {
    let (wanted, earlier) = (manifests(settings), installed::all(cluster).await?);
    let had = |subsystem: &Component| {
        earlier.iter().any(|found| {
            found.resource.kind == "ClusterRole" && found.name() == format!("drover-{subsystem}")
        })
    };
    let (staying, absent): (Vec<_>, Vec<_>) =
        subsystems().partition(|each| settings.components.contains(each));
    let leaving = Vec::from_iter(absent.into_iter().filter(had));
    refuse_unfinished(cluster, &leaving, removal).await?;
    for added in staying.iter().filter(|each| !earlier.is_empty() && !had(each)) {
        tracing::warn!("this adds {added}, which the installation has been without");
    }

    let mut applier = Applier::new(cluster.clone(), MANAGER);
    for object in &wanted {
        applier.apply(object).await?;
        report(format!("installed {}", describe(object)));
    }
    if !leaving.is_empty() {
        await_pods(cluster, &leaving, removal).await?;
        release(cluster, &leaving, report).await?;
    }
    let surplus = earlier.iter().filter(|found| !wanted.iter().any(|object| found.is(object)));
    let certificate = (!settings.components.contains(&Component::Webhook)).then(certificate);
    delete(cluster, surplus.chain(&certificate), report).await
}

/// Removes the controllers, the agents and their rights. CRDs, namespaces and users' objects stay.
pub async fn uninstall(
    cluster: &Cluster,
    removal: Removal,
    report: &mut dyn FnMut(String),
) -> Result<(), Error> {
    let all = Vec::from_iter(subsystems());
    refuse_unfinished(cluster, &all, removal).await?;
    let found = installed::all(cluster).await?;
    let is_workload = |found: &&Found| {
        ["ValidatingWebhookConfiguration", "DaemonSet", "Deployment"].contains(&found.resource.kind.as_str())
    };
    delete(cluster, found.iter().filter(is_workload), report).await?;
    await_pods(cluster, &all, removal).await?;
    release(cluster, &all, report).await?;
    let lease = made_by_controller(ApiResource::erase::<Lease>(&()), LEASE);
    delete(cluster, found.iter().chain(&[lease, certificate()]), report).await
}

fn subsystems() -> impl Iterator<Item = Component> {
    Component::value_variants().iter().copied().filter(|component| component.has_controllers())
}

fn describe(object: &Value) -> String {
    let (kind, metadata) = (object["kind"].as_str().unwrap_or_default(), &object["metadata"]);
    shown(kind, metadata["name"].as_str().unwrap_or_default(), metadata["namespace"].as_str())
}

fn certificate() -> Found {
    made_by_controller(ApiResource::erase::<Secret>(&()), webhook::NAME)
}

fn made_by_controller(resource: ApiResource, name: &str) -> Found {
    let (name, namespace) = (Some(name.to_owned()), Some(NAMESPACE.to_owned()));
    Found { resource, metadata: ObjectMeta { name, namespace, ..ObjectMeta::default() } }
}

/// Without its finalizer, what is being deleted would go at once, past any hold and with its instance left running.
async fn refuse_unfinished(cluster: &Cluster, leaving: &[Component], removal: Removal) -> Result<(), Error> {
    if removal.is_forced {
        return Ok(());
    }
    let claimed = finalizers::claimed(cluster, leaving).await?;
    let going = claimed.iter().filter(|found| found.metadata.deletion_timestamp.is_some());
    let mut unfinished = Vec::from_iter(going.map(|found| format!("{found} is being deleted")));
    if leaving.contains(&Component::Nodes) {
        let is_drained = |metadata: &ObjectMeta| {
            Purpose::ConfigUpdate.holds(&Node { metadata: metadata.clone(), ..Node::default() })
        };
        let nodes =
            installed::list(cluster, &ApiResource::erase::<Node>(&()), ListParams::default(), is_drained)
                .await?;
        unfinished.extend(nodes.iter().map(|node| format!("{node} is cordoned for an update")));
    }
    if unfinished.is_empty() { Ok(()) } else { Err(Error::Unfinished(unfinished)) }
}

/// Waits until no pod runs any of these subsystems. One that is terminating may still act.
async fn await_pods(cluster: &Cluster, leaving: &[Component], removal: Removal) -> Result<(), Error> {
    let (pods, started) = (Api::<Pod>::namespaced(cluster.client(), NAMESPACE), Instant::now());
    let ours = ListParams::default()
        .labels(&format!("app={CONTROLLER}"))
        .fields("status.phase!=Succeeded,status.phase!=Failed");
    let is_leaving = |name: &str| leaving.iter().any(|subsystem| subsystem.to_string() == name);
    let mut has_said = false;
    loop {
        let found = pods.list_metadata(&ours).await.step(|| "list the controller's pods".into())?;
        let running = found
            .iter()
            .filter(|pod| pod.annotations().get(RUNS).is_none_or(|runs| runs.split(',').any(is_leaving)));
        let running = Vec::from_iter(running.map(|pod| shown("Pod", &pod.name_any(), Some(NAMESPACE))));
        if running.is_empty() {
            return Ok(());
        } else if started.elapsed() >= removal.timeout {
            return Err(Error::StillRunning(running));
        } else if !std::mem::replace(&mut has_said, true) {
            tracing::info!("waiting for {} to stop", running.join(" and "));
        }
        sleep(POLL).await;
    }
}

async fn release(
    cluster: &Cluster,
    leaving: &[Component],
    report: &mut dyn FnMut(String),
) -> Result<(), Error> {
    let claimed = finalizers::claimed(cluster, leaving).await?;
    for object in &claimed {
        finalizers::release(cluster, object).await?;
        report(format!("released {object}"));
    }
    if claimed.is_empty() {
        return Ok(());
    }
    sleep(RECLAIMING).await;
    let again = finalizers::claimed(cluster, leaving).await?;
    if again.is_empty() {
        Ok(())
    } else {
        Err(Error::Reclaimed(again.iter().map(Found::to_string).collect()))
    }
}

async fn delete(
    cluster: &Cluster,
    objects: impl Iterator<Item = &Found>,
    report: &mut dyn FnMut(String),
) -> Result<(), Error> {
    for object in objects {
        if object.delete(cluster).await? {
            report(format!("removed {object}"));
        }
    }
    Ok(())
}
