//! Sprig's functions on maps. `set`, `unset` and the merges change their first argument in place.

use super::{Arguments, Entry, MANY, Outcome};
use crate::limits::{self, DEEPEST_NESTING};
use crate::{Map, Value};

pub(super) const FUNCTIONS: &[Entry] = &[
    ("dict", 0..=MANY, |args| {
        let value = |pair: &[Value]| pair.get(1).cloned().unwrap_or_else(|| "".into());
        Ok(Value::map(args.0.chunks(2).map(|pair| (pair[0].to_string(), value(pair)))))
    }),
    ("get", 2..=2, |args| Ok(args.map(0)?.get(args.text(1)?).unwrap_or_else(|| "".into()))),
    ("hasKey", 2..=2, |args| Ok(args.map(0)?.get(args.text(1)?).is_some().into())),
    ("set", 3..=3, |args| match args.any(0) {
        Value::Map(map) => {
            map.insert(args.text(1)?.into(), args.any(2).clone()).map(|()| args.any(0).clone())
        }
        _ => Err(args.wrong(0, "a map")),
    }),
    ("unset", 2..=2, |args| {
        let map = args.map(0)?;
        map.remove(args.text(1)?);
        Ok(Value::Map(map))
    }),
    ("pluck", 1..=MANY, |args| {
        let key = args.text(0)?;
        Ok(Value::list(args.each(1, Arguments::map)?.iter().filter_map(|map| map.get(key))))
    }),
    ("keys", 0..=MANY, |args| {
        let maps = args.each(0, Arguments::map)?;
        Ok(Value::strings(maps.iter().flat_map(Map::entries).map(|(key, _)| Value::String(key))))
    }),
    ("values", 1..=1, |args| Ok(Value::list(args.map(0)?.entries().into_iter().map(|(_, value)| value)))),
    ("pick", 1..=MANY, |args| select(args, true)),
    ("omit", 1..=MANY, |args| select(args, false)),
    ("dig", 3..=MANY, dig),
    ("merge mustMerge", 1..=MANY, |args| merge_all(args, false)),
    ("mergeOverwrite mustMergeOverwrite", 1..=MANY, |args| merge_all(args, true)),
];

fn select(args: Arguments, keeps_named: bool) -> Outcome {
    let named = args.each(1, Arguments::text)?;
    Ok(Value::map(
        args.map(0)?.entries().into_iter().filter(|(key, _)| named.contains(&&**key) == keeps_named),
    ))
}

/// The arguments are the keys, a default, and the map.
fn dig(args: Arguments) -> Outcome {
    let keys = args.0.len() - 2;
    let mut value = args.any(keys + 1).clone();
    for index in 0..keys {
        let Value::Map(map) = &value else {
            return Err(format!("key {} is looked up in {}, which is not a map", index + 1, value.noun()));
        };
        let Some(inner) = map.get(args.text(index)?) else { return Ok(args.any(keys).clone()) };
        value = inner;
    }
    Ok(value)
}

fn merge_all(args: Arguments, overwrites: bool) -> Outcome {
    let target = args.map(0)?;
    args.each(1, Arguments::map)?.iter().try_for_each(|source| merge(&target, source, overwrites, 0))?;
    Ok(Value::Map(target))
}

/// Maps merge key by key. Anything else fills a place that is empty, which `false` and `0` are.
fn merge(target: &Map, source: &Map, overwrites: bool, depth: usize) -> Outcome<()> {
    if depth > DEEPEST_NESTING {
        return Err(limits::too_deep());
    }
    for (key, new) in source.entries() {
        match (target.get(&key).unwrap_or_default(), &new) {
            (Value::Map(old), Value::Map(inner)) if !old.is_empty() => {
                merge(&old, inner, overwrites, depth + 1)?
            }
            (old, _) if overwrites || (!old.is_true() && new != Value::Nil) => target.insert(key, new)?,
            _ => {}
        }
    }
    Ok(())
}
