//! Node configuration: rendering, rollouts and the node agent.
//!
//! MachineConfigs are merged by [`render`] into one config for each pool. [`rollout`] picks the nodes that
//! may take it next, and says so in their annotations. On each node the [`agent`] asks for a drain if the
//! change needs one, has [`disk`] write it, and reports back. The [`controller`] carries out the cluster's
//! side of this.

pub mod agent;
pub mod consequences;
pub mod controller;
mod digest;
pub mod disk;
pub mod disruption;
pub mod generated;
pub mod maintenance;
pub mod node_state;
pub mod policy;
pub mod pool_status;
pub mod pools;
pub mod render;
pub mod retention;
pub mod rollout;
pub mod server;
pub mod system;
pub mod validate;
