//! Reads images that the tests build, from disk and from a mock registry on loopback.
#![cfg(test)]

mod build;
mod layers;
mod local;
mod mock_registry;
mod pulls;
mod references;
mod remote;
