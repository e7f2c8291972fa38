//! A small HTTP server, for a first boot's config, boot media, probes, metrics and the webhook.

mod connections;
mod download;
mod http;

pub use self::connections::{Site, serve};
pub use self::download::Download;
pub use self::http::{Request, Response};
