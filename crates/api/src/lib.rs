//! Resource types and the CRDs generated from them. There is no behaviour here.
//!
//! Groups, kinds, fields and printer columns are OpenShift's. A field that drover does not act on is
//! declared all the same, so that the API server stores it.

// Printer columns repeat `type_ = "string"`, which clippy takes for a slip.
#![allow(clippy::duplicated_attributes)]

pub mod application;
mod condition;
pub mod config;
pub mod machine;
pub mod machine_config;
pub mod machine_configuration;
pub mod mirrors;
pub mod node_settings;
pub mod operator;
mod parts;
pub mod policy;
pub mod project;
mod schemas;
pub mod site;
#[cfg(test)]
mod tests;

pub use condition::Condition;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
pub use parts::{Reference, Status};

/// How many of [`node_crds`], from the first, every release has installed. The controllers can do without the rest.
pub const ESSENTIAL_NODE_CRDS: usize = 2;

/// The same, of [`machine_crds`].
pub const ESSENTIAL_MACHINE_CRDS: usize = 2;

/// The same, of [`site_crds`].
pub const ESSENTIAL_SITE_CRDS: usize = 13;

/// The CRDs of node configuration.
pub fn node_crds() -> Vec<CustomResourceDefinition> {
    vec![
        schemas::with_optional_spec(machine_config::MachineConfig::crd()),
        machine_config::MachineConfigPool::crd(),
        schemas::with_optional_spec(machine_configuration::MachineConfiguration::crd()),
        node_settings::KubeletConfig::crd(),
        node_settings::ContainerRuntimeConfig::crd(),
        schemas::with_any_status(schemas::with_optional_spec(mirrors::ImageDigestMirrorSet::crd())),
        schemas::with_any_status(schemas::with_optional_spec(mirrors::ImageTagMirrorSet::crd())),
        schemas::with_optional_spec(mirrors::ImageContentSourcePolicy::crd()),
    ]
}

/// The CRDs of machines.
pub fn machine_crds() -> Vec<CustomResourceDefinition> {
    let sets = schemas::with_fixed_selector(machine::MachineSet::crd());
    let mut crds = Vec::from(
        [machine::Machine::crd(), sets, machine::MachineHealthCheck::crd()].map(schemas::with_optional_spec),
    );
    crds.push(machine::OrphanedInstance::crd());
    crds
}

/// The CRDs in which the subsystems report their health and version.
pub fn status_crds() -> Vec<CustomResourceDefinition> {
    [config::ClusterOperator::crd(), config::ClusterVersion::crd()].map(schemas::with_optional_spec).into()
}

/// The CRDs of GitOps.
pub fn gitops_crds() -> Vec<CustomResourceDefinition> {
    let projects = schemas::with_any_status(project::AppProject::crd());
    vec![application::crd(), schemas::with_optional_spec(projects)]
}

/// The CRDs of sites.
pub fn site_crds() -> Vec<CustomResourceDefinition> {
    let mut crds = Vec::from(
        [
            site::with_host_rules(site::BareMetalHost::crd()),
            site::ClusterDeployment::crd(),
            site::ClusterImageSet::crd(),
            site::ClusterInstance::crd(),
            site::HostFirmwareSettings::crd(),
            site::HostedCluster::crd(),
            site::ImageClusterInstall::crd(),
            site::InfraEnv::crd(),
            site::KlusterletAddonConfig::crd(),
            site::ManagedCluster::crd(),
            site::NMStateConfig::crd(),
            site::NodePool::crd(),
        ]
        .map(schemas::with_optional_spec),
    );
    crds.extend([site::AgentClusterInstall::crd(), schemas::with_optional_spec(site::Agent::crd())]);
    crds.into_iter().map(site::with_fixed_fields).collect()
}

/// The CRDs of policies and their placement.
pub fn policy_crds() -> Vec<CustomResourceDefinition> {
    vec![
        policy::ClusterGroupUpgrade::crd(),
        policy::ConfigurationPolicy::crd(),
        schemas::with_optional_spec(policy::ManagedClusterSet::crd()),
        schemas::with_optional_spec(policy::ManagedClusterSetBinding::crd()),
        policy::Placement::crd(),
        schemas::with_spec_at_top(policy::BindingDefinition::crd()),
        schemas::with_optional_spec(policy::PlacementDecision::crd()),
        policy::PlacementRule::crd(),
        policy::Policy::crd(),
        policy::PolicySet::crd(),
    ]
}

/// The CRDs of operators.
pub fn operator_crds() -> Vec<CustomResourceDefinition> {
    operator::crds()
}
