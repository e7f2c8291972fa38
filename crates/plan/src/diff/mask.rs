//! Finds what must stay secret by its shape, at any depth, and also in text that holds YAML or JSON.

use std::collections::{BTreeSet, HashMap};

use drover_ignition::model::Resource;
use drover_manifest::emit::{self, Layout};
use drover_manifest::{Diagnostics, Dialect, Manifest, read_documents};
use serde::Deserialize;
use serde_json::{Map, Value, json};

/// Fields that are secret whatever holds them, unless they only name a Secret.
const SECRET_FIELDS: [&str; 4] = ["passwordHash", "password_hash", "keyFile", "httpHeaders"];

/// All of a Secret that may be shown.
const PLAIN_FIELDS: [&str; 4] = ["apiVersion", "kind", "type", "immutable"];
const PLAIN_METADATA: [&str; 6] =
    ["name", "namespace", "labels", "annotations", "finalizers", "ownerReferences"];

/// Text inside text, deeper than which all is hidden. A file in a config in a ConfigMap in a Policy is at 2.
const DEEPEST: usize = 6;

/// The paths of Ignition files that not everyone on a host may read.
#[derive(Clone, Debug, Default)]
pub struct Private(BTreeSet<String>);

impl Private {
    /// Notes the private files and directories of every config in `value`.
    pub fn learn(&mut self, value: &Value) {
        self.learn_at(value, 0);
    }

    fn learn_at(&mut self, value: &Value, depth: usize) {
        match value {
            Value::Object(fields) => {
                for (list, needed) in [("files", 0o004), ("directories", 0o001)] {
                    let is_closed = |node: &&Value| {
                        !node["mode"].is_null() && node["mode"].as_u64().is_none_or(|mode| mode & needed == 0)
                    };
                    let closed = value[list].as_array().into_iter().flatten().filter(is_closed);
                    self.0.extend(closed.map(|node| node["path"].as_str().unwrap_or_default().to_owned()));
                }
                fields.values().for_each(|field| self.learn_at(field, depth));
            }
            Value::Array(items) => items.iter().for_each(|item| self.learn_at(item, depth)),
            Value::String(text) if depth < DEEPEST && may_hold_secrets(text) => {
                documents(text).iter().flatten().for_each(|each| self.learn_at(each, depth + 1));
            }
            _ => {}
        }
    }

    /// Whether this path is private, or is in a directory that is.
    pub fn covers(&self, path: &str) -> bool {
        let above = path.match_indices('/').skip(1).map(|(end, _)| &path[..end]);
        above.chain([path]).any(|each| self.0.contains(each))
    }
}

/// Masks the old side and then the new.
pub(super) struct Masker<'a> {
    private: &'a Private,
    /// The values seen under each label. A digest would show a change too, but lets a password be guessed.
    seen: HashMap<String, Vec<Value>>,
    depth: usize,
    edits: usize,
}

impl<'a> Masker<'a> {
    pub fn new(private: &'a Private) -> Self {
        Self { private, seen: HashMap::new(), depth: 0, edits: 0 }
    }

    pub fn mask(&mut self, value: &mut Value) {
        self.visit(value, "");
    }

    /// `label` says where the value is, by names and not by positions, so that it is the same on both sides.
    fn visit(&mut self, value: &mut Value, label: &str) {
        match value {
            Value::Object(fields) => self.fields(fields, label),
            Value::Array(items) => items.iter_mut().for_each(|item| self.visit(item, label)),
            Value::String(text) if may_hold_secrets(text) => {
                match documents(text).filter(|_| self.depth < DEEPEST) {
                    Some(documents) => self.embedded(documents, text, label),
                    None if self.depth >= DEEPEST || seems_to_hold_secrets(text) => self.hide(value, label),
                    None => {}
                }
            }
            _ => {}
        }
    }

