//! The provider for libvirt.
