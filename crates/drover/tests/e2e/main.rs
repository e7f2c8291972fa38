//! drover as its users run it: the binary, a real control plane and the real kubectl.
#![cfg(test)]

mod agent;
mod check;
mod clusters;
mod drift;
mod existing_cluster;
mod generated;
mod gitops;
mod hosts;
mod kustomize;
#[cfg(feature = "lab")]
mod lab;
mod machines;
mod offline;
mod plan;
mod plan_live;
mod policies;
mod pools;
mod render;
mod rollouts;
mod source;
mod support;
mod up;
