//! Expands a ClusterInstance into the objects that install its cluster.
