//! Placing, evaluating and rolling out policies.
//!
//! No agent runs on a managed cluster. The hub works out where each Policy goes, keeps a copy of it in that
//! cluster's namespace, and evaluates the copy through its own credential for the cluster. Only `controller` does I/O.

mod assignments;
mod compliance;
mod configuration;
pub mod consequences;
mod controller;
pub mod health;
mod placement;
mod replica;
mod selection;
mod template;
#[cfg(test)]
mod testing;
mod upgrade;

pub use controller::run;
pub use replica::is_root;
