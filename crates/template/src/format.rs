//! Prints values as Go's `fmt` does.

mod number;
mod printf;
mod quote;

use std::fmt;

pub(crate) use self::printf::printf;
pub(crate) use self::quote::{is_printable, quote};
use crate::Value;
use crate::limits::LONGEST_TEXT;

/// A verb with its flags, such as `%-8.3f`.
#[derive(Clone, Copy, Default)]
struct Verb {
    letter: char,
    plus: bool,
    /// `%+v`, where the `+` is not a sign.
    names_fields: bool,
    minus: bool,
    sharp: bool,
    space: bool,
    zero: bool,
    width: usize,
    precision: Option<usize>,
}

/// Go's `%v`.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        Verb { letter: 'v', ..Verb::default() }.write(self, &mut text);
        f.write_str(&text)
    }
}

/// Go's `Sprint`: a space goes between two values if neither is text.
pub(crate) fn print(values: &[Value]) -> String {
    let (mut text, mut follows_text) = (String::new(), true);
    for value in values {
        let is_text = value.as_str().is_some();
        if !is_text && !follows_text {
            text.push(' ');
        }
        text += &value.to_string();
        follows_text = is_text;
    }
    text
}

impl Verb {
    fn is_go_syntax(self) -> bool {
        self.sharp && self.letter == 'v'
    }

    fn write(self, value: &Value, out: &mut String) {
        let text = match value.target() {
            _ if self.letter == 'T' => Self { letter: 's', ..self }.text(&value.type_name()),
            Value::Nil | Value::Pointer(None) => (self.letter == 'v').then(|| self.pad("<nil>")),
            Value::Bool(truth) => matches!(self.letter, 'v' | 't').then(|| self.pad(&truth.to_string())),
            Value::Int(number) => self.integer(*number),
            Value::Float(number) => self.float(*number),
            Value::String(text) => self.text(text),
            Value::Struct(fields) if let Some(text) = fields.own_text() => self.text(text),
            collection => return self.collection(collection, out),
        };
        *out += &text.unwrap_or_else(|| {
            let mut shown = String::new();
            Self { letter: 'v', sharp: false, ..self }.write(value, &mut shown);
            format!("%!{}({})", self.letter, typed(value, &shown))
        });
    }

    fn collection(self, value: &Value, out: &mut String) {
        let names_fields = self.names_fields || self.is_go_syntax();
        let (open, close, members): (_, _, Vec<_>) = match value {
            Value::Map(map) => {
                let entries = map.entries().into_iter();
                ("map[", ']', entries.map(|(key, item)| (Some(Value::String(key)), item)).collect())
            }
            Value::Struct(fields) => {
                let members =
                    fields.iter().map(|(name, item)| (names_fields.then(|| name.into()), item.clone()));
                ("{", '}', members.collect())
            }
            Value::List(list) => ("[", ']', list.iter().map(|item| (None, item.clone())).collect()),
            _ => return,
        };
        *out += &if self.is_go_syntax() { value.type_name() + "{" } else { open.to_owned() };
        for (index, (key, item)) in members.iter().enumerate() {
            // A width applies to every item. The caller refuses text of this length.
            if out.len() > LONGEST_TEXT {
                return;
            }
            if index > 0 {
                *out += if self.is_go_syntax() { ", " } else { " " };
            }
            match (key, value) {
                (Some(name), Value::Struct(_)) => *out += &name.to_string(),
                (Some(key), _) => self.write(key, out),
                (None, _) => {}
            }
            out.extend(key.is_some().then_some(':'));
            match item {
                Value::Nil => *out += if self.is_go_syntax() { "interface {}(nil)" } else { "<nil>" },
                _ => self.write(item, out),
            }
        }
        out.push(if self.is_go_syntax() { '}' } else { close });
    }

    fn text(self, text: &str) -> Option<String> {
        let most = self.precision.unwrap_or(usize::MAX);
        let short = text.char_indices().nth(most).map_or(text, |(end, _)| &text[..end]);
        let suits_backquotes =
            || !short.contains(|it: char| it == '`' || (it.is_ascii_control() && it != '\t'));
        Some(self.pad(&match self.letter {
            'v' if self.sharp => quote(short, '"', false),
            'v' | 's' => short.to_owned(),
            'q' if self.sharp && suits_backquotes() => format!("`{short}`"),
            'q' => quote(short, '"', self.plus),
            'x' | 'X' => {
                let prefix = if self.sharp && !short.is_empty() { "0x" } else { "" };
                let between = if self.space { format!(" {prefix}") } else { String::new() };
                let mut digits = prefix.to_owned();
                // The caller refuses text of this length.
                for (index, byte) in text.bytes().take(most.min(LONGEST_TEXT / 2 + 1)).enumerate() {
                    digits += if index > 0 { &between } else { "" };
                    digits.extend(
                        [byte >> 4, byte & 15]
                            .into_iter()
                            .filter_map(|half| char::from_digit(half.into(), 16)),
                    );
                }
                self.in_case(digits)
            }
            _ => return None,
        }))
    }

    fn in_case(self, text: String) -> String {
        if self.letter.is_ascii_uppercase() { text.to_ascii_uppercase() } else { text }
    }

    fn pad(self, text: &str) -> String {
        let missing = if self.width == 0 { 0 } else { self.width.saturating_sub(text.chars().count()) };
        match (self.minus, self.zero) {
            (true, _) => text.to_owned() + &" ".repeat(missing),
            (false, true) => "0".repeat(missing) + text,
            (false, false) => " ".repeat(missing) + text,
        }
    }
}

/// `int=1`, as Go shows an argument that a format cannot use.
fn typed(value: &Value, shown: &str) -> String {
    if matches!(value, Value::Nil) { "<nil>".to_owned() } else { format!("{}={shown}", value.type_name()) }
}
