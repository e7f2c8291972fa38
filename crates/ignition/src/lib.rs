//! Ignition configs: parsing, validation and merging.
