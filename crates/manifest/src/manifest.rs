//! One Kubernetes object from a file.

use std::sync::Arc;

use serde_json::Value;

use crate::source::Source;
use crate::spans::{Located, Spans};
use crate::{Diagnostic, Diagnostics, Dialect, FieldPath, Finding, json, printable, scalar, yaml};

/// A list's `apiVersion` and `kind` are copied into each item. No real pair is this long.
const LONGEST_TYPE: usize = 512;

/// A document that knows where each of its parts was written.
#[derive(Clone, Debug)]
pub struct Manifest {
    value: Value,
    spans: Spans,
    source: Arc<Source>,
    /// See [`Manifest::relayed`].
    is_relayed: bool,
}

/// The objects in one file's contents, with Lists flattened. `name` is what diagnostics call the file.
pub fn read_bytes(name: &str, bytes: &[u8], diagnostics: &mut Diagnostics) -> Vec<Manifest> {
    let documents = read_documents(name, bytes, Dialect::Kubectl, diagnostics);
    documents.into_iter().flat_map(|document| document.into_objects(diagnostics)).collect()
}

/// The documents in one file's contents, less the empty ones. They need not be Kubernetes objects.
pub fn read_documents(
    name: &str,
    bytes: &[u8],
    dialect: Dialect,
    diagnostics: &mut Diagnostics,
) -> Vec<Manifest> {
    let Ok(source) = Source::decode(name, bytes).map_err(|fault| diagnostics.push(fault)) else {
        return Vec::new();
    };
    let found = documents(&source, dialect, diagnostics).into_iter().filter(|found| !found.value.is_null());
    found
        .map(|Located { value, spans }| Manifest { value, spans, source: source.clone(), is_relayed: false })
        .collect()
}

/// A file's contents as text: UTF-8 or UTF-16, less any byte-order mark.
pub fn decode(name: &str, bytes: &[u8]) -> Result<String, Diagnostic> {
    Source::decode(name, bytes).map(|source| source.text.clone())
}

/// Like kubectl, goes by the first character, and tries YAML where JSON fails.
fn documents(source: &Arc<Source>, dialect: Dialect, diagnostics: &mut Diagnostics) -> Vec<Located> {
    if !source.text.trim_start().starts_with('{') {
        return yaml::parse(source, dialect, diagnostics);
    }
    json::parse(source).unwrap_or_else(|json_fault| {
        let mut yaml_faults = Diagnostics::default();
        let documents = yaml::parse(source, dialect, &mut yaml_faults);
        if yaml_faults.error_count() > 0 && source.name.ends_with(".json") {
            diagnostics.push(json_fault);
        } else {
            diagnostics.extend(yaml_faults.iter().cloned());
        }
        documents
    })
}

