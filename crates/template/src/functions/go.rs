//! The functions that Go's templates always have.

use std::cmp::Ordering;

use super::arguments::cut;
use super::{Arguments, Entry, MANY, Outcome};
use crate::{List, Value, format};

pub(super) const FUNCTIONS: &[Entry] = &[
    // The evaluator stops early where an argument decides these two.
    ("and", 1..=MANY, last),
    ("or", 1..=MANY, last),
    ("not", 1..=1, |args| Ok((!args.any(0).is_true()).into())),
    ("len", 1..=1, length),
    ("index", 1..=MANY, |args| args.rest(1).iter().try_fold(args.any(0).clone(), index)),
    ("slice", 1..=4, slice),
    ("call", 1..=MANY, |args| Err(args.wrong(0, "a function"))),
    ("eq", 2..=MANY, |args| {
        let mut answers = args.rest(1).iter().map(|other| is_equal(args.any(0), other));
        answers.find(|answer| *answer != Ok(false)).unwrap_or(Ok(false)).map(Value::Bool)
    }),
    ("ne", 2..=2, |args| Ok((!is_equal(args.any(0), args.any(1))?).into())),
    ("lt", 2..=2, |args| Ok(order(args)?.is_lt().into())),
    ("le", 2..=2, |args| Ok(order(args)?.is_le().into())),
    ("gt", 2..=2, |args| Ok(order(args)?.is_gt().into())),
    ("ge", 2..=2, |args| Ok(order(args)?.is_ge().into())),
    ("print", 0..=MANY, |args| Ok(format::print(args.0).into())),
    ("printf", 1..=MANY, |args| format::printf(args.text(0)?, args.rest(1)).map(Value::from)),
    ("println", 0..=MANY, |args| {
        Ok((args.0.iter().map(Value::to_string).collect::<Vec<_>>().join(" ") + "\n").into())
    }),
    ("html", 0..=MANY, |args| escaped(args, html)),
    ("js", 0..=MANY, |args| escaped(args, javascript)),
    ("urlquery", 0..=MANY, |args| {
        escaped(args, |character| if character == ' ' { "+".into() } else { percent_encoded(character, "") })
    }),
];

fn last(args: Arguments) -> Outcome {
    Ok(args.0.last().cloned().unwrap_or_default())
}

fn length(args: Arguments) -> Outcome {
    let length = match args.any(0).target() {
        Value::String(text) => text.len(),
        Value::List(list) => list.len(),
        Value::Map(map) => map.len(),
        _ => return Err(args.wrong(0, "text, a list or a map")),
    };
    Ok(Value::Int(length as i64))
}

fn index(container: Value, key: &Value) -> Outcome {
    let place = |at: i64, length: usize| {
        let place = usize::try_from(at).ok().filter(|place| *place < length);
        place.ok_or_else(|| format!("there is no item {at}, since the length is {length}"))
    };
    match (container.target(), key) {
        (Value::Map(map), Value::String(key)) => Ok(map.get(key).unwrap_or_else(|| map.zero())),
        (Value::List(list), Value::Int(at)) => Ok(list[place(*at, list.len())?].clone()),
        (Value::String(text), Value::Int(at)) => {
            Ok(Value::Int(text.as_bytes()[place(*at, text.len())?].into()))
        }
        _ => Err(format!("{} cannot be looked up in {}", key.noun(), container.noun())),
    }
}

pub(super) fn slice(args: Arguments) -> Outcome {
    let bounds = args.each(1, Arguments::count)?;
    let (start, end) = (bounds.first().copied().unwrap_or_default(), bounds.get(1).copied());
    match args.any(0) {
        Value::String(_) if bounds.len() > 2 => Err("text takes at most two positions".into()),
        Value::String(text) => cut(text, start, end.unwrap_or(text.len())).map(Value::from),
        Value::List(list) => {
            let room = list.get(..bounds.get(2).copied().unwrap_or(list.len()));
            let part = room.and_then(|room| room.get(start..end.unwrap_or(list.len())));
            let part =
                part.ok_or_else(|| format!("the positions must rise, from 0 to at most {}", list.len()))?;
            Ok(Value::List(List::new(part.iter().cloned()).of(list.item_type)))
        }
        _ => Err(args.wrong(0, "text or a list")),
    }
}

fn is_equal(left: &Value, right: &Value) -> Outcome<bool> {
    let is_nil = |value: &Value| match value {
        Value::List(list) => list.is_nil,
        Value::Map(map) => map.is_nil(),
        _ => matches!(value, Value::Nil | Value::Pointer(None)),
    };
    let is_alike = left.kind_name() == right.kind_name();
    match (left, right) {
        (Value::Nil, other) | (other, Value::Nil) => Ok(is_nil(other)),
        _ if is_alike && (is_nil(left) || is_nil(right)) => Ok(is_nil(left) == is_nil(right)),
        _ if is_alike && !matches!(left, Value::List(_) | Value::Map(_)) => Ok(left == right),
        _ => Err(incomparable(left, right)),
    }
}

fn order(args: Arguments) -> Outcome<Ordering> {
    match (args.any(0), args.any(1)) {
        (Value::Int(left), Value::Int(right)) => Ok(left.cmp(right)),
        (Value::Float(left), Value::Float(right)) => Ok(left.partial_cmp(right).unwrap_or(Ordering::Greater)),
        (Value::String(left), Value::String(right)) => Ok(left.cmp(right)),
        (left, right) => Err(incomparable(left, right)),
    }
}

fn incomparable(left: &Value, right: &Value) -> String {
    format!("{} cannot be compared with {}", left.noun(), right.noun())
}

fn escaped(args: Arguments, escape: fn(char) -> String) -> Outcome {
    let shown =
        args.0.iter().map(|value| if *value == Value::Nil { "<no value>".into() } else { value.clone() });
    Ok(format::print(&shown.collect::<Vec<_>>()).chars().map(escape).collect::<String>().into())
}

fn html(character: char) -> String {
    match character {
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        '"' | '\'' => format!("&#{};", u32::from(character)),
        '\0' => char::REPLACEMENT_CHARACTER.into(),
        _ => character.into(),
    }
}

fn javascript(character: char) -> String {
    match character {
        '\\' | '\'' | '"' => format!("\\{character}"),
        '\x7f' => character.into(),
        _ if format::is_printable(character) && !"<>&=".contains(character) => character.into(),
        _ => format!("\\u{:04X}", u32::from(character)),
    }
}

/// A character as a URL has it, where those in `allowed` need no escape.
pub(super) fn percent_encoded(character: char, allowed: &str) -> String {
    if character.is_ascii_alphanumeric() || "-_.~".contains(character) || allowed.contains(character) {
        return character.into();
    }
    character.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect()
}
