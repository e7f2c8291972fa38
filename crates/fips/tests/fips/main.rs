//! Scans synthetic programs, in directories and images that the tests make. The lab tier scans compiled ones.
#![cfg(test)]

mod build;
mod containers;
mod exceptions;
mod images;
mod malformed;
mod programs;
mod starting;
mod synthetic;
