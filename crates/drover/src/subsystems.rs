//! The subsystems: their CRDs, the objects that they start with, and their controllers.

use anyhow::bail;
use clap::ValueEnum;
use drover_api::machine;
use drover_install::Component;
use drover_kubernetes::Cluster;
use drover_kubernetes::crds::{self, Ownership};
use drover_machines::Providers;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ObjectMeta;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subsystem {
    Nodes,
    Machines,
    Gitops,
    Sites,
    Policies,
    Operators,
    /// ClusterOperators and the ClusterVersion, which each of the others reports in.
    Status,
}

/// A subsystem's controllers, or one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Part {
    /// Rendering, rollouts and drains of node configuration
    Nodes,
    /// Both of the next two
    Machines,
    /// Keeping each MachineSet at its size
    #[value(aliases = ["machineset", "machine-set", "machine-sets"])]
    Machinesets,
    /// Each Machine's instance, node, certificates and health checks
    MachineLifecycle,
    /// Syncing Applications
    Gitops,
    /// Bare-metal hosts, through their BMCs
    Hosts,
    /// ClusterInstances, ClusterDeployments and the import of managed clusters
    Clusters,
    /// Placing, evaluating and rolling out policies
    Policies,
    /// ClusterCatalogs, ClusterExtensions and BundleDeployments
    Operators,
}

impl Subsystem {
    pub const ALL: [Self; 7] = [
        Self::Nodes,
        Self::Machines,
        Self::Gitops,
        Self::Sites,
        Self::Policies,
        Self::Operators,
        Self::Status,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Nodes => "nodes",
            Self::Machines => "machines",
            Self::Gitops => "gitops",
            Self::Sites => "sites",
            Self::Policies => "policies",
            Self::Operators => "operators",
            Self::Status => "status",
        }
    }

    pub fn component(self) -> Component {
        match self {
            Self::Nodes => Component::Nodes,
            Self::Machines => Component::Machines,
            Self::Gitops => Component::Gitops,
            Self::Sites => Component::Sites,
            Self::Policies => Component::Policies,
            Self::Operators => Component::Operators,
            Self::Status => Component::Status,
        }
    }

    pub fn crds(self) -> Vec<CustomResourceDefinition> {
        self.component().crds()
    }

    /// The CRDs without which it cannot run, and which say whose it is.
    pub fn essential_crds(self) -> Vec<CustomResourceDefinition> {
        let count = match self {
            Self::Nodes => drover_api::ESSENTIAL_NODE_CRDS,
            Self::Machines => drover_api::ESSENTIAL_MACHINE_CRDS,
            Self::Sites => drover_api::ESSENTIAL_SITE_CRDS,
            _ => usize::MAX,
        };
        self.crds().into_iter().take(count).collect()
    }

    /// Installs or upgrades its CRDs, but for any that is another's, and gives those that it did.
    pub async fn install(self, cluster: &Cluster) -> anyhow::Result<Vec<CustomResourceDefinition>> {
        let mut own = self.essential_crds();
        own.extend(crds::unclaimed(cluster, self.crds().split_off(own.len())).await?);
        crds::install(cluster, &own).await?;
        Ok(own)
    }

    /// Creates the objects that the subsystem starts with, and leaves any that exist as they are.
    pub async fn create_built_ins(self, cluster: &Cluster, gitops_namespace: &str) -> anyhow::Result<()> {
        match self {
            Self::Nodes => {
                for pool in drover_nodes::pools::built_in() {
                    cluster.create(&pool).await?;
                }
                Ok(())
            }
            Self::Machines => create_namespace(cluster, machine::NAMESPACE).await,
            Self::Gitops => {
                create_namespace(cluster, gitops_namespace).await?;
                cluster.create(&drover_gitops::default_project(gitops_namespace)).await?;
                Ok(drover_install::restore_cascades(cluster).await?)
            }
            Self::Operators => create_namespace(cluster, drover_api::operator::NAMESPACE).await,
            Self::Sites | Self::Policies | Self::Status => Ok(()),
        }
    }
}

impl Part {
    pub const ALL: [Self; 7] = [
        Self::Nodes,
        Self::Machines,
        Self::Gitops,
        Self::Hosts,
        Self::Clusters,
        Self::Policies,
        Self::Operators,
    ];

