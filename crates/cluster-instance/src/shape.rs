//! The description of a field, from which come its schema, its default and its value in templates.

use drover_manifest::emit::{self, Layout};
use drover_template::{List, Map, Struct, Value};
use serde_json::{Value as Json, json};

#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Text,
    Choice(&'static [&'static str]),
    Boolean,
    Int32,
    Size,
    List(&'static Shape),
    Map(&'static Shape),
    Struct(&'static [Field]),
    /// A Go pointer, so that unset differs from empty.
    Optional(&'static Shape),
    /// An NMState document, which is kept whole.
    NetworkState,
}

#[derive(Clone, Copy)]
pub(crate) struct Field {
    /// What manifests call it.
    key: &'static str,
    /// What templates call it.
    name: &'static str,
    shape: Shape,
    is_required: bool,
    default: Option<&'static str>,
}

pub(crate) const fn optional(key: &'static str, name: &'static str, shape: Shape) -> Field {
    Field { key, name, shape, is_required: false, default: None }
}

pub(crate) const fn required(key: &'static str, name: &'static str, shape: Shape) -> Field {
    Field { is_required: true, ..optional(key, name, shape) }
}

impl Field {
    pub const fn or(self, default: &'static str) -> Self {
        Self { default: Some(default), ..self }
    }
}

impl Shape {
    pub fn schema(self) -> Json {
        match self {
            Self::Text => json!({"type": "string"}),
            Self::Choice(choices) => json!({"type": "string", "enum": choices}),
            Self::Boolean => json!({"type": "boolean"}),
            Self::Int32 => json!({"type": "integer"}),
            Self::Size => json!({"type": "integer", "format": "int64", "minimum": 0}),
            Self::List(item) => json!({"type": "array", "items": item.schema()}),
            Self::Map(item) => json!({"type": "object", "additionalProperties": item.schema()}),
            Self::Optional(inner) => inner.schema(),
            Self::NetworkState => json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
            Self::Struct(fields) => json!({
                "type": "object",
                "properties": fields.iter().map(|field| (field.key, field.shape.schema())).collect::<Json>(),
                "required": fields.iter().filter(|field| field.is_required).map(|field| field.key).collect::<Json>(),
            }),
        }
    }

    /// Fills in defaults as the API server does: only inside what is there.
    pub fn apply_defaults(self, value: &mut Json) {
        match (self, value) {
            (Self::Optional(inner), value) => inner.apply_defaults(value),
            (Self::List(item), Json::Array(items)) => {
                items.iter_mut().for_each(|each| item.apply_defaults(each))
            }
            (Self::Struct(fields), Json::Object(given)) => {
                for field in fields {
                    match (given.get_mut(field.key).filter(|value| !value.is_null()), field.default) {
                        (Some(value), _) => field.shape.apply_defaults(value),
                        (None, Some(default)) => drop(given.insert(field.key.into(), default.into())),
                        (None, None) => {}
                    }
                }
            }
            _ => {}
        }
    }

    /// What a template sees: every field, with Go's zero value where it is unset.
    pub fn to_value(self, json: &Json) -> Value {
        match (self, json) {
            (Self::Text | Self::Choice(_), _) => json.as_str().unwrap_or_default().into(),
            (Self::Boolean, _) => (*json == true).into(),
            (Self::Int32 | Self::Size, _) => json.as_i64().unwrap_or_default().into(),
            (Self::List(item), Json::Array(items)) => {
                Value::list(items.iter().map(|each| item.to_value(each)))
            }
            (Self::List(_), _) => Value::List(List::nil()),
            (Self::Map(item), _) => {
                let map = json.as_object().map_or_else(Map::nil, |entries| {
                    let set = entries.iter().filter(|(_, each)| !each.is_null());
                    Map::new(set.map(|(key, each)| (key.as_str(), item.to_value(each))))
                });
                Value::Map(map.with_zero(item.to_value(&Json::Null)))
            }
            (Self::Optional(inner), _) => {
                Value::Pointer((!json.is_null()).then(|| inner.to_value(json).into()))
            }
            (Self::NetworkState, _) => {
                let state = Value::from(json).to_json();
                let yaml =
                    if state.is_null() { String::new() } else { emit::to_string(&state, Layout::Kubernetes) };
                Struct::default().field("Raw", "-", yaml.as_str()).shown_as(state, yaml).into()
            }
            (Self::Struct(fields), _) => {
                let add = |all: Struct, field: &Field| {
                    let tag = format!("{}{}", field.key, if field.is_required { "" } else { ",omitempty" });
                    all.field(field.name, &tag, field.shape.to_value(&json[field.key]))
                };
                fields.iter().fold(Struct::default(), add).into()
            }
        }
    }
}
