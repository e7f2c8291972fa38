//! Discovering a host, writing its disk, and making it a node.
