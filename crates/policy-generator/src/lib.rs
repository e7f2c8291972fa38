//! Turns a PolicyGenerator into policies.
