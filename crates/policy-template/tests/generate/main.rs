//! Generates from small templates and source files.
#![cfg(test)]

mod overlays;
mod policies;
mod repository;
mod sources;
