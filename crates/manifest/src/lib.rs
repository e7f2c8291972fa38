//! YAML and JSON as kubectl reads them, with source positions and diagnostics.
