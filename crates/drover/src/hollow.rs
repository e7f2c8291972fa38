//! Joins hollow hosts to the machines and nodes subsystems, which know nothing of them or of each other.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use drover_api::machine::Machine;
use drover_api::machine_config::{MachineConfig, MachineConfigPool};
use drover_kubernetes::{Cluster, Key, chain};
use drover_local::hollow::{self, Fleet, HollowHost, HollowSpec, Identity, PROVIDER_KIND, Software};
use drover_machines::{Capacity, Instance, Provider, ProviderError};
use drover_manifest::FieldPath;
use drover_nodes::agent::{Agent, Host, HostError, Probation};
use drover_nodes::disk::{Disk, Watcher};
use drover_nodes::disruption::{BootSettings, ServiceAction};
use drover_nodes::pools::{self, Membership, Memberships};
use drover_nodes::{controller, pool_status};
use k8s_openapi::api::core::v1::NodeAddress;
use kube::ResourceExt;

/// How often a new host asks whether its pool has a config.
const FIRST_BOOT_POLL: Duration = Duration::from_millis(200);

const RETRY: Duration = Duration::from_secs(10);

pub struct HollowProvider(pub Arc<Fleet>);

impl HollowProvider {
    fn host_of(&self, machine: &Machine) -> Option<Arc<HollowHost>> {
        self.0
            .get(&machine.name_any())
            .filter(|host| machine.metadata.uid.as_ref() == Some(&host.identity().uid))
    }
}

#[async_trait]
impl Provider for HollowProvider {
    fn kind(&self) -> &str {
        PROVIDER_KIND
    }

    async fn find(&self, machine: &Machine) -> Result<Option<Instance>, ProviderError> {
        Ok(self.host_of(machine).as_deref().map(instance))
    }

    async fn create(&self, machine: &Machine) -> Result<Instance, ProviderError> {
        let (value, mut findings) =
            (machine.spec.provider_spec.value.clone().unwrap_or_default(), Vec::new());
        let Some(spec) =
            HollowSpec::parse(&value, &FieldPath::of(&["spec", "providerSpec", "value"]), &mut findings)
        else {
            return Err(ProviderError::Invalid(
                findings.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "),
            ));
        };
        let (name, uid) = (machine.name_any(), machine.uid().unwrap_or_default());
        let (labels, taints) = (machine.spec.metadata.labels.clone(), machine.spec.taints.clone());
        Ok(instance(
            &*self.0.create(Identity { name, uid, spec, labels, taints }).await.map_err(provider_error)?,
        ))
    }

    async fn delete(&self, machine: &Machine) -> Result<(), ProviderError> {
        let Some(host) = self.host_of(machine) else { return Ok(()) };
        self.0.delete(&host).await.map_err(provider_error)
    }

    async fn capacity(&self, _like: &Machine) -> Result<Option<Capacity>, ProviderError> {
        let architecture = Some(hollow::ARCHITECTURE.to_owned());
        Ok(Some(Capacity {
            cpus: hollow::CPUS,
            memory_mib: hollow::MEMORY_GIB * 1024,
            gpus: 0,
            architecture,
        }))
    }
}

fn instance(host: &HollowHost) -> Instance {
    let HollowSpec { instance_type, region, zone } = host.identity().spec.clone();
    Instance {
        provider_id: host.provider_id(),
        state: "running".to_owned(),
        addresses: vec![NodeAddress { type_: "InternalIP".to_owned(), address: host.address().to_string() }],
        instance_type: Some(instance_type),
        region: Some(region),
        zone,
        ..Instance::default()
    }
}

fn provider_error(error: hollow::Error) -> ProviderError {
    match error {
        hollow::Error::State(_) => ProviderError::Unavailable(chain(&error)),
        _ => ProviderError::Invalid(error.to_string()),
    }
}

/// Runs the real agent on each hollow host.
pub struct NodeAgent {
    cluster: Cluster,
    watcher: Option<Watcher>,
}

impl NodeAgent {
    pub fn new(cluster: Cluster) -> Self {
        let watcher = Watcher::start()
            .inspect_err(|error| tracing::warn!("cannot use inotify, so files are polled: {error}"));
        Self { cluster, watcher: watcher.ok() }
    }

