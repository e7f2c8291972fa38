//! The health of a whole fleet. These types are the JSON of `status`.

mod clusters;
mod health_checks;
mod operators;
mod orphans;
mod policies;
mod settings;

use std::sync::Arc;

use drover_api::application::{Application, HealthCode, SyncCode};
use drover_api::machine::{Machine, MachineHealthCheck, MachineSet, OrphanedInstance, Phase};
use drover_api::machine_config::MachineConfigPool;
use drover_api::site::BareMetalHost;
use drover_kubernetes::{Cluster, Error, Health, Kind, Step, conditions};
use drover_nodes::generated::{self, Source};
use drover_nodes::node_state::NodeState;
use drover_nodes::pools::{self, Membership, Memberships};
use drover_nodes::{pool_status, rollout};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::api::ListParams;
use serde::Serialize;

use self::clusters::{ClusterRow, Sites};
use self::health_checks::HealthCheckRow;
use self::operators::{OperatorRow, Operators};
use self::orphans::OrphanRow;
use self::policies::{Governance, PolicyRow, UpgradeRow};
use self::settings::SettingsRow;
use crate::source;

/// The objects that a summary is made from.
pub struct Objects {
    pub pools: Vec<Arc<MachineConfigPool>>,
    pub settings: Vec<Source>,
    pub sets: Vec<Arc<MachineSet>>,
    pub machines: Vec<Arc<Machine>>,
    pub orphans: Vec<Arc<OrphanedInstance>>,
    pub health_checks: Vec<Arc<MachineHealthCheck>>,
    pub nodes: Vec<Arc<Node>>,
    pub applications: Vec<Arc<Application>>,
    pub hosts: Vec<Arc<BareMetalHost>>,
    pub sites: Sites,
    pub governance: Governance,
    pub operators: Operators,
}

impl Objects {
    /// As the API server has them now.
    pub async fn live(cluster: &Cluster) -> Result<Self, Error> {
        let (pools, settings, sets, machines, nodes) = tokio::try_join!(
            list(cluster),
            settings::live(cluster),
            list(cluster),
            list(cluster),
            list(cluster)
        )?;
        let (applications, hosts, sites) =
            tokio::try_join!(list_if_allowed(cluster), list_if_allowed(cluster), Sites::live(cluster))?;
        let governance = Governance::live(cluster).await?;
        let operators = Operators::live(cluster).await?;
        let orphans = list_if_allowed(cluster).await?;
        let health_checks = list_if_allowed(cluster).await?;
        Ok(Self {
            pools,
            settings,
            sets,
            machines,
            orphans,
            health_checks,
            nodes,
            applications,
            hosts,
            sites,
            governance,
            operators,
        })
    }

    /// As this process last saw them.
    pub fn cached(cluster: &Cluster) -> Self {
        let (pools, sets) = (cluster.cache().list(), cluster.cache().list());
        let (machines, nodes) = (cluster.cache().list(), cluster.cache().list());
        Self {
            pools,
            settings: generated::cached(cluster),
            sets,
            machines,
            orphans: cluster.started().map(|cache| cache.list()).unwrap_or_default(),
            health_checks: cluster.started().map(|cache| cache.list()).unwrap_or_default(),
            nodes,
            applications: cluster.cache().list(),
            hosts: cluster.cache().list(),
            sites: Sites::cached(cluster),
            governance: Governance::cached(cluster),
            operators: Operators::cached(cluster),
        }
    }
}

/// On another's cluster, the user need not have the right to list these.
async fn list_if_allowed<K: Kind>(cluster: &Cluster) -> Result<Vec<Arc<K>>, Error> {
    match list(cluster).await {
        Err(error) if error.is_refusal() => Ok(Vec::new()),
        listed => listed,
    }
}

