//! The status of a ClusterDeployment, and of the installers' kinds that nothing here acts on.

use std::sync::Arc;

use drover_api::site::{
    AgentClusterInstall, ClusterDeployment, ClusterDeploymentStatus, HostFirmwareSettings, HostedCluster,
    ImageClusterInstall, InfraEnv, ManagedCluster, NodePool,
};
use drover_api::{Condition, Reference};
use drover_kubernetes::conditions::{find, set};
use drover_kubernetes::{Cluster, Key, Kind, Next, Queue};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::{AVAILABLE, key, outlines};

const AT_ONCE: usize = 8;

/// The reason of each condition that waits for an install which this hub cannot do.
pub const UNSUPPORTED: &str = "InstallNotSupported";

/// The reason why an InfraEnv has no image, and needs none.
pub const NOT_NEEDED: &str = "ClusterInstalled";

/// The reason why a ClusterDeployment is `Unreachable` if its Secret is missing.
pub const NO_KUBECONFIG: &str = "AdminKubeconfigMissing";

const NO_SERVER: &str = "this hub installs nothing, since it has no --install-server; if this cluster already runs, \
                         `drover adopt` brings it in";
const NO_AGENTS: &str =
    "only an AgentClusterInstall can be installed; if this cluster already runs, `drover adopt` brings it in";
pub(super) const INSTALLED: &str = "the cluster is installed";

/// The reason why a ClusterDeployment whose installation has failed or is refused is not `Provisioned`.
pub(crate) const STOPPED: &str = "ProvisionStopped";

const BY_AGENTS: &str = "AgentClusterInstall";

pub(super) async fn run(hub: &Cluster) {
    let (deployments, managed) = (hub.cache::<ClusterDeployment>(), hub.cache::<ManagedCluster>());
    let secrets = outlines::<Secret>(hub);
    let installs = hub.cache::<AgentClusterInstall>();
    tokio::join!(deployments.listed(), managed.listed(), secrets.listed(), installs.listed());
    let now = Timestamp::now;
    tokio::join!(
        follow(hub, |deployment: &mut ClusterDeployment| {
            let has_secret = admin_secret(deployment).is_some_and(|key| secrets.get(&key).is_some());
            let managed = managed.get(&Key::named(&deployment.namespace().unwrap_or_default()));
            let named = deployment.spec.cluster_install_ref.as_ref().filter(|own| own.kind == BY_AGENTS);
            let install = named.and_then(|own| installs.get(&key(&deployment.namespace()?, &own.name)));
            let told =
                install.as_ref().and_then(|own| own.status.as_ref()).map_or(&[][..], |own| &own.conditions);
            deployment.status = Some(of_deployment(deployment, has_secret, managed.as_deref(), told, now()));
        }),
        follow(hub, |install: &mut ImageClusterInstall| {
            let is_done =
                is_installed(hub, install.namespace(), install.spec.cluster_deployment_ref.as_ref());
            of_install(&mut install.status.get_or_insert_default().conditions, is_done, NO_AGENTS, now());
        }),
        follow(hub, |firmware: &mut HostFirmwareSettings| {
            let all = &mut firmware.status.get_or_insert_default().conditions;
            set(all, "Valid", None, UNSUPPORTED, "firmware settings are stored, and not applied", now());
        }),
        follow(hub, |hosted: &mut HostedCluster| {
            of_hosted(&mut hosted.status.get_or_insert_default().conditions, "Available", now());
        }),
        follow(hub, |pool: &mut NodePool| {
            of_hosted(&mut pool.status.get_or_insert_default().conditions, "Ready", now());
        }),
    );
}

pub(super) async fn run_without_installer(hub: &Cluster) {
    hub.cache::<ClusterDeployment>().listed().await;
    let now = Timestamp::now;
    tokio::join!(
        follow(hub, |install: &mut AgentClusterInstall| {
            let is_done = is_installed(hub, install.namespace(), Some(&install.spec.cluster_deployment_ref));
            let status = install.status.get_or_insert_default();
            // What an installer said before is no longer kept true.
            status.conditions.retain(|condition| condition.kind == "Completed" || is_done);
            of_install(&mut status.conditions, is_done, NO_SERVER, now());
        }),
        follow(hub, |image: &mut InfraEnv| {
            let (reason, message) =
                match is_installed(hub, image.namespace(), image.spec.cluster_ref.as_ref()) {
                    true => (NOT_NEEDED, "its cluster is installed, so no image is made"),
                    false => (UNSUPPORTED, NO_SERVER),
                };
            let all = &mut image.status.get_or_insert_default().conditions;
            set(all, "ImageCreated", Some(false), reason, message, now());
        }),
    );
}

