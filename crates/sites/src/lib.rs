//! Bare-metal hosts and the clusters on them.

pub mod clusters;
pub mod consequences;
pub mod health;
pub mod host;
pub mod outline;
