//! The parts of an installation that can be left out.

use std::fmt;

use clap::ValueEnum;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

/// A subsystem, or something that runs beside them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Component {
    /// Node configuration, and with it the agent
    Nodes,
    /// MachineSets and Machines
    Machines,
    /// Applications, whose role amounts to cluster-admin
    Gitops,
    /// Hosts and clusters
    Sites,
    /// Policies and their placement, which need sites
    Policies,
    /// Catalogs and bundles, whose role amounts to cluster-admin
    Operators,
    /// ClusterOperators and the ClusterVersion
    Status,
    /// The agent's DaemonSet, where systemd runs the agent
    Agent,
    /// The controller's disruption budget
    Budget,
    /// The webhook that refuses bad objects
    Webhook,
}

impl Component {
    /// The CRDs of a subsystem. The other components have none.
    pub fn crds(self) -> Vec<CustomResourceDefinition> {
        match self {
            Self::Nodes => drover_api::node_crds(),
            Self::Machines => drover_api::machine_crds(),
            Self::Gitops => drover_api::gitops_crds(),
            Self::Sites => drover_api::site_crds(),
            Self::Policies => drover_api::policy_crds(),
            Self::Operators => drover_api::operator_crds(),
            Self::Status => drover_api::status_crds(),
            _ => Vec::new(),
        }
    }

    /// Whether it has controllers that act on users' objects.
    pub fn has_controllers(self) -> bool {
        self < Self::Status
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value().map_or(Ok(()), |value| f.write_str(value.get_name()))
    }
}