/// A kind that the cluster does not serve has no objects.
pub async fn list<K: Kind>(cluster: &Cluster) -> Result<Vec<Arc<K>>, Error> {
    match cluster.all::<K>().list(&ListParams::default()).await.step(|| format!("list {}", K::plural(&()))) {
        Err(error) if error.status().is_some_and(|status| status.code == 404) => Ok(Vec::new()),
        listed => Ok(listed?.into_iter().map(Arc::new).collect()),
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Verdict {
    pub health: Health,
    /// Why it is not healthy, or empty.
    pub message: String,
}

impl From<(Health, String)> for Verdict {
    fn from((health, message): (Health, String)) -> Self {
        Self { health, message }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// The worst of all the rest. A cluster that is only on its way does not count, since that may take an hour.
    pub health: Health,
    pub source: Option<SourceRow>,
    pub applications: Vec<ApplicationRow>,
    pub clusters: Vec<ClusterRow>,
    /// These and the next do not count in `health`: most policies only inform, and an upgrade that is over stays so.
    pub policies: Vec<PolicyRow>,
    pub upgrades: Vec<UpgradeRow>,
    pub pools: Vec<PoolRow>,
    pub node_settings: Vec<SettingsRow>,
    pub machine_sets: Vec<SetRow>,
    pub machines: Vec<MachineRow>,
    pub orphaned_instances: Vec<OrphanRow>,
    pub machine_health_checks: Vec<HealthCheckRow>,
    pub nodes: Vec<NodeRow>,
    pub hosts: Vec<HostRow>,
    pub operators: Vec<OperatorRow>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SourceRow {
    pub path: String,
    pub objects: usize,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationRow {
    pub namespace: String,
    pub name: String,
    pub sync: SyncCode,
    pub objects: usize,
    pub objects_health: HealthCode,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PoolRow {
    pub name: String,
    pub config: Option<String>,
    pub nodes: i32,
    pub updated: i32,
    pub ready: i32,
    pub degraded: i32,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SetRow {
    pub namespace: String,
    pub name: String,
    pub desired: i32,
    pub current: i32,
    pub ready: i32,
    pub available: i32,
    /// Whether every machine is as the template would make it, if the set's controller says.
    pub up_to_date: Option<bool>,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct MachineRow {
    pub namespace: String,
    pub name: String,
    pub phase: Option<Phase>,
    pub node: Option<String>,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NodeRow {
    pub name: String,
    pub pool: Option<String>,
    pub state: Option<&'static str>,
    pub config: Option<String>,
    #[serde(flatten)]
    pub verdict: Verdict,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HostRow {
    pub namespace: String,
    pub name: String,
    pub state: Option<String>,
    pub powered_on: Option<bool>,
    #[serde(flatten)]
    pub verdict: Verdict,
}

impl Summary {
    pub fn of(objects: &Objects) -> Self {
        let memberships = Memberships::new(objects.pools.iter().map(Arc::as_ref));
        let mut summary = Self {
            health: Health::Healthy,
            source: objects.applications.iter().find_map(|application| source::row(application)),
            applications: objects
                .applications
                .iter()
                .filter(|each| !source::is_ups(each))
                .map(|each| application_row(each))
                .collect(),
            clusters: Vec::new(),
            policies: Vec::new(),
            upgrades: Vec::new(),
            pools: objects.pools.iter().map(|pool| pool_row(pool)).collect(),
            node_settings: settings::rows(&objects.settings, &objects.nodes),
            machine_sets: objects.sets.iter().map(|set| set_row(set)).collect(),
            machines: objects.machines.iter().map(|machine| machine_row(machine)).collect(),
            orphaned_instances: objects.orphans.iter().map(|orphan| OrphanRow::of(orphan)).collect(),
            machine_health_checks: objects
                .health_checks
                .iter()
                .map(|check| health_checks::row(check))
                .collect(),
            nodes: objects.nodes.iter().map(|node| node_row(node, &memberships, &objects.pools)).collect(),
            hosts: objects.hosts.iter().map(|host| host_row(host)).collect(),
            operators: objects.operators.rows(),
        };
        summary.health =
            summary.verdicts().map(|(_, verdict)| verdict.health).max().unwrap_or(Health::Healthy);
        (summary.policies, summary.upgrades) =
            (objects.governance.policy_rows(), objects.governance.upgrade_rows());
        summary.clusters = objects.sites.rows();
        let healths = summary.clusters.iter().map(|row| row.verdict.health);
        summary.health =
            healths.filter(|health| *health != Health::Progressing).fold(summary.health, Health::max);
        summary
    }

    /// Each verdict, with the name of what it is about.
    pub fn verdicts(&self) -> impl Iterator<Item = (String, &Verdict)> {
        (self.source.iter().map(|row| (format!("source {}", row.path), &row.verdict)))
            .chain(self.applications.iter().map(|row| (format!("application/{}", row.name), &row.verdict)))
            .chain(self.clusters.iter().map(|row| (format!("managedcluster/{}", row.name), &row.verdict)))
            .chain(self.policies.iter().map(|row| (format!("policy/{}", row.name), &row.verdict)))
            .chain(
                self.upgrades.iter().map(|row| (format!("clustergroupupgrade/{}", row.name), &row.verdict)),
            )
            .chain(
                self.operators
                    .iter()
                    .map(|row| (format!("{}/{}", row.kind.to_lowercase(), row.name), &row.verdict)),
            )
            .chain(self.nodes.iter().map(|row| (format!("node/{}", row.name), &row.verdict)))
            .chain(self.pools.iter().map(|row| (format!("machineconfigpool/{}", row.name), &row.verdict)))
            .chain(
                self.node_settings
                    .iter()
                    .map(|row| (format!("{}/{}", row.kind.to_lowercase(), row.name), &row.verdict)),
            )
            .chain(self.machine_sets.iter().map(|row| (format!("machineset/{}", row.name), &row.verdict)))
            .chain(
                self.machine_health_checks
                    .iter()
                    .map(|row| (format!("machinehealthcheck/{}", row.name), &row.verdict)),
            )
            .chain(self.machines.iter().map(|row| (format!("machine/{}", row.name), &row.verdict)))
            .chain(
                self.orphaned_instances
                    .iter()
                    .map(|row| (format!("orphanedinstance/{}", row.name), &row.verdict)),
            )
            .chain(
                self.hosts
                    .iter()
                    .map(|row| (format!("baremetalhost/{}/{}", row.namespace, row.name), &row.verdict)),
            )
    }

    /// Whether nothing is left to do. A paused pool is as its owner wants it.
    pub fn is_converged(&self) -> bool {
        self.health <= Health::Paused
    }
}

/// Objects that are only on their way are not waited for, since a site may take an hour.
fn application_row(application: &Application) -> ApplicationRow {
    let status = &application.status;
    let objects_health = status.health.as_ref().map(|health| health.status).unwrap_or_default();
    let assess = if objects_health == HealthCode::Degraded {
        drover_gitops::summary::assess
    } else {
        drover_gitops::summary::progress
    };
    ApplicationRow {
        namespace: application.namespace().unwrap_or_default(),
        name: application.name_any(),
        sync: status.sync.as_ref().map(|sync| sync.status).unwrap_or_default(),
        objects: status
            .inventory
            .as_ref()
            .map_or(status.resources.len(), |inventory| inventory.total as usize),
        objects_health,
        verdict: assess(application).into(),
    }
}

fn pool_row(pool: &MachineConfigPool) -> PoolRow {
    let status = pool.status.clone().unwrap_or_default();
    PoolRow {
        name: pool.name_any(),
        config: pools::target(pool).map(str::to_owned),
        nodes: status.machine_count,
        updated: status.updated_machine_count,
        ready: status.ready_machine_count,
        degraded: status.degraded_machine_count,
        verdict: pool_status::assess(pool).into(),
    }
}

fn set_row(set: &MachineSet) -> SetRow {
    let status = set.status.clone().unwrap_or_default();
    SetRow {
        namespace: set.namespace().unwrap_or_default(),
        name: set.name_any(),
        desired: set.spec.replicas,
        current: status.replicas,
        ready: status.ready_replicas.unwrap_or_default(),
        available: status.available_replicas.unwrap_or_default(),
        up_to_date: conditions::find(&status.conditions, drover_machines::set::UP_TO_DATE)
            .map(|each| each.status == "True"),
        verdict: drover_machines::set::assess(set).into(),
    }
}

fn machine_row(machine: &Machine) -> MachineRow {
    let status = machine.status.as_ref();
    MachineRow {
        namespace: machine.namespace().unwrap_or_default(),
        name: machine.name_any(),
        phase: status.and_then(|status| status.phase),
        node: status.and_then(|status| status.node_ref.as_ref()?.name.clone()),
        verdict: drover_machines::machine::assess(machine).into(),
    }
}

fn host_row(host: &BareMetalHost) -> HostRow {
    let status = host.status.as_ref();
    let (health, message) = drover_sites::host::assess(host);
    HostRow {
        namespace: host.namespace().unwrap_or_default(),
        name: host.name_any(),
        state: status.and_then(|status| Some(status.provisioning.as_ref()?.state.clone())),
        powered_on: status.and_then(|status| status.powered_on),
        // Most hosts of a fleet are detached, which needs no explaining.
        verdict: Verdict { health, message: if health == Health::Healthy { String::new() } else { message } },
    }
}

fn node_row(node: &Node, memberships: &Memberships, pools: &[Arc<MachineConfigPool>]) -> NodeRow {
    let state = NodeState::of(node);
    let pool = if let Membership::Pool(name) = memberships.of(node.labels()) { Some(name) } else { None };
    let owner = pools.iter().find(|each| each.metadata.name == pool).map(Arc::as_ref);
    NodeRow {
        verdict: rollout::assess(&state, owner).into(),
        name: state.name,
        pool,
        state: state.activity.map(|activity| activity.as_str()),
        config: state.current,
    }
}
