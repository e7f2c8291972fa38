//! Keeps clusters as their repositories describe them.

pub mod duration;
pub mod health;
pub mod ignore;
pub mod project;
