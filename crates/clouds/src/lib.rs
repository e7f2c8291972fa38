//! Machine providers for AWS, Azure, GCP and libvirt, which read OpenShift's providerSpecs and Secrets.

pub mod aws;
pub mod azure;
mod context;
mod endpoints;
pub mod gcp;
mod http;
pub mod libvirt;
mod spec;

use std::sync::Arc;

use drover_machines::Provider;
use drover_manifest::{FieldPath, Finding};
use serde_json::Value;

pub use crate::context::{Context, Hub, Secret, Settings};
pub use crate::endpoints::{Endpoint, InvalidEndpoint, Service};

/// The kinds of `providerSpec.value` that are served here.
pub const KINDS: [&str; 4] = [aws::KIND, azure::KIND, gcp::KIND, libvirt::KIND];

/// Every provider. None reads a Secret or dials anything until a machine needs it.
pub fn providers(hub: Arc<dyn Hub>, settings: Settings) -> Vec<Arc<dyn Provider>> {
    let context = Arc::new(Context::new(hub, settings));
    vec![
        aws::provider(context.clone()),
        azure::provider(context.clone()),
        gcp::provider(context.clone()),
        libvirt::provider(context),
    ]
}

/// Every fault in a `providerSpec.value`, which is at `at`, if it is of one of these providers.
pub fn validate(value: &Value, at: &FieldPath) -> Vec<Finding> {
    match value["kind"].as_str().unwrap_or_default() {
        aws::KIND => aws::validate(value, at),
        azure::KIND => azure::validate(value, at),
        gcp::KIND => gcp::validate(value, at),
        libvirt::KIND => libvirt::validate(value, at),
        _ => Vec::new(),
    }
}
