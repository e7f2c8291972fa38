//! libvirt for tests.
