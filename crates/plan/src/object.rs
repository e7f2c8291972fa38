//! Objects in a form that is small, cheap to clone and quick to compare.
//!
//! A plan holds two whole fleets and looks inside a few objects. Most of a fleet's bytes are the same extra
//! manifests in every site, so each long string is stored once.

use std::sync::Arc;

use drover_kubernetes::Id;
use drover_manifest::emit::LONG_TEXT;
use foldhash::HashSet;
use parking_lot::RwLock;
use serde_json::{Number, Value};

/// One object.
#[derive(Clone, Debug)]
pub struct Object(Arc<Packed>);

#[derive(Debug)]
struct Packed {
    id: Id,
    source: Option<String>,
    tokens: Box<[Token]>,
    /// The keys and the short strings, end to end.
    text: Box<str>,
}

#[derive(Debug, PartialEq)]
enum Token {
    Null,
    Bool(bool),
    Number(Number),
    Short(usize),
    Long(Arc<str>),
    List(usize),
    Map(usize),
}

/// Packs objects, from any thread.
#[derive(Default)]
pub struct Store(RwLock<HashSet<Arc<str>>>);

impl Store {
    /// `source` is the file that the object comes from.
    pub fn pack(&self, id: Id, source: Option<&str>, value: &Value) -> Object {
        let (mut tokens, mut text) = (Vec::with_capacity(128), String::with_capacity(1024));
        self.push(value, &mut tokens, &mut text);
        Object(Arc::new(Packed {
            id,
            source: source.map(str::to_owned),
            tokens: tokens.into(),
            text: text.into(),
        }))
    }

    /// Every distinct long string so far.
    pub fn long_texts(&self) -> Vec<Arc<str>> {
        self.0.read().iter().cloned().collect()
    }

    fn push(&self, value: &Value, tokens: &mut Vec<Token>, all: &mut String) {
        match value {
            Value::Null => tokens.push(Token::Null),
            Value::Bool(value) => tokens.push(Token::Bool(*value)),
            Value::Number(number) => tokens.push(Token::Number(number.clone())),
            Value::String(text) if text.len() >= LONG_TEXT => tokens.push(Token::Long(self.shared(text))),
            Value::String(text) => {
                tokens.push(Token::Short(text.len()));
                all.push_str(text);
            }
            Value::Array(items) => {
                tokens.push(Token::List(items.len()));
                items.iter().for_each(|item| self.push(item, tokens, all));
            }
            Value::Object(fields) => {
                tokens.push(Token::Map(fields.len()));
                for (key, field) in fields {
                    tokens.push(Token::Short(key.len()));
                    all.push_str(key);
                    self.push(field, tokens, all);
                }
            }
        }
    }

    fn shared(&self, text: &str) -> Arc<str> {
        let known = self.0.read().get(text).cloned();
        known.unwrap_or_else(|| {
            let text = Arc::<str>::from(text);
            self.0.write().insert(text.clone());
            text
        })
    }
}

impl Object {
    /// An object that shares nothing with others.
    pub fn new(value: &Value, source: Option<&str>) -> Self {
        Store::default().pack(Id::of(value), source, value)
    }

    /// Which one it is.
    pub fn id(&self) -> &Id {
        &self.0.id
    }

    /// Where it is written: a file, or the Policy that carries it.
    pub fn source(&self) -> Option<&str> {
        self.0.source.as_deref()
    }

    /// `NAMESPACE/NAME`, or its name alone.
    pub fn name(&self) -> String {
        let Id { namespace, name, .. } = self.id();
        if namespace.is_empty() { name.to_string() } else { format!("{namespace}/{name}") }
    }

    /// The whole object, unpacked afresh.
    pub fn value(&self) -> Value {
        unpack(&mut self.0.tokens.iter(), &mut &*self.0.text)
    }

    /// Whether the two are written alike.
    pub fn is_same(&self, other: &Self) -> bool {
        self.address() == other.address() || (self.0.text == other.0.text && self.0.tokens == other.0.tokens)
    }

    /// The same for clones, and for no other object that is alive.
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

fn unpack(tokens: &mut std::slice::Iter<'_, Token>, text: &mut &str) -> Value {
    match tokens.next() {
        None | Some(Token::Null) => Value::Null,
        Some(Token::Bool(value)) => (*value).into(),
        Some(Token::Number(number)) => number.clone().into(),
        Some(Token::Long(long)) => (**long).into(),
        Some(Token::Short(length)) => {
            let (own, rest) = text.split_at(*length);
            *text = rest;
            own.into()
        }
        Some(Token::List(count)) => (0..*count).map(|_| unpack(tokens, text)).collect(),
        Some(Token::Map(count)) => {
            let entry = |_| (self::text(&unpack(tokens, text)).to_owned(), unpack(tokens, text));
            Value::Object((0..*count).map(entry).collect())
        }
    }
}

/// A string's text. Anything else is empty.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list's items. Anything else has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Sets in `base` every field that `top` has. Mappings are merged, and all else is replaced.
pub fn overlay(base: &mut Value, top: &Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            top.iter().for_each(|(key, field)| overlay(base.entry(key).or_insert(Value::Null), field));
        }
        (_, Value::Null) => {}
        (base, top) => *base = top.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_comes_back_as_it_was_packed_and_differs_from_any_other() {
        let long = "é".repeat(LONG_TEXT);
        let values = [
            json!({"a": "bc"}),
            json!({"ab": "c"}),
            json!({"a": [[], {}, null, 1.5, -1, true, ""], long.clone(): long}),
            json!({"a": [[{}], null, 1.5, -1, true, ""]}),
        ];
        for (one, other) in values.iter().flat_map(|one| values.iter().map(move |other| (one, other))) {
            assert_eq!(Object::new(one, None).value(), *one);
            assert_eq!(Object::new(one, None).is_same(&Object::new(other, None)), one == other);
        }
    }
}
