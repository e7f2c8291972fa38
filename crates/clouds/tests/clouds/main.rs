//! Each provider against a cloud on loopback. None of these is a real cloud.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod aws;
mod azure;
mod gcp;
mod libvirt;
mod suite;