    fn fields(&mut self, fields: &mut Map<String, Value>, label: &str) {
        let name = fields.get("metadata").and_then(|metadata| metadata.get("name"));
        let name = name.or(fields.get("path")).or(fields.get("name")).and_then(Value::as_str);
        let label = format!("{label}[{}]", name.unwrap_or_default());
        let is_secret = fields
            .get("kind")
            .and_then(Value::as_str)
            .is_some_and(|kind| kind.eq_ignore_ascii_case("Secret"));
        // Without metadata it is only a reference to one.
        let is_whole_secret = is_secret && fields.contains_key("metadata");
        for (key, field) in fields.iter_mut().filter(|(_, field)| !field.is_null()) {
            let label = format!("{label}.{key}");
            match (key.as_str(), &mut *field) {
                ("data" | "stringData", Value::Object(entries)) if is_secret => {
                    entries.iter_mut().for_each(|(key, entry)| self.hide(entry, &format!("{label}.{key}")));
                }
                ("data" | "stringData", _) if is_secret => self.hide(field, &label),
                // A slip in spelling or indentation puts a value anywhere.
                ("metadata", Value::Object(entries)) if is_secret => {
                    for (key, entry) in entries {
                        let label = format!("{label}.{key}");
                        if PLAIN_METADATA.contains(&key.as_str()) {
                            self.visit(entry, &label)
                        } else {
                            self.hide(entry, &label)
                        }
                    }
                }
                (key, _) if is_whole_secret && !PLAIN_FIELDS.contains(&key) => self.hide(field, &label),
                ("pullSecret", Value::String(_)) => self.hide(field, &label),
                (key, _) if SECRET_FIELDS.contains(&key) => self.hide(field, &label),
                ("ignition", Value::Object(settings)) => {
                    // Whole configs, which may hold anything.
                    let nested =
                        settings.get_mut("config").and_then(Value::as_object_mut).into_iter().flatten();
                    nested.for_each(|(key, config)| self.hide(config, &format!("{label}.{key}")));
                    self.visit(field, &label);
                }
                ("files", Value::Array(files)) => {
                    files.iter_mut().for_each(|file| self.file(file, &label));
                    self.visit(field, &label);
                }
                _ => self.visit(field, &label),
            }
        }
    }

    fn file(&mut self, file: &mut Value, label: &str) {
        let path = file["path"].as_str().unwrap_or_default().to_owned();
        for key in ["contents", "append"] {
            match file.get_mut(key) {
                Some(part) if self.private.covers(&path) => {
                    self.hide(part, &format!("{label}[{path}].{key}"))
                }
                Some(Value::Array(parts)) => parts.iter_mut().for_each(|part| self.decode(part)),
                Some(part) => self.decode(part),
                None => {}
            }
        }
    }

    /// Puts a source's text in its place, as Butane would have it.
    fn decode(&mut self, resource: &mut Value) {
        let read = Resource::deserialize(&*resource).ok().filter(|_| resource["source"].is_string());
        if let Some(text) = read.and_then(|read| read.bytes().ok()).as_deref().and_then(super::as_text) {
            *resource = json!({"inline": text});
            self.edits += 1;
        }
    }

    fn embedded(&mut self, mut documents: Vec<Value>, text: &mut String, label: &str) {
        let edits = self.edits;
        self.depth += 1;
        documents.iter_mut().for_each(|document| self.visit(document, label));
        self.depth -= 1;
        if self.edits > edits {
            let parts: Vec<_> =
                documents.iter().map(|each| emit::to_string(each, Layout::Kubernetes)).collect();
            *text = parts.join("---\n");
        }
    }

    fn hide(&mut self, value: &mut Value, label: &str) {
        let versions = self.seen.entry(label.to_owned()).or_default();
        let version = versions.iter().position(|each| each == value).unwrap_or_else(|| {
            versions.push(value.take());
            versions.len() - 1
        });
        *value = match version {
            0 => "(hidden)".into(),
            1 => "(hidden, changed)".into(),
            _ => format!("(hidden, changed {version})").into(),
        };
        self.edits += 1;
    }
}

/// Spares most text from being parsed.
fn may_hold_secrets(text: &str) -> bool {
    text.contains(':')
        && ["Secret", "files", "ignition"].iter().chain(&SECRET_FIELDS).any(|word| text.contains(word))
}

/// For text that cannot be parsed, such as a template.
fn seems_to_hold_secrets(text: &str) -> bool {
    let dense: String =
        text.chars().filter(|each| !each.is_whitespace() && !"\"'\\".contains(*each)).collect();
    ["kind:Secret", "source:data:", "passwordHash:", "password_hash:"].iter().any(|sign| dense.contains(sign))
}

/// `None` unless the text is nothing but mappings and lists.
fn documents(text: &str) -> Option<Vec<Value>> {
    let mut diagnostics = Diagnostics::default();
    let documents = read_documents("", text.as_bytes(), Dialect::Kubectl, &mut diagnostics);
    let documents: Vec<_> = documents.into_iter().map(Manifest::into_value).collect();
    let are_collections = documents.iter().all(|each| each.is_object() || each.is_array());
    (diagnostics.error_count() == 0 && are_collections && !documents.is_empty()).then_some(documents)
}
