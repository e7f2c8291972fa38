//! Compute Engine for tests.
