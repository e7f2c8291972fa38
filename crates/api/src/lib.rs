//! Resource types and the CRDs generated from them. There is no behaviour here.
//!
//! Groups, kinds, fields and printer columns are OpenShift's. A field that drover does not act on is
//! declared all the same, so that the API server stores it.

// Printer columns repeat `type_ = "string"`, which clippy takes for a slip.
#![allow(clippy::duplicated_attributes)]

pub mod application;
mod condition;
pub mod machine;
pub mod machine_config;
pub mod project;
mod schemas;

pub use condition::Condition;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;

/// The CRDs of node configuration.
pub fn node_crds() -> Vec<CustomResourceDefinition> {
    vec![
        schemas::with_optional_spec(machine_config::MachineConfig::crd()),
        machine_config::MachineConfigPool::crd(),
    ]
}

/// The CRDs of machines.
pub fn machine_crds() -> Vec<CustomResourceDefinition> {
    let sets = schemas::with_fixed_selector(machine::MachineSet::crd());
    [machine::Machine::crd(), sets].map(schemas::with_optional_spec).into()
}

/// The CRDs of GitOps.
pub fn gitops_crds() -> Vec<CustomResourceDefinition> {
    vec![application::crd(), schemas::with_optional_spec(project::AppProject::crd())]
}
