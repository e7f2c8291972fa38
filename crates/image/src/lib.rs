//! Reads files out of OCI images.
