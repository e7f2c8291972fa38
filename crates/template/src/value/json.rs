//! Values from JSON, and to JSON as Go writes it.

use serde_json::Value as Json;

use super::Value;

/// Go writes decimals between these sizes without an exponent.
const PLAIN_DECIMALS: std::ops::Range<f64> = 1e-6..1e21;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum JsonStyle {
    Compact,
    Pretty,
    /// Compact, with `<`, `>` and `&` left as they are.
    Raw,
}

/// The bytes of Go's `json.Marshal`.
pub fn go_json(json: &Json) -> String {
    write_json(&json.into(), JsonStyle::Compact)
}

impl From<&Json> for Value {
    fn from(json: &Json) -> Self {
        match json {
            Json::Null => Self::Nil,
            Json::Bool(truth) => Self::Bool(*truth),
            Json::Number(number) => {
                number.as_i64().map_or_else(|| Self::Float(number.as_f64().unwrap_or_default()), Self::Int)
            }
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => Self::list(items.iter().map(Self::from)),
            Json::Object(fields) => Self::map(fields.iter().map(|(key, field)| (key.as_str(), field.into()))),
        }
    }
}

impl Value {
    /// The value as JSON has it: a struct's fields get their JSON names, and empty ones may be left out.
    pub fn to_json(&self) -> Json {
        match self {
            Self::Nil | Self::Pointer(None) => Json::Null,
            Self::List(list) if list.is_nil => Json::Null,
            Self::Map(map) if map.is_nil() => Json::Null,
            Self::Bool(truth) => (*truth).into(),
            Self::Int(number) => (*number).into(),
            Self::Float(number) => {
                decimal(*number).parse::<i64>().map_or_else(|_| (*number).into(), Json::from)
            }
            Self::String(text) => text.as_ref().into(),
            Self::List(list) => list.iter().map(Self::to_json).collect(),
            Self::Map(map) => {
                map.entries().iter().map(|(key, item)| (key.as_ref(), item.to_json())).collect()
            }
            Self::Struct(fields) => match fields.own_json() {
                Some(json) => json.clone(),
                None => fields.json_fields().map(|(name, field)| (name, field.to_json())).collect(),
            },
            Self::Pointer(Some(target)) => target.to_json(),
        }
    }
}

pub(crate) fn write_json(value: &Value, style: JsonStyle) -> String {
    let mut writer = Writer { text: String::new(), style };
    writer.value(value, 0);
    writer.text
}

fn decimal(number: f64) -> String {
    if number == 0.0 || PLAIN_DECIMALS.contains(&number.abs()) {
        return number.to_string();
    }
    let text = format!("{number:e}");
    if text.contains("e-") { text } else { text.replace('e', "e+") }
}

struct Writer {
    text: String,
    style: JsonStyle,
}

impl Writer {
    fn value(&mut self, value: &Value, depth: usize) {
        match value.target() {
            Value::String(text) => self.string(text),
            Value::Float(number) if number.is_finite() => self.text += &decimal(*number),
            Value::List(list) if !list.is_nil => {
                self.members(['[', ']'], list.iter().map(|item| (None, item)), depth)
            }
            Value::Map(map) if !map.is_nil() => {
                self.members(['{', '}'], map.entries().iter().map(|(key, item)| (Some(&**key), item)), depth);
            }
            Value::Struct(fields) => match fields.own_json() {
                Some(json) => self.value(&json.into(), depth),
                None => {
                    self.members(['{', '}'], fields.json_fields().map(|(key, item)| (Some(key), item)), depth)
                }
            },
            scalar => self.text += &scalar.to_json().to_string(),
        }
    }

    fn members<'a>(
        &mut self,
        [open, close]: [char; 2],
        members: impl Iterator<Item = (Option<&'a str>, &'a Value)>,
        depth: usize,
    ) {
        self.text.push(open);
        let start = self.text.len();
        for (key, member) in members {
            if self.text.len() > start {
                self.text.push(',');
            }
            self.new_line(depth + 1);
            if let Some(key) = key {
                self.string(key);
                self.text += if self.style == JsonStyle::Pretty { ": " } else { ":" };
            }
            self.value(member, depth + 1);
        }
        if self.text.len() > start {
            self.new_line(depth);
        }
        self.text.push(close);
    }

    fn new_line(&mut self, depth: usize) {
        if self.style == JsonStyle::Pretty {
            self.text.push('\n');
            self.text += &"  ".repeat(depth);
        }
    }

    fn string(&mut self, text: &str) {
        for character in Json::from(text).to_string().chars() {
            let is_markup = matches!(character, '<' | '>' | '&') && self.style != JsonStyle::Raw;
            if is_markup || matches!(character, '\u{2028}' | '\u{2029}') {
                self.text += &format!("\\u{:04x}", u32::from(character));
            } else {
                self.text.push(character);
            }
        }
    }
}
