//! The parts of the API's schemas that the mock serves. It refuses all else.
//!
//! A shape is a sample value. Its texts are `text`, `name`, `label`, `int64`, or an enumeration's values between
//! bars. The key `*` stands for any, and `label` for any label's.

use serde_json::{Value, json};

use super::error;
use crate::server::Response;

pub(super) fn instance() -> Value {
    let disk = json!({
        "boot": true,
        "autoDelete": true,
        "diskEncryptionKey": {"kmsKeyName": "text", "kmsKeyServiceAccount": "text"},
        "initializeParams": {
            "diskName": "name",
            "diskSizeGb": "int64",
            "diskType": "text",
            "sourceImage": "text",
            "labels": {"label": "label"},
            "resourceManagerTags": {"*": "text"},
        },
    });
    json!({
        "name": "name",
        "machineType": "text",
        "canIpForward": true,
        "deletionProtection": true,
        "labels": {"label": "label"},
        "tags": {"items": ["name"]},
        "params": {"resourceManagerTags": {"*": "text"}},
        "metadata": {"items": [{"key": "text", "value": "text"}]},
        "disks": [disk],
        "networkInterfaces": [
            {"network": "text", "subnetwork": "text", "accessConfigs": [{"type": "DIRECT_IPV6|ONE_TO_ONE_NAT"}]},
        ],
        "serviceAccounts": [{"email": "text", "scopes": ["text"]}],
        "guestAccelerators": [{"acceleratorType": "text", "acceleratorCount": 1}],
        "scheduling": {
            "preemptible": true,
            "automaticRestart": true,
            "provisioningModel": "SPOT|STANDARD",
            "onHostMaintenance": "MIGRATE|TERMINATE",
        },
        "shieldedInstanceConfig": {"enableSecureBoot": true, "enableVtpm": true, "enableIntegrityMonitoring": true},
        "confidentialInstanceConfig": {"enableConfidentialCompute": true, "confidentialInstanceType": "SEV|SEV_SNP|TDX"},
    })
}

pub(super) fn members() -> Value {
    json!({"instances": [{"instance": "text"}]})
}

pub(super) fn backend_service() -> Value {
    json!({"fingerprint": "text", "backends": [{"group": "text", "balancingMode": "CONNECTION|RATE|UTILIZATION"}]})
}

pub(super) fn check(value: &Value, shape: &Value, at: &str) -> Result<(), Response> {
    let fits = match (value, shape) {
        (Value::Object(fields), Value::Object(known)) => {
            return fields.iter().try_for_each(|(key, field)| {
                let as_label = known.get("label").filter(|_| is_label(key) && !key.is_empty());
                let shape = known.get(key).or(known.get("*")).or(as_label);
                let at = format!("{at}.{key}");
                check(field, shape.ok_or_else(|| invalid(&at, "Unknown name."))?, &at)
            });
        }
        (Value::Array(items), Value::Array(shapes)) => {
            let mut items = items.iter().enumerate();
            return items.try_for_each(|(index, item)| check(item, &shapes[0], &format!("{at}[{index}]")));
        }
        (Value::String(text), Value::String(kind)) => match kind.as_str() {
            "text" => true,
            "name" => is_name(text),
            "label" => is_label(text),
            "int64" => text.parse::<i64>().is_ok(),
            choices => choices.split('|').any(|choice| choice == text),
        },
        (Value::Bool(_), Value::Bool(_)) | (Value::Number(_), Value::Number(_)) => true,
        _ => false,
    };
    if fits { Ok(()) } else { Err(invalid(at, "It does not fit the schema.")) }
}

pub(super) fn invalid(field: &str, why: &str) -> Response {
    error(400, "invalid", &format!("Invalid value for field '{field}': {why}"))
}

pub(super) fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && hex::decode(text.replace('-', "")).is_ok()
}

fn is_name(text: &str) -> bool {
    is_label(text) && text.starts_with(char::is_alphabetic) && !text.ends_with('-') && !text.contains('_')
}

fn is_label(text: &str) -> bool {
    text.len() < 64 && text.chars().all(|each| matches!(each, 'a'..='z' | '0'..='9' | '-' | '_'))
}
