//! Sprig's functions on values of any type: defaults, types, JSON and YAML.

use drover_manifest::emit::{self, Layout};
use drover_manifest::printable;
use serde_json::Value as Json;

use super::{Arguments, Entry, MANY, Outcome};
use crate::Value;
use crate::value::{JsonStyle, write_json};

pub(super) const FUNCTIONS: &[Entry] = &[
    ("default", 1..=MANY, |args| Ok(args.any(usize::from(args.any(1).is_true())).clone())),
    ("empty", 1..=1, |args| Ok((!args.any(0).is_true()).into())),
    ("coalesce", 0..=MANY, |args| {
        Ok(args.0.iter().find(|value| value.is_true()).cloned().unwrap_or_default())
    }),
    ("all", 0..=MANY, |args| Ok(args.0.iter().all(Value::is_true).into())),
    ("any", 0..=MANY, |args| Ok(args.0.iter().any(Value::is_true).into())),
    ("ternary", 3..=3, |args| Ok(args.any(usize::from(!args.boolean(2)?)).clone())),
    ("fail", 1..=1, |args| Err(printable(args.text(0)?))),
    ("deepEqual", 2..=2, |args| Ok((args.any(0) == args.any(1)).into())),
    ("typeOf", 1..=1, |args| Ok(args.any(0).type_name().into())),
    ("typeIs", 2..=2, |args| Ok((args.text(0)? == args.any(1).type_name()).into())),
    ("typeIsLike", 2..=2, |args| {
        let wanted = args.text(0)?;
        Ok([args.any(1), args.any(1).target()].iter().any(|value| value.type_name() == wanted).into())
    }),
    ("kindOf", 1..=1, |args| Ok(args.any(0).kind_name().into())),
    ("kindIs", 2..=2, |args| Ok((args.text(0)? == args.any(1).kind_name()).into())),
    ("toJson mustToJson", 1..=1, |args| json(args, JsonStyle::Compact)),
    ("toPrettyJson mustToPrettyJson", 1..=1, |args| json(args, JsonStyle::Pretty)),
    ("toRawJson mustToRawJson", 1..=1, |args| json(args, JsonStyle::Raw)),
    ("fromJson", 1..=1, |args| Ok(from_json(args.text(0)?).unwrap_or_default())),
    ("mustFromJson", 1..=1, |args| from_json(args.text(0)?)),
    ("toYaml", 1..=1, |args| {
        let yaml = emit::to_string(&args.any(0).to_json(), Layout::Kubernetes);
        Ok(yaml.strip_suffix('\n').unwrap_or(&yaml).into())
    }),
];

fn json(args: Arguments, style: JsonStyle) -> Outcome {
    Ok(write_json(args.any(0), style).into())
}

fn from_json(text: &str) -> Outcome {
    serde_json::from_str(text)
        .map(|json| decoded(&json))
        .map_err(|error| format!("this is not JSON: {error}"))
}

/// Go reads every number in JSON as a `float64`.
fn decoded(json: &Json) -> Value {
    match json {
        Json::Number(number) => Value::Float(number.as_f64().unwrap_or_default()),
        Json::Array(items) => Value::list(items.iter().map(decoded)),
        Json::Object(fields) => Value::map(fields.iter().map(|(key, field)| (key.as_str(), decoded(field)))),
        scalar => scalar.into(),
    }
}
