//! Policies and their placement.

pub mod consequences;
pub mod health;
