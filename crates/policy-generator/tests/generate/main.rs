//! What a PolicyGenerator renders to, and what it is refused for.
#![cfg(test)]

mod faults;
mod patches;
mod paths;
mod placements;
mod policies;
mod repository;
