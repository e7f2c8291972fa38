//! Sprig's arithmetic. It takes anything as a number, and whole numbers wrap round as Go's do.

use super::{Arguments, Entry, MANY, Outcome};
use crate::limits::{self, MOST_ITEMS};
use crate::{List, Value};

pub(super) const FUNCTIONS: &[Entry] = &[
    ("int int64", 1..=1, |args| Ok(to_int(args.any(0)).into())),
    ("float64", 1..=1, |args| Ok(to_float(args.any(0)).into())),
    ("atoi", 1..=1, |args| Ok(Value::Int(args.text(0)?.parse().unwrap_or_default()))),
    ("toDecimal", 1..=1, |args| {
        Ok(i64::from_str_radix(&args.any(0).to_string(), 8).unwrap_or_default().into())
    }),
    ("add1", 1..=1, |args| Ok(to_int(args.any(0)).wrapping_add(1).into())),
    ("add", 0..=MANY, |args| whole(args, i64::wrapping_add)),
    ("sub", 2..=2, |args| whole(args, i64::wrapping_sub)),
    ("mul", 1..=MANY, |args| whole(args, i64::wrapping_mul)),
    ("div", 2..=2, |args| divide(args, i64::wrapping_div)),
    ("mod", 2..=2, |args| divide(args, i64::wrapping_rem)),
    ("max biggest", 1..=MANY, |args| whole(args, i64::max)),
    ("min", 1..=MANY, |args| whole(args, i64::min)),
    ("maxf", 1..=MANY, |args| Ok(args.0.iter().map(to_float).fold(f64::NEG_INFINITY, f64::max).into())),
    ("minf", 1..=MANY, |args| Ok(args.0.iter().map(to_float).fold(f64::INFINITY, f64::min).into())),
    ("floor", 1..=1, |args| Ok(to_float(args.any(0)).floor().into())),
    ("ceil", 1..=1, |args| Ok(to_float(args.any(0)).ceil().into())),
    ("round", 2..=MANY, |args| {
        let scale = 10f64.powf(args.int(1)? as f64);
        let scaled = to_float(args.any(0)) * scale;
        let rounds_up = scaled.fract() >= args.0.get(2).map_or(0.5, to_float);
        Ok((if rounds_up { scaled.ceil() } else { scaled.floor() } / scale).into())
    }),
    ("until", 1..=1, |args| steps(0, args.int(0)?, args.int(0)?.signum()).map(list)),
    ("untilStep", 3..=3, |args| steps(args.int(0)?, args.int(1)?, args.int(2)?).map(list)),
    ("seq", 0..=MANY, sequence),
    ("duration", 1..=1, |args| Ok(duration(to_int(args.any(0))).into())),
];

pub(super) fn to_int(value: &Value) -> i64 {
    match value.target() {
        Value::Int(number) => *number,
        Value::Float(number) => *number as i64,
        Value::Bool(truth) => (*truth).into(),
        Value::String(text) => text.parse().unwrap_or_default(),
        _ => 0,
    }
}

fn to_float(value: &Value) -> f64 {
    match value.target() {
        Value::Float(number) => *number,
        Value::String(text) => text.parse().unwrap_or_default(),
        other => to_int(other) as f64,
    }
}

fn whole(args: Arguments, combine: fn(i64, i64) -> i64) -> Outcome {
    Ok(args.0.iter().map(to_int).reduce(combine).unwrap_or_default().into())
}

fn divide(args: Arguments, combine: fn(i64, i64) -> i64) -> Outcome {
    if to_int(args.any(1)) == 0 { Err("nothing can be divided by zero".into()) } else { whole(args, combine) }
}

fn steps(start: i64, stop: i64, step: i64) -> Outcome<Vec<i64>> {
    let all = std::iter::successors(Some(start), |number| number.checked_add(step));
    let is_short = |number: &i64| step != 0 && stop.cmp(number) == step.cmp(&0);
    let numbers: Vec<_> = all.take_while(is_short).take(MOST_ITEMS + 1).collect();
    if numbers.len() > MOST_ITEMS { Err(limits::too_large()) } else { Ok(numbers) }
}

fn list(numbers: Vec<i64>) -> Value {
    Value::List(List::new(numbers.into_iter().map(Value::Int)).of("int"))
}

/// Like the `seq` program, but on one line, and it counts down where the end is below the start.
fn sequence(args: Arguments) -> Outcome {
    let (start, step, end) = match args.each(0, Arguments::int)?[..] {
        [end] => (1, None, end),
        [start, end] => (start, None, end),
        [start, step, end] => (start, Some(step), end),
        _ => return Ok("".into()),
    };
    let direction = if end < start { -1 } else { 1 };
    let numbers = steps(start, end.saturating_add(direction), step.unwrap_or(direction))?;
    Ok(numbers.iter().map(i64::to_string).collect::<Vec<_>>().join(" ").into())
}

fn duration(seconds: i64) -> String {
    let (sign, size) = (if seconds < 0 { "-" } else { "" }, seconds.unsigned_abs());
    match (size / 3600, size / 60 % 60, size % 60) {
        (0, 0, seconds) => format!("{sign}{seconds}s"),
        (0, minutes, seconds) => format!("{sign}{minutes}m{seconds}s"),
        (hours, minutes, seconds) => format!("{sign}{hours}h{minutes}m{seconds}s"),
    }
}
