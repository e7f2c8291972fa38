//! The provider for Azure.
