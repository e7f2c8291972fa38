//! A small HTTP server, for requests that have no body: a first boot's config, probes and metrics.

mod connections;
mod http;

pub use self::connections::{Site, serve};
pub use self::http::{Request, Response};
