//! What drover's controllers share: caches, work queues, conditions, events, drains and apply.

pub mod apply;
mod cache;
mod cluster;
pub mod conditions;
pub mod crds;
pub mod drain;
pub mod duration;
mod error;
pub mod fence;
mod health;
pub mod holds;
mod id;
pub mod node;
mod queue;
pub mod rollout_lease;
pub mod selector;
pub mod spoke;
pub mod tally;
pub mod tracking;
pub mod window;

pub use cache::{Cache, Key, watch_complaint};
pub use cluster::{Cluster, Kind, is_loopback};
pub use error::{Error, Step, chain};
pub use health::Health;
pub use id::Id;
pub use queue::{Next, Queue};
