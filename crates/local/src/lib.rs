//! The embedded control plane and its simulated nodes.

pub mod control_plane;
pub mod hollow;
pub mod state;
