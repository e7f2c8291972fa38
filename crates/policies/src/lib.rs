//! Policies and their placement.

pub mod consequences;
