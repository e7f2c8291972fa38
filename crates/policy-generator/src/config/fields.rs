//! Reads a mapping's fields as the upstream plugin sees them, and refuses those that nobody asked for.

use std::cell::RefCell;
use std::collections::BTreeMap;

use drover_manifest::schema::wrong_type;
use drover_manifest::{FieldPath, Finding, Manifest, Severity, printable};
use serde_json::{Map, Value, json};

/// Text, and where it was written, which for an inherited value is not where it is used.
#[derive(Clone, Debug, Default)]
pub(crate) struct Placed {
    pub text: String,
    pub at: FieldPath,
}

impl PartialEq for Placed {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

/// One part of the generator. A part that is absent reads as an empty mapping.
pub(super) struct Fields<'a> {
    pub at: FieldPath,
    value: &'a Value,
    /// The same part, with each number and boolean as it was typed.
    typed: &'a Value,
    asked: RefCell<Vec<&'static str>>,
    findings: &'a RefCell<Vec<Finding>>,
}

/// Reads the whole generator with `read`.
pub(super) fn read<T>(manifest: &Manifest, read: impl FnOnce(&Fields<'_>) -> T) -> (T, Vec<Finding>) {
    let typed = manifest.coerced(&all_text(manifest.value()));
    let findings = RefCell::default();
    let (at, value) = (FieldPath::default(), manifest.value());
    let result =
        Fields { at, value, typed: &typed, asked: RefCell::default(), findings: &findings }.whole(read);
    (result, findings.into_inner())
}

/// A schema in the shape of `value` that makes text of every scalar.
fn all_text(value: &Value) -> Value {
    fn widen(schema: &mut Value, value: &Value) {
        match value {
            Value::Object(fields) => {
                schema["type"] = "object".into();
                fields.iter().for_each(|(key, field)| widen(&mut schema["properties"][key], field));
            }
            Value::Array(items) => {
                schema["type"] = "array".into();
                items.iter().for_each(|item| widen(&mut schema["items"], item));
            }
            _ => schema["type"] = "string".into(),
        }
    }
    let mut schema = json!({});
    widen(&mut schema, value);
    schema
}

impl<'a> Fields<'a> {
    pub fn add(&self, finding: Finding) {
        self.findings.borrow_mut().push(finding);
    }

    /// Whether the key is there, even with no value.
    pub fn has(&self, key: &str) -> bool {
        self.value.get(key).is_some()
    }

    /// Accepts a field whatever it holds.
    pub fn skip(&self, key: &'static str) {
        self.asked.borrow_mut().push(key);
    }

    /// Text, which may be empty.
    pub fn text_or_empty(&self, key: &'static str) -> Option<Placed> {
        self.field(key).scalar()
    }

    /// Text. Empty text counts as none.
    pub fn placed(&self, key: &'static str) -> Option<Placed> {
        self.text_or_empty(key).filter(|placed| !placed.text.is_empty())
    }

    /// As `placed`, without the place.
    pub fn text(&self, key: &'static str) -> Option<String> {
        self.placed(key).map(|placed| placed.text)
    }

    /// Text that must be there.
    pub fn required(&self, key: &'static str) -> Placed {
        let at = self.at.key(key);
        let is_mapping = self.value.is_object() || self.value.is_null();
        if is_mapping && (self.value[key].is_null() || self.value[key] == "") {
            self.add(Finding::error(at.clone(), format!("`{at}` is required")));
        }
        self.placed(key).unwrap_or(Placed { text: String::new(), at })
    }

    /// A boolean for which `yes`, `off` and their like count.
    pub fn loose_flag(&self, key: &'static str) -> Option<bool> {
        let field = self.field(key);
        match (field.value, field.value.as_str()) {
            (Value::Null, _) => None,
            (Value::Bool(flag), _) => Some(*flag),
            (_, Some("y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON")) => Some(true),
            (_, Some("n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF")) => Some(false),
            _ => field.refuse("boolean"),
        }
    }

    /// A boolean for which upstream accepts `yes`, `off` and their like, and then uses the default.
    pub fn flag(&self, key: &'static str) -> Option<bool> {
        let flag = self.loose_flag(key)?;
        let Some(word) = self.value[key].as_str() else { return Some(flag) };
        let message = format!("`{key}: {word}` is ignored");
        self.add(Finding::warning(self.at.key(key), message).help(format!("write `{flag}`")));
        None
    }

    /// A list of texts.
    pub fn placed_list(&self, key: &'static str) -> Option<Vec<Placed>> {
        Some(self.field(key).items()?.iter().filter_map(Self::scalar).collect())
    }

    /// As `placed_list`, without the places.
    pub fn texts(&self, key: &'static str) -> Option<Vec<String>> {
        Some(self.placed_list(key)?.into_iter().map(|placed| placed.text).collect())
    }

    /// A mapping to texts, in which no value is empty text.
    pub fn text_map(&self, key: &'static str) -> Option<BTreeMap<String, String>> {
        let field = self.field(key);
        let entry = |key: &String| (key.clone(), field.entry(key).scalar().unwrap_or_default().text);
        Some(field.as_mapping()?.keys().map(entry).collect())
    }

    /// A mapping with any fields.
    pub fn open_mapping(&self, key: &'static str) -> Option<Map<String, Value>> {
        self.field(key).as_mapping().cloned()
    }

    /// A list of mappings with any fields.
    pub fn open_mappings(&self, key: &'static str) -> Vec<(FieldPath, Value)> {
        let items = self.field(key).items().into_iter().flatten();
        items.filter(|item| item.as_mapping().is_some()).map(|item| (item.at, item.value.clone())).collect()
    }

    /// A mapping with the fields that `read` asks for.
    pub fn mapping<T>(&self, key: &'static str, read: impl FnOnce(&Fields<'a>) -> T) -> T {
        self.field(key).whole(read)
    }

    /// A list of mappings with the fields that `read` asks for.
    pub fn list<T>(&self, key: &'static str, mut read: impl FnMut(&Fields<'a>) -> T) -> Option<Vec<T>> {
        let items = self.field(key).items()?.into_iter().filter(|item| item.as_mapping().is_some());
        Some(items.map(|item| item.whole(&mut read)).collect())
    }

    /// As `list`, for one that needs an item.
    pub fn required_list<T>(&self, key: &'static str, read: impl FnMut(&Fields<'a>) -> T) -> Vec<T> {
        let value = &self.value[key];
        if value.as_array().map_or(value.is_null(), |items| items.iter().all(Value::is_null)) {
            let at = self.at.key(key);
            self.add(Finding::error(at.clone(), format!("`{at}` needs at least one item")));
        }
        self.list(key, read).unwrap_or_default()
    }

    fn whole<T>(self, read: impl FnOnce(&Self) -> T) -> T {
        let keys = self.as_mapping().into_iter().flat_map(Map::keys);
        let result = read(&self);
        let asked = self.asked.borrow();
        for key in keys.filter(|key| !asked.contains(&key.as_str())) {
            let mut finding = Finding::unknown_field(&self.at, key, asked.iter().copied());
            finding.severity = Severity::Error;
            finding.message = format!("unknown field `{}`", self.at.key(key));
            finding.help.get_or_insert_with(|| "check its indentation, or remove it".to_owned());
            self.add(finding);
        }
        result
    }

    fn part(&self, at: FieldPath, value: &'a Value, typed: &'a Value) -> Self {
        Self { at, value, typed, asked: RefCell::default(), findings: self.findings }
    }

    fn entry(&self, key: &str) -> Self {
        self.part(self.at.key(key), &self.value[key], &self.typed[key])
    }

    fn field(&self, key: &'static str) -> Self {
        self.skip(key);
        self.entry(key)
    }

    fn as_mapping(&self) -> Option<&'a Map<String, Value>> {
        self.value.as_object().or_else(|| self.refuse("object"))
    }

    fn items(&self) -> Option<Vec<Self>> {
        let items = self.value.as_array().or_else(|| self.refuse("array"))?.iter().enumerate();
        Some(items.map(|(index, item)| self.part(self.at.index(index), item, &self.typed[index])).collect())
    }

    fn scalar(&self) -> Option<Placed> {
        let text = match self.value {
            Value::String(text) => text.clone(),
            // kustomize hands the generator to its plugin through JSON, which forgets how a number was spelt.
            Value::Bool(_) | Value::Number(_) => self.value.to_string(),
            _ => return self.refuse("string"),
        };
        if let Some(typed) = self.typed.as_str().filter(|typed| *typed != text) {
            let message = format!("`{}` is read as `{text}`", printable(typed));
            self.add(Finding::warning(self.at.clone(), message).help("put it in quotes"));
        }
        Some(Placed { text, at: self.at.clone() })
    }

    /// Reports the wrong type, unless there is no value at all.
    fn refuse<T>(&self, expected: &str) -> Option<T> {
        if !self.value.is_null() {
            self.add(wrong_type(&self.at, expected, self.value));
        }
        None
    }
}