fn collect(
    source: &Arc<Source>,
    document: Located,
    manifests: &mut Vec<Manifest>,
    diagnostics: &mut Diagnostics,
) {
    let mut manifest =
        Manifest { value: document.value, spans: document.spans, source: source.clone(), is_relayed: false };
    if manifest.value.is_null() {
        return;
    }
    if let Some(fault) = manifest.shape_fault() {
        return diagnostics.push(manifest.locate(fault));
    }
    if !manifest.is_list() {
        return manifests.push(manifest);
    }
    let places = manifest.spans.entry("items").map(|items| items.children.clone()).unwrap_or_default();
    let items = manifest.value["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
    let item_kind = manifest.kind().strip_suffix("List").filter(|kind| !kind.is_empty());
    for (mut value, spans) in items.into_iter().zip(places) {
        // The API server leaves these out of the items of a typed list.
        if let (Some(fields), Some(kind)) = (value.as_object_mut(), item_kind) {
            fields.entry("apiVersion").or_insert_with(|| manifest.api_version().into());
            fields.entry("kind").or_insert_with(|| kind.into());
        }
        collect(source, Located { value, spans }, manifests, diagnostics);
    }
}

impl Manifest {
    /// The whole object.
    pub fn value(&self) -> &Value {
        &self.value
    }

    pub(crate) fn spans(&self) -> &Spans {
        &self.spans
    }

    /// The whole object, without its places.
    pub fn into_value(self) -> Value {
        self.value
    }

    /// The Kubernetes objects in this document: itself, or a List's items. Anything else is an error.
    pub fn into_objects(self, diagnostics: &mut Diagnostics) -> Vec<Self> {
        let mut objects = Vec::new();
        collect(&self.source, Located { value: self.value, spans: self.spans }, &mut objects, diagnostics);
        objects
    }

    /// The object as Go reads it into the struct that `schema` describes: a number or a boolean in a text
    /// field is the text that was typed, so `4.10` stays `4.10`, and `yes` in a boolean field is true.
    pub fn coerced(&self, schema: &Value) -> Value {
        let mut value = self.value.clone();
        self.coerce(&mut value, &self.spans, schema);
        value
    }

    fn coerce(&self, value: &mut Value, spans: &Spans, schema: &Value) {
        match (schema["type"].as_str(), &mut *value) {
            (Some("object"), Value::Object(fields)) => {
                for (key, field) in fields {
                    let known = schema["properties"].get(key).or(schema.get("additionalProperties"));
                    known.zip(spans.entry(key)).inspect(|(schema, spans)| self.coerce(field, spans, schema));
                }
            }
            (Some("array"), Value::Array(items)) => {
                items
                    .iter_mut()
                    .zip(&spans.children)
                    .for_each(|(item, spans)| self.coerce(item, spans, &schema["items"]));
            }
            (Some("string"), Value::Bool(_) | Value::Number(_)) => {
                let typed = self.source.text.get(spans.range.clone()).filter(|_| !self.is_relayed);
                *value = typed.map_or_else(|| value.to_string(), str::to_owned).into();
            }
            (Some("string"), Value::String(text)) if !self.is_relayed => {
                let typed = self.source.text.get(spans.range.clone());
                if let Some(date) = text.strip_suffix(scalar::MIDNIGHT).filter(|date| typed == Some(date)) {
                    *value = date.into();
                }
            }
            (Some("boolean"), Value::String(text)) => {
                if let Some(boolean) = scalar::old_boolean(text) {
                    *value = boolean.into();
                }
            }
            _ => {}
        }
    }

    /// This object as a plugin gets it. kustomize passes it through JSON, which forgets that 4.1 was typed `4.10`.
    #[must_use]
    pub fn relayed(self) -> Self {
        Self { is_relayed: true, ..self }
    }

    /// A scalar as it stands in the file, with any quotes.
    pub fn typed(&self, field: &FieldPath) -> Option<&str> {
        self.source.text.get(self.spans.at(field)?.range.clone())
    }

    /// What diagnostics call its file.
    pub fn file(&self) -> &str {
        &self.source.name
    }

    /// The text of its whole file.
    pub fn file_text(&self) -> &str {
        &self.source.text
    }

    /// Its `apiVersion`.
    pub fn api_version(&self) -> &str {
        self.value["apiVersion"].as_str().unwrap_or_default()
    }

    /// The group of its `apiVersion`, which is empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }

    /// Its `kind`.
    pub fn kind(&self) -> &str {
        self.value["kind"].as_str().unwrap_or_default()
    }

    /// Its `metadata.name`.
    pub fn name(&self) -> Option<&str> {
        self.metadata("name")
    }

    /// Its `metadata.namespace`.
    pub fn namespace(&self) -> Option<&str> {
        self.metadata("namespace")
    }

    /// `file:line:column` of its name.
    pub fn location(&self) -> String {
        let name = Finding::error(FieldPath::of(&["metadata", "name"]), "");
        self.locate(name).location().unwrap_or_default()
    }

    /// Places a finding about this object in its file.
    pub fn diagnose(&self, finding: Finding) -> Diagnostic {
        let subject =
            self.name().map_or_else(|| self.kind().to_owned(), |name| format!("{} {name}", self.kind()));
        let mut diagnostic = self.locate(finding);
        if !subject.trim().is_empty() {
            diagnostic.message = format!("{}: {}", printable(subject.trim()), diagnostic.message);
        }
        diagnostic
    }

    fn locate(&self, finding: Finding) -> Diagnostic {
        let range = self.spans.find(&finding.field, finding.about_key);
        let mut diagnostic = Diagnostic::new(finding.severity, finding.message).at(&self.source, range);
        diagnostic.help = finding.help;
        diagnostic
    }

    fn metadata(&self, field: &str) -> Option<&str> {
        self.value["metadata"][field].as_str().filter(|text| !text.is_empty())
    }

    fn is_list(&self) -> bool {
        self.kind() == "List" || (self.kind().ends_with("List") && self.value["items"].is_array())
    }

    fn shape_fault(&self) -> Option<Finding> {
        let help = match self.value["variant"].is_string() {
            true => "this looks like a Butane config; give drover what `butane` makes of it",
            false => "every document needs `apiVersion` and `kind`; keep other files out of this path",
        };
        if !self.value.is_object() {
            return Some(Finding::error(FieldPath::default(), "this is not a Kubernetes object").help(help));
        }
        let missing = [("apiVersion", self.api_version()), ("kind", self.kind())]
            .into_iter()
            .find(|(_, text)| text.is_empty());
        if let Some((field, _)) = missing {
            return Some(
                Finding::error(FieldPath::of(&[field]), format!("this object has no `{field}`")).help(help),
            );
        }
        if self.is_list() && self.api_version().len() + self.kind().len() > LONGEST_TYPE {
            let message =
                format!("a list's `apiVersion` and `kind` are over the limit of {LONGEST_TYPE} bytes");
            return Some(Finding::error(FieldPath::of(&["apiVersion"]), message));
        }
        let items = &self.value["items"];
        (self.is_list() && !items.is_array() && !items.is_null())
            .then(|| Finding::error(FieldPath::of(&["items"]), "`items` must be a list"))
    }
}
