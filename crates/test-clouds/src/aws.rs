//! EC2 for tests.
