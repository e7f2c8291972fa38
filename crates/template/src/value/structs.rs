//! Values whose fields have one name in a template and another in JSON.

use super::Value;

/// A Go struct.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Struct {
    fields: Vec<Field>,
    own_forms: Option<(serde_json::Value, String)>,
}

#[derive(Clone, Debug, PartialEq)]
struct Field {
    name: String,
    json_name: String,
    omits_empty: bool,
    value: Value,
}

impl Struct {
    /// Adds a field. `tag` is as in Go: the name in JSON and YAML, then perhaps `,omitempty`.
    #[must_use]
    pub fn field(mut self, name: &str, tag: &str, value: impl Into<Value>) -> Self {
        let short = tag.strip_suffix(",omitempty");
        let json_name = short.unwrap_or(tag).to_owned();
        self.fields.push(Field {
            name: name.into(),
            json_name,
            omits_empty: short.is_some(),
            value: value.into(),
        });
        self
    }

    /// Gives it forms of its own as JSON and as text, as Go's `MarshalJSON` and `String` methods do.
    #[must_use]
    pub fn shown_as(self, json: serde_json::Value, text: String) -> Self {
        Self { own_forms: Some((json, text)), ..self }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.fields.iter().map(|field| (field.name.as_str(), &field.value))
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Value> {
        self.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    /// The field that JSON calls `json_name`, which is what authors most often type by mistake.
    pub(crate) fn name_for(&self, json_name: &str) -> Option<&str> {
        let field = self.fields.iter().find(|field| field.json_name.eq_ignore_ascii_case(json_name))?;
        Some(&field.name)
    }

    pub(super) fn own_json(&self) -> Option<&serde_json::Value> {
        self.own_forms.as_ref().map(|(json, _)| json)
    }

    pub(crate) fn own_text(&self) -> Option<&str> {
        self.own_forms.as_ref().map(|(_, text)| text.as_str())
    }

    pub(super) fn json_fields(&self) -> impl Iterator<Item = (&str, &Value)> {
        let shown = self.fields.iter().filter(|field| !field.omits_empty || field.value.is_true());
        shown.map(|field| (field.json_name.as_str(), &field.value))
    }
}
