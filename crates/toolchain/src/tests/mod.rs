//! Tests of the whole crate, against a loopback mirror that serves tiny packages.

mod fetching;
mod fixture;
mod searching;
