//! A small HTTP server, for a first boot's config, probes, metrics and the webhook.

mod connections;
mod http;

pub use self::connections::{Site, serve};
pub use self::http::{Request, Response};
