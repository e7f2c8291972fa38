//! Turns a PolicyGenTemplate into policies.
