//! Writes YAML as Go's libraries do, so that text which is embedded in an object has upstream's bytes.

mod scalar;

use std::cmp::Ordering;

use serde_json::{Map, Value};

pub use self::scalar::Place;

/// Whose output to match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// kubectl's and kustomize's: two spaces, lists level with their key, long text folded at 80 columns.
    Kubernetes,
    /// That of version 3 of Go's library: four spaces, and no folding.
    Generator,
}

/// Where YAML goes.
pub trait Sink {
    /// Appends text.
    fn push(&mut self, text: &str);

    /// Appends what `write` makes of a string of [`LONG_TEXT`] bytes or more. The result depends only on
    /// `text` and `place`, so a sink that has seen both need not call `write`.
    fn push_long(&mut self, text: &str, place: Place, write: &dyn Fn(&mut String));
}

/// Strings of this many bytes go through [`Sink::push_long`].
pub const LONG_TEXT: usize = 256;

/// Go's limit on a key that is written without a `?`.
const LONGEST_SIMPLE_KEY: usize = 128;

impl Sink for String {
    fn push(&mut self, text: &str) {
        self.push_str(text);
    }

    fn push_long(&mut self, _: &str, _: Place, write: &dyn Fn(&mut String)) {
        write(self);
    }
}

/// One document, which ends with a line break.
pub fn to_string(value: &Value, layout: Layout) -> String {
    let mut text = String::new();
    write(value, layout, &mut text);
    text
}

/// Appends one document, which ends with a line break.
pub fn write(value: &Value, layout: Layout, sink: &mut impl Sink) {
    let mut writer = Writer { sink, layout, scratch: String::new() };
    let step = writer.step();
    writer.node(value, 0, Place { indent: step, column: 0, step });
}

/// Appends a value as indented JSON, with no line break at its end. Its later lines start at `indent`.
pub fn write_json(value: &Value, indent: usize, sink: &mut impl Sink) {
    let (brackets, entries): (_, Vec<_>) = match value {
        Value::Object(fields) if !fields.is_empty() => {
            (["{", "}"], fields.iter().map(|(key, field)| (Some(key), field)).collect())
        }
        Value::Array(items) if !items.is_empty() => {
            (["[", "]"], items.iter().map(|item| (None, item)).collect())
        }
        Value::String(text) if text.len() >= LONG_TEXT => {
            let nowhere = Place { indent: 0, column: 0, step: 0 };
            return sink.push_long(text, nowhere, &|out| out.push_str(&json_text(text)));
        }
        _ => return sink.push(&value.to_string()),
    };
    sink.push(brackets[0]);
    for (index, (key, item)) in entries.into_iter().enumerate() {
        sink.push(if index == 0 { "\n" } else { ",\n" });
        spaces(sink, indent + 2);
        if let Some(key) = key {
            sink.push(&json_text(key));
            sink.push(": ");
        }
        write_json(item, indent + 2, sink);
    }
    sink.push("\n");
    spaces(sink, indent);
    sink.push(brackets[1]);
}

fn json_text(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}

fn spaces(sink: &mut impl Sink, mut count: usize) {
    const SPACES: &str = "                                ";
    while count > 0 {
        let part = count.min(SPACES.len());
        sink.push(&SPACES[..part]);
        count -= part;
    }
}

struct Writer<'a, S> {
    sink: &'a mut S,
    layout: Layout,
    scratch: String,
}

