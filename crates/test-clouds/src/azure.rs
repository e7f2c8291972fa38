//! Azure for tests.