fn is_installed(hub: &Cluster, own_namespace: Option<String>, reference: Option<&Reference>) -> bool {
    let found = reference.and_then(|reference| {
        let namespace = Some(reference.namespace.clone()).filter(|name| !name.is_empty()).or(own_namespace);
        hub.cache::<ClusterDeployment>().get(&key(&namespace?, &reference.name))
    });
    found.is_some_and(|deployment| deployment.spec.installed)
}

/// Keeps the status of a kind as `report` leaves it, which may depend on the rest of its site.
async fn follow<K: Kind + PartialEq>(hub: &Cluster, report: impl Fn(&mut K)) {
    let (objects, queue) = (hub.cache::<K>(), Queue::default());
    objects.listed().await;
    let wake = {
        let (objects, queue) = (objects.clone(), queue.clone());
        Arc::new(move |namespace: Option<String>| {
            objects
                .list_in(&namespace.unwrap_or_default())
                .iter()
                .for_each(|each| queue.add(Key::of(&**each)));
        })
    };
    let [by_deployment, by_install, by_secret, by_cluster] = [(); 4].map(|()| wake.clone());
    hub.cache::<AgentClusterInstall>().on_change(move |each| by_install(each.namespace()));
    hub.cache::<ClusterDeployment>().on_change(move |each| by_deployment(each.namespace()));
    outlines::<Secret>(hub).on_change(move |each| by_secret(each.namespace()));
    hub.cache::<ManagedCluster>().on_change(move |each| by_cluster(Some(each.name_any())));
    let changed = queue.clone();
    objects.on_change(move |each| changed.add(Key::of(each)));
    let (objects, report) = (&objects, &report);
    let pass = |key: Key| async move {
        if let Some(old) = objects.get(&key) {
            let mut new = K::clone(&old);
            report(&mut new);
            if new != *old {
                hub.update_status(&new).await?;
            }
        }
        Ok(Next::OnChange)
    };
    queue.run(AT_ONCE, pass).await;
}

/// The Secret with an installed cluster's admin kubeconfig.
pub(super) fn admin_secret(deployment: &ClusterDeployment) -> Option<Key> {
    let name = &deployment.spec.cluster_metadata.as_ref()?.admin_kubeconfig_secret_ref.name;
    let namespace = deployment.metadata.namespace.as_deref()?;
    (deployment.spec.installed && !name.is_empty()).then(|| key(namespace, name))
}

pub(super) fn missing_secret(secret: &Key) -> String {
    format!(
        "the admin kubeconfig Secret {secret} does not exist; create it with \
         `kubectl -n {} create secret generic {} --from-file=kubeconfig=FILE`",
        secret.namespace, secret.name
    )
}

fn of_deployment(
    deployment: &ClusterDeployment,
    has_secret: bool,
    managed: Option<&ManagedCluster>,
    of_install: &[Condition],
    now: Timestamp,
) -> ClusterDeploymentStatus {
    let mut status = deployment.status.clone().unwrap_or_default();
    let all = &mut status.conditions;
    for kind in ["RequirementsMet", "Completed", "Failed", "Stopped"] {
        let own = format!("ClusterInstall{kind}");
        match find(of_install, kind).filter(|_| of_install.len() > 1) {
            Some(told) => set(all, &own, Some(told.status == "True"), &told.reason, &told.message, now),
            None => all.retain(|condition| condition.kind != own),
        }
    }
    if !deployment.spec.installed {
        let is_by_agents =
            deployment.spec.cluster_install_ref.as_ref().is_some_and(|own| own.kind == BY_AGENTS);
        let is_refused = find(of_install, "SpecSynced").is_some_and(|told| told.status == "False");
        let (reason, message) = match find(of_install, "Completed") {
            Some(told) if told.reason == UNSUPPORTED => (UNSUPPORTED, &*told.message),
            Some(told) if told.reason == "InstallationFailed" || is_refused => (STOPPED, &*told.message),
            Some(told) => ("Provisioning", &*told.message),
            None if is_by_agents => ("Initialized", "it waits for its AgentClusterInstall"),
            None => (UNSUPPORTED, NO_AGENTS),
        };
        set(all, "Provisioned", Some(false), reason, message, now);
        return status;
    }
    set(all, "Provisioned", Some(true), "Provisioned", INSTALLED, now);
    let available = managed.and_then(|managed| find(&managed.status.as_ref()?.conditions, AVAILABLE));
    let (is_unreachable, reason, message) = match (admin_secret(deployment), available) {
        (None, _) => (
            Some(true),
            NO_KUBECONFIG,
            "spec.clusterMetadata.adminKubeconfigSecretRef names no Secret".into(),
        ),
        (Some(secret), _) if !has_secret => (Some(true), NO_KUBECONFIG, missing_secret(&secret)),
        (_, Some(found)) if found.status == "True" => {
            (Some(false), "ClusterReachable", found.message.clone())
        }
        (_, Some(found)) => (Some(true), "ErrorConnectingToCluster", found.message.clone()),
        (_, None) => (None, "NotImported", "its ManagedCluster has not been imported".into()),
    };
    set(all, "Unreachable", is_unreachable, reason, &message, now);
    status.installed_timestamp.get_or_insert(Time(now));
    if let Some(config) = managed.and_then(|managed| managed.spec.managed_cluster_client_configs.first()) {
        status.api_url.clone_from(&config.url);
    }
    status
}