    pub fn subsystem(self) -> Subsystem {
        match self {
            Self::Nodes => Subsystem::Nodes,
            Self::Machines | Self::Machinesets | Self::MachineLifecycle => Subsystem::Machines,
            Self::Gitops => Subsystem::Gitops,
            Self::Hosts | Self::Clusters => Subsystem::Sites,
            Self::Policies => Subsystem::Policies,
            Self::Operators => Subsystem::Operators,
        }
    }
}

/// Those of `wanted` whose CRDs are not another's, each with whether they are all installed.
pub async fn unclaimed(cluster: &Cluster, wanted: &[Subsystem]) -> anyhow::Result<Vec<(Subsystem, bool)>> {
    let mut found = Vec::new();
    for subsystem in Subsystem::ALL.into_iter().filter(|each| wanted.contains(each)) {
        match crds::ownership(cluster, &subsystem.essential_crds()).await? {
            Ownership::Foreign(crd) => {
                tracing::warn!(
                    "{} is left off, because something else installed the CRD {crd}",
                    subsystem.name()
                );
            }
            ownership => found.push((subsystem, ownership == Ownership::Ours)),
        }
    }
    if found.is_empty() {
        bail!("there is nothing for drover to do in this cluster");
    }
    Ok(found)
}

pub async fn create_namespace(cluster: &Cluster, name: &str) -> anyhow::Result<()> {
    // An installation has made it, and gives its controller no right to make others.
    if cluster.all::<Namespace>().get_metadata(name).await.is_ok() {
        return Ok(());
    }
    let metadata = ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
    cluster.create(&Namespace { metadata, ..Namespace::default() }).await?;
    Ok(())
}

/// Runs these controllers. It returns only if one has crashed, since the rest must not go on without it.
///
/// Controllers that are confined dial nothing beyond loopback.
pub async fn run(
    cluster: &Cluster,
    parts: &[Part],
    providers: Providers,
    gitops: Option<drover_gitops::Settings>,
    operators: Option<drover_operators::Settings>,
    installer: Option<drover_installer::Installer>,
    is_confined: bool,
) -> anyhow::Error {
    let mut controllers = drover_service::Controllers::default();
    let has = |part| parts.contains(&part);
    tracing::debug!("starting {parts:?}; confined to loopback: {is_confined}");
    if has(Part::Nodes) {
        controllers.spawn(drover_nodes::controller::run(cluster.clone()));
        controllers.spawn(drover_nodes::generated::run(cluster.clone()));
    }
    if has(Part::Machines) || has(Part::Machinesets) {
        controllers.spawn(drover_machines::set::run(cluster.clone()));
    }
    if has(Part::Machines) || has(Part::MachineLifecycle) {
        controllers.spawn(drover_machines::orphan::run(cluster.clone(), providers.clone()));
        controllers.spawn(drover_machines::health::run(cluster.clone()));
        controllers.spawn(drover_machines::certificates::run(cluster.clone()));
        controllers.spawn(drover_machines::autoscaler::run(cluster.clone(), providers.clone()));
        controllers.spawn(drover_machines::machine::run(cluster.clone(), providers));
    }
    if let Some(settings) = gitops.filter(|_| has(Part::Gitops)) {
        controllers.spawn(drover_gitops::run(cluster.clone(), settings));
    }
    if has(Part::Policies) {
        controllers.spawn(drover_policies::run(cluster.clone(), is_confined));
    }
    if has(Part::Hosts) {
        controllers.spawn(drover_sites::host::run(cluster.clone(), is_confined));
    }
    match installer.filter(|_| has(Part::Clusters)) {
        Some(installer) => {
            controllers.spawn(drover_sites::clusters::run_beside_installer(cluster.clone(), is_confined));
            controllers.spawn(installer.run());
        }
        None if has(Part::Clusters) => {
            controllers.spawn(drover_sites::clusters::run(cluster.clone(), is_confined))
        }
        None => {}
    }
    if let Some(settings) = operators.filter(|_| has(Part::Operators)) {
        controllers.spawn(drover_operators::run(cluster.clone(), settings));
    }
    controllers.spawn(crate::cluster_operators::run(cluster.clone(), parts.to_vec()));
    match controllers.join_next().await {
        Some(Err(crash)) => anyhow::Error::new(crash).context("a controller has crashed"),
        _ => anyhow::anyhow!("a controller has stopped"),
    }
}
