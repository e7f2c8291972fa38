//! Sprig's functions on lists. Each makes a new one.

use std::collections::HashSet;

use super::numbers::to_int;
use super::{Arguments, Entry, MANY, Outcome, go, text};
use crate::value::{JsonStyle, write_json};
use crate::{List, Value};

pub(super) const FUNCTIONS: &[Entry] = &[
    ("list tuple", 0..=MANY, |args| copy(args.0)),
    ("append push mustAppend mustPush", 2..=2, |args| copy(args.list(0)?.iter().chain(args.rest(1)))),
    ("prepend mustPrepend", 2..=2, |args| copy(args.rest(1).iter().chain(args.list(0)?.iter()))),
    ("concat", 0..=MANY, |args| {
        let items: Vec<_> = args.each(0, Arguments::list)?.into_iter().flat_map(|list| list.iter()).collect();
        if items.is_empty() { nil() } else { copy(items) }
    }),
    ("first mustFirst", 1..=1, |args| Ok(args.list(0)?.first().cloned().unwrap_or_default())),
    ("last mustLast", 1..=1, |args| Ok(args.list(0)?.last().cloned().unwrap_or_default())),
    ("rest mustRest", 1..=1, |args| args.list(0)?.split_first().map_or_else(nil, |(_, rest)| copy(rest))),
    ("initial mustInitial", 1..=1, |args| {
        args.list(0)?.split_last().map_or_else(nil, |(_, rest)| copy(rest))
    }),
    ("reverse mustReverse", 1..=1, |args| copy(args.list(0)?.iter().rev())),
    ("compact mustCompact", 1..=1, |args| copy(args.list(0)?.iter().filter(|item| item.is_true()))),
    ("uniq mustUniq", 1..=1, |args| {
        let mut seen = HashSet::new();
        copy(args.list(0)?.iter().filter(|item| seen.insert(identity(item))))
    }),
    ("without mustWithout", 1..=MANY, |args| {
        copy(args.list(0)?.iter().filter(|item| !args.rest(1).contains(item)))
    }),
    ("has mustHas", 2..=2, |args| {
        Ok((*args.any(1) != Value::Nil && args.list(1)?.contains(args.any(0))).into())
    }),
    ("sortAlpha", 1..=1, |args| {
        let mut texts = text::texts(args.any(0));
        texts.sort();
        Ok(Value::strings(texts))
    }),
    ("chunk mustChunk", 2..=2, |args| match args.count(0)? {
        0 => Err("the size cannot be 0".into()),
        size => Ok(Value::list(args.list(1)?.chunks(size).map(|chunk| Value::list(chunk.iter().cloned())))),
    }),
    ("slice mustSlice", 1..=MANY, |args| match args.any(0) {
        Value::List(list) if list.is_empty() => Ok(Value::Nil),
        whole => {
            let bounds = args.rest(1).iter().take(2).map(|bound| Value::Int(to_int(bound)));
            go::slice(Arguments(&std::iter::once(whole.clone()).chain(bounds).collect::<Vec<_>>()))
        }
    }),
];

fn copy<'a>(items: impl IntoIterator<Item = &'a Value>) -> Outcome {
    Ok(Value::list(items.into_iter().cloned()))
}

fn nil() -> Outcome {
    Ok(Value::List(List::nil()))
}

/// A key that equal values share, so that `uniq` need not compare every pair.
fn identity(value: &Value) -> (&'static str, String) {
    (value.kind_name(), write_json(value, JsonStyle::Raw))
}
