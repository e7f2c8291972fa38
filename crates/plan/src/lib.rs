//! What a change will do.

pub mod diff;
