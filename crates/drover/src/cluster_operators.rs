//! Which ClusterOperator reports on which kinds.

use drover_api::application::Application;
use drover_api::machine::{Machine, MachineSet};
use drover_api::machine_config::MachineConfigPool;
use drover_api::operator::{BundleDeployment, ClusterCatalog, ClusterExtension};
use drover_api::policy::{ClusterGroupUpgrade, ManagedClusterSetBinding, Placement};
use drover_api::site::{BareMetalHost, ClusterDeployment, ClusterInstance, ManagedCluster};
use drover_cluster_operators::Operator;
use drover_kubernetes::crds::{self, Ownership};
use drover_kubernetes::{Cluster, Health};

use crate::gitops::assess;
use crate::subsystems::{Part, Subsystem};

/// The rest must go on where nothing can be reported, so this never returns.
pub async fn run(cluster: Cluster, parts: Vec<Part>) {
    match crds::ownership(&cluster, &Subsystem::Status.crds()).await {
        Ok(Ownership::Ours) => {
            let operators = Part::ALL.into_iter().filter(|part| reports(&parts, *part));
            let operators = operators.filter_map(|part| operator(&cluster, part)).collect();
            drover_cluster_operators::run(cluster, operators).await;
        }
        Ok(Ownership::Foreign(crd)) => {
            tracing::info!("no ClusterOperator is reported, because something else installed the CRD {crd}");
        }
        Ok(Ownership::Missing(_)) => {
            tracing::warn!(
                "no ClusterOperator is reported; run `drover install --crds-only`, and start this again"
            );
        }
        Err(error) => tracing::warn!("no ClusterOperator is reported: {error}"),
    }
    std::future::pending().await
}

/// Where the two controllers of machines run apart, only one of them reports.
fn reports(parts: &[Part], part: Part) -> bool {
    parts.contains(&part) || (part == Part::Machines && parts.contains(&Part::Machinesets))
}

fn operator(cluster: &Cluster, part: Part) -> Option<Operator> {
    let named = |name| Operator::new(cluster, name);
    Some(match part {
        Part::Nodes => named("machine-config").with::<MachineConfigPool>(assess),
        Part::Machines => named("machine-api").with::<Machine>(assess).with::<MachineSet>(assess),
        Part::Machinesets | Part::MachineLifecycle => return None,
        Part::Gitops => named("gitops").with::<Application>(assess),
        Part::Hosts => named("baremetal").with::<BareMetalHost>(assess),
        Part::Clusters => named("managed-clusters")
            .with::<ClusterInstance>(assess)
            .with::<ClusterDeployment>(assess)
            .with::<ManagedCluster>(assess),
        // As in `status`, neither a violation nor an upgrade that is over counts.
        Part::Policies => named("policies")
            .with::<Placement>(assess)
            .with::<ManagedClusterSetBinding>(assess)
            .with::<ClusterGroupUpgrade>(|upgrade| {
                assess(upgrade).filter(|(health, _)| *health != Health::Degraded)
            }),
        Part::Operators => named("olm")
            .with::<ClusterExtension>(assess)
            .with::<BundleDeployment>(assess)
            .with::<ClusterCatalog>(assess),
    })
}
