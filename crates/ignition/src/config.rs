//! A valid config.

use drover_manifest::schema::wrong_type;
use drover_manifest::{FieldPath, Finding, printable};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::layout::{self, Claim};
use crate::model::Model;
use crate::normalise::{check_keys, normalise, prune};
use crate::schema::CONFIG;
use crate::{spec2, validate};

/// The spec that every config is converted to.
pub const LATEST_VERSION: &str = "3.5.0";

const SPEC_3_VERSIONS: [&str; 6] = ["3.0.0", "3.1.0", "3.2.0", "3.3.0", "3.4.0", LATEST_VERSION];

/// A config that passed validation, in spec 3.5.
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) value: Value,
    /// The paths it declares, and where its author declared them.
    pub(crate) claims: Vec<Claim>,
}

impl Config {
    /// Reads the config found at `at` in some object. Gives `None` if it added an error to `findings`.
    pub fn parse(raw: &Value, at: &FieldPath, findings: &mut Vec<Finding>) -> Option<Self> {
        let already_found = findings.len();
        let mut value = match version(raw, at).map_err(|fault| findings.push(fault)).ok()? {
            Version::Absent => json!({}),
            Version::Two => spec2::convert(raw, at, findings),
            Version::Three(minor) => normalise(raw, &CONFIG, minor, at, findings),
        };
        validate::entries(&value, at, findings);
        let claims = layout::claims(&value, at);
        findings
            .extend(layout::conflicts(&claims).into_iter().map(|conflict| conflict.finding(conflict.inner)));
        if raw["ignition"]["version"] == spec2::VERSION {
            spec2::keep_last_duplicates(&mut value);
        }
        check_keys(&value, &CONFIG, at, findings);
        if findings[already_found..].iter().any(Finding::is_error) {
            return None;
        }
        value["ignition"]["version"] = LATEST_VERSION.into();
        prune(&mut value);
        Some(Self { value, claims })
    }

    /// The config as JSON, with nothing empty in it.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// The parts that can be applied to a running host.
    pub fn model(&self) -> Result<Model, serde_json::Error> {
        Model::deserialize(&self.value)
    }
}

enum Version {
    /// There is no config, as in a MachineConfig that only sets kernel arguments.
    Absent,
    Two,
    Three(u8),
}

fn version(raw: &Value, at: &FieldPath) -> Result<Version, Finding> {
    match raw {
        Value::Null => return Ok(Version::Absent),
        Value::Object(fields) if fields.is_empty() => return Ok(Version::Absent),
        Value::Object(_) => {}
        _ => return Err(wrong_type(at, "object", raw)),
    }
    let field = at.key("ignition").key("version");
    let text = match &raw["ignition"]["version"] {
        Value::Null => {
            let fault = Finding::error(field, "the config has no `ignition.version`");
            return Err(fault.help(format!("add `ignition: {{version: {LATEST_VERSION}}}`")));
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    match (0..).zip(SPEC_3_VERSIONS).find(|(_, version)| *version == text) {
        Some((minor, _)) => Ok(Version::Three(minor)),
        None if text == spec2::VERSION => Ok(Version::Two),
        None => {
            Err(Finding::error(field, format!("Ignition version `{}` is not supported", printable(&text)))
                .help(format!("use {} or one of {}", spec2::VERSION, SPEC_3_VERSIONS.join(", "))))
        }
    }
}