    async fn serve(&self, host: &Arc<HollowHost>) -> anyhow::Result<()> {
        let name = &host.identity().name;
        let (disk, edge) = (Disk::owned_by_caller(&host.root())?, Arc::new(SimulatedEdge::of(host.clone())));
        let agent = Agent::new(self.cluster.clone(), name, disk, edge, self.watcher.clone());
        if host.boot_id().is_none() {
            if let Some(config) = self.first_config(host).await
                && let Err(error) = agent.provision(config).await
            {
                // It joins without, so that its agent can say why in its pool's status.
                tracing::warn!("node/{name}: its first boot has no config: {error}");
            }
            host.finish_first_boot()?;
        }
        tokio::join!(agent.run(), async {
            agent.checked_in().await;
            host.software_has_reported();
        });
        Ok(())
    }

    /// Waits for a config that is still being rendered, so that a new node does not start with a reboot.
    async fn first_config(&self, host: &HollowHost) -> Option<Arc<MachineConfig>> {
        let (pools, configs) =
            (self.cluster.cache::<MachineConfigPool>(), self.cluster.cache::<MachineConfig>());
        tokio::join!(pools.listed(), configs.listed());
        loop {
            let memberships = Memberships::new(pools.list().iter().map(Arc::as_ref));
            let Membership::Pool(name) = memberships.of(&host.labels()) else { return None };
            let pool = pools.get(&Key::named(&name))?;
            let is_settled = pool_status::cannot_render(&pool)
                || controller::is_caught_up(&pool, configs.list().iter().map(Arc::as_ref));
            // Someone may have deleted the config that the pool is leaving.
            let mut names = [pools::config_for_new_nodes(&pool), pools::target(&pool)].into_iter().flatten();
            match names.find_map(|name| configs.get(&Key::named(name))) {
                Some(config) if is_settled && pool_status::is_current(&pool) => return Some(config),
                _ => tokio::time::sleep(FIRST_BOOT_POLL).await,
            }
        }
    }
}

#[async_trait]
impl Software for NodeAgent {
    async fn run(&self, host: Arc<HollowHost>) {
        while let Err(error) = self.serve(&host).await {
            tracing::warn!("node/{}: {error:#}", host.identity().name);
            tokio::time::sleep(RETRY).await;
        }
    }
}

struct SimulatedEdge {
    host: Arc<HollowHost>,
    /// Booting with the kubelet masked is the one way in which a hollow host is unhealthy.
    lacks_kubelet: AtomicBool,
}

impl SimulatedEdge {
    fn of(host: Arc<HollowHost>) -> Self {
        Self { lacks_kubelet: is_kubelet_masked(&host).into(), host }
    }
}

fn is_kubelet_masked(host: &HollowHost) -> bool {
    let unit = host.root().join("etc/systemd/system/kubelet.service");
    unit.read_link().is_ok_and(|target| target == Path::new("/dev/null"))
}

#[async_trait]
impl Host for SimulatedEdge {
    async fn boot_id(&self) -> Result<String, HostError> {
        Ok(self.host.boot_id().ok_or("the host has not booted")?)
    }

    async fn booted(&self) -> Result<BootSettings, HostError> {
        Ok(serde_json::from_value::<Option<_>>(self.host.boot_settings())?.unwrap_or_default())
    }

    async fn stage(&self, settings: &BootSettings) -> Result<(), HostError> {
        Ok(self.host.stage(serde_json::to_value(settings)?)?)
    }

    async fn run(&self, action: &ServiceAction) -> Result<(), HostError> {
        self.host.log(&action.to_string());
        Ok(())
    }

    async fn reboot(&self) -> Result<(), HostError> {
        self.lacks_kubelet.store(is_kubelet_masked(&self.host), Ordering::Relaxed);
        Ok(self.host.reboot().await?)
    }

    fn probation(&self) -> Option<Probation> {
        Some(Probation { steady: Duration::ZERO, deadline: Duration::ZERO })
    }

    async fn health(&self) -> Result<(), HostError> {
        let is_broken = self.lacks_kubelet.load(Ordering::Relaxed);
        if is_broken { Err("kubelet.service is masked".into()) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn the_hollow_provider_keeps_the_contract() {
        // An API server that never answers, so the hosts never boot.
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", silent.local_addr().unwrap()).parse().unwrap();
        let (cluster, state) = (Cluster::new(kube::Config::new(url)).unwrap(), tempfile::tempdir().unwrap());
        let fleet = Fleet::open(cluster.clone(), state.path(), Arc::new(NodeAgent::new(cluster))).unwrap();
        let spec = json!({"providerSpec": {"value": {"kind": PROVIDER_KIND}}});
        let machine =
            serde_json::from_value(json!({"metadata": {"name": "a", "uid": "12"}, "spec": spec})).unwrap();

        drover_machines::contract::check(&HollowProvider(Arc::new(fleet)), &machine).await.unwrap();
        assert!(!state.path().join("nodes/a").exists());
    }
}
