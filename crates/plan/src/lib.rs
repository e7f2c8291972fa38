//! What a change will do.
//!
//! A [`Comparison`] holds a cluster's objects before and after a change. Each subsystem has a pure function from one
//! to [`Consequence`]s. The binary gathers those in a [`Report`], which [`output`] prints.

mod comparison;
mod consequence;
pub mod diff;
mod fleet;
pub mod general;
mod object;
pub mod output;
pub mod predict;
mod report;

pub use comparison::{Change, Comparison, Kind, Needs, State};
pub use consequence::{Cause, Consequence, Effect, Gate, Subject, When};
pub use fleet::{Census, Cluster, Clusters, Labels, Nodes, labels};
pub use object::{Object, Store, items, overlay, text};
pub use report::{Action, Diffs, Entry, Report};
