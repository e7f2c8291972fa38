//! Fetches and renders an Application's sources.