fn of_install(all: &mut Vec<Condition>, is_installed: bool, obstacle: &str, now: Timestamp) {
    let (reason, message) = match is_installed {
        true => ("InstallationCompleted", "its ClusterDeployment says that the cluster is installed"),
        false => (UNSUPPORTED, obstacle),
    };
    set(all, "Completed", Some(is_installed), reason, message, now);
}

fn of_hosted(all: &mut Vec<Condition>, kind: &str, now: Timestamp) {
    set(all, kind, Some(false), UNSUPPORTED, "hosted control planes are not supported yet", now);
}

#[cfg(test)]
mod tests {
    use drover_kubernetes::Health;
    use serde_json::{Value, json};

    use super::*;
    use crate::health::assess;

    #[test]
    fn a_deployment_is_degraded_for_as_long_as_its_installation_is_refused() {
        let spec = json!({"clusterName": "", "baseDomain": "", "platform": {}});
        let mut deployment = ClusterDeployment::new("east", serde_json::from_value(spec).unwrap());
        for (is_synced, health) in [(false, Health::Degraded), (true, Health::Progressing)] {
            let (mut told, now) = (Vec::new(), Timestamp::UNIX_EPOCH);
            set(&mut told, "SpecSynced", Some(is_synced), "", "", now);
            set(&mut told, "Completed", Some(false), "InstallationNotStarted", "the cause", now);
            deployment.status = Some(of_deployment(&deployment, false, None, &told, now));
            let found = assess(&json!(deployment)).unwrap();
            assert!(found.0 == health && found.1.ends_with("the cause"), "{found:?}");
        }
    }

    #[test]
    fn a_deployment_says_that_it_is_not_installed_or_which_secret_it_lacks_and_says_it_once() {
        let metadata = json!({"clusterID": "", "infraID": "", "adminKubeconfigSecretRef": {"name": "admin"}});
        let cases = [
            (false, Value::Null, false, Health::Progressing, "only an AgentClusterInstall"),
            (true, Value::Null, false, Health::Healthy, "names no Secret"),
            (true, metadata.clone(), false, Health::Healthy, "Secret east/admin does not exist"),
            (true, metadata, true, Health::Healthy, ""),
        ];
        for (installed, metadata, has_secret, health, part) in cases {
            let spec = json!({"clusterName": "", "baseDomain": "", "platform": {}, "installed": installed, "clusterMetadata": metadata});
            let mut deployment = ClusterDeployment::new("east", serde_json::from_value(spec).unwrap());
            deployment.metadata.namespace = Some("east".into());
            deployment.status =
                Some(of_deployment(&deployment, has_secret, None, &[], Timestamp::UNIX_EPOCH));
            let found = assess(&json!(deployment)).unwrap();
            assert!(found.0 == health && found.1.contains(part), "{found:?}");
            assert_eq!(found.1.is_empty(), part.is_empty());
            assert_eq!(
                Some(of_deployment(&deployment, has_secret, None, &[], Timestamp::MAX)),
                deployment.status
            );
        }
    }
}
