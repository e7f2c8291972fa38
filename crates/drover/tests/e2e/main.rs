//! drover as its users run it: the binary, a real control plane and the real kubectl.
#![cfg(test)]

mod agent;
mod bundles;
mod check;
mod clouds;
mod clusters;
mod drift;
mod existing_cluster;
mod faults;
mod fips;
mod generated;
mod gitops;
mod hosts;
mod install;
mod kustomize;
#[cfg(feature = "lab")]
mod lab;
mod limits;
mod machine_health;
mod machines;
mod mock_registry;
mod offline;
mod operators;
mod plan;
mod plan_live;
mod policies;
mod pools;
mod render;
mod rollouts;
mod sample_bundle;
mod source;
mod support;
#[path = "../../../fips/tests/fips/synthetic.rs"]
mod synthetic;
mod up;
mod why;
