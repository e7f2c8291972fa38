//! Policies and their placement.
