//! Templates in policies: the hub's, between `{{hub` and `hub}}`, and then the managed cluster's.
//!
//! Resolving does no I/O. It stops at the first lookup whose answer it lacks, and is run again once that is known.

mod fields;
mod functions;
mod lookup;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use drover_manifest::{Diagnostics, Dialect, read_documents};
use drover_plan::Labels;
use drover_template::{Map, Template, Value as Go};
use parking_lot::Mutex;
use serde_json::Value;

use self::fields::Joined;
use self::functions::Session;
pub(crate) use self::lookup::{Answers, Fence, Query};

/// What stands for a fault's own words, where they might quote a Secret.
pub(crate) const WITHHELD: &str = "the cause is withheld, since it may quote a Secret";

/// Where a template runs, and what it is told.
#[derive(Clone, Debug)]
pub(crate) enum Side {
    Hub { cluster: String, labels: Labels, policy_metadata: Value },
    Cluster { claims: Labels, namespace: String, name: String, object: Value },
}

/// A document, and whether a Secret's value may be in it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Document {
    pub value: Value,
    pub is_sensitive: bool,
}

/// Why there is no result.
#[derive(Debug, PartialEq)]
pub(crate) enum Stop {
    Needs(Query),
    /// It called `skipObject`.
    Skipped,
    Fault(String),
}

impl Side {
    fn delimiters(&self) -> (&'static str, &'static str) {
        match self {
            Self::Hub { .. } => ("{{hub", "hub}}"),
            Self::Cluster { .. } => ("{{", "}}"),
        }
    }

    pub fn has_template(&self, value: &Value) -> bool {
        mentions(value, self.delimiters().0)
    }

    /// Made afresh for each run, since a template can change a map.
    fn data(&self) -> Go {
        match self {
            Self::Hub { cluster, labels, policy_metadata } => {
                let labels =
                    Map::new(labels.iter().map(|(key, value)| (key.as_str(), value.as_str().into())));
                Go::record([
                    ("ManagedClusterName", cluster.as_str().into()),
                    ("ManagedClusterLabels", Go::Map(labels.with_zero("".into()))),
                    ("PolicyMetadata", policy_metadata.into()),
                ])
            }
            Self::Cluster { namespace, name, object, .. } => {
                let object = if object.is_null() { Go::Map(Map::nil()) } else { object.into() };
                let fields = [
                    (namespace, ("ObjectNamespace", namespace.as_str().into())),
                    (name, ("ObjectName", name.as_str().into())),
                    (name, ("Object", object)),
                ];
                Go::record(fields.into_iter().filter(|(known, _)| !known.is_empty()).map(|(_, field)| field))
            }
        }
    }
}

/// Whether any key or text in a value has this part.
pub(crate) fn mentions(value: &Value, part: &str) -> bool {
    match value {
        Value::String(text) => text.contains(part),
        Value::Array(items) => items.iter().any(|item| mentions(item, part)),
        Value::Object(fields) => {
            fields.iter().any(|(key, field)| key.contains(part) || mentions(field, part))
        }
        _ => false,
    }
}

/// Fills in the templates of one side.
pub(crate) fn resolve(document: &Document, side: &Side, answers: &Arc<Answers>) -> Result<Document, Stop> {
    let joined = Joined::new(&document.value, side).map_err(Stop::Fault)?;
    let session = Arc::new(Mutex::new(Session::new(answers.clone(), document.is_sensitive)));
    let template = Template::parse_with(&joined.text, &functions::options(side, &session));
    let output = template.and_then(|template| template.render(&side.data()));
    let mut session = session.lock();
    if let Some(stop) = session.stop.take() {
        return Err(stop);
    }
    let is_sensitive = session.is_sensitive;
    let output = output.map_err(|error| {
        let help = error.help.map(|help| format!("; {help}")).unwrap_or_default();
        let cause = if is_sensitive { WITHHELD.to_owned() } else { error.message + &help };
        Stop::Fault(format!("{}: {cause}", joined.place_of(error.range.start)))
    })?;
    Ok(Document { value: joined.split(&document.value, &output).map_err(Stop::Fault)?, is_sensitive })
}

/// The one document in some YAML, or null. A fault gives only its line, since the text may be secret.
pub(crate) fn from_yaml(text: &str) -> Result<Value, String> {
    let mut faults = Diagnostics::default();
    let documents = read_documents("", text.as_bytes(), Dialect::Kustomize, &mut faults);
    match &documents[..] {
        _ if faults.error_count() > 0 => {
            let line = faults.iter().find_map(|fault| fault.position()).map_or(1, |(_, line, _)| line);
            Err(format!("it does not give YAML, at line {line}"))
        }
        [] => Ok(Value::Null),
        [only] => Ok(only.value().clone()),
        _ => Err("it gives more than one YAML document".to_owned()),
    }
}
