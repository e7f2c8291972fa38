//! Reads a PolicyGenTemplate's fields, and checks their types.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use drover_manifest::{FieldPath, Finding, Manifest, printable, schema};
use serde_json::{Map, Value, json};

/// The parts of an object that an entry may lay values over, beside its metadata.
pub(crate) const SECTIONS: [&str; 5] = ["spec", "data", "status", "binaryData", "stringData"];

/// ACM copies a policy to each cluster as `NAMESPACE.NAME`, and that must fit in a label's value.
const LONGEST_QUALIFIED_NAME: usize = 63;

static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let text = json!({"type": "string"});
    let texts = json!({"type": "object", "additionalProperties": text});
    let intervals = json!({"type": "object", "properties": {"compliant": text, "noncompliant": text}});
    let metadata = json!({"name": text, "namespace": text, "labels": texts, "annotations": texts});
    let mut entry = json!({
        "fileName": text,
        "policyName": text,
        "complianceType": text,
        "remediationAction": text,
        "evaluationInterval": intervals,
        "metadata": {"type": "object", "properties": metadata},
    });
    for section in SECTIONS {
        entry[section] = json!({"type": "object"});
    }
    json!({"type": "object", "properties": {
        "apiVersion": text,
        "kind": text,
        "metadata": {"type": "object", "properties": metadata, "x-kubernetes-preserve-unknown-fields": true},
        "spec": {"type": "object", "properties": {
            "bindingRules": texts,
            "bindingExcludedRules": texts,
            "mcp": text,
            "wrapInPolicy": {"type": "boolean"},
            "complianceType": text,
            "remediationAction": text,
            "evaluationInterval": intervals,
            "sourceFiles": {"type": "array", "items": {"type": "object", "properties": entry}},
        }},
    }})
});

/// A PolicyGenTemplate.
pub(crate) struct Template<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    /// The MachineConfigPool that replaces `$mcp`.
    pub mcp: Option<&'a str>,
    /// All of `spec`, which has the settings that entries inherit.
    pub spec: &'a Value,
    pub entries: Vec<Entry<'a>>,
}

/// One item of `sourceFiles`.
pub(crate) struct Entry<'a> {
    pub at: FieldPath,
    pub file_name: &'a str,
    /// Empty if it has none.
    pub policy_name: &'a str,
    pub fields: &'a Value,
}

/// The manifest as the generator sees it behind kustomize, with text in every text field.
pub(crate) fn normalized(manifest: &Manifest, findings: &mut Vec<Finding>) -> Value {
    let mut document = manifest.coerced(&SCHEMA);
    respell(&mut document, manifest.value(), &SCHEMA, &FieldPath::default(), findings);
    let root = FieldPath::default();
    let entries = document["spec"]["sourceFiles"].as_array().into_iter().flatten().enumerate();
    // An item that is only a dash is what remains when its lines are commented out.
    let blank: Vec<_> =
        entries.filter(|(_, entry)| entry.is_null()).map(|(index, _)| entry_path(index)).collect();
    let faults = schema::check(&document, &SCHEMA, &root);
    findings.extend(faults.into_iter().filter(|fault| !blank.contains(&fault.field)));
    document
}

/// kustomize passes the template through JSON, which forgets how numbers were typed.
fn respell(typed: &mut Value, read: &Value, schema: &Value, at: &FieldPath, findings: &mut Vec<Finding>) {
    match typed {
        Value::Object(fields) => {
            for (key, field) in fields {
                if let Some(known) = schema["properties"].get(key).or(schema.get("additionalProperties")) {
                    if field.is_null() && schema.get("additionalProperties").is_some() {
                        *field = "".into();
                    }
                    respell(field, &read[key], known, &at.key(key), findings);
                }
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                respell(item, &read[index], &schema["items"], &at.index(index), findings);
            }
        }
        Value::String(text) if read.is_number() || read.is_boolean() => {
            let respelled = read.to_string();
            if *text != respelled {
                let message = format!("`{}` is not quoted, so it becomes `{respelled}`", printable(text));
                findings.push(Finding::warning(at.clone(), message).help("put it in quotes"));
                *text = respelled;
            }
        }
        _ => {}
    }
}

fn entry_path(index: usize) -> FieldPath {
    FieldPath::of(&["spec", "sourceFiles"]).index(index)
}

/// The text of a field that is required. One of the wrong type has been reported already.
fn required<'a>(value: &'a Value, field: FieldPath, findings: &mut Vec<Finding>) -> Option<&'a str> {
    if value.is_null() || value == "" {
        findings.push(Finding::error(field.clone(), format!("`{field}` is required")));
    }
    nonempty(value)
}

/// A field's text, unless that is absent or empty.
pub(crate) fn nonempty(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

impl<'a> Template<'a> {
    /// Reads a [`normalized`] document. Fields of the wrong type count as absent, so that later faults are found too.
    pub fn read(document: &'a Value, findings: &mut Vec<Finding>) -> Self {
        let [name, namespace] = ["name", "namespace"].map(|key| {
            required(&document["metadata"][key], FieldPath::of(&["metadata", key]), findings)
                .unwrap_or_default()
        });
        let spec = &document["spec"];
        let items = spec["sourceFiles"].as_array().into_iter().flatten().enumerate();
        let entries = items.filter(|(_, fields)| fields.is_object()).filter_map(|(index, fields)| {
            let at = entry_path(index);
            let file_name = required(&fields["fileName"], at.key("fileName"), findings)?;
            Some(Entry {
                at,
                file_name,
                policy_name: fields["policyName"].as_str().unwrap_or_default(),
                fields,
            })
        });
        Self { name, namespace, mcp: nonempty(&spec["mcp"]), spec, entries: entries.collect() }
    }

    /// Whether an entry's objects go into a policy.
    pub fn wraps(&self, entry: &Entry<'_>) -> bool {
        self.spec["wrapInPolicy"] != false && !entry.policy_name.is_empty()
    }

    /// The labels of `bindingRules` or `bindingExcludedRules`, in the order of their keys.
    pub fn rules(&self, field: &str) -> BTreeMap<&'a str, &'a str> {
        let rules = self.spec[field].as_object().into_iter().flatten();
        rules.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?))).collect()
    }

    /// The error for a generated name that is too long. `field` is the part of it to shorten.
    pub fn length_fault(&self, name: &str, field: FieldPath) -> Option<Finding> {
        let qualified = format!("{}.{name}", self.namespace);
        (qualified.len() > LONGEST_QUALIFIED_NAME).then(|| {
            let (shown, length) = (printable(&qualified), qualified.len());
            let message =
                format!("`{shown}` has {length} characters, and the limit is {LONGEST_QUALIFIED_NAME}");
            Finding::error(field, message)
                .help(format!("shorten this name or the namespace by {}", length - LONGEST_QUALIFIED_NAME))
        })
    }
}

impl<'a> Entry<'a> {
    /// The values for one of the [`SECTIONS`].
    pub fn section(&self, name: &str) -> Option<&'a Map<String, Value>> {
        self.fields[name].as_object()
    }

    /// The place of its `fileName`.
    pub fn file_field(&self) -> FieldPath {
        self.at.key("fileName")
    }

    /// Its file's name, as messages show it.
    pub fn shown_file(&self) -> String {
        printable(self.file_name)
    }
}
