//! What a Machine may say about its hollow host.

use drover_manifest::{FieldPath, Finding, schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The `kind` of a hollow Machine's `providerSpec.value`.
pub const PROVIDER_KIND: &str = "HollowMachineProviderConfig";

/// The CPUs that every hollow host reports.
pub const CPUS: u32 = 8;
/// Its memory.
pub const MEMORY_GIB: u64 = 32;
/// Its architecture.
pub const ARCHITECTURE: &str = "amd64";

const API_VERSION: &str = "drover.dev/v1alpha1";

/// The names that a hollow host goes by. They become labels, and change nothing else.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct HollowSpec {
    /// Its size.
    pub instance_type: String,
    /// Its region.
    pub region: String,
    /// Its zone.
    pub zone: Option<String>,
}

impl Default for HollowSpec {
    fn default() -> Self {
        Self { instance_type: "hollow".to_owned(), region: "local".to_owned(), zone: None }
    }
}

impl HollowSpec {
    /// Reads the `providerSpec.value` at `at`. Gives `None` if it added an error to `findings`.
    pub fn parse(value: &Value, at: &FieldPath, findings: &mut Vec<Finding>) -> Option<Self> {
        let text = json!({"type": "string"});
        let fields = json!({
            "apiVersion": {"type": "string", "enum": [API_VERSION]}, "kind": text, "metadata": {"type": "object"},
            "instanceType": text, "region": text, "zone": text,
        });
        let schema = json!({"type": "object", "properties": fields});
        let mut found = schema::check(value, &schema, at);
        for field in ["instanceType", "region", "zone"] {
            if value[field].as_str().is_some_and(|text| !is_label_value(text)) {
                let message = format!(
                    "`{field}` becomes a label, so it may have up to 63 letters, digits, `-`, `_` and `.`"
                );
                found.push(Finding::error(at.key(field), message));
            }
        }
        let mut value = value.clone();
        schema::prune(&mut value, &schema);
        let spec = serde_json::from_value(value).ok().filter(|_| !found.iter().any(Finding::is_error));
        findings.extend(found);
        spec
    }
}

fn is_label_value(text: &str) -> bool {
    let is_plain = |character: char| character.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|each| is_plain(each) || "-_.".contains(each))
}
