//! Writes a config in the spec that a client reads.

use std::fmt;

use drover_manifest::{FieldPath, some_of};
use serde_json::{Value, json};

use crate::normalise::{normalise, prune};
use crate::schema::{self, items, items_mut};
use crate::{Config, spec2};

const LATEST_MINOR: u8 = 5;

/// Schemes of sources, with the first 3.x that has each.
const LATER_SCHEMES: [(&str, u8); 2] = [("gs:", 2), ("arn:", 4)];

/// A version of Ignition's spec that drover can write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spec {
    /// 2.2.
    Two,
    /// 3.0 to 3.5.
    Three(u8),
}

impl Spec {
    /// The newest that a client reads, if the newest that it knows is `version`.
    pub fn for_client(version: &str) -> Option<Self> {
        let mut numbers = version.split('.').map(str::parse::<u8>);
        match (numbers.next()?.ok()?, numbers.next()?.ok()?) {
            (2, 2..) => Some(Self::Two),
            (3, minor) => Some(Self::Three(minor.min(LATEST_MINOR))),
            _ => None,
        }
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Two => f.write_str(spec2::VERSION),
            Self::Three(minor) => write!(f, "3.{minor}.0"),
        }
    }
}

/// A config has fields that a spec lacks.
#[derive(Debug, thiserror::Error)]
#[error("Ignition {spec} cannot express {}", some_of(fields, 10))]
pub struct Inexpressible {
    spec: Spec,
    fields: Vec<FieldPath>,
}

impl Config {
    /// The same config in `spec`. Nothing that has an effect is ever left out.
    pub fn in_spec(&self, spec: Spec) -> Result<Value, Inexpressible> {
        let (shape, minor) = match spec {
            Spec::Two => (&spec2::CONFIG, 0),
            Spec::Three(minor) => (&schema::CONFIG, minor),
        };
        let (mut config, mut findings, mut fields) = (self.value.clone(), Vec::new(), Vec::new());
        if minor == 0 {
            drop_sha256_of_inline_data(&mut config);
        }
        FieldPath::default().walk(&config, &mut |at, value| {
            let starts = |prefix| value.as_str().is_some_and(|text| text.starts_with(prefix));
            let is_later = match at.last_key() {
                Some("hash") => minor == 0 && starts("sha256-"),
                Some("source") => {
                    LATER_SCHEMES.iter().any(|(scheme, since)| minor < *since && starts(scheme))
                }
                _ => false,
            };
            fields.extend(is_later.then(|| at.clone()));
        });
        if spec == Spec::Two {
            to_spec_2(&mut config);
        }
        let mut config = normalise(&config, shape, minor, &FieldPath::default(), &mut findings);
        fields.extend(findings.into_iter().map(|finding| finding.field));
        config["ignition"]["version"] = spec.to_string().into();
        if fields.is_empty() { Ok(config) } else { Err(Inexpressible { spec, fields }) }
    }
}

/// Those sums were checked when the config was parsed, and before 3.1 there is only SHA-512.
fn drop_sha256_of_inline_data(value: &mut Value) {
    let starts = |text: &Value, prefix| text.as_str().is_some_and(|text| text.starts_with(prefix));
    let is_checked = starts(&value["source"], "data:") && starts(&value["verification"]["hash"], "sha256-");
    match value {
        Value::Object(fields) => {
            fields.retain(|key, _| !(is_checked && key == "verification"));
            fields.values_mut().for_each(drop_sha256_of_inline_data);
        }
        Value::Array(list) => list.iter_mut().for_each(drop_sha256_of_inline_data),
        _ => {}
    }
}

fn to_spec_2(config: &mut Value) {
    if let Some(references) = config.pointer_mut("/ignition/config") {
        references["append"] = references["merge"].take();
    }
    for list in ["files", "directories", "links"] {
        items_mut(config, &format!("/storage/{list}")).for_each(|node| node["filesystem"] = "root".into());
    }
    // There, each addition to a file is an entry of its own.
    let mut files = Vec::new();
    for file in items_mut(config, "/storage/files") {
        let additions = file["append"].take();
        let addition = |contents: &Value| {
            let mut entry = file.clone();
            (entry["contents"], entry["append"], entry["overwrite"]) =
                (contents.clone(), json!(true), Value::Null);
            entry
        };
        files.extend((additions.is_null() || !file["contents"].is_null()).then(|| file.clone()));
        files.extend(items(&additions).map(addition));
    }
    config["storage"]["files"] = files.into();
    prune(config);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(mut value: Value) -> Config {
        if value["ignition"]["version"].is_null() {
            value["ignition"]["version"] = "3.5.0".into();
        }
        let mut findings = Vec::new();
        let config = Config::parse(&value, &FieldPath::default(), &mut findings);
        assert_eq!(findings, []);
        config.unwrap()
    }

    #[test]
    fn a_client_gets_the_newest_spec_that_it_reads() {
        let cases = [
            ("2.1.0", None),
            ("2.4.0", Some(Spec::Two)),
            ("3.0.0", Some(Spec::Three(0))),
            ("3.6.0-experimental", Some(Spec::Three(5))),
            ("4.0.0", None),
            ("3", None),
        ];
        for (version, spec) in cases {
            assert_eq!(Spec::for_client(version), spec, "{version}");
        }
    }

    #[test]
    fn a_config_means_the_same_in_every_spec() {
        let config = parsed(json!({
            "storage": {
                "files": [{"path": "/a", "mode": 384, "overwrite": true, "contents": {"source": "data:,a"}}],
                "directories": [{"path": "/d", "user": {"name": "core"}}],
                "links": [{"path": "/l", "target": "/a"}],
            },
            "systemd": {"units": [{"name": "a.service", "enabled": true, "dropins": [{"name": "a.conf", "contents": "#"}]}]},
            "passwd": {"users": [{"name": "core", "sshAuthorizedKeys": ["key"]}]},
        }));
        for spec in (0..=LATEST_MINOR).map(Spec::Three).chain([Spec::Two]) {
            let written = config.in_spec(spec).unwrap();
            assert_eq!(written["ignition"]["version"], spec.to_string());
            assert_eq!(parsed(written).value(), config.value(), "{spec}");
        }
    }

    #[test]
    fn what_a_spec_lacks_is_refused_by_name() {
        let config =
            parsed(json!({"storage": {"luks": [{"name": "a", "device": "/dev/a", "discard": true}]}}));
        let refusal = |spec| config.in_spec(spec).err().map(|fault| fault.to_string());
        assert_eq!(refusal(Spec::Two).unwrap(), "Ignition 2.2.0 cannot express storage.luks");
        assert_eq!(refusal(Spec::Three(3)).unwrap(), "Ignition 3.3.0 cannot express storage.luks[0].discard");
        assert_eq!(refusal(Spec::Three(4)), None);
    }

    #[test]
    fn in_spec_2_an_addition_is_an_entry_and_a_checked_sha256_is_left_out() {
        let hash = "sha256-ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb";
        let contents = json!({"source": "data:,a", "verification": {"hash": hash}});
        let file = json!({"path": "/a", "contents": contents, "append": [{"source": "data:,b"}]});
        assert_eq!(
            parsed(json!({"storage": {"files": [file]}})).in_spec(Spec::Two).unwrap()["storage"]["files"],
            json!([
                {"filesystem": "root", "path": "/a", "contents": {"source": "data:,a"}},
                {"filesystem": "root", "path": "/a", "contents": {"source": "data:,b"}, "append": true},
            ])
        );
    }
}