impl<S: Sink> Writer<'_, S> {
    fn step(&self) -> usize {
        if self.layout == Layout::Kubernetes { 2 } else { 4 }
    }

    /// Writes a value from where the line stands. A collection's later lines start at `indent`.
    fn node(&mut self, value: &Value, indent: usize, place: Place) {
        match value {
            Value::Object(fields) if !fields.is_empty() => self.mapping(fields, indent),
            Value::Array(items) if !items.is_empty() => {
                for (index, item) in items.iter().enumerate() {
                    spaces(self.sink, if index == 0 { 0 } else { indent });
                    self.sink.push("- ");
                    self.node(item, indent + 2, Place { indent: indent + 2, column: indent + 2, step: 2 });
                }
            }
            Value::String(text) if text.len() >= LONG_TEXT => {
                let layout = self.layout;
                let write = |out: &mut String| scalar::value(text, place, layout, out);
                self.sink.push_long(text, place, &write);
            }
            _ => {
                self.scratch.clear();
                match value {
                    Value::String(text) => scalar::value(text, place, self.layout, &mut self.scratch),
                    _ => scalar::other(value, &mut self.scratch),
                }
                self.sink.push(&self.scratch);
            }
        }
    }

    fn mapping(&mut self, fields: &Map<String, Value>, indent: usize) {
        let mut entries: Vec<_> = fields.iter().collect();
        // Go's order is not a total one, which the standard sort may panic on. They are nearly sorted already.
        for next in 1..entries.len() {
            if natural_order(entries[next - 1].0, entries[next].0, self.layout).is_gt() {
                let place = entries[..next]
                    .partition_point(|entry| natural_order(entry.0, entries[next].0, self.layout).is_le());
                entries[place..=next].rotate_right(1);
            }
        }
        let inner = if self.layout == Layout::Kubernetes { indent + 2 } else { (indent + 4) / 4 * 4 };
        for (index, (key, value)) in entries.into_iter().enumerate() {
            spaces(self.sink, if index == 0 { 0 } else { indent });
            self.scratch.clear();
            scalar::key(key, &mut self.scratch);
            if key.len() > LONGEST_SIMPLE_KEY || self.scratch.len() > 4 * LONGEST_SIMPLE_KEY {
                self.sink.push("? ");
                self.sink.push(&self.scratch);
                self.sink.push("\n");
                spaces(self.sink, indent);
                self.sink.push(": ");
                self.node(value, indent + 2, Place { indent: indent + 2, column: indent + 2, step: 2 });
                continue;
            }
            self.sink.push(&self.scratch);
            let column = indent + self.scratch.chars().count() + 2;
            let below = match value {
                Value::Array(items) if !items.is_empty() && self.layout == Layout::Kubernetes => Some(indent),
                Value::Array(items) if !items.is_empty() => Some(inner),
                Value::Object(fields) if !fields.is_empty() => Some(inner),
                _ => None,
            };
            self.sink.push(if below.is_some() { ":\n" } else { ": " });
            spaces(self.sink, below.unwrap_or_default());
            self.node(
                value,
                below.unwrap_or_default(),
                Place { indent: inner, column, step: inner - indent },
            );
        }
    }
}

/// Go's order of keys: runs of digits compare as numbers, and other characters come before letters.
fn natural_order(left: &str, right: &str, layout: Layout) -> Ordering {
    let mut pairs = left.char_indices().zip(right.chars());
    let Some(((at, ours), theirs)) = pairs.find(|((_, ours), theirs)| ours != theirs) else {
        return left.len().cmp(&right.len());
    };
    let run = &left[left[..at].trim_end_matches(|each: char| each.is_ascii_digit()).len()..at];
    match (ours.is_alphabetic(), theirs.is_alphabetic()) {
        (true, true) => return ours.cmp(&theirs),
        (false, false) => {}
        (ours, theirs) if layout == Layout::Generator && !run.is_empty() => return theirs.cmp(&ours),
        (ours, theirs) => return ours.cmp(&theirs),
    }
    let is_inside_number = (ours == '0' || theirs == '0') && run.bytes().any(|digit| digit != b'0');
    let number = |text: &str| {
        let digits = text[at..].bytes().take_while(u8::is_ascii_digit);
        digits.fold((i64::from(is_inside_number), 0), |(number, length), digit| {
            (number.wrapping_mul(10).wrapping_add((digit - b'0').into()), length + 1)
        })
    };
    number(left).cmp(&number(right)).then(ours.cmp(&theirs))
}
