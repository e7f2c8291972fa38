//! What a kubelet does for its Node: registration, status and the lease.

use std::sync::Arc;
use std::time::Duration;

use drover_kubernetes::{Cluster, Error, Key, Step, node};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, NodeSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::host::Stage;
use super::{ARCHITECTURE, CPUS, HollowHost, MEMORY_GIB, Software};

/// While a hollow Node has this annotation with the value `off`, nothing runs on its host.
pub const POWER_ANNOTATION: &str = "drover.dev/hollow-power";

/// A real kubelet's.
const LEASE_RENEWAL: Duration = Duration::from_secs(10);
const LEASE_SECONDS: u32 = 40;

const RETRY: Duration = Duration::from_secs(1);

pub(super) fn is_powered(cluster: &Cluster, host: &HollowHost) -> bool {
    let node = cluster.cache::<Node>().get(&Key::named(&host.identity().name));
    node.is_none_or(|node| node.annotations().get(POWER_ANNOTATION).is_none_or(|power| power != "off"))
}

pub(super) async fn while_powered(cluster: Cluster, host: Arc<HollowHost>, software: Arc<dyn Software>) {
    let nodes = cluster.cache::<Node>();
    nodes.listed().await;
    let changed = nodes.changes_to(Key::named(&host.identity().name));
    let until_power_is = async |wanted| {
        while is_powered(&cluster, &host) != wanted {
            changed.notified().await;
        }
    };
    loop {
        until_power_is(true).await;
        tokio::select! {
            () = until_power_is(false) => {}
            _ = async { tokio::join!(run(&cluster, &host), software.run(host.clone())) } => {}
        }
    }
}

async fn run(cluster: &Cluster, host: &HollowHost) {
    let node_changed = cluster.cache::<Node>().changes_to(Key::named(&host.identity().name));
    let mut stage = host.stage.subscribe();
    let (mut renew_at, mut last_complaint) = (Instant::now(), String::new());
    loop {
        let now = stage.borrow_and_update().clone();
        let wake_at = match report(cluster, host, &now, &mut renew_at).await {
            Ok(()) => {
                host.reported.send_replace(now);
                renew_at.max(Instant::now() + RETRY)
            }
            Err(complaint) => {
                if complaint != last_complaint {
                    tracing::warn!("node/{}: {complaint}", host.identity().name);
                    last_complaint = complaint;
                }
                Instant::now() + RETRY
            }
        };
        tokio::select! {
            () = node_changed.notified() => {}
            _ = stage.changed() => {}
            () = sleep_until(wake_at) => {}
        }
    }
}

async fn report(
    cluster: &Cluster,
    host: &HollowHost,
    stage: &Stage,
    renew_at: &mut Instant,
) -> Result<(), String> {
    if *stage == Stage::FirstBoot {
        return Ok(());
    }
    let name = &host.identity().name;
    let Some(node) = cluster.cache::<Node>().get(&Key::named(name)) else {
        return register(cluster, host).await.map_err(|error| error.to_string());
    };
    if node::provider_id(&node) != Some(&host.provider_id()) {
        return Err("another host's Node has this name, so the hollow host cannot register".to_owned());
    }
    let is_accurate = match stage {
        Stage::Up { boot_id } => {
            let info = node.status.as_ref().and_then(|status| status.node_info.as_ref());
            node::is_ready(&node) && info.is_some_and(|info| info.boot_id == *boot_id)
        }
        _ => !node::is_ready(&node),
    };
    if !is_accurate {
        let (nodes, patch) =
            (cluster.all::<Node>(), Patch::Strategic(json!({"status": status(host, stage)})));
        let written = nodes.patch_status(name, &PatchParams::default(), &patch).await;
        cluster
            .cache()
            .record(written.step(|| "report its status".into()).map_err(|error| error.to_string())?);
    }
    if *renew_at <= Instant::now() {
        renew_lease(cluster, &node).await.map_err(|error| error.to_string())?;
        *renew_at = Instant::now() + LEASE_RENEWAL;
    }
    Ok(())
}

async fn register(cluster: &Cluster, host: &HollowHost) -> Result<(), Error> {
    let _registering = host.registering.lock().await;
    let node = |labels, taints| Node {
        metadata: ObjectMeta {
            name: Some(host.identity().name.clone()),
            labels: Some(labels),
            ..ObjectMeta::default()
        },
        spec: Some(NodeSpec { provider_id: Some(host.provider_id()), taints, ..NodeSpec::default() }),
        status: None,
    };
    match cluster.create(&node(host.labels(), Some(host.identity().taints.clone()))).await {
        // The Machine controller then meets the same refusal, and puts it in the machine's status.
        Err(error) if error.is_refusal() => cluster.create(&node(host.own_labels(), None)).await.map(drop),
        outcome => outcome.map(drop),
    }
}

fn status(host: &HollowHost, stage: &Stage) -> Value {
    let now = Time(Timestamp::now());
    let condition = |kind: &str, holds: bool, reason: &str| {
        let status = if holds { "True" } else { "False" };
        json!({
            "type": kind, "status": status, "reason": reason, "message": "This node is simulated",
            "lastHeartbeatTime": now, "lastTransitionTime": now,
        })
    };
    let Stage::Up { boot_id } = stage else {
        return json!({"conditions": [condition("Ready", false, "Rebooting")]});
    };
    let pressures =
        ["MemoryPressure", "DiskPressure", "PIDPressure"].map(|kind| condition(kind, false, "Hollow"));
    let conditions: Vec<_> =
        pressures.into_iter().chain([condition("Ready", true, "KubeletReady")]).collect();
    let (cpus, memory) = (CPUS.to_string(), format!("{MEMORY_GIB}Gi"));
    let resources = json!({"cpu": cpus, "memory": memory, "ephemeral-storage": "100Gi", "pods": "110"});
    json!({
        "conditions": conditions,
        "capacity": resources,
        "allocatable": resources,
        "addresses": [{"type": "InternalIP", "address": host.address()}],
        "nodeInfo": {
            "bootID": boot_id, "machineID": host.identity().uid, "systemUUID": host.identity().uid,
            "operatingSystem": "linux", "architecture": ARCHITECTURE, "osImage": "Hollow Linux (simulated)",
            "kubeletVersion": concat!("v", env!("CARGO_PKG_VERSION"), "-hollow"),
        },
    })
}

async fn renew_lease(cluster: &Cluster, node: &Node) -> Result<(), Error> {
    let name = node.name_any();
    let lease = json!({
        "apiVersion": Lease::api_version(&()),
        "kind": Lease::kind(&()),
        "metadata": {"name": name, "ownerReferences": [node.owner_ref(&())]},
        "spec": {"holderIdentity": name, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": MicroTime(Timestamp::now())},
    });
    let leases = Api::<Lease>::namespaced(cluster.client(), "kube-node-lease");
    let outcome =
        leases.patch(&name, &PatchParams::apply("hollow-kubelet").force(), &Patch::Apply(lease)).await;
    outcome.map(drop).step(|| "renew its lease".into())
}
