//! The provider for EC2.
