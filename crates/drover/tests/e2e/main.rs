//! drover as its users run it: the binary, a real control plane and the real kubectl.
#![cfg(test)]

mod drift;
mod existing_cluster;
#[cfg(feature = "lab")]
mod lab;
mod machines;
mod offline;
mod rollouts;
mod source;
mod support;
mod up;
