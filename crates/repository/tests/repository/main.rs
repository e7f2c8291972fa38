//! Sources, with the real git, helm and kustomize, and servers on loopback.
#![cfg(test)]

mod cache;
mod charts;
mod credentials;
mod rendering;
mod revisions;
mod server;
#[cfg(feature = "lab")]
mod ssh;
mod submodules;
mod support;
