//! Policies and their placement.

pub mod health;
