//! The provider for Compute Engine.
