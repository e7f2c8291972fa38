//! Machines on EC2.

use std::sync::Arc;

use drover_machines::Provider;
use drover_manifest::{FieldPath, Finding};
use serde_json::Value;

use crate::Context;

/// The kind of its `providerSpec.value`.
pub const KIND: &str = "AWSMachineProviderConfig";

pub(crate) fn provider(_context: Arc<Context>) -> Option<Arc<dyn Provider>> {
    None
}

pub(crate) fn validate(_value: &Value, _at: &FieldPath) -> Vec<Finding> {
    Vec::new()
}
